"""The options that the commands of every part share."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from guacs.protocol.errors import InvalidValue

Command = Callable[..., Any]

DEFAULT_URL = "http://127.0.0.1:8080/guacs"
EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_FILTERS = ("job", "user", "project", "source", "queue", "host", "cluster", "unit", "status")
_PERIOD = ("since", "until", "timezone")


def parsed_by(parse: Callable[[Any], Any]) -> Callable[[click.Context, click.Parameter, Any], Any]:
    """An option's callback that reports a bad value as wrong usage."""

    def callback(_context: click.Context, _parameter: click.Parameter, text: Any) -> Any:
        try:
            return None if text is None else parse(text)
        except InvalidValue as error:
            raise click.BadParameter(str(error)) from None

    return callback


def client_options(command: Command) -> Command:
    """Gives the command a `client`."""

    @click.option("--url", envvar="GUACS_URL", default=DEFAULT_URL, show_default=True, help="Or GUACS_URL.")
    @click.option("--token", envvar="GUACS_TOKEN", help="From `guacs caller add`. Or GUACS_TOKEN.")
    @click.option("--ca", envvar="GUACS_CA", type=EXISTING_FILE, help="The CA to trust for https. Or GUACS_CA.")
    @click.option("--cert", envvar="GUACS_CERT", type=EXISTING_FILE, help="A client certificate. Or GUACS_CERT.")
    @click.option("--key", envvar="GUACS_KEY", type=EXISTING_FILE, help="That certificate's key. Or GUACS_KEY.")
    @functools.wraps(command)
    def with_client(url: str, token: str | None, ca: Path, cert: Path, key: Path, **others: Any) -> Any:
        from guacs.protocol.client import Client

        with Client(url, token, ca=ca, cert=cert, key=key) as client:
            return command(client=client, **others)

    return with_client


def selection_options(command: Command) -> Command:
    """Gives the command a `selection` of the history."""

    @filter_option("--job", help="Only this JobId. Repeat any filter to mean any of its values.")
    @filter_option("--user", help="Only this UserName.")
    @filter_option("--project", help="Only this ProjectName.")
    @filter_option("--source", help="Only this Source.")
    @filter_option("--queue", help="Only this Queue.")
    @filter_option("--host", help="Only runs on this host.")
    @filter_option("--cluster", help="Only this Cluster, or this Source where a run has no Cluster.")
    @filter_option("--unit", help="Only the projects of this unit, and of those below it.")
    @filter_option("--status", type=click.Choice(["completed", "failed", "aborted"], case_sensitive=False))
    @click.option("--since", metavar="DATE", callback=parsed_by(_bound), help="From then on. Records go by EndTime.")
    @click.option("--until", metavar="DATE", callback=parsed_by(_bound), help="Before then.")
    @zone_option("Instead of the site's zone.")
    @functools.wraps(command)
    def with_selection(**options: Any) -> Any:
        from guacs.protocol.selection import Selection

        selection = Selection(**{name: options.pop(name) for name in (*_FILTERS, *_PERIOD)})
        return command(selection=selection, **options)

    return with_selection


def zone_option(help: str) -> Callable[[Command], Command]:
    return click.option("--timezone", metavar="ZONE", callback=parsed_by(_zone_name), help=help)


def output_option(*extra: str) -> Callable[[Command], Command]:
    """`--to`, with any formats beyond table, csv and json."""
    formats = click.Choice(["table", "csv", "json", *extra], case_sensitive=False)
    return click.option("--to", type=formats, default="table", show_default=True, help="The output's format.")


site_option = click.option(
    "--site",
    "site_folder",
    envvar="GUACS_SITE",
    default=".",
    metavar="DIR",
    type=click.Path(path_type=Path),
    help="The folder that `guacs init` made. Or GUACS_SITE.",
)


def filter_option(name: str, **settings: Any) -> Callable[[Command], Command]:
    def one_or_several(_context: click.Context, _parameter: click.Parameter, given: tuple[str, ...]) -> Any:
        # An unset variable in a script must not select everything.
        if not all(map(str.strip, given)):
            raise click.BadParameter("it is empty")
        values = tuple(dict.fromkeys(given))
        return values if values[1:] else values[0] if values else None

    return click.option(name, multiple=True, callback=one_or_several, **settings)


def _bound(text: str) -> Any:
    from guacs.protocol.selection import parse_bound

    return parse_bound(text)


def _any_of(predicates: tuple[str, ...]) -> str | None:
    from guacs.protocol.selection import any_of

    return any_of(predicates)


def where_option(command: Command) -> Command:
    meaning = 'Only runs that meet this, such as "g:Processors > 64".'
    return click.option("--where", multiple=True, callback=parsed_by(_any_of), metavar="XPATH", help=meaning)(command)


def _zone_name(text: str) -> str:
    from guacs.protocol.selection import zone_named

    return zone_named(text).key
