"""The runs that have the most of a measure."""

from sqlalchemy import Connection, select

from guacs.protocol.measures import AtEnd, Spread
from guacs.protocol.record import Record
from guacs.store.columns.quantities import Runs, number
from guacs.store.history.runs import DOCUMENT_ORDER, RECORD_COLUMNS
from guacs.store.plans.projection import Projection
from guacs.store.plans.scope import Scope
from guacs.store.rows import from_row
from guacs.store.tables import history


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
