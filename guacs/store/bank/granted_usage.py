"""The usage that draws on grants, from the columnar copy: three statements, whatever the number of grants."""

from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any

from sqlalchemy import Connection, FromClause, Subquery, and_, case, func, select, true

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
    now: int,
    measures: Sequence[str],
    left_out: Sequence[int],
    counted_until: Mapping[Origin, int],
) -> Iterator[tuple[str, int, Amounts]]:
    """Parts of each project's usage, each with the place of its slice between two of the project's own bounds."""
    moments = sorted({moment for own in bounds.values() for moment in own})
    runs = _runs(copy, measures, moments[0], left_out, counted_until)
    # The runs within the longest stretch that no bound cuts need no splitting, which is several times quicker.
    since, until = max(pairwise(moments), key=lambda stretch: min(stretch[1], now) - stretch[0])
    is_within = and_(runs.c.began >= number(since), runs.c.ended >= number(since), runs.c.ended < number(until))
    totals = [total for name in measures for total in _totals(runs, name, runs.c[name], true())]
    for project, *found in copy.execute(select(runs.c.project, *totals).where(is_within).group_by(number(1))).all():
        if (own := bounds.get(project)) and own[0] <= since < own[-1]:
            yield project, bisect_right(own, since) - 1, _amounts(measures, found)
    yield from _split(copy, select(runs).where(~is_within).subquery(), bounds, measures)


def _split(
    copy: Connection, runs: Subquery, bounds: Mapping[str, Sequence[int]], measures: Sequence[str]
) -> Iterator[tuple[str, int, Amounts]]:
    places = [(project, place) for project, own in bounds.items() for place in range(len(own) - 1)]
    cuts = [(key, project, *bounds[project][place : place + 2]) for key, (project, place) in enumerate(places)]
    slices = rows_of(("id", "project", "since", "until"), cuts, (int, str, int, int))
    began, ended = runs.c.began, runs.c.ended
    totals: list[Sql] = []
    for name in measures:
        part = share(runs.c[name], slices.c.since - began, slices.c.until - began, ended - began)
        totals += _totals(runs, name, part, ended < slices.c.until)
    touches = and_(slices.c.project == runs.c.project, ended >= slices.c.since, began < slices.c.until)
    grouped = select(slices.c.id, *totals).select_from(runs.join(slices, touches)).group_by(number(1))
    for key, *found in copy.execute(grouped).all():
        project, place = places[key]
        yield project, place, _amounts(measures, found)


def _runs(
    copy: Connection, measures: Sequence[str], since: int, left_out: Sequence[int], counted_until: Mapping[Origin, int]
) -> Subquery:
    runs, run = Runs(Projection(copy, history, WHOLE_VIEW)), history.c
    # The first condition lets the engine skip the blocks of older runs.
    conditions: list[Sql] = [run.end_time >= number(since)]
    source: FromClause = history
    if left_out:
        conditions.append(run.id.not_in(select(rows_of(["id"], [[each] for each in left_out]))))
    if counted_until:
        listed = [(*origin, end) for origin, end in counted_until.items()]
        counted = rows_of(("project", "source", "last_end"), listed, (str, str, int))
        source = source.outerjoin(counted, and_(counted.c.project == run.project_name, counted.c.source == run.source))
        conditions.append(run.end_time > func.coalesce(counted.c.last_end, run.end_time - number(1)))
    amounts = (_amount(runs, name).label(name) for name in measures)
    chosen = select(run.project_name.label("project"), runs.start.label("began"), runs.end.label("ended"), *amounts)
    return chosen.select_from(source).where(*conditions).subquery()


def _totals(runs: Subquery, measure: str, part: Sql, ends_here: Sql) -> tuple[Sql, Sql]:
    lacks = and_(runs.c[measure].is_(None), runs.c.ended > runs.c.began, ends_here)
    return func.sum(part), func.count(case((lacks, number(1))))


def _amounts(measures: Sequence[str], row: Sequence[Any]) -> Amounts:
    pairs = zip(measures, row[::2], row[1::2], strict=True)
    return {name: (int(amount or 0), lacking) for name, amount, lacking in pairs}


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
