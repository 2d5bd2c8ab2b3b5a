"""Who used how much, where, and how well."""

from collections import defaultdict
from functools import partial
from typing import Any

from starlette.responses import Response

from guacs.tabular.record_csv import rows_csv
from guacs.tabular.report import Layout
from mgmt_app.federation.totals import Total, Totals
from mgmt_app.reports.table import report_of
from mgmt_app.web import charts, measures, periods, timelines
from mgmt_app.web.downloads import csv_file
from mgmt_app.web.page_request import PageRequest, side_by_side

GROUPINGS = ("user", "project", "queue", "host", "source", "site")
_SUMS = ("Failed", "CoreHours", "Charge", "WaitMean", "CpuEfficiency")
_TRENDS = ("CoreHours", "WaitMean", "CpuEfficiency")
_CONSUMERS_DRAWN = 7
_FEW_STEPS = 3  # a period of so few years is drawn by month, and of so few months by day


def usage(request: PageRequest) -> dict[str, Any]:
    by, sort, selection = request.choice("by", GROUPINGS), request.choice("sort", measures.ORDERS), request.selection
    # With one site, the table itself says who consumes.
    summarize = partial(request.federation.summarize, selection=selection)
    flows = [partial(summarize, ["site", "project"], measures=["CoreHours"])]
    years, groups, *projects = side_by_side(
        partial(summarize, ["site", "year"], measures=[*_SUMS, "CpuHours", "GpuHours"], total=True),
        partial(summarize, [by], measures=[*_SUMS, "WallHours"] if sort == "busy" else _SUMS),
        *(flows if len(request.federation.members) > 1 else []),
    )
    yearly, totals = request.needed(years, _SUMS), request.needed(groups)
    weight = "CoreHours" if yearly.overall.sums["CoreHours"].value else "Jobs"
    rows, more = request.page_of(measures.ranked(totals.groups, sort))
    page = {"by": by, "groupings": GROUPINGS, "sort": sort, "overall": yearly.overall, "weight": weight}
    page |= {"rows": [(total, _jobs_link(request, by, total)) for total in rows], "more": more, "totals": totals}
    if not yearly.groups:
        return page
    flow = _flows(request, request.noted(projects[0]), weight) if projects else None
    return page | {"flows": flow, "trends": _trends(request, yearly, weight)}


def usage_csv(request: PageRequest) -> Response:
    by, layout = request.choice("by", GROUPINGS), Layout()
    report = report_of(request.needed(request.federation.summarize([by], request.selection, layout.measures)), layout)
    return csv_file(request, "usage", rows_csv(report.columns, report.rows()))


def _jobs_link(request: PageRequest, by: str, total: Total) -> str | None:
    [name], person = total.keys, total.person
    if name is None:
        return None
    if person:
        return request.filtered("/jobs", **{key: value for key, value in person._asdict().items() if value})
    if by != "host":
        return request.filtered("/jobs", **{by: name})
    # Across sites, a host's name has its site after it.
    host, _, site = name.partition(" ")
    return request.filtered("/host", name=host, site=site[1:-1] or request.member.name)


def _flows(request: PageRequest, totals: Totals, weight: str) -> charts.Chart | None:
    given, taken = {}, defaultdict[str, float](float)
    for total in totals.groups:
        site, project = total.keys
        if amount := measures.summed(total, weight):
            given[site or "", project or "(no project)"] = amount
            taken[project or "(no project)"] += amount
    largest = sorted(taken, key=taken.__getitem__, reverse=True)
    drawn = largest if len(largest) <= _CONSUMERS_DRAWN + 1 else largest[:_CONSUMERS_DRAWN]
    amounts = defaultdict[tuple[str, str], float](float)
    for (site, project), amount in sorted(given.items(), key=lambda flow: -taken[flow[0][1]]):
        amounts[site, project if project in drawn else f"({len(largest) - len(drawn)} others)"] += amount
    note = f"{_heading(weight)} from sites to projects"
    colours = timelines.site_colours(request)
    return charts.flows("Who contributes, who consumes", amounts, colours, note) if amounts else None


def _trends(request: PageRequest, yearly: Totals, weight: str) -> list[charts.Chart | None]:
    totals, step = yearly, "year"
    for finer in ("month", "day"):
        if len(periods.filled(total.keys[-1] or "" for total in totals.groups)) <= _FEW_STEPS:
            totals = request.noted(request.answering.summarize(["site", finer], request.selection, _TRENDS))
            step = finer
    chart = partial(charts.over_time, colours=timelines.site_colours(request), link=timelines.narrowing(request))
    return [
        chart(f"{_heading(weight)} by {step}", timelines.by_site(totals, partial(measures.summed, name=weight))),
        chart("Mean wait", timelines.by_site(totals, _wait_minutes), lines_in=" min", note="Time spent in the queue"),
        chart("CPU efficiency", timelines.by_site(totals, _efficiency), lines_in="%", note="CPU used, of that held"),
    ]


def _wait_minutes(total: Total) -> float | None:
    seconds = measures.mean_wait(total)
    return seconds and seconds / 60


def _efficiency(total: Total) -> float | None:
    share = measures.cpu_efficiency(total)
    return share and share * 100


def _heading(weight: str) -> str:
    return "Core-hours" if weight == "CoreHours" else weight
