"""The whole federation at a glance."""

from functools import partial
from typing import Any

from mgmt_app.federation.totals import Total
from mgmt_app.web import charts, timelines
from mgmt_app.web.page_request import PageRequest, side_by_side

_SUMS = ("Failed", "CoreHours", "Charge")
_DAYS = 45


def overview(request: PageRequest) -> dict[str, Any]:
    summarize = partial(request.federation.summarize, selection=request.selection)
    jobs = partial(summarize, measures=["Jobs"], count_at="end")
    sites, months, hours = side_by_side(
        partial(summarize, ["site"], measures=[*_SUMS, "Aborted"]),
        partial(jobs, ["site", "month"]),
        partial(jobs, ["site", "hour-of-day"]),
    )
    totals, monthly = request.needed(sites, _SUMS), request.needed(months)
    colours, link = timelines.site_colours(request), timelines.narrowing(request)
    page = {"totals": totals, "by_site": {total.keys[0]: total for total in totals.groups}, "colours": colours}
    if not monthly.groups:
        return page
    jobs_by_hour = timelines.by_site(request.noted(hours), _jobs)
    daily = timelines.last_days(request, monthly, _DAYS)
    return page | {
        "days": charts.over_time(
            "Jobs by day", timelines.by_site(daily, _jobs), colours, note=timelines.span_of(daily), link=link
        ),
        "hours": charts.by_hour_of_day("Jobs by hour of day", jobs_by_hour, colours, "When they ended, in local time"),
        "months": charts.over_time(
            "Jobs by month",
            timelines.by_site(monthly, _jobs),
            colours,
            note="Choose a bar to see that month",
            link=link,
        ),
    }


def _jobs(total: Total) -> float:
    return total.jobs
