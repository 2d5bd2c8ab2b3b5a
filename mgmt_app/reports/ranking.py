"""Groups as the rows of a table, with a column for each measure."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from mgmt_app.federation.totals import Total, Totals
from mgmt_app.reports.figures import CHARGE, UNKNOWN, capitalised, key_heading, measure_heading, name_of, value_of
from mgmt_app.reports.remarks import sentences_on
from mgmt_app.reports.survey import Survey

USUAL_COLUMNS = ("CoreHours", "Jobs", "Users", "CpuEfficiency", "WaitMean", CHARGE)


class Row(NamedTuple):
    """`size` is its figure in the first column, as a share of the largest group's."""

    name: str
    total: Total
    cells: list[list[str]]
    size: float | None


@dataclass(frozen=True)
class Ranking:
    """`columns` has each measure's heading. `groups` counts those that have no row too."""

    key: str
    columns: dict[str, str]
    rows: list[Row]
    groups: int
    notes: list[str]
    overall: list[list[str]] | None

    @property
    def heading(self) -> str:
        return capitalised(key_heading(self.key))


def largest_first(groups: Iterable[Total], measure: str) -> list[Total]:
    """Charges go by one currency and then by the next. The unknown come last."""
    groups = list(groups)
    currencies: Sequence[str | None] = sorted({each for total in groups for each in total.charges if measure == CHARGE})

    def rank(total: Total) -> list[float]:
        values = [value_of(total, measure, currency) for currency in currencies or [None]]
        return [all(each is None for each in values), *(-(each or 0) for each in values), -total.jobs]

    return sorted(groups, key=rank)


def ranking(
    survey: Survey, totals: Totals, measures: Sequence[str], shown: Sequence[Total], *, with_total: bool = False
) -> Ranking:
    """Of a summary by one key. But for the first, a column in which no figure is known is left out."""
    first, [key] = measures[0], totals.by
    rows = [*shown, *[totals.overall] * with_total]
    kept = [name for name in measures if name == first or any(survey.figures(row, name) != [UNKNOWN] for row in rows)]
    currencies = list(totals.overall.charges)
    currency = currencies[0] if len(currencies) == 1 else None
    largest = max((value_of(total, first, currency) or 0 for total in totals.groups), default=0)

    def cells(total: Total) -> list[list[str]]:
        return [survey.figures(total, name) for name in kept]

    def row(total: Total) -> Row:
        value = value_of(total, first, currency)
        size = value / largest if value is not None and largest else None
        return Row(name_of(key, total.keys[0]), total, cells(total), size)

    return Ranking(
        key,
        {name: measure_heading(name) for name in kept},
        list(map(row, shown)),
        len(totals.groups),
        [*survey.notes, *sentences_on(totals, kept)],
        cells(totals.overall) if with_total else None,
    )


def largest(survey: Survey, key: str, measures: Sequence[str], most: int) -> Ranking:
    """The largest groups by the first measure."""
    survey = survey.apart()
    totals = survey.totals([key], measures)
    return ranking(survey, totals, measures, largest_first(totals.groups, measures[0])[:most])
