"""Counts, sums and first values of the records in a scope."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

from sqlalchemy import ColumnElement, Connection, func, literal, select

from guacs.protocol.errors import LimitExceeded
from guacs.protocol.record import FIELD, Record
from guacs.store.history.runs import DOCUMENT_ORDER, RECORD_COLUMNS
from guacs.store.plans.projection import Projection
from guacs.store.plans.scope import Scope
from guacs.store.plans.values import FieldText, Numeral, Quantity
from guacs.store.rows import from_row
from guacs.store.tables import history

# Whole numbers are summed in two parts, so that no total overflows.
_SPLIT = 1_000_000_000
_NAN = Decimal("NaN")


@dataclass(frozen=True)
class Totals:
    """All from one snapshot, and within one deadline."""

    connection: Connection
    seconds: float | None = None
    _began: float = field(default_factory=time.monotonic)

    def count(self, scope: Scope, names: Sequence[str] = ()) -> int:
        """Of the records or, given names, of those fields' values."""
        shown = self._shown(scope)
        return sum(self._row(scope, [func.count(shown.value(name)) for name in names] or [func.count()]))

    def exceeds(self, scope: Scope, most: int) -> bool:
        one_more = select(literal(1)).select_from(history).where(*scope.conditions(self._shown(scope)))
        return self.connection.scalar(one_more.limit(1).offset(most)) is not None

    def first(self, scope: Scope) -> Record | None:
        ordered = select(*RECORD_COLUMNS).where(*scope.conditions(self._shown(scope))).order_by(*DOCUMENT_ORDER)
        row = self.connection.execute(ordered.limit(1)).first()
        return None if row is None else scope.view.cut(from_row(row))

    def sum(self, scope: Scope, name: str) -> Decimal:
        """As XPath sums a field's elements: 0 for none, and NaN if any is no number."""
        shown, kind = self._shown(scope), FIELD[name].kind
        value = shown.value(name)
        if kind.name in ("time", "duration"):
            return _NAN if self.count(scope, [name]) else Decimal(0)
        if kind.is_text:
            number = Numeral(FieldText(name)).sql(shown)
            values, numbers, total = self._row(scope, [func.count(value), func.count(number), func.sum(number)])
            return Decimal(str(total or 0)) if values == numbers else _NAN
        high, low = self._row(scope, [func.sum(value // _SPLIT), func.sum(value % _SPLIT)])
        return Decimal(int(high or 0) * _SPLIT + int(low or 0)) / Quantity(name).per_unit

    def _shown(self, scope: Scope) -> Projection:
        # PostgreSQL times each statement by itself.
        if self.seconds and time.monotonic() - self._began > self.seconds:
            raise LimitExceeded(f"the query passed the limit of {self.seconds:g} s; ask for fewer totals at once")
        return Projection(self.connection, history, scope.view)

    def _row(self, scope: Scope, totals: list[ColumnElement[Any]]) -> Sequence[Any]:
        statement = select(*totals).select_from(history).where(*scope.conditions(self._shown(scope)))
        return self.connection.execute(statement).one()
