"""Timing the requests to a service."""

import time
from collections.abc import Callable

import psutil

from tests.support.site import Site


class Clock:
    """Adds up the seconds that steps take: on the wall, and of CPU in this process and the service."""

    def __init__(self, site: Site) -> None:
        self.service = psutil.Process(site.process.pid)
        self.wall = self.cpu = 0.0

    def run(self, step: Callable[..., int], *arguments: object) -> int:
        wall, cpu = time.perf_counter(), self._cpu()
        count = step(*arguments)
        self.wall, self.cpu = self.wall + time.perf_counter() - wall, self.cpu + self._cpu() - cpu
        return count

    def _cpu(self) -> float:
        return time.process_time() + sum(self.service.cpu_times()[:2])
