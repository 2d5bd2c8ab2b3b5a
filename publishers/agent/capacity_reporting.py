"""The collector's loop: read, smooth, and report."""

import contextlib
import socket
import sys
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click

from guacs.protocol.capacity import NodeCapacity
from guacs.protocol.client import Client
from guacs.protocol.errors import GuacsError, ServiceUnavailable
from publishers.agent.capacity_limits import Limits
from publishers.agent.capacity_load import OutsideLoad
from publishers.agent.capacity_smoothing import READINGS_PER_INTERVAL, Smoother

if TYPE_CHECKING:
    from publishers.agent.capacity import CapacityCollector

_SHORTEST_READING = 0.1  # the kernel counts CPU time in hundredths of a second


def report_capacity(collector: "CapacityCollector", client: Client, stop: threading.Event, interval: float) -> None:
    if sys.platform != "linux":
        raise GuacsError("--capacity needs Linux")
    try:
        Path("/proc/1/stat").read_bytes()
    except OSError:  # the node would look free, whatever runs there
        raise GuacsError(
            "--capacity cannot see other users' processes, as /proc is mounted with hidepid; run it as root"
        ) from None
    limits, load = Limits(collector.cgroup), OutsideLoad(collector.scheduler_processes)
    smoother = Smoother(collector.host or socket.gethostname())
    with _transport(collector, client) as publish:
        reporter = _Reporter(publish, interval)
        for _ in _ticks(max(interval / READINGS_PER_INTERVAL, _SHORTEST_READING), stop):
            bounds = limits.read()
            if capacity := smoother.add(load.free(bounds), bounds):
                reporter.offer(capacity)


class _Reporter:
    """Sends a change at once. The same values go once an interval, as a sign of life that notifies nobody."""

    def __init__(self, publish: Callable[[NodeCapacity], None], interval: float) -> None:
        self._publish, self._interval = publish, interval
        self._sent: NodeCapacity | None = None
        self._repeat_at = 0.0
        self._away = False

    def offer(self, capacity: NodeCapacity) -> None:
        if capacity == self._sent and time.monotonic() < self._repeat_at:
            return
        try:
            self._publish(capacity)
        except ServiceUnavailable as error:
            if not self._away:
                click.echo(f"capacity: {error}; trying again", err=True)
            self._away, self._sent = True, None
            return
        if capacity != self._sent:
            free = f"{capacity.cores} of {capacity.total_cores} cores and {capacity.memory >> 20} MiB"
            click.echo(f"capacity: the scheduler may use {free}", err=True)
        self._away, self._sent, self._repeat_at = False, capacity, time.monotonic() + self._interval


@contextlib.contextmanager
def _transport(collector: "CapacityCollector", client: Client) -> Iterator[Callable[[NodeCapacity], None]]:
    if collector.zookeeper is None:
        yield client.publish_capacity
        return
    from guacs.protocol.zookeeper import CapacityBoard

    with contextlib.closing(CapacityBoard(collector.zookeeper, collector.zookeeper_auth)) as board:
        yield board.publish


def _ticks(seconds: float, stop: threading.Event) -> Iterator[None]:
    """Evenly spaced however long the work between them takes, but never so close that a reading is only noise."""
    due = time.monotonic() + seconds
    while not stop.wait(max(due - time.monotonic(), seconds / 2)):
        due = max(due, time.monotonic() - seconds / 2) + seconds
        yield
