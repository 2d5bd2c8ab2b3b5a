"""What each page of the console costs at 1,000,000 records against 100,000.

The cost is the CPU time of the console and the service together, from the request to the last byte of the page.
Each page is visited again and again, except where it says "first visit".
The traces name no hosts and no applications, so the pages about those are measured with nothing to list.
"""

import html
import re
from collections.abc import Iterator

import psutil

from benchmarks.figures import Figure
from benchmarks.histories import site_with
from tests.console.consoles import Console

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
_CPU_SECONDS_A_PAGE = 1.5


def measure(scale: float) -> Iterator[Figure]:
    small, large = int(100_000 * scale), int(1_000_000 * scale)
    baselines = _costs(small)
    for name, cost in _costs(large).items():
        yield Figure(f"{name} at {large:,} records", cost, "ms of CPU", baselines[name], f"at {small:,}", at_most=3)


def _costs(size: int) -> dict[str, float]:
    with site_with(size) as site, Console.of(site) as console:
        processes = [psutil.Process(each.process.pid) for each in (site, console)]

        def used() -> float:
            return sum(times.user + times.system for times in (each.cpu_times() for each in processes))

        def page(path: str) -> str:
            response = console.get(path)
            assert response.status == 200, response.data
            return str(response.data.decode())

        def cost(path: str, seconds: float) -> float:
            began, visits = used(), 0
            while not visits or used() - began < seconds:
                page(path)
                visits += 1
            return 1000 * (used() - began) / visits

        assert f">{size:,}<" in page("/"), "the overview counts every record"
        pages = _PAGES | {"One job": html.unescape(re.findall(r'href="(/job\?[^"]+)"', page("/jobs"))[0])}
        for path in pages.values():
            page(path)
        costs = {name: cost(path, _CPU_SECONDS_A_PAGE) for name, path in pages.items()}
        return costs | {name: cost(path, 0) for name, path in _FIRST_VISITS.items()}
