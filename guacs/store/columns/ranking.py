"""The first few runs in some order, where the rows would have to be read one by one to find them."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from sqlalchemy import ColumnElement, Connection, select

from guacs.protocol.errors import LimitExceeded, ServiceUnavailable
from guacs.protocol.measures import AtEnd, Spread
from guacs.protocol.record import Record
from guacs.protocol.view import WHOLE_VIEW
from guacs.store.columns.interface import Columns
from guacs.store.columns.quantities import Runs, number
from guacs.store.database import Database
from guacs.store.dialects import among
from guacs.store.history.runs import DOCUMENT_ORDER, RECORD_COLUMNS, records
from guacs.store.plans.projection import Projection
from guacs.store.plans.scope import Scope
from guacs.store.rows import from_row, from_seconds
from guacs.store.tables import history

ROWS_TRIED = 30_000


@dataclass(frozen=True)
class _Among:
    ids: Sequence[int]
    names: frozenset[str] = frozenset()

    def sql(self, shown: Projection) -> ColumnElement[bool]:
        return among(shown.connection, history.c.id, self.ids)


def newest_runs(database: Database, columns: Columns, scope: Scope, offset: int, limit: int) -> Iterator[Record]:
    """As `records` gives them. Where the latest rows hold too few, the copy says which of the others to read."""

    def ids(copy: Connection) -> Sequence[int]:
        chosen = select(history.c.id).where(*scope.conditions(Projection(copy, history, scope.view)))
        newest_first = chosen.order_by(*(each.desc() for each in DOCUMENT_ORDER))
        return copy.scalars(newest_first.limit(number(offset + limit))).all()[offset:]

    if _is_sparse(database, scope, offset + limit):
        with suppress(ServiceUnavailable, LimitExceeded):
            narrowed = replace(scope, predicates=(*scope.predicates, _Among(columns.ask(ids))))
            return records(database, narrowed, newest_first=True)
    return records(database, scope, newest_first=True, offset=offset, limit=limit)


def _is_sparse(database: Database, scope: Scope, wanted: int) -> bool:
    unindexed = scope.equalities.keys() - {"Source"} or scope.host or scope.cluster or scope.predicates
    if not (unindexed or scope.projects is not None) or not scope.equalities.keys().isdisjoint(("JobId", "UserName")):
        return False
    with database.read() as rows:
        shown = Projection(rows, history, scope.view)
        period = Scope(WHOLE_VIEW, since=scope.since, until=scope.until).conditions(
            Projection(rows, history, WHOLE_VIEW)
        )
        ends = select(history.c.end_time).where(*period).order_by(history.c.end_time.desc())
        if (horizon := rows.scalar(ends.offset(ROWS_TRIED).limit(1))) is None:
            return False
        recent = replace(scope, since=from_seconds(horizon)).conditions(shown)
        return len(rows.scalars(select(history.c.id).where(*recent).limit(wanted)).all()) < wanted


def largest_runs(copy: Connection, scope: Scope, rule: Spread | AtEnd, offset: int, limit: int) -> list[Record]:
    """Of those that ended in the period, each counted whole. Equals come newest first, and the unknown last."""
    shown = Projection(copy, history, scope.view)
    order = [each.desc().nulls_last() for each in (Runs(shown).amount(rule.factors), *DOCUMENT_ORDER)]
    ranked = select(history.c.id).where(*scope.conditions(shown)).order_by(*order)
    ids = copy.scalars(ranked.limit(number(offset + limit))).all()[offset:]
    if not ids:
        return []
    # Apart, since sorting whole rows would read every column of every run.
    rows = copy.execute(select(*RECORD_COLUMNS, history.c.id).where(history.c.id.in_(list(map(number, ids)))))
    runs = {row.id: scope.view.cut(from_row(row)) for row in rows}
    return [run for each in ids if (run := runs[each])]
