"""The runs of one application side by side: by site, by size and by host."""

import statistics
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from guacs.protocol.keys import HOST_KEY, KEYS, SIZE_KEY
from guacs.protocol.record import Record
from guacs.protocol.selection import Selection
from guacs.protocol.usage import Usage
from mgmt_app.federation.answers import Cause, Gap
from mgmt_app.federation.sites import Member, SiteRecord
from mgmt_app.reports import figures
from mgmt_app.web import charts
from mgmt_app.web.page_request import ROWS_PER_PAGE, PageRequest
from mgmt_app.web.pages.jobs import job_selection

_LATEST = 500
_PERCENTILES = ("WallP50", "WallP90", "WallP99")
_WENT_WELL = "not(g:Status = 'failed' or g:Status = 'aborted')"
_ORDERS = {"median": "median", "failure-rate": "failure_rate", "runs": "runs"}


@dataclass(frozen=True)
class Spread:
    """Of some runs, `judged` of which have an outcome. The times are of those that completed."""

    site: str
    name: str
    runs: int
    judged: int
    failed: int
    median: float | None
    p90: float | None
    p99: float | None

    @property
    def failure_rate(self) -> float | None:
        return self.failed / self.judged if self.judged else None


class _AtSite(NamedTuple):
    whole: Spread
    sizes: list[Spread]
    hosts: list[Spread]
    is_timed: bool


def compare(request: PageRequest) -> dict[str, Any]:
    """With no application chosen, the applications among the latest runs."""
    selection, sort = job_selection(request), request.choice("sort", _ORDERS)
    latest = request.needed(request.answering.page_of_jobs(selection, limit=_LATEST))
    request.note_withheld(("JobName", "WallTime", "Status"))
    if not (latest.jobs and (application := request.get("name") or request.get("command"))):
        return {"application": None, "runs": latest.jobs, **_applications(request, latest.jobs)}
    found = request.needed(request.answering.ask(lambda member: _at_site(member, selection)))
    for site in (site for site, each in found.items() if not each.is_timed):
        request.note(
            Gap(site, Cause.OLDER_RELEASE, f"{site} runs an older release, which gives no run times to compare.")
        )
    sites = [each.whole for each in found.values() if each.whole.runs]
    hosts = [host for each in found.values() for host in each.hosts]
    hosts.sort(key=lambda host: -(getattr(host, _ORDERS[sort]) or 0))
    if chart := charts.run_times(latest.jobs, request.zone, request.job_link):
        chart = replace(chart, note=f"The latest {_LATEST} runs. " * latest.more + chart.note)
    judged, (shown, more) = sum(each.judged for each in sites), request.page_of(hosts)
    return {
        "application": application,
        "runs": latest.jobs,
        "count": sum(each.runs for each in sites),
        "failure_rate": sum(each.failed for each in sites) / judged if judged else None,
        "median": _range([each.median for each in sites]),
        "p90": _range([each.p90 for each in sites]),
        "chart": chart,
        "sites": sites,
        "sizes": [size for each in found.values() for size in each.sizes],
        "hosts": shown,
        "host_count": len(hosts),
        "sort": sort,
        "more": more,
    }


def _at_site(member: Member, selection: Selection) -> _AtSite:
    """The site measures every selected run."""
    fields = member.history_permission().fields
    tests = filter(None, (selection.where, _WENT_WELL if "Status" in fields else None))
    completed = replace(selection, where=" and ".join(f"({test})" for test in tests) or None)

    def spreads(*by: str) -> list[Spread]:
        if not all(KEYS[key].is_shown_by(fields) for key in by):
            return []
        every, timed = (
            member.client.summarize(by, chosen, measures=measures, count_at="end").groups
            for chosen, measures in ((selection, ["Failed"]), (completed, _PERCENTILES))
        )
        times = {group.keys: group for group in timed}
        return [_spread(member.name, group, times.get(group.keys)) for group in every if all(group.keys)]

    [whole] = spreads()
    is_timed = member.disclosure().stamp is not None  # which came with percentiles and sizes
    return _AtSite(whole, spreads(SIZE_KEY) if is_timed else [], spreads(HOST_KEY), is_timed)


def _spread(site: str, every: Usage, timed: Usage | None) -> Spread:
    failed = every.sums.get("Failed")
    judged, failures = (every.jobs - failed.lacking, int(failed.value or 0)) if failed else (0, 0)
    sums = (timed.sums.get(name) if timed else None for name in _PERCENTILES)
    times = (float(each.value) if each and each.value is not None else None for each in sums)
    return Spread(site, next(filter(None, every.keys), site), every.jobs, judged, failures, *times)


def _range(seconds: list[float | None]) -> str:
    """Sites' percentiles cannot be merged, but that of them all lies between theirs."""
    known = sorted(each for each in seconds if each is not None)
    return " to ".join(dict.fromkeys(map(figures.duration, known[:1] + known[-1:]))) or figures.UNKNOWN


def _applications(request: PageRequest, runs: Sequence[SiteRecord]) -> dict[str, Any]:
    groups = defaultdict[tuple[str, str], list[Record]](list)
    for _, job in runs:
        if text := job.job_name or job.command:
            groups["name" if job.job_name else "command", text].append(job)
    rows = []
    for (kind, text), alike in sorted(groups.items(), key=lambda group: (-len(group[1]), group[0]))[:ROWS_PER_PAGE]:
        times = [job.wall_time for job in alike if job.wall_time is not None and job.status in ("completed", None)]
        rows.append((text, request.again(**{kind: text}), len(alike), statistics.median(times) if times else None))
    return {"applications": rows, "application_count": len(groups)}
