"""The waste in a selection of any size. The site judges every finished job by its record, and we read the samples of
the latest, which then have the last word."""

import heapq
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import chain

from guacs.protocol.client import Client
from guacs.protocol.correlation import Allocation, Filters
from guacs.protocol.disclosure import Disclosure
from guacs.protocol.errors import LimitExceeded, counted
from guacs.protocol.monitoring import Monitoring
from guacs.protocol.properties import NODE_SAMPLES
from guacs.protocol.record import Record
from guacs.protocol.selection import Selection
from guacs.protocol.usage import Usage
from guacs.protocol.view import Action
from mgmt_app.analysis import waste
from mgmt_app.analysis.waste import Efficiency, Imbalance

_IS_IDLE = (
    f"g:seconds(g:WallTime) >= {waste.MIN_SECONDS} and "
    f"g:seconds(g:CpuTime) div g:seconds(g:WallTime) div g:Processors < {waste.IDLE_BELOW}"
)
_HELD, _USED, _IDLE = "MeasuredCoreHours", "MeasuredCpuHours", "IdleCoreHours"
_OPEN = ("RunningJobs", "StaleJobs")


@dataclass
class Coverage:
    """Of the `finished` jobs, some are `unrecorded` for want of a field, and the samples of some were `read`."""

    finished: int = 0
    unrecorded: int = 0
    read: int = 0
    running: int = 0
    running_read: int = 0

    @property
    def records(self) -> str:
        known = f"{self.finished - self.unrecorded:,} of" if self.unrecorded else "all"
        lacking = "; the others lack CpuTime, WallTime or Processors" * bool(self.unrecorded)
        return f"Judged by their records: {known} {counted(self.finished, 'finished job')}{lacking}."

    @property
    def samples(self) -> str:
        parts = ((self.read, self.finished, "finished job"), (self.running_read, self.running, "running job"))
        shares = [
            ("all " if read >= count else f"the latest {read:,} of ") + counted(max(read, count), noun)
            for read, count, noun in parts
            if read or count
        ]
        return f"Samples were read for {' and '.join(shares) or 'no job'}."


@dataclass
class Survey:
    """`idle` are the most wasteful of `idle_jobs`, in order."""

    coverage: Coverage
    idle: list[Efficiency] = field(default_factory=list)
    idle_jobs: int = 0
    idle_core_hours: float = 0
    unbalanced: list[Imbalance] = field(default_factory=list)
    sampled: list[Allocation] = field(default_factory=list)


def survey(client: Client, disclosure: Disclosure, selection: Selection, latest: int, listed: int | None) -> Survey:
    """The samples of `latest` running jobs are read, and of as many finished ones."""
    [whole] = client.summarize((), selection, measures=[_HELD, *_OPEN], count_at="end").groups
    is_recorded = _HELD in whole.sums
    running = int(sum(_value(whole, name) for name in _OPEN)) if _OPEN[0] in whole.sums else None
    coverage = Coverage(whole.jobs, whole.sums[_HELD].lacking if is_recorded else whole.jobs, running=running or 0)
    found = Survey(coverage)
    if running != 0:
        allocations = _latest(client, selection, min(running or latest, latest), running=True)
        found.sampled += [each for each in allocations if each.running]
    coverage.running_read = len(found.sampled)
    if whole.jobs and disclosure.permission(Action.READ, NODE_SAMPLES):
        found.sampled += _latest(client, selection, latest, running=False)
    coverage.read = len(found.sampled) - coverage.running_read
    found.unbalanced, found.idle = waste.unbalanced_allocations(found.sampled), waste.idle_allocations(found.sampled)
    found.idle_jobs, found.idle_core_hours = len(found.idle), _hours(found.idle)
    if is_recorded and coverage.read < whole.jobs:
        _add_by_record(found, client, selection, listed)
    found.idle = found.idle[:listed]
    return found


def _latest(client: Client, selection: Selection, count: int, *, running: bool) -> list[Allocation]:
    """Fewer, where they have too many nodes for one request."""
    while count:
        with suppress(LimitExceeded):
            filters = Filters(selection=selection, last=count, metrics=waste.CPU_METRICS, points=1, running=running)
            return Monitoring(client).correlate(filters)
        count //= 20
    return []


def _add_by_record(found: Survey, client: Client, selection: Selection, listed: int | None) -> None:
    idle = replace(selection, where=f"({selection.where}) and {_IS_IDLE}" if selection.where else _IS_IDLE)
    [total] = client.summarize((), idle, measures=[_HELD, _USED, _IDLE], count_at="end").groups
    read = [each.record for each in found.sampled if not each.running]
    overruled, known = list(_by_record(read)), set(read)
    found.idle_jobs += total.jobs - len(overruled)
    found.idle_core_hours += _value(total, _HELD) - _value(total, _USED) - _hours(overruled)
    if total.jobs <= len(overruled):
        return
    # A site that has no such measure cannot rank by it.
    if listed and _IDLE in total.sums:
        runs = client.records(idle, largest=_IDLE, limit=listed + len(overruled))
    else:
        runs = client.records(idle)
    every = chain(found.idle, _by_record(run for run in runs if run not in known))
    found.idle = heapq.nlargest(listed or found.idle_jobs, every, key=lambda each: each.idle_core_hours or 0)


def _by_record(runs: Iterable[Record]) -> Iterator[Efficiency]:
    return (idle for run in runs for idle in waste.idle_allocations([Allocation(run)]))


def _hours(idle: Iterable[Efficiency]) -> float:
    return sum(each.idle_core_hours or 0 for each in idle)


def _value(usage: Usage, name: str) -> float:
    return float(usage.sums[name].value or 0)
