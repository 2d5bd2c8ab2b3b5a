"""What was left of a project's current grants in one measure, day by day."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, time, timedelta, tzinfo

from guacs.protocol.balances import Balance
from mgmt_app.reports.figures import value_of
from mgmt_app.reports.survey import Survey

_OF_OPEN_RUNS = {"CoreHours": "RunningCoreHours", "GpuHours": "RunningGpuHours"}


@dataclass(frozen=True)
class BurnDown:
    """Each line is by time at the site. `forecast` is empty unless the grants will run out early."""

    measure: str
    currency: str | None
    left: dict[datetime, float]
    even: dict[datetime, float]
    forecast: dict[datetime, float]


def burn_down(survey: Survey, grants: Sequence[Balance], now: datetime, zone: tzinfo) -> BurnDown | None:
    """`survey` is of the project at the grants' site, with no other filter. None where it may not show the usage.

    The line goes back from today's balance, which alone knows of refunds, earlier grants and expired runs.
    """

    def local(moment: datetime) -> datetime:
        return moment.astimezone(zone).replace(tzinfo=None, microsecond=0)

    measure, currency, now = grants[0].measure, grants[0].currency, local(now)
    terms = [(local(each.since), local(each.until), float(each.granted)) for each in grants]
    first = min(since for since, _, _ in terms)
    measures = [measure, *filter(None, [_OF_OPEN_RUNS.get(measure)])]
    daily = survey.narrowed(since=first).totals(["day"], measures)
    if any(each.withheld and each.measure == measure for found in daily.omissions.values() for each in found):
        return None
    priced_in = currency or next(iter(daily.overall.charges), None)
    used_on = {total.keys[0]: sum(value_of(total, name, priced_in) or 0 for name in measures) for total in daily.groups}

    def granted(moment: datetime) -> float:
        return sum(amount for since, _, amount in terms if since <= moment)

    used = float(sum(each.used for each in grants))
    left, day = {now: granted(now) - used}, now.date()
    while day >= first.date():
        used = max(used - used_on.get(day.isoformat(), 0), 0)
        midnight = max(datetime.combine(day, time()), first)
        left[midnight], day = granted(midnight) - used, day - timedelta(days=1)
    corners = sorted({moment for since, until, _ in terms for moment in (since, until)})
    even = {
        at: sum(amount * (until - at) / (until - since) for since, until, amount in terms if since <= at < until)
        for at in corners
    }
    ends = [datetime.combine(each.runs_out, time()) for each in grants if each.runs_out]
    is_short = len(ends) == len(grants) and max(ends) > now and left[now] > 0
    forecast = {now: left[now], max(ends): 0.0} if is_short else {}
    return BurnDown(measure, currency, dict(sorted(left.items())), even, forecast)
