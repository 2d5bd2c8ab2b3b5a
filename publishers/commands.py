"""`guacs convert` and `guacs publish`."""

import functools
import gc
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from guacs.protocol.errors import InvalidValue, quoted
from guacs.runtime.options import EXISTING_FILE, Command, client_options, output_option, parsed_by

if TYPE_CHECKING:
    from guacs.protocol.client import Client
    from publishers.log import Log

_SECONDS = click.FloatRange(min=0, min_open=True)
_FOR_ONE_LOG = ("source", "zone", "maps", "options", "since", "state", "poll_seconds", "status_seconds", "no_notify")


def _zone(text: str) -> Any:
    from guacs.protocol.selection import zone_named

    return zone_named(text)


def _source(text: str) -> Any:
    from guacs.protocol.record import FIELD

    return FIELD["Source"].parse(text)


def _since(text: str) -> Any:
    from guacs.protocol.selection import parse_bound

    return parse_bound(text)


def _log_options(command: Command) -> Command:
    @click.argument("format_name", metavar="FORMAT", required=False)
    @click.argument("paths", metavar="PATH...", nargs=-1, type=click.Path(readable=False, path_type=Path))
    @click.option("--source", metavar="NAME", callback=parsed_by(_source), help="The name of this scheduler instance.")
    @click.option("--timezone", "zone", metavar="ZONE", callback=parsed_by(_zone), help="Of logs in local time.")
    @click.option("--map", "maps", type=EXISTING_FILE, multiple=True, help="A grid-mapfile, or a table of projects.")
    @click.option("--option", "options", metavar="NAME=VALUE", multiple=True, help="A setting of the format.")
    @click.option("--since", metavar="DATE", callback=parsed_by(_since), help="Where polling sacct begins.")
    @functools.wraps(command)
    def with_log_options(**options: Any) -> Any:
        gc.set_threshold(50_000)  # a batch is thousands of small objects with no cycles among them
        return command(**options)

    return with_log_options


def _log(follow: bool, format_name: str | None, options: Sequence[str], **settings: Any) -> "Log":
    from publishers.log import Log, machine_zone

    if format_name is None:
        raise click.UsageError("Missing argument 'FORMAT'.")
    settings["zone"] = settings["zone"] or machine_zone()
    if settings["since"] and not settings["since"].tzinfo:
        settings["since"] = settings["since"].replace(tzinfo=settings["zone"])
    try:
        if malformed := [option for option in options if "=" not in option]:
            raise InvalidValue(f"--option takes NAME=VALUE, not {quoted(malformed[0])}")
        log = Log(format_name.lower(), options=dict(option.split("=", 1) for option in options), **settings)
        log.check(follow)
    except InvalidValue as error:
        raise click.UsageError(str(error)) from None
    return log


@click.command()
@_log_options
@output_option("ur")
def convert(to: str, **settings: Any) -> None:
    """Print the finished records of logs, with no service.

    FORMAT is globus, ourgrid, slurm, sacct, pbs, gridengine, lsf, htcondor, yarn, swf, ur, csv, or one that your site
    has installed. A PATH is a file, a folder, or - for standard input.
    """
    from guacs.tabular.output import write_records
    from publishers.converting import finished_records
    from publishers.report import Report, progress_bars

    log = _log(False, **settings)
    with ExitStack() as files:
        with progress_bars() as progress:
            report = Report(log.format_name, progress)
            records = finished_records(log, report, files)
        write_records(records, to)
    report.summarize()
    if not report.is_clean:
        raise click.exceptions.Exit(1)


@click.command()
@_log_options
@click.option("--follow", is_flag=True, help="Keep sending as the logs grow and rotate.")
@click.option("--state", metavar="DIR", type=click.Path(path_type=Path), help="Where positions and rejects are kept.")
@click.option("--no-notify", is_flag=True, help="Tell no subscriber, as when importing old history.")
@click.option("--config", type=EXISTING_FILE, help="A TOML file of logs, instead of FORMAT and PATH.")
@click.option("--retry-rejected", is_flag=True, help="Try the kept rejects again, and read nothing else.")
@click.option("--wait", type=click.FloatRange(min=0), metavar="SECONDS", help="For an absent service. [default: 20]")
@click.option("--status-interval", "status_seconds", type=_SECONDS, metavar="SECONDS", default=30, show_default=True,
              help="Between JobCurrentStatus events.")  # fmt: skip
@click.option("--poll-interval", "poll_seconds", type=_SECONDS, metavar="SECONDS", default=30, show_default=True,
              help="Between runs of sacct.")  # fmt: skip
@client_options
def publish(
    client: "Client", follow: bool, config: Path | None, retry_rejected: bool, wait: float | None, **settings: Any
) -> None:
    """Send logs to the service. Sending the same logs again changes nothing.

    FORMAT and PATH are as for `guacs convert`. With no PATH, the format sacct runs sacct itself.
    """
    from publishers.send.publisher import Mode
    from publishers.send.running import run_all

    if follow and retry_rejected:
        raise click.UsageError("--retry-rejected ends when it has tried them all, so it takes no --follow")
    context = click.get_current_context()
    if config:
        from publishers.configuration import read_configuration

        if settings["format_name"] or any(_is_typed(name) for name in _FOR_ONE_LOG):
            raise click.UsageError("with --config, each log's format, paths and settings belong in that file")
        configuration = read_configuration(config, follow)
        logs = configuration.logs
        connection = {name: context.params[name] for name in ("url", "token", "ca", "cert", "key")}
        connection |= {name: value for name, value in configuration.connection.items() if not _is_typed(name)}
        client = context.with_resource(type(client)(**connection))
    else:
        if retry_rejected and settings["state"] and not settings["paths"]:
            settings["paths"] = (settings["state"],)  # none is read
        log = _log(follow, notify=not settings.pop("no_notify"), **settings)
        logs = {log.format_name: log}
    if not run_all(logs, client, Mode(follow, retry_rejected, wait)):
        raise click.exceptions.Exit(1)


def _is_typed(option: str) -> bool:
    return click.get_current_context().get_parameter_source(option) is click.core.ParameterSource.COMMANDLINE
