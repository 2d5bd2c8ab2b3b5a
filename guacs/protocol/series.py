"""Samples as the service returns them: points that each sum up one or more samples without losing their statistics."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple


class Point(NamedTuple):
    """The samples from `first` to `last`, in seconds since 1970. `covered` is how many seconds they stand for."""

    first: int
    last: int
    covered: int
    samples: int
    mean: float
    deviation: float  # of the population
    minimum: float
    maximum: float


def combined(points: Sequence[Point]) -> Point:
    """One point with the statistics of all the samples behind these."""
    if len(points) == 1:
        return points[0]
    first, last, covered, counts, _, _, minima, maxima = zip(*points, strict=True)
    samples = sum(counts)
    mean = math.fsum(each.mean * each.samples for each in points) / samples
    squares = math.fsum(each.samples * (each.deviation**2 + (each.mean - mean) ** 2) for each in points)
    deviation = math.sqrt(squares / samples)
    return Point(min(first), max(last), sum(covered), samples, mean, deviation, min(minima), max(maxima))


@dataclass(frozen=True)
class Series:
    """One metric of one node. Unless it is the `whole_node`'s, it is one job's own use. A gap has no points."""

    metric: str
    whole_node: bool
    points: list[Point]


@dataclass(frozen=True)
class HostActivity:
    """When a host was reporting. `skew` is how many seconds its clock was last ahead of the service's."""

    host: str
    spans: list[tuple[datetime, datetime]]
    skew: int | None = None
