"""Finished jobs: a list, its CSV, and the runs of one application side by side."""

import math
import re
import statistics
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from starlette.responses import Response

from guacs.protocol.errors import InvalidValue
from guacs.protocol.record import FIELD, Record
from guacs.protocol.selection import Selection
from guacs.tabular.record_csv import rows_csv
from mgmt_app.federation.sites import SiteRecord
from mgmt_app.web import charts
from mgmt_app.web.downloads import csv_file
from mgmt_app.web.page_request import JOB_FILTERS, ROWS_PER_PAGE, PageRequest

_RUNS_COMPARED = 500
_WHOLE_QUERY = re.compile(r"(?:/\*/|//|/g:ResourceProperties/)g:JobHistory(?:\[(.*)\])?", re.DOTALL)
_LITERAL_OR_NEXT_PREDICATE = re.compile(r"""('[^']*'|"[^"]*")|\]\s*\[""")


@dataclass(frozen=True)
class Spread:
    """Of some runs. `times` are those of the runs that completed, in order."""

    name: str
    runs: int
    failure_rate: float | None
    times: list[float]

    @classmethod
    def of(cls, name: str, runs: Sequence[Record]) -> "Spread":
        failed = [run.status == "failed" for run in runs if run.status]
        times = [run.wall_time for run in runs if run.wall_time is not None and run.status in ("completed", None)]
        return cls(name, len(runs), statistics.fmean(failed) if failed else None, sorted(times))

    @property
    def median(self) -> float | None:
        return statistics.median(self.times) if self.times else None

    def quantile(self, level: float) -> float | None:
        return self.times[max(math.ceil(level * len(self.times)) - 1, 0)] if self.times else None


def job_selection(request: PageRequest) -> Selection:
    parsed = {"status": FIELD["Status"].parse(request.get("status")), "where": _predicate(request.get("where"))}
    return replace(request.selection, **request.values(JOB_FILTERS) | parsed)


def jobs(request: PageRequest) -> dict[str, Any]:
    offset = (request.page_number - 1) * ROWS_PER_PAGE
    page = request.needed(request.federation.page_of_jobs(job_selection(request), offset=offset, limit=ROWS_PER_PAGE))
    shown = ("JobName", "UserName", "ProjectName", "ExecHost", "WallTime", "Processors", "Status")
    request.note_withheld(shown)
    return {"jobs": page.jobs, "more": page.more}


def jobs_csv(request: PageRequest) -> Response:
    runs = request.needed(request.federation.all_jobs(job_selection(request)))
    if len(request.context.federation.members) == 1:
        return csv_file(request, "jobs", rows_csv(list(FIELD), (job for _, job in runs)))
    return csv_file(request, "jobs", rows_csv(["Site", *FIELD], ((site, *job) for site, job in runs)))


def compare(request: PageRequest) -> dict[str, Any]:
    """With no application chosen, the applications among the latest runs."""
    runs = request.needed(request.federation.page_of_jobs(job_selection(request), limit=_RUNS_COMPARED)).jobs
    request.note_withheld(("JobName", "WallTime", "Status"))
    if application := request.get("name") or request.get("command"):
        return {
            "application": application,
            "runs": runs,
            "whole": Spread.of(application, [job for _, job in runs]),
            "chart": charts.run_times(runs, request.zone, request.job_link),
            "tables": {heading: _spreads(runs, names) for heading, names in _BREAKDOWNS.items()},
        }
    named = Counter(("name", job.job_name) if job.job_name else ("command", job.command) for _, job in runs)
    links = {text: request.again(**{kind: text}) for kind, text in named if text}
    return {"application": None, "runs": runs, "links": links, "applications": _spreads(runs, _application)}


def _spreads(runs: Sequence[SiteRecord], names: Callable[[SiteRecord], Iterable[str | None]]) -> list[Spread]:
    groups = defaultdict(list)
    for run in runs:
        for name in filter(None, names(run)):
            groups[name].append(run.record)
    spreads = [Spread.of(name, alike) for name, alike in sorted(groups.items())]
    return sorted(spreads, key=lambda spread: -spread.runs)[:ROWS_PER_PAGE]


def _application(run: SiteRecord) -> list[str | None]:
    return [run.record.job_name or run.record.command]


def _site(run: SiteRecord) -> list[str]:
    return [run.site]


def _processors(run: SiteRecord) -> list[str]:
    return [str(run.record.processors)] if run.record.processors else []


def _hosts(run: SiteRecord) -> list[str]:
    return [f"{host} ({run.site})" for host in (run.record.exec_host or "").split()]


_BREAKDOWNS: dict[str, Callable[[SiteRecord], list[str]]] = {"Site": _site, "Processors": _processors, "Host": _hosts}


def _predicate(xpath: str | None) -> str | None:
    """People also paste a whole query, which as a predicate would be true of every job."""
    if not xpath or not xpath.startswith("/"):
        return xpath
    if not (whole := _WHOLE_QUERY.fullmatch(xpath)):
        raise InvalidValue("write the XPath as a test of one job, such as g:Status='failed', or as //g:JobHistory[...]")
    return whole[1] and f"({_LITERAL_OR_NEXT_PREDICATE.sub(lambda found: found[1] or ') and (', whole[1])})"
