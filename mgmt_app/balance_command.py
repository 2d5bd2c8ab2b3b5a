"""`guacs balance`."""

from typing import TYPE_CHECKING

import click

from guacs.protocol.errors import counted, printable, quoted
from guacs.runtime.options import client_options, output_option

if TYPE_CHECKING:
    from guacs.protocol.client import Client

_COLUMNS = ("Project", "Measure", "Granted", "Used", "Reserved", "Left", "Until", "RunsOut")


@click.command()
@click.option("--project", "projects", multiple=True, help="Only this project. Repeat it for several.")
@output_option()
@client_options
def balance(client: "Client", projects: tuple[str, ...], to: str) -> None:
    """Show what is left of each current grant.

    Used includes open runs so far, and Reserved is what they may still use. RunsOut is the day on which the grant
    will be spent at the pace of the last two weeks. What the figures leave out goes to standard error.
    """
    from guacs.tabular.output import write_rows

    balances, lapsed = client.balances_and_lapsed(projects)
    rows = (
        (each.project, each.measure, each.granted, each.used, each.reserved, each.left, each.until, each.runs_out)
        for each in balances
    )
    write_rows(_COLUMNS, rows, to)
    shown = {each.project for each in balances}
    notes = [f"{quoted(name)} has no current grant that you may see." for name in projects if name.strip() not in shown]
    if not balances and not projects:
        notes.append("There is no current grant that you may see.")
    notes += [f"The last grant of {quoted(name)} ended at {end:%Y-%m-%d %H:%M} UTC." for name, end in lapsed.items()]
    for each in balances:
        if each.reserved is None:
            notes.append("Where Reserved is absent, open runs are withheld from you, and Used leaves them out.")
        if each.lacking:
            notes.append(f"{each.project}: Used leaves out {counted(each.lacking, 'run')} with no {each.measure}.")
    for note in dict.fromkeys(notes):
        click.echo(printable(note), err=True)
