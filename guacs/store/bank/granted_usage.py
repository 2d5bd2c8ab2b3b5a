"""The usage that draws on grants, from the columnar copy: a statement for finished runs and one for open runs."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from sqlalchemy import Connection, FromClause, and_, case, func, select

from guacs.protocol.balances import GPU_HOURS
from guacs.protocol.measures import MEASURES, Spread
from guacs.protocol.record import FIELD, Record
from guacs.protocol.view import WHOLE_VIEW, View
from guacs.store.bank.expired import Origin
from guacs.store.bank.tables import refunds
from guacs.store.columns.interface import open_runs
from guacs.store.columns.parts import share
from guacs.store.columns.quantities import OpenRuns, Runs, Sql, number
from guacs.store.columns.sql import rows_of
from guacs.store.plans.projection import Projection
from guacs.store.rows import from_row
from guacs.store.tables import history

# For each measure, the amount and the number of runs that lack it
Amounts = Mapping[str, tuple[int, int]]


def refunded(rows: Connection) -> list[int]:
    """The ids of the runs whose cost was given back."""
    return list(rows.scalars(select(refunds.c.run_id).where(refunds.c.run_id.is_not(None))))


def finished(
    copy: Connection,
    bounds: Mapping[str, Sequence[int]],
    measures: Sequence[str],
    left_out: Sequence[int],
    counted_until: Mapping[Origin, int],
) -> Iterator[tuple[str, int, Amounts]]:
    """Each project's usage in each slice between two of its own bounds, with the slice's place."""
    cuts = [(name, at, *own[at : at + 2]) for name, own in bounds.items() for at in range(len(own) - 1)]
    slices = rows_of(("project", "place", "since", "until"), cuts, (str, int, int, int))
    runs, run = Runs(Projection(copy, history, WHOLE_VIEW)), history.c
    # The first condition lets the engine skip the blocks of older runs.
    conditions: list[Sql] = [run.end_time >= number(min(own[0] for own in bounds.values()))]
    source: FromClause = history
    if left_out:
        conditions.append(run.id.not_in(select(rows_of(["id"], [[each] for each in left_out]))))
    if counted_until:
        listed = [(*origin, end) for origin, end in counted_until.items()]
        counted = rows_of(("project", "source", "last_end"), listed, (str, str, int))
        source = source.outerjoin(counted, and_(counted.c.project == run.project_name, counted.c.source == run.source))
        conditions.append(run.end_time > func.coalesce(counted.c.last_end, run.end_time - number(1)))
    amounts = (_amount(runs, name).label(name) for name in measures)
    chosen = select(run.project_name, runs.start.label("began"), runs.end.label("ended"), *amounts)
    each = chosen.select_from(source).where(*conditions).subquery()
    began, ended = each.c.began, each.c.ended
    totals: list[Sql] = []
    for name in measures:
        part = share(each.c[name], slices.c.since - began, slices.c.until - began, ended - began)
        lacks = and_(each.c[name].is_(None), ended > began, ended < slices.c.until)
        totals += [func.sum(part), func.count(case((lacks, number(1))))]
    touches = and_(slices.c.project == each.c.project_name, ended >= slices.c.since, began < slices.c.until)
    grouped = select(slices.c.project, slices.c.place, *totals).select_from(each.join(slices, touches))
    for project, place, *found in copy.execute(grouped.group_by(number(1), number(2))).all():
        pairs = zip(measures, found[::2], found[1::2], strict=True)
        yield project, place, {name: (int(amount or 0), lacking) for name, amount, lacking in pairs}


def running(
    copy: Connection, fields: Sequence[str], now: int, starts: View, progress: View, ends: View
) -> Iterator[tuple[Record, int]]:
    """These fields of the open runs that are not stale, each with the number of runs that are alike in them."""
    shown = Projection(copy, open_runs, starts)
    runs = OpenRuns(shown, now, Projection(copy, open_runs, progress), Projection(copy, history, ends))
    values = (shown.value(name).label(FIELD[name].attribute) for name in fields)
    live = select(*values).select_from(open_runs).where(shown.rows, runs.factor("live") > number(0)).subquery()
    for *row, count in copy.execute(select(live, func.count()).group_by(*live.c)).all():
        known: dict[str, Any] = dict(zip(live.c.keys(), row, strict=True))
        yield from_row(Record(**known)), count


def _amount(runs: Runs, measure: str) -> Sql:
    rule = MEASURES[measure].rule
    assert isinstance(rule, Spread)
    # As in pricing, a log that names no GPUs had none.
    return func.coalesce(runs.amount(rule.factors), number(0)) if measure == GPU_HOURS else runs.amount(rule.factors)
