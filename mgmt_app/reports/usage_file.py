"""A report as CSV that speaks for itself: each row has its currency, and says which of its figures fall short."""

from collections.abc import Iterator

from guacs.tabular.record_csv import rows_csv
from guacs.tabular.report import Layout
from mgmt_app.federation.answers import Answer
from mgmt_app.federation.totals import Totals
from mgmt_app.reports.figures import CHARGE, can_fall_short
from mgmt_app.reports.remarks import sentences_on
from mgmt_app.reports.table import report_of


def usage_file(answer: Answer[Totals], layout: Layout) -> Iterator[str]:
    """The columns of `guacs report`, and then Currency, LowerBounds and Notes."""
    totals, report = answer.value, report_of(answer.value, layout)
    # With several currencies, each has a column that names it.
    currency = next(iter(totals.overall.charges), None) if CHARGE in report.measures else None
    on_all = [gap.message for gap in answer.gaps if not gap.sums]

    def rows() -> Iterator[tuple[object, ...]]:
        for group, row in zip(report.groups, report.rows(), strict=True):
            given = {column: group.sums[column] for column in report.measures if column in group.sums}
            short = [column for column, each in given.items() if each.lacking and each.value is not None]
            notes = [*on_all, *sentences_on(totals, {report.measures[column] for column in short})]
            bounds = [column for column in short if can_fall_short(report.measures[column])]
            yield *row, currency, ", ".join(bounds), " ".join(notes)

    return rows_csv([*report.columns, "Currency", "LowerBounds", "Notes"], rows())
