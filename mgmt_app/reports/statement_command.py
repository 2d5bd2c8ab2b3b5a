"""`guacs statement`."""

from typing import TYPE_CHECKING

import click

from guacs.protocol.statements import StatementLine, parse_month
from guacs.runtime.options import client_options, output_option, parsed_by

if TYPE_CHECKING:
    from guacs.protocol.client import Client

COLUMNS = ("Project", "UserName", "Kind", "For", "CoreHours", "GpuHours", "Amount")


@click.command()
@click.argument("month", callback=parsed_by(parse_month))
@click.option("--project", help="Only this project.")
@output_option("html")
@client_options
def statement(client: "Client", month: str, project: str | None, to: str) -> None:
    """Show what each project owes for a MONTH, such as 2026-03."""
    from guacs.protocol.errors import printable, quoted
    from guacs.tabular.output import write_rows
    from mgmt_app.reports.statement_page import statement_page

    if project is not None and not (project := project.strip()):
        raise click.BadParameter("it is empty; leave it out to see every project", param_hint="--project")
    answer = client.statement(month, project)
    if to == "html":
        click.echo(statement_page(answer, project).encode())
    else:
        write_rows(COLUMNS, (_row(line, answer.decimals, for_people=to == "table") for line in answer.lines), to)
    if not answer.lines:
        click.echo(f"{month} has no line{f' of {quoted(project)}' if project else ''} that you may see.", err=True)
    elif to == "table" and answer.total is not None:
        click.echo(printable(f"Total: {answer.total:,} {answer.currency or ''}".strip()), err=True)
    if not answer.closed:
        click.echo(f"{month} is not closed, so this is a preview and may still change.", err=True)


def _row(line: StatementLine, decimals: int, *, for_people: bool) -> tuple[object, ...]:
    from guacs.tabular.cells import Figure

    figures = ((line.core_hours, 2), (line.gpu_hours, 2), (line.amount, decimals))
    cells = (
        Figure(f"{value:z,.{places}f}") if for_people and value is not None else value for value, places in figures
    )
    return line.project, line.user, line.kind, line.month, *cells
