"""A summary of usage as the rows of a report: its columns, its order and its total."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal

from guacs.protocol.errors import InvalidValue
from guacs.protocol.measures import MEASURES, measure_named
from guacs.protocol.usage import Summary, Usage

USUAL_COLUMNS = (
    *("Jobs", "Completed", "Failed", "Aborted"),
    *("CoreHours", "CpuHours", "GpuHours", "Charge", "RunningCoreHours"),
)
TOTAL_LABEL = "Total"

Row = tuple[str | int | Decimal | None, ...]


@dataclass(frozen=True)
class Layout:
    """`chosen` are the measures to show in place of the usual ones. Build one from people's words with `of`."""

    chosen: tuple[str, ...] = ()
    sort: str | None = None
    top: int | None = None
    total: bool = False

    @classmethod
    def of(
        cls, show: Iterable[str] = (), sort: str | None = None, top: int | None = None, total: bool = False
    ) -> "Layout":
        """With no `sort`, the top groups are by CoreHours if that is shown, and else by the first measure."""
        chosen = tuple(dict.fromkeys(map(measure_named, names_in(show))))
        if top is not None and top < 1:
            raise InvalidValue(f"top is {top}, and must be 1 or more")
        if top and sort is None:
            sort = chosen[0] if chosen and "CoreHours" not in chosen else "CoreHours"
        return cls(chosen, None if sort is None else measure_named(sort), top, total)

    @property
    def shown(self) -> tuple[str, ...]:
        return self.chosen or USUAL_COLUMNS

    @property
    def measures(self) -> tuple[str, ...]:
        """Those to ask for."""
        return tuple(dict.fromkeys([*self.shown, *filter(None, [self.sort])]))

    @property
    def named(self) -> tuple[str, ...]:
        """Those that someone asked for by name, and so is owed a reason for if they are unknown."""
        return (*self.chosen, *filter(None, [self.sort]))


@dataclass(frozen=True)
class Report:
    """`measures` has the measure in each column of figures. `total` takes in the `left_out` groups too."""

    by: tuple[str, ...]
    measures: Mapping[str, str]
    groups: Sequence[Usage]
    total: Usage | None = None
    left_out: int = 0

    @classmethod
    def of(cls, summary: Summary, layout: Layout, split: Mapping[str, Sequence[str]] | None = None) -> "Report":
        """The summary must have `layout.measures`, and its total if the layout has one.

        `split` names the columns of a measure that has several, such as one for each currency.
        """
        columns = {name: (split or {}).get(name) or [name] for name in layout.measures}
        groups = summary.groups
        if layout.sort:
            column, *others = columns[layout.sort]
            if others:
                raise InvalidValue(
                    f"{layout.sort} comes in several columns ({', '.join(columns[layout.sort])}), "
                    "so there is no one order by it; ask one site, or sort by another measure"
                )
            groups = sorted(groups, key=lambda group: _largest_first(group, column))
        measures = {column: name for name in layout.shown for column in columns[name]}
        kept = groups[: layout.top]
        return cls(summary.by, measures, kept, summary.total if layout.total else None, len(groups) - len(kept))

    @property
    def columns(self) -> list[str]:
        return [*self.by, *self.measures]

    def rows(self) -> list[Row]:
        """Exact figures. The total comes last, unless there is no key and the one group is the total."""
        labelled = [(group.keys, group) for group in self.groups]
        if self.total and self.by:
            labelled.append(((TOTAL_LABEL, *[None] * len(self.by[1:])), self.total))
        return [(*keys, *(figure(group, column) for column in self.measures)) for keys, group in labelled]

    def rows_for_people(self) -> list[Row]:
        """Rounded, and aligned on the decimal point."""
        columns: list[Sequence[str | int | Decimal | None]] = list(zip(*self.rows(), strict=True))
        for place, (column, name) in enumerate(self.measures.items() if columns else (), len(self.by)):
            values = [None if value is None else Decimal(value) for value in columns[place]]
            columns[place] = _aligned(column, values, MEASURES[name].unit)
        return list(zip(*columns, strict=True))


def names_in(lists: Iterable[str]) -> list[str]:
    """Of texts such as `project,month`."""
    return [name for each in lists for name in each.split(",") if name.strip()]


def figure(group: Usage, column: str) -> int | Decimal | None:
    if column == "Jobs":
        return group.jobs
    return group.sums[column].value if column in group.sums else None


def _largest_first(group: Usage, column: str) -> tuple[bool, int | Decimal, int]:
    value = figure(group, column)
    return value is None, -(value or 0), -group.jobs


def _aligned(column: str, values: list[Decimal | None], unit: str) -> list[str]:
    """All six places where a whole column of amounts is small. What is not 0 never shows as 0."""
    is_small = 0 < max(filter(None, values), default=0) < 1
    places = {"": 0, "seconds": 1, "ratio": 3}.get(unit, 6 if is_small else 2)
    least = f"<{Decimal(10) ** -places:f}"
    texts = [
        "-" if value is None else least if 0 < value <= Decimal(10) ** -places / 2 else f"{value:.{places}f}"
        for value in values
    ]
    width = max(map(len, [column, *texts]))
    return [text.rjust(width) for text in texts]
