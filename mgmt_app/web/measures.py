"""What follows from a group's sums. Each ratio is over just the jobs that have both of its sides."""

from collections.abc import Iterable

from mgmt_app.federation.totals import Total
from mgmt_app.reports.figures import FAILURE_RATE, value_of
from mgmt_app.reports.ranking import largest_first

# The words of `sort=`
MEASURE_OF_ORDER = {"core-hours": "CoreHours", "jobs": "Jobs", "busy": "WallHours", "failed": "Failed"}
MEASURE_OF_ORDER |= {"failure-rate": FAILURE_RATE, "wait": "WaitMean", "efficiency": "CpuEfficiency"}


def summed(total: Total, name: str) -> float | None:
    """`name` is Jobs, or a sum."""
    return value_of(total, name)


def failure_rate(total: Total) -> float | None:
    return value_of(total, FAILURE_RATE)


def failure_rate_without(whole: Total, part: Total) -> float | None:
    counted = whole.jobs - whole.sums["Failed"].uncounted - (part.jobs - part.sums["Failed"].uncounted)
    return ((summed(whole, "Failed") or 0) - (summed(part, "Failed") or 0)) / counted if counted > 0 else None


def ranked(totals: Iterable[Total], order: str) -> list[Total]:
    """The order `name` keeps that of the keys."""
    return list(totals) if order == "name" else largest_first(totals, MEASURE_OF_ORDER[order])
