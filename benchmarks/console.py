"""Chromium drives every page on a simulated cluster of 10,000 hosts, 5,000 people, 20,000 running jobs and 10,000,000
runs, and on one of a tenth of each. Pages have their default period.

A visit lasts until the page's parts have come and its charts are drawn. It has two costs: the time that a person waits,
and the CPU time of the console and the service together.
"""

import re
import statistics
import time
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import psutil
from playwright.sync_api import Browser, expect, sync_playwright

from benchmarks.figures import Figure
from benchmarks.simulated_cluster import Size, simulated_cluster
from mgmt_app.web.routes import ROUTES
from tests.mgmt_app.web.consoles import COOKIES, Console, chromium
from tests.mgmt_app.web.reading import settled
from tests.support.site import Site

# What a page is about, or other ways to ask for it. Every other route is visited bare.
_QUERIES = {
    "/jobs": ["", "?status=failed", "?job={last}", "?name=unknown"],
    "/jobs/compare": ["", "?name=app-ab"],
    "/job": ["?id={last}.head"],
    "/host": ["?name=node00001"],
    "/project": ["?name=project0"],
    "/unit": ["?name=Science"],
    "/statement": ["?name=project0&month={month}"],
}
# The console lets these answers stand for up to that long.
_KEPT, _KEPT_SECONDS = ("/alerts", "/live"), 31
_ROUNDS = 3
_PATIENCE_MILLISECONDS = 600_000


class _Visitor:
    def __init__(self, browser: Browser, site: Site, console: Console, size: Size) -> None:
        self._url, self._size = console.url, size
        self.failures: dict[str, str] = {}
        self._processes = [psutil.Process(each.process.pid) for each in (site, console)]
        context = browser.new_context()
        context.set_default_timeout(_PATIENCE_MILLISECONDS)
        context.add_cookies([COOKIES[console.url]])
        self._page = context.new_page()

    def visit(self, address: str) -> tuple[float, float]:
        """The milliseconds waited, and those of CPU."""
        address = address.format(last=self._size.runs, month=time.strftime("%Y-%m"))
        began, used = time.monotonic(), self._used()
        response = self._page.goto(self._url + address)
        settled(self._page)
        costs = 1000 * (time.monotonic() - began), 1000 * (self._used() - used)
        troubles = self._page.get_by_role("alert").all_inner_texts()
        if troubles or response.status != 200:
            self.failures[address] = " ".join(troubles) or f"status {response.status}"
        self._page.goto("about:blank")  # so that its parts stop asking
        return costs

    def _used(self) -> float:
        return sum(times.user + times.system for times in (each.cpu_times() for each in self._processes))


def measure(scale: float) -> Iterator[Figure]:
    sizes = [Size.at(scale / 10), Size.at(scale)]
    # Live comes last, since its subscription goes on polling.
    paths = sorted((route.path for route in ROUTES if route.is_whole), key=lambda path: path == "/live")
    expect.set_options(timeout=_PATIENCE_MILLISECONDS)

    def figures(name: str, visits: list[list[tuple[float, float]]]) -> Iterator[Figure]:
        for place, unit in enumerate(("ms waited", "ms of CPU")):
            tenth, whole = (statistics.median(each[size][place] for each in visits) for size in range(2))
            yield Figure(name, whole, unit, max(tenth, 1), "at a tenth", at_most=3)

    with ExitStack() as stack:
        sites = [stack.enter_context(simulated_cluster(size)) for size in sizes]
        consoles = [stack.enter_context(Console.of(site)) for site in sites]
        browser = chromium(stack.enter_context(sync_playwright()))
        visitors = [_Visitor(browser, *each) for each in zip(sites, consoles, sizes, strict=True)]
        yield Figure("Runs", sites[1].client().summarize(measures=["Jobs"]).groups[0].jobs, "")
        for path in paths:
            for address in (path + query for query in _QUERIES.get(path, [""])):
                # In turns, so that other load on the machine weighs on both alike.
                yield from figures(address, [[each.visit(address) for each in visitors] for _ in range(_ROUNDS)])
            if path in _KEPT:
                time.sleep(_KEPT_SECONDS)
                yield from figures(f"{path}, worked out afresh", [[each.visit(path) for each in visitors]])
        failures = visitors[0].failures | visitors[1].failures
        yield Figure(" ".join(["Pages that failed", *map(": ".join, failures.items())]), len(failures), "", at_most=0)
        [kilobytes] = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{consoles[1].process.pid}/status").read_text())
        yield Figure("The console's peak memory", int(kilobytes) * 1024 / 1e6, "MB", at_most=300)
