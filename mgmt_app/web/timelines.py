"""Summaries by site and time, as charts."""

from collections import defaultdict
from collections.abc import Callable
from datetime import date

from mgmt_app.federation.totals import Total, Totals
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


def span_of(daily: Totals) -> str:
    days = sorted(date.fromisoformat(total.keys[-1] or "") for total in daily.groups)
    return " to ".join(dict.fromkeys(f"{day.day} {day:%B %Y}" for day in days[:1] + days[-1:]))
