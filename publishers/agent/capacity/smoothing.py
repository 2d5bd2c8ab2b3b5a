"""From noisy readings to a capacity that changes only when the node really has."""

from collections import deque
from collections.abc import Sequence
from statistics import median_high

from guacs.protocol.capacity import NodeCapacity
from publishers.agent.capacity.limits import Bounds
from publishers.agent.capacity.load import Free

# A change spoils one reading and then fills the window, which leaves an eighth of the interval in hand.
READINGS_PER_INTERVAL = 8
_WINDOW = 6
_READINGS_BEFORE_FIRST_REPORT = 3
_CORE_STEP = 0.6  # over a half, so that a load of half a core does not flap
_MEMORY_STEP = 0.02  # of the total
_MIB = 1 << 20


class Smoother:
    """Capacity falls when most of the recent readings say so, and rises only when all of them do."""

    def __init__(self, host: str) -> None:
        self._host = host
        self._readings: deque[Free] = deque(maxlen=_WINDOW)
        self._capacity: NodeCapacity | None = None

    def add(self, free: Free, bounds: Bounds) -> NodeCapacity | None:
        self._readings.append(free)
        if len(self._readings) < _READINGS_BEFORE_FIRST_REPORT:
            return None
        before = self._capacity
        cores = _settled([each.cores for each in self._readings], before.cores if before else None, _CORE_STEP)
        memory = _settled(
            [each.memory for each in self._readings], before.memory if before else None, _MEMORY_STEP * bounds.memory
        )
        self._capacity = NodeCapacity(
            host=self._host,
            cores=min(round(cores), bounds.cores),
            memory=int(min(memory, bounds.memory)) // _MIB * _MIB,
            total_cores=bounds.cores,
            total_memory=bounds.memory,
        )
        return self._capacity


def _settled(readings: Sequence[float], current: int | None, step: float) -> float:
    usual, lowest = median_high(readings), min(readings)
    if current is None or usual <= current - step:
        return usual
    return lowest if lowest >= current + step else current
