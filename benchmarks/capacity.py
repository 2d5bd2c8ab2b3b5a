"""Capacity feedback on a real YARN that loses only a core, and how soon a change reaches it. Needs root."""

import base64
import contextlib
import os
import random
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.capacity_cases import TASKS, Outcome, compare, feedback, figures_from_box, hand_over, timed
from benchmarks.figures import Figure
from tests.mgmt_app.capacity.box import OUT, agent, busy_core, pinned, two_cpus
from tests.mgmt_app.capacity.zookeeper import ZooKeeper
from tests.peers.yarn.peer import Cluster
from tests.support.site import Site, wait_for

RECORDS = 4_000_000  # of 100 bytes, as in TeraSort
CONTAINER_MEGABYTES = 1024
INTERVAL = 3  # about one task's time, as in the paper
PAPERS_INTERVAL = 30
LOAD_CYCLES = 4
INPUT = Path("/tmp/records")


def measure(scale: float) -> Iterator[Figure]:
    if os.geteuid() != 0:
        print("  skipped: needs root, to run YARN in private namespaces")
        return
    yield from figures_from_box(__name__, scale)


def _measure_in_box(scale: float) -> Iterator[Figure]:
    _write_records()
    with Site(OUT / "site") as site, Cluster(OUT / "yarn", 2, 2 * CONTAINER_MEGABYTES) as cluster:
        _run_case("A", site, cluster)  # warms up YARN
        yield from compare(lambda case: _run_case(case, site, cluster), scale, at_most=1.03)

        cycles = max(1, round(LOAD_CYCLES * scale))
        yield _slowest_change(site, cluster, "the service", INTERVAL, cycles)
        with ZooKeeper(OUT) as zookeeper:
            yield _slowest_change(site, cluster, "ZooKeeper", INTERVAL, cycles, "--zookeeper", zookeeper.address)
        if scale >= 1:
            yield _slowest_change(site, cluster, "the service", PAPERS_INTERVAL, 1)


def _write_records() -> None:
    source = random.Random(1)
    with INPUT.open("wb") as file:
        for _ in range(RECORDS):
            file.write(base64.b64encode(source.randbytes(75))[:99] + b"\n")


def _run_case(case: str, site: Site, cluster: Cluster) -> Outcome:
    """In the shared cases an outside process has the second core and the tasks only the first.

    The paper likewise took half of the nodes away, and left YARN's configuration as it was.
    """
    first, second = two_cpus()
    times = Path(tempfile.mkdtemp(), "times")
    sort = " ".join(pinned([first, second] if case == "A" else [first], "sort", "--parallel=1", "-S", "900M", INPUT))
    script = times.with_name("task.sh")
    script.write_text(timed(f"LC_ALL=C {sort} > /dev/null", times))
    application = cluster.submit(f"case {case}", TASKS, CONTAINER_MEGABYTES, f"sh {script}")
    with contextlib.ExitStack() as stack:
        if case in "CD":
            stack.enter_context(_informed(site, cluster, INTERVAL))
        if case != "A":
            stack.enter_context(busy_core([second]))
        if case == "C":
            wait_for(lambda: cluster.size()[0] == 1)
        submitted = time.time()
        assert application.go().exit_statuses(900) == [0] * TASKS
    return Outcome.of(submitted, times.read_text())


@contextlib.contextmanager
def _informed(site: Site, cluster: Cluster, interval: float, *transport: str) -> Iterator[None]:
    with agent(site, interval, *transport) as collector:
        collector.wait_to_say("may use 2 of 2")
        with feedback(site, cluster, *transport):
            yield


def _slowest_change(site: Site, cluster: Cluster, name: str, interval: float, cycles: int, *transport: str) -> Figure:
    """From the moment that outside load starts or ends until the ResourceManager shows it."""
    phases = random.Random(2)

    def seconds_until(cores: int) -> float:
        began = time.monotonic()
        wait_for(lambda: cluster.size()[0] == cores, 3 * interval + 60)
        return time.monotonic() - began

    delays = []
    with _informed(site, cluster, interval, *transport):
        time.sleep(interval / 2)  # until the collector's window is full, as on a node that has long been running
        for _ in range(cycles):
            time.sleep(phases.uniform(0, interval / 8))
            with busy_core():
                delays.append(seconds_until(1))
                time.sleep(phases.uniform(0, interval / 8))
            delays.append(seconds_until(2))
    label = f"slowest of {len(delays)} changes through {name}, at an interval of {interval} s"
    return Figure(label, max(delays), "s", interval + 1, "the interval plus a second", at_most=1)


if __name__ == "__main__":
    hand_over(_measure_in_box(float(sys.argv[1])))
