"""Choose the allocations to correlate, with as much of their executions as the caller's views show."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import PurePosixPath
from typing import Any

from sqlalchemy import ColumnElement, and_, exists, or_, select, true

from guacs.protocol.correlation import Allocation, Filters
from guacs.protocol.executions import FOLLOWS, Execution
from guacs.protocol.record import Record
from guacs.protocol.selection import choices
from guacs.protocol.view import WHOLE_VIEW, View
from guacs.store.database import Database
from guacs.store.dialects import contains
from guacs.store.history import runs
from guacs.store.monitoring.executions import Jobs
from guacs.store.monitoring.tables import executions
from guacs.store.plans.projection import Projection
from guacs.store.plans.scope import Scope
from guacs.store.rows import from_json
from guacs.store.tables import open_runs

_RUNS_AT_ONCE = 200


@dataclass(frozen=True)
class Views:
    """Finished runs are seen through the scope's view, and open ones as a subscriber sees them."""

    scope: Scope
    starts: View
    progress: View
    executions: View


def shown_fields(view: View, run: Record) -> tuple[frozenset[str], frozenset[str]]:
    """The fields of a run that a view shows in clear, and those that it shows as pseudonyms."""
    grants = [grant for grant in view.grants if grant.covers(run)]
    clear = frozenset[str]().union(*(grant.fields - grant.pseudonyms for grant in grants))
    return clear, frozenset[str]().union(*(grant.pseudonyms for grant in grants)) - clear


def chosen_allocations(database: Database, views: Views, filters: Filters) -> Iterator[tuple[Record, Allocation]]:
    """Each whole record, which must not leave the service, with its allocation as the caller may see it."""
    running = _running(database, views) if filters.running else []
    runs = chain(running, _finished(database, views, filters))
    left = filters.last
    is_filtered = filters.application is not None or filters.exit_code is not None
    while left and (some := list(islice(runs, _RUNS_AT_ONCE if is_filtered else min(left, _RUNS_AT_ONCE)))):
        with database.read() as connection:
            jobs = Jobs.of_runs(connection, [run for run, _ in some])
        for run, shown in some:
            allocation = _allocation(run, shown, jobs, views.executions)
            if left and (chosen := _narrowed(allocation, filters) if is_filtered else allocation):
                left -= 1
                yield run, chosen


@dataclass(frozen=True)
class _Candidates:
    """The runs in the caller's scope that might pass the filters on executions. `_narrowed` has the last word."""

    views: Views
    filters: Filters
    names: frozenset[str] = frozenset()

    def sql(self, history: Projection) -> ColumnElement[bool]:
        scope, runs = self.views.scope, history.table.c
        conditions = scope.conditions(Projection(history.connection, history.table, scope.view))
        of_run = exists().where(executions.c.job_id == runs.job_id, executions.c.source == runs.source)
        is_pseudonymised = {"JobName", "Command"} & (scope.view.pseudonyms | self.views.executions.pseudonyms)
        if (name := self.filters.application) and not is_pseudonymised:
            named = of_run.where(contains(history.connection, executions.c.application, name))
            conditions.append(or_(runs.job_name == name, contains(history.connection, runs.command, name), named))
        if (code := self.filters.exit_code) is not None:
            conditions.append(or_(runs.exit_code == code, of_run.where(executions.c.exit_code == code)))
        return and_(true(), *conditions)


def _finished(database: Database, views: Views, filters: Filters) -> Iterator[tuple[Record, Record]]:
    scope = Scope(WHOLE_VIEW, predicates=(_Candidates(views, filters),))
    is_filtered = filters.application is not None or filters.exit_code is not None
    for run in runs.records(database, scope, newest_first=True, limit=None if is_filtered else filters.last):
        if (shown := views.scope.view.cut(run)) is not None:
            yield run, shown


def _running(database: Database, views: Views) -> list[tuple[Record, Record]]:
    scope, now = views.scope, time.time()
    is_now = not (scope.until and scope.until.timestamp() <= now) and not (
        scope.since and scope.since.timestamp() > now
    )
    if not views.starts or scope.predicates or not is_now:
        return []
    query = select(open_runs.c.start, open_runs.c.progress)
    if "JobId" in scope.equalities:
        query = query.where(open_runs.c.job_id.in_(choices(scope.equalities["JobId"])))
    with database.read() as connection:
        rows = connection.execute(query).all()
    found = []
    for start_json, progress_json in rows:
        start = from_json(start_json)
        if (shown := views.starts.cut(start)) is None:
            continue
        if progress_json and (latest := views.progress.cut(from_json(progress_json).filled_from(start))):
            shown = latest.filled_from(shown)
        if scope.holds(shown):
            found.append((start, shown))
    return sorted(found, key=lambda pair: (str(pair[1].start_time), pair[1].job_id or ""), reverse=True)


def _allocation(run: Record, shown: Record, jobs: Jobs, view: View) -> Allocation:
    allocation = Allocation(shown, running=run.end_time is None)
    clear, masked = shown_fields(view, run)
    if not clear | masked:
        return allocation
    if shown.exec_host != run.exec_host:
        clear, masked = clear - {"ExecHost"}, masked - {"ExecHost"}
    parameters, found = jobs.contents(run)
    # Extra parameters are free text, which can say whatever a command line can.
    shows_extras = "Command" in clear

    def cut(execution: Execution) -> Execution:
        values: dict[str, Any] = {"parameters": execution.parameters if shows_extras else {}}
        for attribute, name in FOLLOWS.items():
            if (value := getattr(execution, attribute)) is not None and name in clear | masked:
                values[attribute] = value if name in clear else view.pseudonym(name, value)
        return Execution(**values)

    return replace(allocation, parameters=parameters if shows_extras else {}, executions=list(map(cut, found)))


def _narrowed(allocation: Allocation, filters: Filters) -> Allocation | None:
    def passes(names: tuple[str | None, ...], exit_code: int | None) -> bool:
        known = {form for name in names if name for form in (name, PurePosixPath(name).name)}
        return filters.application in (None, *known) and filters.exit_code in (None, exit_code)

    if kept := [each for each in allocation.executions if passes((each.application,), each.exit_code)]:
        return replace(allocation, executions=kept)
    record = allocation.record
    program = next(iter((record.command or "").split()), None)
    return replace(allocation, executions=[]) if passes((record.job_name, program), record.exit_code) else None
