"""Hosts: how busy, how reliable, and how many there were."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

from guacs.protocol.errors import AccessDenied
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


class _Presence(NamedTuple):
    """A site's hosts in each day or month, and when each host's agent last reported."""

    hosts: dict[str, set[str]]
    reported: dict[str, datetime]
    sees_agents: bool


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
    since, until = _window(request, _SPANS[step], has_jobs=bool(named))
    since = since.replace(day=1) if step == "month" else since
    window = periods.within(request.selection, since, until)
    presence = request.noted(request.answering.ask(lambda member: _presence(member, window, step)))
    for site in (site for site, each in presence.items() if not each.sees_agents):
        request.note(Gap(site, Cause.WITHHELD, f"{site} withholds its agents' reports, so only hosts in jobs count."))
    reported = {(site, host): time for site, each in presence.items() for host, time in each.reported.items()}
    counts = {site: {when: len(names) for when, names in each.hosts.items()} for site, each in presence.items()}
    with_jobs = {total.keys for total in named}
    rows: list[tuple[tuple[str | None, ...], Total | None]] = [
        (each.keys, each) for each in measures.ranked(named, sort)
    ]
    rows += [(keys, None) for keys in reported if keys not in with_jobs]
    shown, more = request.page_of(rows)
    note = "Seen in a job that ran then, or reporting through the agent"
    return {
        "rows": shown,
        "more": more,
        "count": len(rows),
        "sort": sort,
        "step": step,
        "reported": reported,
        "busiest": max((measures.summed(total, "WallHours") or 0 for total in named), default=0),
        "chart": charts.over_time("Hosts available", counts, timelines.site_colours(request), note=note),
    }


def host(request: PageRequest) -> dict[str, Any]:
    name, member, hours = request.require("name"), request.member, request.choice("hours", ["24", *_SAMPLE_HOURS])
    totals = request.needed(request.federation.only(member.name).summarize(["host"], request.selection, _SUMS), _SUMS)
    own = next((total for total in totals.groups if total.keys == (name,)), None)
    try:
        series = Monitoring(member.client).host_series(name, request.now - timedelta(hours=int(hours)), request.now)
    except AccessDenied:
        series = []
        request.note(Gap(member.name, Cause.WITHHELD, f"{member.name} withholds its nodes' samples."))
    if (
        own is None
        and not series
        and not any(map(request.get, ("hours", "since", "until")))
        and not _is_known(request, name)
    ):
        raise NotFound(f"{member.name} has no job on a host of that name, and no sample of it, that we may see")
    selection = replace(request.selection, host=name)
    latest = list(member.client.records(selection, newest_first=True, limit=_LATEST_JOBS)) if own else []
    peers = [total for total in totals.groups if total is not own and total.keys != (None,)]
    return {
        "site": member.name,
        "total": own,
        "peers_rate": measures.pooled_failure_rate(peers),
        "outcomes": _outcomes(request, selection, latest[0].end_time) if latest else None,
        "charts": node_charts(series, request.zone),
        "hours": hours,
        "spans": _SAMPLE_HOURS,
        "jobs": [(member.name, job) for job in latest],
    }


def _is_known(request: PageRequest, name: str) -> bool:
    try:
        reporting = Monitoring(request.member.client).hosts(request.now - _SPANS["month"], request.now)
    except AccessDenied:
        return False
    return any(each.host == name for each in reporting)


def _outcomes(request: PageRequest, selection: Selection, newest: datetime | None) -> charts.Chart | None:
    until = (newest or request.now).astimezone(_zone_of(request.member)).date() + timedelta(days=1)
    window = periods.within(selection, until - _SPANS["day"], until)
    site = request.federation.only(request.member.name)
    daily = request.noted(site.summarize(["day"], window, _OUTCOMES, count_at="end"))
    names = ("Jobs",) if daily.overall.sums["Failed"].value is None else _OUTCOMES
    series = {name: {total.keys[0] or "": measures.summed(total, name) for total in daily.groups} for name in names}
    colours = {name: charts.STATUS_COLOURS.get(name.lower(), charts.GREY) for name in names}
    return charts.over_time("Jobs by day", series, colours, note=timelines.span_of(daily))


def _window(request: PageRequest, span: timedelta, has_jobs: bool) -> tuple[date, date]:
    """The end of the period, which is its newest run unless agents have reported since."""
    until = min(
        request.selection.until.date() if request.selection.until else date.max, request.now.date() + timedelta(2)
    )
    if has_jobs:
        recently = periods.within(request.selection, until - span, until)

        def newest(member: Member) -> date | None:
            if _agents(member, recently):
                return until
            for run in member.client.records(request.selection, newest_first=True, limit=1):
                return run.end_time and run.end_time.astimezone(_zone_of(member)).date() + timedelta(days=1)
            return None

        until = max(filter(None, request.noted(request.answering.ask(newest)).values()), default=until)
    return until - min(span, until - date(2, 1, 1)), until


def _presence(member: Member, window: Selection, step: str) -> _Presence:
    present = defaultdict(set)
    if "ExecHost" in member.history_permission().fields and not _is_empty(member, window):
        for group in member.client.summarize(["host", step], window, measures=["WallHours"]).groups:
            name, when = group.keys
            if name and when:
                present[when].add(name)
    agents = _agents(member, window)
    for activity in agents or ():
        for day in _days(activity, _zone_of(member)):
            present[f"{day:%Y-%m}" if step == "month" else day.isoformat()].add(activity.host)
    reported = {each.host: each.spans[-1][1] for each in agents or () if each.spans}
    return _Presence(present, reported, agents is not None)


def _agents(member: Member, window: Selection) -> list[HostActivity] | None:
    """None where they are withheld. An agent belongs to no user or project, so such a filter leaves none."""
    if window.equalities or window.cluster or window.unit or _is_empty(member, window):
        return []
    since, until = window.period(_zone_of(member))
    try:
        return Monitoring(member.client).hosts(since or datetime.now(UTC), until or datetime.now(UTC))
    except AccessDenied:
        return None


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
