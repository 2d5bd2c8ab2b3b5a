"""When to measure: on multiples of the interval, so that all nodes measure together."""

import threading
import time
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import NamedTuple, Protocol

from guacs.protocol.samples import Sample

_MIN_MEASURE = 0.5  # the kernel counts CPU in hundredths of a second


class Tick(NamedTuple):
    time: datetime
    interval: int


class Meter(Protocol):
    def read(self, tick: Tick) -> list[Sample]:
        """A GuacsError or an OSError is reported, and the next tick tries again."""


def ticks(interval: int, stop: threading.Event) -> Iterator[Tick]:
    while True:
        began = time.time()
        due = ((began + _MIN_MEASURE) // interval + 1) * interval
        if stop.wait(due - began):
            return
        yield Tick(datetime.fromtimestamp(round(time.time()), UTC), interval)
