"""Read the jobs: finished ones by filters or by XPath, and running ones."""

from collections.abc import Callable, Iterator, Mapping
from typing import IO

from guacs.operations.call import Call
from guacs.operations.status import permissions
from guacs.protocol.changes import RunningJob
from guacs.protocol.errors import InvalidValue, LimitExceeded
from guacs.protocol.events import JOB_HISTORY, Topic
from guacs.protocol.measures import MEASURES, Spread, measure_named
from guacs.protocol.record import Record
from guacs.protocol.selection import Selection
from guacs.protocol.view import Action, View
from guacs.query.evaluate import evaluate, named_fields
from guacs.store.columns.ranking import largest_runs, newest_runs
from guacs.store.history import running, runs

MAX_RANKED = 10_000


def require_history(call: Call) -> View:
    return call.require(Action.READ, JOB_HISTORY)


def require_starts(call: Call) -> View:
    return call.require(Action.SUBSCRIBE, Topic.STARTED)


def find_jobs(
    call: Call, selection: Selection, *, newest_first: bool = False, offset: int = 0, limit: int | None = None
) -> Iterator[Record]:
    view = require_history(call)
    scope, call.fields = call.scope(view, selection), view.fields
    if newest_first and limit and offset + limit <= MAX_RANKED:
        return call.counting(newest_runs(call.context.database, call.context.columns, scope, offset, limit))
    return call.counting(
        runs.records(call.context.database, scope, newest_first=newest_first, offset=offset, limit=limit)
    )


def largest_jobs(call: Call, selection: Selection, name: str, offset: int, limit: int | None) -> list[Record]:
    view, measure = require_history(call), MEASURES[measure_named(name)]
    rule = measure.rule
    if measure.running or not isinstance(rule, Spread) or rule.rate:
        raise InvalidValue(f"runs cannot be ranked by {measure.name}; give their usage, such as CoreHours or Charge")
    if limit is None or offset + limit > MAX_RANKED:
        raise LimitExceeded(f"Largest needs a Limit, which with Offset is at most {MAX_RANKED:,}")
    for field in measure.needs:
        view.require(field)
    scope = call.scope(view, selection)
    jobs = call.context.columns.ask(lambda copy: largest_runs(copy, scope, rule, offset, limit))
    call.records, call.fields = len(jobs), view.fields
    return jobs


def jobs_as_parquet(
    call: Call, selection: Selection, *, newest_first: bool = False, limit: int | None = None
) -> IO[bytes]:
    """What `find_jobs` gives, in a file that goes when it is closed. It has a column for each field of the view."""
    view = require_history(call)
    scope, call.fields = call.scope(view, selection), view.fields
    file, call.records = call.context.columns.parquet(scope, newest_first, limit)
    return file


def require_a_reader(call: Call) -> View:
    """The view of the history, which is empty for a caller who may read only other properties."""
    view = call.view(Action.READ, JOB_HISTORY)
    if not view and all(each.action is Action.WRITE for each in permissions(call)):
        require_history(call)
    return view


def query(
    call: Call, xpath: str, prefixes: Mapping[str, str], selection: Selection, others: Mapping[str, Callable[[], str]]
) -> Iterator[Record | str]:
    """`others` and the results are as for `evaluate`."""
    view = require_a_reader(call)
    results = evaluate(
        xpath, prefixes, call.context.database, call.scope(view, selection), others, call.context.columns
    )
    fields = named_fields(xpath, prefixes)
    call.fields = view.fields if fields is None else fields
    return call.counting(results)


def running_jobs(call: Call) -> list[RunningJob]:
    starts = require_starts(call)
    progress = call.view(Action.SUBSCRIBE, Topic.CURRENT_STATUS)
    jobs = running.running_jobs(call.context.database, starts, progress)
    call.records, call.fields = len(jobs), starts.fields | progress.fields
    return jobs


def count_running(call: Call) -> int:
    view = require_starts(call)
    return len(running.running_jobs(call.context.database, view, view))
