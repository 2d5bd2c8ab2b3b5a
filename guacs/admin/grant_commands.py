"""`guacs bank grant` and `withdraw`."""

from datetime import datetime
from decimal import Decimal
from pathlib import Path

import click

from guacs.protocol.balances import GRANT_MEASURES
from guacs.protocol.errors import InvalidValue, printable, quoted
from guacs.protocol.selection import parse_bound
from guacs.protocol.values import parse_money
from guacs.runtime.options import parsed_by, site_option


def _amount(text: str) -> Decimal:
    try:
        return parse_money(text)
    except InvalidValue as error:
        raise InvalidValue(f"{quoted(text)} {error}") from None


@click.command()
@click.argument("project")
@click.option("--core-hours", metavar="N", callback=parsed_by(_amount))
@click.option("--gpu-hours", metavar="N", callback=parsed_by(_amount))
@click.option("--money", metavar="N", callback=parsed_by(_amount), help="In the site's currency.")
@click.option("--since", metavar="DATE", required=True, callback=parsed_by(parse_bound), help="Its first moment.")
@click.option("--until", metavar="DATE", required=True, callback=parsed_by(parse_bound), help="It ends before this.")
@click.option("--note", metavar="TEXT", help="Why, for the bank's log.")
@site_option
def grant(
    project: str,
    core_hours: Decimal | None,
    gpu_hours: Decimal | None,
    money: Decimal | None,
    since: datetime,
    until: datetime,
    note: str | None,
    site_folder: Path,
) -> None:
    """Give a project an allowance of core-hours, GPU-hours or money."""
    from guacs.bank import granting
    from guacs.site import Site

    amounts = zip(GRANT_MEASURES, (core_hours, gpu_hours, money), strict=True)
    given = [(measure, amount) for measure, amount in amounts if amount is not None]
    if len(given) != 1:
        raise click.UsageError("give one of --core-hours, --gpu-hours and --money")
    with Site(site_folder) as site:
        made = granting.give(site, project.strip(), *given[0], (since, until), note)
    click.echo(printable(f"Granted {made.project} {granting.described(site, made)}, as entry {made.entry}."), err=True)


@click.command()
@click.argument("entry", type=click.IntRange(1, 2**62))
@click.option("--reason", metavar="TEXT", required=True, help="Why, for the bank's log.")
@site_option
def withdraw(entry: int, reason: str, site_folder: Path) -> None:
    """Take back a grant, by its ENTRY in the bank's log."""
    from guacs.bank import granting
    from guacs.site import Site

    with Site(site_folder) as site:
        gone = granting.withdraw(site, entry, reason)
    click.echo(printable(f"Withdrew from {gone.project} {granting.described(site, gone)}."), err=True)
