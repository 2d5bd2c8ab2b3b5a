"""Hold the SLO in each class of jobs, by a level of caution for each.

The levels are set on the select part. They then follow the misses that really happen, which is what holds the SLO as
the workload drifts. One level for all jobs would hold it only on average, and spend its misses on the long ones.
"""

import heapq
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from mgmt_app.forecast.models.jobs import Array, Jobs

# Misses come in bursts and are known late, so a fifth of those that the SLO allows is kept in reserve.
_SPENT = 0.8
_LEVELS = (0.0, 20.0)
_MAX_LOWERED, _MAX_RAISED = 1, 5
_MIN_FOR_OWN_LEVEL = 100


class Choices(Protocol):
    """Each job's forecast, which grows with the level. `lengths` says roughly how long each may run, at any level."""

    lengths: Array

    def at(self, rows: Array | int, levels: Array | float) -> Array: ...


class Setting(NamedTuple):
    """Each `patience` misses beyond the allowance raise the level by one, and each that many saved lower it."""

    level: float
    patience: float


@dataclass(frozen=True)
class Calibration:
    slo: float
    classes: Mapping[str, Setting]
    others: Setting

    def of(self, name: str) -> Setting:
        return self.classes.get(name, self.others)


class Forecasted(NamedTuple):
    """`raised` is how far misses had lifted each job's level."""

    seconds: Array
    raised: Array


def calibrate(select: Jobs, choices: Choices, slo: float) -> Calibration:
    def lowest_level(rows: Array, low: float, high: float) -> float:
        def missed(level: float) -> float:
            return float(np.mean(choices.at(rows, level) <= select.run[rows]))

        # Where no level meets the SLO, the lowest that comes closest is better than an absurd one.
        allowed = max(_SPENT * (1 - slo), missed(high))
        while high - low > 0.01:
            middle = (low + high) / 2
            low, high = (low, middle) if missed(middle) <= allowed else (middle, high)
        return high

    common = lowest_level(np.arange(len(select)), *_LEVELS)
    names, classes = np.array(_classes_of(select, choices)), {}
    for name in np.unique(names).tolist():
        rows = np.flatnonzero(names == name)
        if len(rows) >= _MIN_FOR_OWN_LEVEL:
            level = lowest_level(rows, common - _MAX_LOWERED, common + _MAX_RAISED)
            classes[name] = Setting(level, _patience_for(len(rows)))
    return Calibration(slo, classes, Setting(common, _patience_for(0)))


class Caution:
    """The levels as they stand, after the outcomes that have been followed."""

    def __init__(self, calibration: Calibration) -> None:
        self._calibration = calibration
        self._allowance = _SPENT * (1 - calibration.slo)
        self._raised: dict[str, float] = defaultdict(float)

    def forecast(self, jobs: Jobs, choices: Choices) -> Forecasted:
        names = _classes_of(jobs, choices)
        raised = np.array([self._raised.get(name, 0.0) for name in names])
        levels = np.array([self._calibration.of(name).level for name in names]) + raised
        return Forecasted(choices.at(np.arange(len(jobs)), levels), raised)

    def follow(self, jobs: Jobs, choices: Choices, now: float = math.inf) -> Forecasted:
        """Forecast jobs in order of arrival. An outcome is known when the job ends or outruns its forecast.

        A job that is still running is thus a miss once its forecast has passed, and until then counts for nothing.
        """
        seconds, raised = np.empty(len(jobs)), np.empty(len(jobs))
        outcomes: list[tuple[float, str, bool]] = []
        columns = (_classes_of(jobs, choices), jobs.arrival.tolist(), jobs.start.tolist(), jobs.run.tolist())
        for row, (name, arrival, start, run) in enumerate(zip(*columns, strict=True)):
            while outcomes and outcomes[0][0] < arrival:
                self._learn(*heapq.heappop(outcomes)[1:])
            raised[row] = self._raised[name]
            seconds[row] = forecast = float(choices.at(row, self._calibration.of(name).level + raised[row]))
            if run < forecast:
                heapq.heappush(outcomes, (start + run, name, False))
            elif not math.isnan(run) or start + forecast <= now:
                heapq.heappush(outcomes, (start + forecast, name, True))
        for _, name, missed in sorted(outcomes):
            self._learn(name, missed)
        return Forecasted(seconds, raised)

    def _learn(self, name: str, missed: bool) -> None:
        moved = self._raised[name] + (missed - self._allowance) / self._calibration.of(name).patience
        self._raised[name] = min(max(moved, -_MAX_LOWERED), _MAX_RAISED)


def _classes_of(jobs: Jobs, choices: Choices) -> Sequence[str]:
    """A class for each doubling of the request or, where a job has none, of the time that it may run."""
    lacking = np.isnan(jobs.request)
    doublings = np.log2(np.where(lacking, choices.lengths, jobs.request)).astype(int)
    pairs = zip(lacking.tolist(), doublings.tolist(), strict=True)
    return [f"{'length' if by_length else 'request'} 2^{doubling}" for by_length, doubling in pairs]


def _patience_for(jobs: int) -> float:
    """A busy class has larger bursts, which should not swing its level."""
    return min(max(0.0075 * jobs, 2), 150)
