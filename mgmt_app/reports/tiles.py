"""Headline figures, and how they compare with the period before."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, time, timedelta
from typing import NamedTuple

from mgmt_app.federation.totals import Total, Totals
from mgmt_app.reports import steps
from mgmt_app.reports.figures import CHARGE, measure_heading, unit_of, value_of, worded
from mgmt_app.reports.remarks import Remark, remark_on
from mgmt_app.reports.survey import Survey


@dataclass(frozen=True)
class Tile:
    name: str
    figures: list[str]
    detail: str
    change: str
    remark: Remark | None


class Period(NamedTuple):
    """With no zone, so that each site takes its own."""

    since: datetime
    until: datetime

    def __str__(self) -> str:
        return steps.spoken_period(*self)


def tile(survey: Survey, totals: Totals, measure: str, detail: str = "", before: Totals | None = None) -> Tile:
    """Of a summary with no key, or with its total."""
    change = _change(totals.overall, before.overall, measure) if before else ""
    figures = survey.figures(totals.overall, measure)
    return Tile(measure_heading(measure), figures, detail, change, remark_on(totals, measure))


def period_before(since: datetime, until: datetime | None, data: Period) -> Period | None:
    """As many months or days. Of a period that is still going on, only as much as has passed.

    None where the records do not reach back that far, since any use would then look like growth.
    """
    end = min(until or data.until, data.until)
    until = until or datetime.combine((end - timedelta(seconds=1)).date() + timedelta(days=1), time())
    with suppress(OverflowError, ValueError):
        if all(bound.day == 1 and bound.time() == time() for bound in (since, until)):
            first = steps.months_later(since, 12 * (since.year - until.year) + since.month - until.month)
        else:
            first = since - (until - since)
        if data.since <= first and since < end:
            return Period(first, since if end == until else min(first + (end - since), since))
    return None


def _change(now: Total, before: Total, measure: str) -> str:
    if measure == CHARGE and len({*now.charges, *before.charges}) != 1:
        return ""
    currency = next(iter(now.charges), None)
    new, old = value_of(now, measure, currency), value_of(before, measure, currency)
    if new is None or old is None:
        return ""
    earlier = worded(old, measure, currency)
    if earlier == worded(new, measure, currency):
        return "no change"
    arrow = "\N{BLACK UP-POINTING TRIANGLE}" if new > old else "\N{BLACK DOWN-POINTING TRIANGLE}"
    if unit_of(measure) == "ratio":
        return f"{arrow} {100 * abs(new - old):.1f} points from {earlier}"
    if not old:
        return f"{arrow} from {earlier}"
    share = abs(new / old - 1)
    return f"{arrow} {share:,.{0 if share >= 0.1 else 1}%} from {earlier}"
