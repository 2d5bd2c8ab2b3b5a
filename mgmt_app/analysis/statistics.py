"""The five statistics that every level reports."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from guacs.protocol.series import Point, combined


@dataclass(frozen=True)
class Statistics:
    """`deviation` is the population's standard deviation."""

    count: int
    mean: float
    deviation: float
    minimum: float
    maximum: float
    sum: float

    @classmethod
    def of_values(cls, values: Sequence[float]) -> Self:
        total = math.fsum(values)
        mean = total / len(values)
        deviation = math.sqrt(math.fsum((value - mean) ** 2 for value in values) / len(values))
        return cls(len(values), mean, deviation, min(values), max(values), total)

    @classmethod
    def of_points(cls, points: Sequence[Point]) -> Self:
        """Of the samples behind the points."""
        whole = combined(points)
        return cls(whole.samples, whole.mean, whole.deviation, whole.minimum, whole.maximum, whole.mean * whole.samples)
