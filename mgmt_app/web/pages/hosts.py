"""Hosts: how busy, how reliable, and how many there were."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

from guacs.protocol.errors import AccessDenied, listed, quoted
from guacs.protocol.hosts import fuller_names, is_same_host
from guacs.protocol.monitoring import Monitoring
from guacs.protocol.selection import Selection, zone_named
from guacs.protocol.series import HostActivity
from mgmt_app.federation.answers import Cause, Gap
from mgmt_app.federation.sites import Member
from mgmt_app.federation.totals import Total
from mgmt_app.web import charts, measures, periods, timelines
from mgmt_app.web.node_charts import node_charts
from mgmt_app.web.page_request import NotFound, PageRequest

_SUMS = ("Failed", "CoreHours", "WallHours")
_OUTCOMES = ("Completed", "Failed", "Aborted")
_ORDERS = ("busy", "jobs", "core-hours", "failed", "failure-rate", "name")
_SPANS = {"day": timedelta(days=30), "month": timedelta(days=731)}
_SAMPLE_HOURS = {"1": "Hour", "24": "Day", "168": "Week", "720": "30 days"}
_LATEST_JOBS = 15


class _Reports(NamedTuple):
    """How many of a site's hosts had an agent reporting in each day or month, and when each last did."""

    counts: Counter[str]
    heard: dict[str, datetime]


def hosts(request: PageRequest) -> dict[str, Any]:
    sort, step = request.choice("sort", _ORDERS), request.choice("step", _SPANS)
    totals = request.needed(request.federation.summarize(["site", "host"], request.selection, _SUMS), _SUMS)
    named = [total for total in totals.groups if total.keys[1]]
    for total in totals.groups:
        site, name = total.keys
        if name is None and all((gap.site, gap.sums) != (site, ()) for gap in request.gaps):
            share = f"{total.jobs:,}" if total.jobs else "Some"
            message = f"{share} of the jobs at {site} name no host, and are not counted here."
            request.note(Gap(site, Cause.LACKING, message))
    window, heard, counts = _window(request, step, request.today + timedelta(days=2)), {}, {}
    rows: list[tuple[tuple[str | None, ...], Total | None]] = [(it.keys, it) for it in measures.ranked(named, sort)]
    for site, reports in request.noted(request.answering.ask(lambda member: _reports(member, window, step))).items():
        if reports is None:
            request.note(
                Gap(site, Cause.WITHHELD, f"{site} withholds its agents' reports, so only hosts in jobs count.")
            )
            continue
        in_jobs = {total.keys[1] or "" for total in named if total.keys[0] == site}
        renamed = fuller_names([*in_jobs, *reports.heard])
        as_in_jobs = {renamed.get(name, name): name for name in in_jobs}
        for name, time in reports.heard.items():
            name = as_in_jobs.get(renamed.get(name, name), name)
            heard[site, name] = time
            rows += [] if name in in_jobs else [((site, name), None)]
        counts[site] = reports.counts
    shown, more = request.page_of(rows)
    return {
        "rows": shown,
        "more": more,
        "count": len(rows),
        "sort": sort,
        "step": step,
        "reported": heard,
        "busiest": max((measures.summed(total, "WallHours") or 0 for total in named), default=0),
        "in_jobs": _in_jobs(request, step) if named else None,
        "reporting": charts.over_time("Hosts whose agent reported", counts, timelines.site_colours(request)),
    }


def host(request: PageRequest) -> dict[str, Any]:
    name, member, hours = request.require("name"), request.member, request.choice("hours", ["24", *_SAMPLE_HOURS])
    site, selection = request.federation.only(member.name), replace(request.selection, host=name)
    own = _own(name, request.needed(site.summarize(["host"], selection, _SUMS), _SUMS).groups)
    try:
        series = Monitoring(member.client).host_series(name, request.now - timedelta(hours=int(hours)), request.now)
    except AccessDenied:
        series = []
        request.note(Gap(member.name, Cause.WITHHELD, f"{member.name} withholds its nodes' samples."))
    is_narrowed = request.get("hours") or request.selection != Selection()
    if not (own or series or is_narrowed or _has_reported(request, name)):
        raise NotFound(f"{member.name} has no job on a host of that name, and no recent sample of it, that we may see")
    latest = list(member.client.records(selection, newest_first=True, limit=_LATEST_JOBS)) if own else []
    every = request.noted(site.summarize((), request.selection, ["Failed"])).overall if own else None
    return {
        "site": member.name,
        "total": own,
        "peers_rate": measures.failure_rate_without(every, own) if every and own else None,
        "outcomes": _outcomes(request, selection, latest[0].end_time) if latest else None,
        "charts": node_charts(series, request.zone),
        "hours": hours,
        "spans": _SAMPLE_HOURS,
        "jobs": [(member.name, job) for job in latest],
    }


