"""The conditions of a query's plan, and their SQL, in which NULL means false."""

import operator
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from sqlalchemy import ColumnElement, Double, Grouping, and_, case, cast, false, func, or_, select, true, tuple_

from guacs.store.dialects import contains
from guacs.store.history.runs import DOCUMENT_ORDER
from guacs.store.plans.projection import Projection
from guacs.store.plans.scope import Scope
from guacs.store.plans.values import Extent, Numeric, Plan, String

COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    "=": operator.eq,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


class Condition(Plan):
    pass


@dataclass(frozen=True)
class Always(Condition):
    holds: bool

    def sql(self, history: Projection) -> ColumnElement[bool]:
        return true() if self.holds else false()


@dataclass(frozen=True)
class Not(Condition):
    condition: Condition
    _nests = 2

    def sql(self, history: Projection) -> ColumnElement[bool]:
        return Grouping(self.condition.sql(history)).is_not(true())


@dataclass(frozen=True)
class AllOf(Condition):
    conditions: tuple[Condition, ...]
    _nests = 3

    def sql(self, history: Projection) -> ColumnElement[bool]:
        return and_(true(), *(condition.sql(history) for condition in self.conditions))


@dataclass(frozen=True)
class AnyOf(Condition):
    conditions: tuple[Condition, ...]
    _nests = 3

    def sql(self, history: Projection) -> ColumnElement[bool]:
        return or_(false(), *(condition.sql(history) for condition in self.conditions))


@dataclass(frozen=True)
class Present(Condition):
    name: str

    def sql(self, history: Projection) -> ColumnElement[bool]:
        return history.value(self.name).is_not(None)


@dataclass(frozen=True)
class OneOf(Condition):
    """A text field shows as one of these."""

    name: str
    texts: tuple[str, ...]

    def sql(self, history: Projection) -> ColumnElement[bool]:
        value, view = history.value(self.name), history.view
        # Looking for a pseudonym is slow, and they all have one length.
        length = len(view.pseudonym(self.name, "")) if self.name in view.pseudonyms else None
        masked = (history.equals(self.name, text) for text in dict.fromkeys(self.texts) if len(text) == length)
        return or_(value.in_(self.texts) if self.texts[1:] else value == self.texts[0], *masked)


@dataclass(frozen=True)
class Within(Condition):
    """A field that is not text lies between two values, in the database's units and inclusive. An index can serve."""

    name: str
    lowest: int | None
    highest: int | None

    def sql(self, history: Projection) -> ColumnElement[bool]:
        value = history.value(self.name)
        if self.lowest is None:
            return value.is_not(None) if self.highest is None else value <= self.highest
        return value >= self.lowest if self.highest is None else value.between(self.lowest, self.highest)


@dataclass(frozen=True)
class Alike(Condition):
    """Two fields of one kind hold the same value."""

    name: str
    other: str

    def sql(self, history: Projection) -> ColumnElement[bool]:
        return history.value(self.name) == history.value(self.other)


@dataclass(frozen=True)
class Compared(Condition):
    """Two numbers, or with `=` two strings."""

    left: Numeric | String
    comparison: str
    right: Numeric | String
    _nests = 2

    def sql(self, history: Projection) -> ColumnElement[bool]:
        result: ColumnElement[bool] = COMPARISONS[self.comparison](self.left.sql(history), self.right.sql(history))
        return result


@dataclass(frozen=True)
class Contains(Condition):
    text: String
    part: String
    _nests = 5

    def sql(self, history: Projection) -> ColumnElement[bool]:
        return contains(history.connection, self.text.sql(history), self.part.sql(history))


@dataclass(frozen=True)
class StartsWith(Condition):
    text: String
    part: String
    _repeats = 2
    _nests = 8

    def sql(self, history: Projection) -> ColumnElement[bool]:
        part = self.part.sql(history)
        return func.substr(self.text.sql(history), 1, func.length(part)) == part


@dataclass(frozen=True)
class OneIf(Numeric):
    """A condition as 1 or 0."""

    condition: Condition
    _nests = 5

    @property
    def extent(self) -> Extent:
        return Extent(1.0)

    def sql(self, history: Projection) -> ColumnElement[Any]:
        return cast(case((self.condition.sql(history), 1), else_=0), Double)


@dataclass(frozen=True, eq=False)
class Boundary:
    """The record at a position of a scope, counted from 1 at its start or at its end. It is looked up once."""

    scope: Scope
    position: int
    from_end: bool
    _found: list[Any] = field(default_factory=list)

    def key(self, history: Projection) -> Any:
        if not self._found:
            order = [column.desc() if self.from_end else column for column in DOCUMENT_ORDER]
            keys = select(*DOCUMENT_ORDER).where(*self.scope.conditions(history)).order_by(*order)
            self._found.append(history.connection.execute(keys.limit(1).offset(self.position - 1)).first())
        return self._found[0]


@dataclass(frozen=True)
class Positioned(Condition):
    """The records as far as a boundary, itself included, or else those `beyond` it."""

    boundary: Boundary
    beyond: bool = False

    @cached_property
    def size(self) -> int:
        """A boundary takes a statement that repeats all earlier conditions, so few fit in a plan."""
        return 40

    def sql(self, history: Projection) -> ColumnElement[bool]:
        if (key := self.boundary.key(history)) is None:
            return false() if self.beyond else true()
        side = ">" if self.beyond != self.boundary.from_end else "<"
        exact = COMPARISONS[side if self.beyond else f"{side}="](tuple_(*DOCUMENT_ORDER), tuple_(*key))
        # The plain comparison lets the index on user and time serve as well.
        return and_(COMPARISONS[f"{side}="](history.table.c.end_time, key.end_time), exact)
