"""A run's keys, times and factors as SQL, from the caller's view alone."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

from sqlalchemy import (
    BigInteger,
    ColumnElement,
    Double,
    Integer,
    Numeric,
    and_,
    case,
    cast,
    func,
    literal_column,
    or_,
    select,
    true,
    union,
)

from guacs.protocol.keys import CLUSTER_KEY, DAY, HOUR, KEYS, LENGTH_KEY, LENGTHS, SIZE_KEY, SIZES
from guacs.protocol.record import FIELD, UNRECORDED
from guacs.store.columns.interface import earliest
from guacs.store.plans.projection import Projection
from guacs.store.rows import MILLIONTHS, MILLISECONDS

Sql = ColumnElement[Any]

# For what can pass 64 bits. Unlike doubles, whole numbers add up to the same total in any order.
WIDE = Numeric(38, 0)
# An open run is stale once it has lasted half as long again as it asked for, and an hour more.
_OVERRUN_PERCENT, _OVERRUN_SECONDS = 150, HOUR
_SILENT_SECONDS = DAY


def number(value: int) -> Sql:
    """Written into the statement, which is cheaper than a parameter."""
    return literal_column(str(int(value)), BigInteger)


_ZERO, _ONE = number(0), number(1)


@dataclass(frozen=True)
class Runs:
    """Finished runs."""

    shown: Projection

    @property
    def end(self) -> Sql:
        return self.shown.value("EndTime")

    @property
    def start(self) -> Sql:
        """With no StartTime a run began WallTime before its end, and with neither it lasted no time."""
        wall = (self.shown.value("WallTime") + number(MILLISECONDS - 1)) // number(MILLISECONDS)
        return func.coalesce(self.shown.value("StartTime"), self.end - wall, self.end, type_=BigInteger)

    def may_begin_before(self, time: int) -> Sql:
        """It follows from `start` being before that time, so it changes no answer."""
        return earliest < number(time)

    def key(self, name: str) -> Sql:
        """Classes come as their places. `host` and `unit` come as the fields that they are found from."""
        values = [self.shown.value(field) for field in KEYS[name].fields]
        if name == CLUSTER_KEY:
            return func.coalesce(*values)
        if name == SIZE_KEY:
            return _place(values[0], [*SIZES.values()])
        if name == LENGTH_KEY:
            return _place(values[0], [seconds * MILLISECONDS for seconds in LENGTHS.values()])
        return values[0]

    def factor(self, name: str) -> Sql:
        value = self.shown.value
        if name in FIELD:
            return value(name)
        if name in FIELD["Status"].kind.choices:
            return case((value("EndReason").is_distinct_from(UNRECORDED), cast(value("Status") == name, Integer)))
        cores, cpu = value("WallTime") * value("Processors"), value("CpuTime")
        wait = value("StartTime") - func.coalesce(value("EligibleTime"), value("SubmitTime"))
        return {
            "measured": case(((cores + cpu).is_not(None), _ONE)),
            "idle": _at_least_zero(cores - cpu),
            "wait": _at_least_zero(wait) * number(MILLISECONDS),
            "waited": case((wait.is_not(None), _ONE)),
        }[name]

    def amount(self, factors: Sequence[str]) -> Sql:
        """Their product, or NULL."""
        values = [self.factor(name) for name in factors if name != "Billing"]
        product: Sql = reduce(operator.mul, values) if values else _ONE
        if "Billing" in factors:
            return cast(cast(product, Double) * self.factor("Billing") / number(MILLIONTHS), WIDE)
        return product

    def lacks(self, factors: Sequence[str]) -> Sql:
        """Whether the product is unknown. It is 0 for a job that never ran, and wherever one factor is 0."""
        if not factors:
            return ~true()
        unknown = or_(*(self.factor(name).is_(None) for name in factors))
        if set(factors) <= set(FIELD["Status"].kind.choices):
            return unknown
        zeros = (self.factor(name).is_distinct_from(_ZERO) for name in factors if factors[1:] and name in FIELD)
        return and_(unknown, self._ran(at_once="wait" in factors or "waited" in factors), *zeros)

    def _ran(self, *, at_once: bool) -> Sql:
        """A run of no length used nothing, but it did wait, so it counts only with `at_once`."""
        value = self.shown.value
        signs = [
            value("StartTime").is_not(None),
            value("CpuTime") > _ZERO,
            value("Status") == "completed",
            # What is hidden may be there.
            self.shown.where_shown(["StartTime", "WallTime"], _ONE).is_(None),
        ]
        ran = func.coalesce(value("WallTime") >= (_ZERO if at_once else _ONE), or_(*signs), ~true())
        # A row that gives money back is no run whose usage is missing.
        return and_(ran, func.coalesce(value("Charge"), _ZERO) >= _ZERO)


@dataclass(frozen=True)
class OpenRuns(Runs):
    """They count as if they ended `now`. `progress` and `history` tell which Sources are still heard from."""

    now: int
    progress: Projection
    history: Projection

    @property
    def end(self) -> Sql:
        return number(self.now)

    @property
    def start(self) -> Sql:
        return func.least(self.shown.value("StartTime"), self.end, type_=BigInteger)

    def may_begin_before(self, time: int) -> Sql:
        return self.start < number(time)

    def factor(self, name: str) -> Sql:
        if name == "elapsed":
            elapsed = _at_least_zero(self.end - self.shown.value("StartTime"))
            return cast(elapsed, WIDE) * number(MILLISECONDS) * self.factor("live")
        if name in ("live", "stale"):
            return cast(self._is_stale if name == "stale" else ~self._is_stale, Integer)
        return super().factor(name)

    def lacks(self, factors: Sequence[str]) -> Sql:
        return and_(self.amount(factors).is_(None), ~self._is_stale)

    @property
    def _is_stale(self) -> Sql:
        lately, requested = number(self.now - _SILENT_SECONDS), self.shown.value("RequestedTime")
        # Starts and ends go by their own times, since an old log can be published today. A report has none.
        began = self.shown.value("StartTime") >= lately
        reported = and_(self.progress.rows, self.progress.table.c.reported >= lately)
        heard = union(
            select(_source(self.history)).where(self.history.rows, self.history.value("EndTime") >= lately),
            select(_source(self.shown)).where(self.shown.rows, or_(began, reported)).correlate(None),
        )
        allowed = requested * number(_OVERRUN_PERCENT) // number(100 * MILLISECONDS) + number(_OVERRUN_SECONDS)
        return case((requested > _ZERO, self.end - self.start > allowed), else_=_source(self.shown).not_in(heard))


def _source(shown: Projection) -> Sql:
    return func.coalesce(shown.value("Source"), "")


def _at_least_zero(value: Sql) -> Sql:
    return case((value < _ZERO, _ZERO), else_=value)


def _place(value: Sql, least: list[int]) -> Sql:
    below = ((value < number(bound), number(place)) for place, bound in enumerate(least[1:]))
    return case(*below, (value.is_not(None), number(len(least) - 1)))