def _own(name: str, groups: list[Total]) -> Total | None:
    named = {total.keys[0] or "": total for total in groups if is_same_host(name, total.keys[0] or "")}
    if len(named) > 1 and name not in named:
        raise NotFound(f"{quoted(name)} may be {listed(map(quoted, list(named)[:5]), 'or')}; give the full name")
    return named.get(name) or next(iter(named.values()), None)


def _has_reported(request: PageRequest, name: str) -> bool:
    try:
        reporting = Monitoring(request.member.client).hosts(request.now - _SPANS["day"], request.now)
    except AccessDenied:
        return False
    return any(is_same_host(each.host, name) for each in reporting)


def _outcomes(request: PageRequest, selection: Selection, newest: datetime | None) -> charts.Chart | None:
    until = (newest or request.now).astimezone(_zone_of(request.member)).date() + timedelta(days=1)
    window = periods.within(selection, until - _SPANS["day"], until)
    site = request.federation.only(request.member.name)
    daily = request.noted(site.summarize(["day"], window, _OUTCOMES, count_at="end"))
    names = ("Jobs",) if daily.overall.sums["Failed"].value is None else _OUTCOMES
    series = {name: {total.keys[0] or "": measures.summed(total, name) for total in daily.groups} for name in names}
    colours = {name: charts.STATUS_COLOURS.get(name.lower(), charts.GREY) for name in names}
    return charts.over_time("Jobs by day", series, colours, note=timelines.span_of(daily))


def _window(request: PageRequest, step: str, until: date) -> Selection:
    """The days or months of the period that lead up to then."""
    until = min(until, request.selection.until.date() + timedelta(days=1) if request.selection.until else date.max)
    since = until - min(_SPANS[step], until - date(2, 1, 1))
    return periods.within(request.selection, since.replace(day=1) if step == "month" else since, until)


def _in_jobs(request: PageRequest, step: str) -> charts.Chart | None:
    """Up to the period's newest run, however long ago that was."""
    newest = request.noted(request.answering.page_of_jobs(request.selection, limit=1)).jobs
    last = next((job.end_time for _, job in newest if job.end_time), request.now)
    # Two days on, it has ended in every site's zone.
    window = _window(request, step, last.date() + timedelta(days=2))
    counts = timelines.by_site(
        request.noted(request.answering.summarize(["site", step], window, ["Hosts"])),
        lambda total: measures.summed(total, "Hosts"),
    )
    for site in (site for site, values in counts.items() if all(value is None for value in values.values())):
        request.note(Gap(site, Cause.LACKING, f"{site} gives no count of its hosts, so it is not in that chart."))
    return charts.over_time("Hosts that ran jobs", counts, timelines.site_colours(request), note="Finished ones")


def _reports(member: Member, window: Selection, step: str) -> _Reports | None:
    """None where they are withheld. An agent belongs to no user or project, so such a filter leaves none."""
    reports, zone = _Reports(Counter(), {}), _zone_of(member)
    if window.equalities or window.cluster or window.unit or _is_empty(member, window):
        return reports
    since, until = window.period(zone)
    try:
        agents = Monitoring(member.client).hosts(since or datetime.now(UTC), until or datetime.now(UTC))
    except AccessDenied:
        return None
    renamed, by_host = fuller_names(each.host for each in agents), dict[str, list[HostActivity]]()
    for each in (each for each in agents if each.spans):
        by_host.setdefault(renamed.get(each.host, each.host), []).append(each)
    length = len("2026-03" if step == "month" else "2026-03-10")
    for name, alike in by_host.items():
        reports.counts.update({day.isoformat()[:length] for each in alike for day in _days(each, zone)})
        reports.heard[name] = max(each.spans[-1][1] for each in alike)
    return reports


def _is_empty(member: Member, window: Selection) -> bool:
    since, until = (
        each and each.replace(tzinfo=each.tzinfo or _zone_of(member)) for each in (window.since, window.until)
    )
    return bool(since and until and since >= until)


def _days(activity: HostActivity, zone: ZoneInfo) -> Iterator[date]:
    for start, end in activity.spans:
        first, last = (moment.astimezone(zone).date() for moment in (start, max(start, end - timedelta(seconds=1))))
        yield from (first + timedelta(days=count) for count in range((last - first).days + 1))


def _zone_of(member: Member) -> ZoneInfo:
    return zone_named(member.disclosure().timezone)
