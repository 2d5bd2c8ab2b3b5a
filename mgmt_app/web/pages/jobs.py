"""Finished jobs: a list, and its CSV."""

import re
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any

from starlette.responses import Response

from guacs.protocol.errors import InvalidValue, ServiceFault, quoted
from guacs.protocol.record import FIELD
from guacs.protocol.selection import Selection
from guacs.protocol.values import format_time, parse_time
from guacs.tabular.record_csv import rows_csv
from mgmt_app.analysis.job_ids import MAX_IDS, id_test, ids_meant
from mgmt_app.federation.sites import SiteRecord
from mgmt_app.web.downloads import csv_file
from mgmt_app.web.page_request import JOB_FILTERS, ROWS_PER_PAGE, PageRequest

_WHOLE_QUERY = re.compile(r"(?:/\*/|//|/g:ResourceProperties/)g:JobHistory(?:\[(.*)\])?", re.DOTALL)
_LITERAL_OR_NEXT_PREDICATE = re.compile(r"""('[^']*'|"[^"]*")|\]\s*\[""")
# The last row of the page before: its EndTime, its site's place, and its JobId
_AFTER = re.compile(r"([^_]+)_([0-9]{1,4})_(.*)", re.DOTALL)
_RUNNING_NAMED = 5

_Place = tuple[datetime, int, str]


def job_selection(request: PageRequest) -> Selection:
    return _searched(request)[0]


def jobs(request: PageRequest) -> dict[str, Any]:
    selection, running = _searched(request)
    shown, more = _page(request, selection)
    request.note_withheld(("JobName", "UserName", "ProjectName", "ExecHost", "WallTime", "Processors", "Status"))
    after = None
    if more:
        end, site, job_id = _place(request, shown[-1])
        after = f"{format_time(end)}_{site}_{job_id}"
    return {"jobs": shown, "after": after, "running": running[:_RUNNING_NAMED], "running_count": len(running)}


def _searched(request: PageRequest) -> tuple[Selection, list[tuple[str, str]]]:
    """Also the sites and ids of the running jobs that `job` names."""
    parsed = {"status": FIELD["Status"].parse(request.get("status")), "where": _predicate(request.get("where"))}
    selection = replace(request.selection, **request.values(JOB_FILTERS) | parsed)
    if selection.where:
        _check_xpath(request, selection.where)
    if not (typed := request.get("job")):
        return selection, []
    by_site = request.needed(request.federation.ask(lambda member: ids_meant(member.client, request.selection, typed)))
    running = [(site, job_id) for site, found in by_site.items() for job_id, is_running in found.items() if is_running]
    ids = tuple({job_id: None for found in by_site.values() for job_id in found})
    if len(ids) <= MAX_IDS:
        return replace(selection, job=ids or typed), running
    tests = filter(None, (selection.where, id_test(typed)))
    return replace(selection, job=None, where=" and ".join(f"({test})" for test in tests)), running


def _check_xpath(request: PageRequest, where: str) -> None:
    """Alone, so that a mistake in it is not taken for trouble at the sites."""
    answer = request.federation.ask(lambda member: list(member.client.records(Selection(where=where), limit=0)))
    for gap in answer.gaps:
        if isinstance(gap.error, ServiceFault) and gap.error.kind == "InvalidRequestFault":
            raise InvalidValue(f"the XPath (where=) is wrong: {gap.error}")
    request.needed(answer)


def _page(request: PageRequest, selection: Selection) -> tuple[list[SiteRecord], bool]:
    """A page begins after a job and not at a number, so that jobs that arrive meanwhile shift nothing."""
    text, offset, start = request.get("after"), (request.page_number - 1) * ROWS_PER_PAGE, None
    if text:
        if not (given := _AFTER.fullmatch(text)):
            raise InvalidValue(f"after is {quoted(text)}, which is not a place in this list; go to its first page")
        offset, start = 0, (parse_time(given[1]), int(given[2]), given[3])
        selection = replace(selection, until=start[0] + timedelta(seconds=1))
    limit = 2 * ROWS_PER_PAGE
    while True:
        page = request.needed(request.answering.page_of_jobs(selection, offset=offset, limit=limit))
        rows = [job for job in page.jobs if not start or _follows(_place(request, job), start)]
        shown = rows[:ROWS_PER_PAGE]
        # Runs that share a place stay on one page.
        shown += [job for job in rows[ROWS_PER_PAGE:] if _place(request, job) == _place(request, shown[-1])]
        if len(rows) > len(shown) or not page.more:
            return shown, len(rows) > len(shown)
        limit *= 2


def _place(request: PageRequest, job: SiteRecord) -> _Place:
    return job.record.end_time or request.now, list(request.federation.members).index(job.site), job.record.job_id or ""


def _follows(place: _Place, start: _Place) -> bool:
    """The list is by EndTime downwards, then by site, then by JobId downwards."""
    return (place[0], -place[1], place[2]) < (start[0], -start[1], start[2])


def jobs_csv(request: PageRequest) -> Response:
    runs = request.needed(request.federation.all_jobs(job_selection(request)))
    if len(request.context.federation.members) == 1:
        return csv_file(request, "jobs", rows_csv(list(FIELD), (job for _, job in runs)))
    return csv_file(request, "jobs", rows_csv(["Site", *FIELD], ((site, *job) for site, job in runs)))


def _predicate(xpath: str | None) -> str | None:
    """People also paste a whole query, which as a predicate would be true of every job."""
    if not xpath or not xpath.startswith("/"):
        return xpath
    if not (whole := _WHOLE_QUERY.fullmatch(xpath)):
        raise InvalidValue("write the XPath as a test of one job, such as g:Status='failed', or as //g:JobHistory[...]")
    return whole[1] and f"({_LITERAL_OR_NEXT_PREDICATE.sub(lambda found: found[1] or ') and (', whole[1])})"
