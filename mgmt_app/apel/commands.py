"""`guacs export apel`."""

from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING

import click

from guacs.protocol.errors import InvalidValue, counted, quoted
from guacs.protocol.selection import Selection, parse_bound
from guacs.runtime.options import client_options, filter_option, parsed_by
from mgmt_app.apel.messages import HEADERS, WIDTH, text

if TYPE_CHECKING:
    from guacs.protocol.client import Client


def _month(given: str) -> datetime:
    bound = parse_bound(given)
    start = datetime(bound.year, bound.month, 1, tzinfo=UTC)
    if bound.replace(tzinfo=bound.tzinfo or UTC) != start:
        raise InvalidValue(f"APEL takes whole months in UTC, so give one such as {start:%Y-%m}")
    return start


def _name(given: str) -> str:
    if text(given) != given.strip():
        raise InvalidValue(f"APEL takes a name of up to {WIDTH} plain ASCII characters, unlike {quoted(given)}")
    return given.strip()


def _vos(pairs: tuple[str, ...]) -> dict[str, str]:
    vos: dict[str, str] = {}
    for pair in pairs:
        project, _, vo = map(str.strip, pair.rpartition("="))
        if not (project and vo):
            raise InvalidValue(f"{quoted(pair)} is not PROJECT=VO")
        if vos.setdefault(project, _name(vo)) != vo:
            raise InvalidValue(f"{quoted(project)} is given two VOs")
    return vos


@click.group()
def export() -> None:
    """Write usage in the form that another accounting system takes."""


@export.command()
@click.option("--since", metavar="MONTH", required=True, callback=parsed_by(_month), help="The first month, in UTC.")
@click.option("--until", metavar="MONTH", callback=parsed_by(_month), help="Before this month. [default: up to now]")
@click.option("--latest", type=click.IntRange(1, 1200), metavar="N", help="Only the last N of those months.")
@click.option("--site-name", metavar="NAME", required=True, callback=parsed_by(_name), help="As APEL knows the site.")
@click.option(
    "--kind",
    "kinds",
    type=click.Choice(list(HEADERS), case_sensitive=False),
    multiple=True,
    default=["summary"],
    show_default=True,
    help="Repeat it for several, from one moment of the history.",
)
@filter_option("--cluster", help="Only this Cluster, or this Source where a run has no Cluster. Repeat it for several.")
@click.option(
    "--vo",
    "vos",
    metavar="PROJECT=VO",
    multiple=True,
    callback=parsed_by(_vos),
    help="The VO of a project's runs, where the log names none. Repeat it for several.",
)
@click.option("--outbox", metavar="DIR", help="The queue that APEL's sender reads. Without it, messages are printed.")
@client_options
def apel(
    client: "Client",
    since: datetime,
    until: datetime | None,
    latest: int | None,
    site_name: str,
    kinds: tuple[str, ...],
    cluster: str | tuple[str, ...] | None,
    vos: dict[str, str],
    outbox: str | None,
) -> None:
    """Write whole months as APEL's messages, with the names that policy shows you."""
    from mgmt_app.apel.export import fill
    from mgmt_app.apel.spool import Spool

    if outbox is not None and not outbox.strip():
        raise click.BadParameter("it is empty", param_hint="--outbox")
    since, until = period(since, until, latest, datetime.now(UTC))
    with ExitStack() as stack:
        spools = {kind: stack.enter_context(Spool(kind)) for kind in dict.fromkeys(kinds)}
        notes = fill(spools, client, Selection(since=since, until=until, cluster=cluster), site_name, vos)
        for spool in spools.values():
            if outbox is None:
                for message in spool.messages():
                    click.echo(message, nl=False)
            elif spool.records:
                from dirq.QueueSimple import QueueSimple

                queue = QueueSimple(str(Path(outbox).absolute()))
                queued = counted(len([queue.add(message) for message in spool.messages()]), "message")
                click.echo(f"Queued {queued} of the kind {spool.kind}: {counted(spool.records, 'record')}.", err=True)
    if not any(spool.records for spool in spools.values()):
        notes.append("No run that you may see ended in those months, so there is no message.")
    for note in notes:
        click.echo(note, err=True)


def period(since: datetime, until: datetime | None, latest: int | None, now: datetime) -> tuple[datetime, datetime]:
    """It stops short of the future, since one such record makes the repository refuse its whole message."""
    if since > now:
        raise click.BadParameter(f"{since:%Y-%m} is in the future", param_hint="--since")
    if until and until <= since:
        advice = f"it is not included, so for {since:%Y-%m} alone give {_months_on(since, 1):%Y-%m}"
        raise click.BadParameter(advice, param_hint="--until")
    end = min(_months_on(now, 1), until or _months_on(now, 1))
    if latest and latest < (end.year - since.year) * 12 + end.month - since.month:
        since = _months_on(end, -latest)
    # A scheduler's clock may be ahead of ours.
    return since, min(end, now.replace(microsecond=0) + timedelta(days=1))


def _months_on(time: datetime, months: int) -> datetime:
    year, month = divmod(time.year * 12 + time.month - 1 + months, 12)
    return datetime(year, month + 1, 1, tzinfo=UTC)
