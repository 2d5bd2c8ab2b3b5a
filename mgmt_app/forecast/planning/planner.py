"""Fill a window with work that is bound to hosts.

Adding up safe forecasts wastes most of a window, because their margins are not all needed at once. So the planner
plays the window many times over with run times drawn from each job's distribution, and counts what finishes.
"""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from guacs.runtime.units import spoken
from mgmt_app.forecast.models.jobs import Array
from mgmt_app.forecast.models.spread import Spread

_SCENARIOS = 500
_LEVELS = (np.arange(_SCENARIOS) + 0.5) / _SCENARIOS
_MIN_CHANCE = 0.7
# Plans favour the jobs whose forecasts are too short, so some of the failures that the SLO allows are kept in reserve.
_SPENT = 0.6


@dataclass(frozen=True)
class Task:
    """Tasks of one `kind` tend to be slow together, and are drawn so. `forecast` orders tasks of equal priority."""

    hosts: Sequence[str]
    priority: float
    forecast: float
    spread: Spread
    kind: Hashable


@dataclass(frozen=True)
class Busy:
    """A job that holds hosts, and will have run for `elapsed` seconds `lead` seconds before the window opens."""

    hosts: Sequence[str]
    spread: Spread
    elapsed: float
    lead: float


@dataclass(frozen=True)
class Decision:
    """For the task at `index`. `start` is a median, in seconds into the window. A planned task has no `refusal`."""

    index: int
    chance: float
    start: float
    refusal: str | None


@dataclass
class _Host:
    free: Array = field(default_factory=lambda: np.zeros(_SCENARIOS))
    planned: int = 0
    expected_to_finish: float = 0


def drain_times(running: Sequence[Busy]) -> dict[str, Array]:
    """For each host and scenario, when its last running job ends, in seconds after the window opens."""
    random = np.random.default_rng(0)
    drained: dict[str, Array] = {}
    for job in running:
        runs = np.array([job.spread.quantile(level, after=job.elapsed) for level in _LEVELS.tolist()])
        ends = random.permutation(runs) - job.elapsed - job.lead
        for host in job.hosts:
            drained[host] = np.maximum(drained.get(host, ends), ends)
    return drained


def plan_window(tasks: Sequence[Task], window: float, slo: float, drained: Mapping[str, Array]) -> list[Decision]:
    """A decision for each task, in running order. A host runs one task at a time, once it has drained."""
    random = np.random.default_rng(1)
    levels_of_kind: dict[Hashable, Array] = {}
    hosts = {name: _Host() for task in tasks for name in task.hosts}
    for name in hosts.keys() & drained.keys():
        hosts[name].free = np.maximum(drained[name], 0)
    aim = 1 - _SPENT * (1 - slo)
    decisions = []
    for index, task in sorted(enumerate(tasks), key=lambda each: (-each[1].priority, each[1].forecast)):
        if task.kind not in levels_of_kind:
            levels_of_kind[task.kind] = random.permutation(_LEVELS)
        runs = _draw(task.spread, levels_of_kind[task.kind])
        needed = [hosts[name] for name in task.hosts]
        starts = np.maximum.reduce([host.free for host in needed])
        chance = np.count_nonzero(starts + runs <= window) / _SCENARIOS
        rate = min((host.expected_to_finish + chance) / (host.planned + 1) for host in needed)
        start = float(np.partition(starts, _SCENARIOS // 2)[_SCENARIOS // 2])
        refusal = None
        if chance < min(_MIN_CHANCE, aim) or rate < aim:
            refusal = _why_not(task, window, aim, start, any(host.planned for host in needed))
        else:
            for host in needed:
                host.free = starts + runs
                host.planned += 1
                host.expected_to_finish += chance
        decisions.append(Decision(index, chance, start, refusal))
    return decisions


def _draw(spread: Spread, levels: Array) -> Array:
    """`Spread.quantile` for many levels at once."""
    tail = spread.seconds[-1] * np.sqrt((1 - spread.chances[-1]) / (1 - levels))
    return np.where(levels > spread.chances[-1], tail, np.interp(levels, spread.chances, spread.seconds))


def _why_not(task: Task, window: float, aim: float, start: float, follows_work: bool) -> str:
    if not start or task.spread.chance_within(window) < (_MIN_CHANCE if follows_work else aim):
        return f"too long for the window: it may take {spoken(task.spread.quantile(aim))}"
    if follows_work:
        return f"too little time after the work before it: about {spoken(max(window - start, 0))} is left"
    return f"its host drains too late: about {spoken(start)} after the window opens"
