"""What each page of the console costs at 1,000,000 records against 100,000.

The cost is the CPU time of the console and the service together, from the request to the last byte of the page.
Each page is visited again and again, except where it says "first visit".
The traces name no hosts and no applications, so the pages about those are measured with nothing to list.
"""

import html
import re
import statistics
from collections.abc import Iterator
from contextlib import ExitStack

import psutil

from benchmarks.figures import Figure
from benchmarks.histories import site_with
from tests.mgmt_app.web.consoles import Console
from tests.support.site import Site

_PAGES = {
    "Overview": "/",
    "Usage by user": "/usage",
    "Usage by project": "/usage?by=project",
    "Jobs": "/jobs",
    "Jobs that failed": "/jobs?status=failed",
    "Compare runs": "/jobs/compare",
    "Idle and unbalanced": "/jobs/idle",
    "Hosts": "/hosts",
    "Live": "/_parts/running",
    "Sites": "/sites",
}
# These read a site's latest runs once, and keep them.
_FIRST_VISITS = {"Alerts, first visit": "/_parts/alerts", "Time requests, first visit": "/jobs/requests"}
_ROUNDS = 6
_CPU_SECONDS_PER_ROUND = 0.2


class _Visitor:
    def __init__(self, site: Site, console: Console, size: int) -> None:
        self._console = console
        self._processes = [psutil.Process(each.process.pid) for each in (site, console)]
        assert f">{size:,}<" in self._page("/"), "the overview counts every record"
        self.pages = _PAGES | {"One job": html.unescape(re.findall(r'href="(/job\?[^"]+)"', self._page("/jobs"))[0])}
        for path in self.pages.values():
            self._page(path)

    def milliseconds(self, path: str, for_seconds: float = 0) -> float:
        began, visits = self._used(), 0
        while not visits or self._used() - began < for_seconds:
            self._page(path)
            visits += 1
        return 1000 * (self._used() - began) / visits

    def _used(self) -> float:
        return sum(times.user + times.system for times in (each.cpu_times() for each in self._processes))

    def _page(self, path: str) -> str:
        response = self._console.get(path)
        assert response.status == 200, response.data
        return str(response.data.decode())


def measure(scale: float) -> Iterator[Figure]:
    small, large = int(100_000 * scale), int(1_000_000 * scale)

    def figure(name: str, baseline: float, cost: float) -> Figure:
        return Figure(f"{name} at {large:,} records", cost, "ms of CPU", baseline, f"at {small:,}", at_most=3)

    with ExitStack() as stack:
        visitors = []
        for size in (small, large):
            site = stack.enter_context(site_with(size))
            visitors.append(_Visitor(site, stack.enter_context(Console.of(site)), size))
        for name in visitors[0].pages:
            # In turns, so that other load on the machine weighs on both alike.
            rounds = [
                [each.milliseconds(each.pages[name], _CPU_SECONDS_PER_ROUND) for each in visitors]
                for _ in range(_ROUNDS)
            ]
            yield figure(name, *map(statistics.median, zip(*rounds, strict=True)))
        for name, path in _FIRST_VISITS.items():
            yield figure(name, *(each.milliseconds(path) for each in visitors))
