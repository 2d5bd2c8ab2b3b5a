"""A forecast, and the distribution of run times behind it."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

SLO = 0.95
ALPHA = 10.0
_MIN_TAIL = 1e-4
_CENTURY = 36_525 * 86_400


class Spread:
    """The chance that a run is over by each duration: straight lines between the points, then a Pareto tail.

    The tail means that a job can outlast everything seen and still have an expected end.
    """

    def __init__(self, seconds: Sequence[float], chances: Sequence[float]) -> None:
        self.seconds = [0.0, *seconds]
        self.chances = [0.0, *(min(chance, 1 - _MIN_TAIL) for chance in chances)]

    def chance_within(self, seconds: float) -> float:
        if seconds >= self.seconds[-1]:
            return 1 - (1 - self.chances[-1]) * (self.seconds[-1] / seconds) ** 2
        return _between(seconds, bisect_right(self.seconds, seconds), self.seconds, self.chances)

    def quantile(self, level: float, after: float = 0) -> float:
        """The duration by which this share is over, of the runs that last at least `after` seconds."""
        if after >= self.seconds[-1]:
            return after / math.sqrt(1 - level)
        chance = 1 - (1 - level) * (1 - self.chance_within(max(after, 0)))
        if chance > self.chances[-1]:
            return self.seconds[-1] * math.sqrt((1 - self.chances[-1]) / (1 - chance))
        return _between(chance, bisect_left(self.chances, chance, lo=1), self.chances, self.seconds)

    def mean(self) -> float:
        """Counts a run in the tail as ending at the last point."""
        steps = zip(self.seconds, self.seconds[1:], self.chances, self.chances[1:], strict=False)
        return sum((stop - start) * (1 - (before + after) / 2) for start, stop, before, after in steps)


@dataclass(frozen=True)
class Forecast:
    """`seconds` is meant to exceed the run time for the SLO's share of jobs. It is not a kill limit.

    `method` is `guacs`, `acela` or `rule`. `basis` says in words where the figure comes from, and `similar_runs`
    counts the runs of the job's own kind behind it.
    """

    seconds: float
    method: str
    basis: str
    similar_runs: int
    spread: Spread

    @property
    def typical(self) -> float:
        """The median."""
        return min(self.spread.quantile(0.5), self.seconds)


def later(moment: datetime, seconds: float) -> datetime:
    """In whole seconds, and at most a century on, so that an absurd request still gives a date."""
    return moment + timedelta(seconds=round(min(seconds, _CENTURY)))


def _between(value: float, index: int, known: Sequence[float], wanted: Sequence[float]) -> float:
    width = known[index] - known[index - 1]
    return wanted[index - 1] + (wanted[index] - wanted[index - 1]) * (
        (value - known[index - 1]) / width if width else 0
    )
