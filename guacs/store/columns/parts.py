"""Split runs into parts, one for each slice of time and, if asked, each host. A run's parts add up to it exactly."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import (
    Double,
    FromClause,
    Select,
    Subquery,
    Text,
    and_,
    case,
    cast,
    func,
    null,
    or_,
    select,
    true,
    union_all,
)

from guacs.protocol.errors import LimitExceeded
from guacs.store.columns.periods import MAX_PERIODS, Periods
from guacs.store.columns.quantities import Sql, number
from guacs.store.columns.sql import rows_of
from guacs.store.plans.projection import MASK

_MAX_CELLS = 5 * MAX_PERIODS


@dataclass(frozen=True)
class Splitting:
    """The columns of the runs, by what becomes of them in a part.

    `kept` are copied and `spread` divided. `flags` show only in the run's first part of each period, and `at_end` only
    in the part in which it ends.
    """

    kept: Sequence[str]
    spread: Sequence[str]
    flags: Sequence[str]
    at_end: Sequence[str]


def by_time(runs: Select[Any], splitting: Splitting, periods: Periods, *, whole: bool) -> Subquery:
    """`runs` has `began` and `ended`. The parts also have `slice` and `period`. With `whole`, no run is split."""
    slices, inside, crossing = _Slices(periods), runs.subquery(), runs.subquery()
    names = [*splitting.kept, *splitting.spread, *splitting.flags, *splitting.at_end]
    joined, place = slices.locate(inside, inside.c.ended)
    joined, last = slices.describe(joined, place)
    unsplit = select(place.label("slice"), last["period"].label("period"), *(inside.c[name] for name in names))
    unsplit = unsplit.select_from(joined).where(inside.c.ended >= slices.since, inside.c.ended < slices.until)
    if whole:
        return unsplit.subquery()
    # Most runs lie within one slice, and take the short way.
    return union_all(unsplit.where(inside.c.began >= last["since"]), _split(crossing, splitting, slices)).subquery()


def _split(runs: Subquery, splitting: Splitting, slices: "_Slices") -> Select[Any]:
    joined, last = slices.locate(runs, func.least(runs.c.ended, slices.until - number(1)))
    joined, final = slices.describe(joined, last)
    crossing = (
        select(runs, last.label("last"))
        .select_from(joined)
        .where(runs.c.ended >= slices.since, runs.c.began < slices.until)
        .where(or_(runs.c.began < final["since"], runs.c.ended >= slices.until))
        .subquery()
    )
    joined, first = slices.locate(crossing, func.greatest(crossing.c.began, slices.since))
    places = func.unnest(func.generate_series(first, crossing.c.last))
    each = select(crossing, first.label("first"), places.label("slice")).select_from(joined).subquery()
    joined, own = slices.describe(each, each.c.slice)
    length = each.c.ended - each.c.began
    before, after = own["since"] - each.c.began, own["until"] - each.c.began
    is_first = and_(own["previous"] < each.c.first, before < length)
    return select(
        each.c.slice,
        own["period"],
        *(each.c[name] for name in splitting.kept),
        *(share(each.c[name], before, after, length).label(name) for name in splitting.spread),
        *(case((is_first, each.c[name])).label(name) for name in splitting.flags),
        *(case((after > length, each.c[name])).label(name) for name in splitting.at_end),
    ).select_from(joined)


def by_host(parts: Subquery, column: str, shared: Sequence[str], only: Callable[[Sql], Sql] | None) -> Subquery:
    """A part for each of the hosts that the column lists, or for those of them that pass `only`."""
    listed = parts.c[column]
    # A pseudonym stands for the whole list.
    is_one = or_(listed.is_(None), func.starts_with(listed, MASK))
    hosts = case((is_one, func.list_value(listed)), else_=func.string_split(listed, " "))
    others = [each for each in parts.c if each.name != column]
    lists = select(*others, hosts.label("listed")).subquery()
    count = func.len(lists.c.listed)
    each = select(
        *(lists.c[other.name] for other in others),
        func.unnest(lists.c.listed, type_=Text).label(column),
        func.unnest(func.range(count)).label("place"),
        count.label("count"),
    ).subquery()
    shares = {name: share(each.c[name], each.c.place, each.c.place + number(1), each.c["count"]) for name in shared}
    wanted = or_(only(each.c[column]), func.starts_with(each.c[column], MASK)) if only else true()
    return select(*(shares.get(name, each.c[name]).label(name) for name in parts.c.keys())).where(wanted).subquery()  # noqa: SIM118


def share(amount: Sql, before: Sql, after: Sql, length: Sql) -> Sql:
    """The difference of two running totals, so that what rounding takes from one part goes to the next."""

    def so_far(done: Sql) -> Sql:
        partly = cast(cast(amount, Double) * (cast(done, Double) / cast(length, Double)), amount.type)
        return case((done <= number(0), number(0)), (done >= length, amount), else_=partly)

    return case((amount.is_(None), null()), else_=so_far(after) - so_far(before))


class _Slices:
    """Finds a time's slice by equality, in a grid of cells so narrow that at most one slice begins inside each."""

    def __init__(self, periods: Periods) -> None:
        self._slices = slices = periods.slices
        self.since, self.until = number(periods.since), number(periods.until)
        self._width = min((each.until - each.since for each in slices[1:-1]), default=periods.until - periods.since)
        starts = range(periods.since, periods.until, self._width or 1)
        if len(starts) > _MAX_CELLS:
            raise LimitExceeded("the runs span too many years to be split; give since and until")
        self._cells: list[tuple[int, int, int]] = []
        place = 0
        for cell, start in enumerate(starts):
            while slices[place].until <= start:
                place += 1
            self._cells.append((cell, place, slices[place].until))

    def locate(self, source: FromClause, time: Sql) -> tuple[FromClause, Sql]:
        if len(self._slices) == 1:
            return source, number(0)
        cells = rows_of(("cell", "slice", "until"), self._cells)
        joined = source.join(cells, cells.c.cell == (time - self.since) // number(self._width))
        return joined, case((time >= cells.c.until, cells.c.slice + number(1)), else_=cells.c.slice)

    def describe(self, source: FromClause, place: Sql) -> tuple[FromClause, Mapping[str, Sql]]:
        if len(self._slices) == 1:
            return source, {name: number(value) for name, value in self._slices[0]._asdict().items()}
        slices = rows_of(("place", *self._slices[0]._fields), [(at, *each) for at, each in enumerate(self._slices)])
        return source.join(slices, slices.c.place == place), dict(slices.c.items())
