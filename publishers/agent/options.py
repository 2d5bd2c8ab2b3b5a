"""The options that the node's commands share."""

import functools
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from guacs.runtime.options import DEFAULT_URL, Command

if TYPE_CHECKING:
    from guacs.protocol.client import Client

_SECONDS_TO_ANSWER = 10
_TLS_FILES = ("ca", "cert", "key")


def _pairs(_context: click.Context, _option: click.Parameter, texts: tuple[str, ...]) -> dict[str, str]:
    for text in texts:
        if "=" not in text or not text.partition("=")[0].strip():
            raise click.BadParameter(f"{text!r} is not NAME=VALUE")
    return dict(text.split("=", 1) for text in texts)


def pairs_option(flag: str, name: str, help: str) -> Command:
    return click.option(flag, name, metavar="NAME=VALUE", multiple=True, callback=_pairs, help=help)


parameter_option = pairs_option("--parameter", "parameters", "An extra parameter to keep. May be repeated.")
source_option = click.option(
    "--source",
    envvar="GUACS_SOURCE",
    metavar="NAME",
    help="The jobs' Source, if not the scheduler's name. Or GUACS_SOURCE.",
)
state_option = click.option(
    "--state", metavar="DIR", type=click.Path(path_type=Path), help="Where reports wait while the service is away."
)


def connection_options(command: Command) -> Command:
    """Gives the command a `service` to `connect` to. Unlike a client's options, nothing is checked or loaded yet."""

    @functools.wraps(command)
    def with_service(**options: Any) -> Any:
        return command(service={name: options.pop(name) for name in ("url", "token", *_TLS_FILES)}, **options)

    decorated: Command = with_service
    for name in reversed(("url", "token", *_TLS_FILES)):
        variable, default = f"GUACS_{name.upper()}", DEFAULT_URL if name == "url" else None
        decorated = click.option(f"--{name}", envvar=variable, default=default, help=f"Or {variable}.")(decorated)
    return decorated


def connect(service: dict[str, Any]) -> "Client":
    """A client that gives up soon, since a job is waiting."""
    from guacs.protocol.client import Client

    files = {name: Path(service[name]) for name in _TLS_FILES if service[name]}
    return Client(service["url"], service["token"], timeout=_SECONDS_TO_ANSWER, **files)
