"""A series as a line to draw."""

from dataclasses import dataclass
from datetime import UTC, datetime

from guacs.protocol.series import Series

_JITTER = 2  # seconds


@dataclass(frozen=True)
class Line:
    """Each point's mean, and the band from its minimum to its maximum. None breaks the line where no samples came."""

    times: list[datetime]
    means: list[float | None]
    minima: list[float | None]
    maxima: list[float | None]


def line_of(series: Series) -> Line:
    line, reached = Line([], [], [], []), None

    def add(second: float, mean: float | None = None, lowest: float | None = None, top: float | None = None) -> None:
        line.times.append(datetime.fromtimestamp(second, UTC))
        line.means.append(mean)
        line.minima.append(lowest)
        line.maxima.append(top)

    for point in series.points:
        interval = point.covered / point.samples
        if reached is not None and point.first - reached > 1.5 * interval + _JITTER:
            add((reached + point.first) // 2)
        add((point.first + point.last) // 2, point.mean, point.minimum, point.maximum)
        reached = point.last
    return line
