"""Summaries by site and time, as charts."""

from collections import defaultdict
from collections.abc import Callable
from datetime import date, timedelta

from mgmt_app.federation.totals import Total, Totals
from mgmt_app.web import periods
from mgmt_app.web.page_request import PageRequest


def by_site(totals: Totals, measure: Callable[[Total], float | None]) -> dict[str, dict[str, float | None]]:
    """Of a summary by site and one key of time."""
    series: dict[str, dict[str, float | None]] = defaultdict(dict)
    for total in totals.groups:
        site, step = total.keys
        series[site or ""][step or ""] = measure(total)
    return series


def site_colours(request: PageRequest) -> dict[str, str]:
    return {site: request.context.colours[site] for site in request.federation.members}


def narrowing(request: PageRequest) -> Callable[[str], str]:
    """The link from a day or a month to this page for just that period."""

    def link(step: str) -> str:
        since, until = periods.bounds(step)
        return request.again(since=since, until=until)

    return link


def last_days(request: PageRequest, monthly: Totals, count: int) -> Totals:
    """Jobs by site and day, for that many days up to the period's newest run, however long ago that was."""
    _, after = periods.bounds(max(total.keys[-1] or "" for total in monthly.groups))
    wider = periods.within(request.selection, after - timedelta(days=count + 31), after)
    daily = request.noted(request.answering.summarize(["site", "day"], wider, ["Jobs"], count_at="end"))
    days = [total.keys[-1] or "" for total in daily.groups]
    first = (date.fromisoformat(max(days, default=after.isoformat())) - timedelta(days=count - 1)).isoformat()
    return Totals(daily.by, [each for each, day in zip(daily.groups, days, strict=True) if day >= first], daily.overall)


def span_of(daily: Totals) -> str:
    days = sorted(date.fromisoformat(total.keys[-1] or "") for total in daily.groups)
    return " to ".join(dict.fromkeys(f"{day.day} {day:%B %Y}" for day in days[:1] + days[-1:]))
