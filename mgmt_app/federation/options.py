"""The options that choose a federation, or else one site, and how a command that asked it ends."""

import functools
import os
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from guacs.protocol.errors import printable
from guacs.runtime.options import EXISTING_FILE, Command, client_options

if TYPE_CHECKING:
    from guacs.protocol.client import Client
    from mgmt_app.federation.answers import Gap
    from mgmt_app.federation.sites import Federation

_ONE_SITE = ("url", "token", "ca", "cert", "key")
_VARIABLE = "GUACS_FEDERATION"


def federation_options(command: Command) -> Command:
    """Gives the command a `federation`."""

    def with_one(federations: list["Federation"], **others: Any) -> Any:
        if len(federations) > 1:
            raise click.UsageError("give --federation once")
        return command(federation=federations[0], **others)

    return _options("A file that lists the sites, instead of --url.")(functools.wraps(command)(with_one))


def federations_options(command: Command) -> Command:
    """Gives the command `federations`, a list with one for each `--federation`."""
    return _options("A file that lists the sites, instead of --url. Repeat it for several views.")(command)


def end_with(gaps: Iterable["Gap"]) -> None:
    """Say what an answer is missing, and fail if that is a whole site."""
    distinct = dict.fromkeys(gaps)
    for gap in distinct:
        click.echo(printable(gap.message), err=True)
    if any(gap.loses_site for gap in distinct):
        raise click.exceptions.Exit(1)


def _options(help: str) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        @click.option("--federation", "files", multiple=True, type=EXISTING_FILE, help=f"{help} Or {_VARIABLE}.")
        @client_options
        @functools.wraps(command)
        def with_federations(files: tuple[Path, ...], client: "Client", **others: Any) -> Any:
            with ExitStack() as stack:
                return command(federations=[stack.enter_context(each) for each in _chosen(files)], **others)

        return with_federations

    return decorate


def _chosen(files: tuple[Path, ...]) -> list["Federation"]:
    from mgmt_app.federation.settings import SiteEntry
    from mgmt_app.federation.sites import UNNAMED, Federation

    context = click.get_current_context()
    typed = [name for name in _ONE_SITE if context.get_parameter_source(name) is ParameterSource.COMMANDLINE]
    if files and typed:
        raise click.UsageError(f"--federation lists its own sites, so --{typed[0]} cannot go with it")
    if not files and not typed and os.environ.get(_VARIABLE):
        files = (Path(os.environ[_VARIABLE]),)
    if files:
        return [Federation.from_file(path) for path in files]
    return [Federation.of_one_site(SiteEntry(UNNAMED, **{name: context.params[name] for name in _ONE_SITE}))]
