"""The collector's loop: read, smooth, and report."""

import contextlib
import socket
import sys
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import click

from guacs.protocol.capacity import NodeCapacity
from guacs.protocol.client import Client
from guacs.protocol.errors import GuacsError, ServiceUnavailable
from publishers.agent.capacity.limits import Limits
from publishers.agent.capacity.load import OutsideLoad
from publishers.agent.capacity.options import CapacitySettings
from publishers.agent.capacity.smoothing import READINGS_PER_INTERVAL, Smoother

_DEFAULT_INTERVAL = 30.0
_MIN_READING = 0.1  # the kernel counts CPU time in hundredths of a second


def report_capacity(settings: CapacitySettings, client: Client, stop: threading.Event, interval: float | None) -> None:
    """Report until `stop` is set. An outage is waited out; a refusal raises a GuacsError."""
    interval = interval or _DEFAULT_INTERVAL
    if sys.platform != "linux":
        raise GuacsError("--capacity needs Linux")
    try:
        Path("/proc/1/stat").read_bytes()
    except OSError:  # the node would look free, whatever runs there
        raise GuacsError(
            "--capacity cannot see other users' processes, as /proc is mounted with hidepid; run it as root"
        ) from None
    limits, load = Limits(settings.cgroup), OutsideLoad(settings.scheduler_processes)
    smoother = Smoother(settings.host or socket.gethostname())
    with _transport(settings, client) as publish:
        reporter = _Reporter(publish, interval)
        for _ in _ticks(max(interval / READINGS_PER_INTERVAL, _MIN_READING), stop):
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
def _transport(settings: CapacitySettings, client: Client) -> Iterator[Callable[[NodeCapacity], None]]:
    if settings.zookeeper is None:
        yield client.publish_capacity
        return
    from guacs.runtime.zookeeper import CapacityBoard

    with contextlib.closing(CapacityBoard(settings.zookeeper, settings.zookeeper_auth)) as board:
        yield board.publish


def _ticks(seconds: float, stop: threading.Event) -> Iterator[None]:
    """Evenly spaced however long the work between them takes, but never so close that a reading is only noise."""
    due = time.monotonic() + seconds
    while not stop.wait(max(due - time.monotonic(), seconds / 2)):
        due = max(due, time.monotonic() - seconds / 2) + seconds
        yield
