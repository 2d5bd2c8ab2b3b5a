"""`guacs report`."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from guacs.runtime.options import Command, output_option, parsed_by, selection_options, where_option
from mgmt_app.federation.options import end_with, federation_options

if TYPE_CHECKING:
    from guacs.protocol.selection import Selection
    from guacs.protocol.usage import CountAt
    from mgmt_app.federation.sites import Federation


class _WithVocabulary(click.Command):
    def format_epilog(self, context: click.Context, formatter: click.HelpFormatter) -> None:
        from guacs.protocol.keys import KEYS
        from guacs.protocol.measures import MEASURES

        fields = ", ".join(key.name for key in KEYS.values() if not key.meaning)
        keys = [("user, project, job", "UserName, ProjectName and JobId"), ("FIELD", fields)]
        keys += [("site", "A site of the federation")]
        keys += [(key.name, key.meaning) for key in KEYS.values() if key.meaning]
        measures = [(each.name, each.meaning) for each in MEASURES.values()]
        for title, rows in (("Keys", keys), ("Measures", measures)):
            with formatter.section(title):
                formatter.write_dl([(name, meaning.replace("`", "")) for name, meaning in rows])


def _keys(texts: tuple[str, ...]) -> tuple[str, ...]:
    from guacs.tabular.report import names_in
    from mgmt_app.federation.grouping import keys_named

    return keys_named(names_in(texts))


def _measures(texts: tuple[str, ...]) -> list[str]:
    from guacs.tabular.report import names_in

    return [_measure(name) for name in names_in(texts)]


def _measure(text: str) -> str:
    from guacs.protocol.measures import measure_named

    return measure_named(text)


def _repeatable(*names: str, parse: Callable[[Any], Any], **settings: Any) -> Callable[[Command], Command]:
    return click.option(*names, multiple=True, callback=parsed_by(parse), **settings)


@click.command(cls=_WithVocabulary)
@_repeatable("--by", parse=_keys, metavar="KEY,...", help="What to group by.")
@_repeatable("--show", parse=_measures, metavar="MEASURE,...", help="These columns, in place of the usual ones.")
@click.option("--sort", metavar="MEASURE", callback=parsed_by(_measure), help="Largest first. It need not be shown.")
@click.option("--top", type=click.IntRange(1), metavar="N", help="Only the N largest groups.")
@click.option("--total", is_flag=True, help="End with the total of all the groups, shown or not.")
@click.option("--count-at", type=click.Choice(["run", "end"], case_sensitive=False), default="run", show_default=True,
              help="Count usage while its run lasted, or wholly at its end.")  # fmt: skip
@where_option
@output_option("html")
@selection_options
@federation_options
def report(
    federation: "Federation",
    selection: "Selection",
    by: tuple[str, ...],
    show: list[str],
    sort: str | None,
    top: int | None,
    total: bool,
    count_at: "CountAt",
    where: str | None,
    to: str,
) -> None:
    """Sum the usage of one site, or of a federation.

    Usage counts when it ran, and jobs when they ended. What the figures leave out goes to standard error. If a whole
    site is missing, the exit status is 1.

    \b
      guacs report --by month --since 2026 --until 2027 --total
      guacs report --by queue,size --show Jobs,WaitP50,WaitP90
      guacs report --by user --top 10
    """
    from dataclasses import replace

    from guacs.tabular.output import write_rows
    from guacs.tabular.report import Layout
    from mgmt_app.reports.table import report_of, usage

    layout, selection = Layout.of(show, sort, top, total), replace(selection, where=where)
    if to == "html":
        from mgmt_app.reports.page import report_page

        page = report_page(federation, by, selection, layout, count_at)
        click.echo(page.value.encode())
        end_with(page.gaps)
    else:
        answer = usage(federation, by, selection, layout, count_at)
        table = report_of(answer.value, layout)
        write_rows(table.columns, table.rows_for_people() if to == "table" else table.rows(), to)
        end_with(answer.gaps)
