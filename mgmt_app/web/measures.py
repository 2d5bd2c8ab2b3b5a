"""What follows from a group's sums. Each ratio is over just the jobs that have both of its sides."""

from collections.abc import Iterable
from functools import partial

from mgmt_app.federation.totals import Total


def summed(total: Total, name: str) -> float | None:
    """`name` is Jobs, or a sum."""
    value = total.jobs if name == "Jobs" else total.sums[name].value
    return None if value is None else float(value)


def failure_rate(total: Total) -> float | None:
    failed, counted = summed(total, "Failed"), total.jobs - total.sums["Failed"].uncounted
    return failed / counted if counted and failed is not None else None


def failure_rate_without(whole: Total, part: Total) -> float | None:
    counted = whole.jobs - whole.sums["Failed"].uncounted - (part.jobs - part.sums["Failed"].uncounted)
    return ((summed(whole, "Failed") or 0) - (summed(part, "Failed") or 0)) / counted if counted > 0 else None


def mean_wait(total: Total) -> float | None:
    """In seconds."""
    return summed(total, "WaitMean")


def cpu_efficiency(total: Total) -> float | None:
    return summed(total, "CpuEfficiency")


def ranked(totals: Iterable[Total], measure: str) -> list[Total]:
    """The largest first, and the unknown last. `measure` is one of ORDERS, and `name` keeps the order of the keys."""
    if measure == "name":
        return list(totals)
    value_of = _RATIOS.get(measure) or partial(summed, name=_SUM_OF_ORDER[measure])
    return sorted(totals, key=lambda total: (value_of(total) is None, -(value_of(total) or 0), -total.jobs))


_RATIOS = {"failure-rate": failure_rate, "wait": mean_wait, "efficiency": cpu_efficiency}
_SUM_OF_ORDER = {"core-hours": "CoreHours", "jobs": "Jobs", "busy": "WallHours", "failed": "Failed"}
ORDERS = (*_SUM_OF_ORDER, *_RATIOS, "name")
