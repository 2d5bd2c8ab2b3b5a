"""`guacs bank refund`, `adjust` and `close`."""

from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path

import click

from guacs.protocol.errors import GuacsError, InvalidValue, printable, quoted
from guacs.protocol.statements import parse_month
from guacs.runtime.options import parsed_by, site_option

_reason_option = click.option("--reason", required=True, metavar="TEXT", help="For the statement and the log.")


def _money(text: str) -> Decimal:
    from guacs.protocol.values import parse_money

    try:
        return parse_money(text)
    except InvalidValue as error:
        raise InvalidValue(f"{quoted(text)} {error}") from None


def _time(text: str) -> datetime:
    from guacs.protocol.selection import parse_bound

    return parse_bound(text)


def _name(text: str) -> str:
    if not text.isprintable():
        raise InvalidValue(f"{quoted(text)} has a control character, or is not in the terminal's encoding")
    return text.strip()


@click.command()
@click.argument("job", callback=parsed_by(_name))
@site_option
@click.option("--source", help="Needed where several Sources have that JobId.")
@click.option("--cluster", help="Needed where several Clusters of one Source have it.")
@click.option("--end", metavar="TIME", callback=parsed_by(_time), help="The EndTime, where the job has several runs.")
@_reason_option
def refund(
    job: str, site_folder: Path, source: str | None, cluster: str | None, end: datetime | None, reason: str
) -> None:
    """Give a run's cost back, once. Its record and the usage reports stay."""
    from guacs.bank import credits
    from guacs.site import Site

    with Site(site_folder) as site:
        end = end and end.replace(tzinfo=end.tzinfo or site.zone).astimezone(UTC)
        what = credits.refund(site, job, reason, source=source, cluster=cluster, end=end)
    click.echo(f"Refunded {printable(what)}.", err=True)


@click.command()
@click.argument("project", callback=parsed_by(_name))
@site_option
@click.option("--money", required=True, metavar="N", callback=parsed_by(_money), help="A charge, or below 0 a credit.")
@_reason_option
def adjust(project: str, site_folder: Path, money: Decimal, reason: str) -> None:
    """Add a line to the project's next statement."""
    from guacs.bank import credits
    from guacs.site import Site

    with Site(site_folder) as site:
        what = credits.adjust(site, project, money, reason)
    click.echo(f"The next month to be closed will have a line of {what} for {project}.", err=True)


@click.command()
@click.argument("month", callback=parsed_by(parse_month))
@site_option
@click.option("--yes", is_flag=True, help="Close it even with runs that are open or have no price.")
def close(month: str, site_folder: Path, yes: bool) -> None:
    """Freeze the statements of a past MONTH, such as 2026-03, for good."""
    from guacs.bank import closing
    from guacs.operations.settings import Retention
    from guacs.site import Site

    with Site(site_folder) as site:
        doubts = closing.doubts(site, month, site.settings("retention", Retention).history_days)
        if doubts:
            warning = f"{month} has {' and '.join(doubts)}. What reaches it once it is closed is billed as late lines."
            if not yes:
                raise GuacsError(f"{warning} Nothing was closed: add --yes to close it all the same.")
            click.echo(warning, err=True)
        click.echo(f"Closed {closing.close(site, month)}.", err=True)
