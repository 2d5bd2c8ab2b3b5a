"""Finished jobs, running jobs, and the history's changes."""

from guacs.operations import changes, history, paging
from guacs.operations.history import require_history
from guacs.protocol.record import FIELD, Record
from guacs.service.api.endpoint import CSV, PARQUET, Endpoint, Reply, Request, json_reply, objects
from guacs.service.api.parameters import CURSOR, SELECTION, flag, number, selection_of
from guacs.service.api.schemas import BOOLEAN, TEXT, TIME, array, members, named, nullable
from guacs.tabular.record_csv import records_csv

_NEWEST_FIRST = flag("newest-first", "Begin with the last run to end.")
_PAGE_SIZE = number("limit", f"A page's size: {paging.DEFAULT_JOBS:,} by default, and {paging.MAX_JOBS:,} at most.")
_DOWNLOAD = (*SELECTION, _NEWEST_FIRST, number("limit", "No more than this many. By default, all.", least=0))


def page(request: Request) -> Reply:
    given = request.given
    jobs, cursor = paging.page_of_jobs(
        request.call, selection_of(given), given.get("cursor"), given.get("limit"), newest_first=_is_reversed(request)
    )
    return json_reply(jobs=objects(FIELD, jobs), next=cursor)


def as_csv(request: Request) -> Reply:
    selection, limit = selection_of(request.given), request.given.get("limit")
    records = history.find_jobs(request.call, selection, newest_first=_is_reversed(request), limit=limit)
    return Reply(records_csv(records))


def as_parquet(request: Request) -> Reply:
    selection, limit = selection_of(request.given), request.given.get("limit")
    return Reply(history.jobs_as_parquet(request.call, selection, newest_first=_is_reversed(request), limit=limit))


def _is_reversed(request: Request) -> bool:
    return bool(request.given.get(_NEWEST_FIRST.name))


def running(request: Request) -> Reply:
    rows = ((*job.record, job.updated) for job in history.running_jobs(request.call))
    return json_reply(jobs=objects([*FIELD, "Updated"], rows))


def changed(request: Request) -> Reply:
    def side(record: Record | None) -> object:
        return record and objects(FIELD, [record])[0]

    found = changes.get_changes(request.call, request.given.get("cursor"), request.given.get("limit"))
    sides = [{"old": side(each.old), "new": side(each.new)} for each in found.changes]
    return json_reply(changes=sides, cursor=found.cursor, more=found.more)


ENDPOINTS = [
    Endpoint(
        "/jobs",
        "FindJobs",
        "A page of finished jobs, in order of EndTime",
        page,
        require_history,
        members({"jobs": array(named("Job")), "next": nullable(TEXT)}),
        (*SELECTION, _NEWEST_FIRST, _PAGE_SIZE, CURSOR),
    ),
    Endpoint("/jobs.csv", "FindJobs", "All of those jobs as CSV", as_csv, require_history, TEXT, _DOWNLOAD, CSV),
    Endpoint(
        "/jobs.parquet", "FindJobs", "All of those jobs as Parquet", as_parquet, require_history, {}, _DOWNLOAD, PARQUET
    ),
    Endpoint(
        "/running",
        "GetRunningJobs",
        "The runs that have started and not ended",
        running,
        history.require_starts,
        members({"jobs": array({"allOf": [named("Job"), members({}, {"Updated": TIME})]})}),
    ),
    Endpoint(
        "/changes",
        "GetChanges",
        "The history's additions, corrections and deletions since a cursor",
        changed,
        require_history,
        members(
            {
                "changes": array(members({"old": nullable(named("Job")), "new": nullable(named("Job"))})),
                "cursor": TEXT,
                "more": BOOLEAN,
            }
        ),
        (_PAGE_SIZE, CURSOR),
    ),
]
