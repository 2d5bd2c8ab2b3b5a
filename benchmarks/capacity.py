"""The adaptive-Hadoop paper's cases A to D on a real YARN, and how soon a change reaches it. Needs root."""

import base64
import contextlib
import json
import os
import random
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import NamedTuple

from benchmarks.figures import Figure
from tests.mgmt_app.capacity.box import OUT, agent, busy_core, loop, pinned, run_python_in_box, two_cpus
from tests.mgmt_app.capacity.zookeeper import ZooKeeper
from tests.peers.yarn.peer import URL, Cluster, build
from tests.support.site import Site, guacs, wait_for

TASKS = 16
RECORDS = 4_000_000  # of 100 bytes, as in TeraSort
CONTAINER_MEGABYTES = 1024
INTERVAL = 3  # about one task's time, as in the paper
PAPERS_INTERVAL = 30
LOAD_CYCLES = 4
YARN = ("yarn", URL, "--yarn-user", "root", "--state", OUT / "state")
INPUT = Path("/tmp/records")


class Outcome(NamedTuple):
    total: float
    mean: float
    spread: float  # the standard deviation, in percent of the mean


TABLE_1 = {
    "A": Outcome(149, 39.47, 15.73),
    "B": Outcome(788, 222.97, 59.86),
    "C": Outcome(348, 38.38, 18.09),
    "D": Outcome(477, 68.42, 29.91),
}


def measure(scale: float) -> Iterator[Figure]:
    if os.geteuid() != 0:
        print("  skipped: needs root, to run YARN in private namespaces")
        return
    with tempfile.TemporaryDirectory() as folder:
        run_python_in_box(Path(folder), "-m", "benchmarks.capacity", scale, share=[build()], seconds=1800)
        for figure in json.loads(Path(folder, "figures.json").read_text()):
            yield Figure(**figure)


def _measure_in_box(scale: float) -> Iterator[Figure]:
    _write_records()
    with Site(OUT / "site") as site, Cluster(OUT / "yarn", 2, 2 * CONTAINER_MEGABYTES) as cluster:
        _run_case("A", site, cluster, tasks=2)  # warms up YARN
        outcomes = {case: _run_case(case, site, cluster, max(4, round(TASKS * scale))) for case in TABLE_1}
        for case, ours in outcomes.items():
            paper = TABLE_1[case]
            yield Figure(f"{case} total time (paper: {paper.total} s)", ours.total, "s")
            yield Figure(f"{case} mean task time (paper: {paper.mean} s)", ours.mean, "s")
            yield Figure(f"{case} spread of task times (paper: {paper.spread}%)", ours.spread, "%")
        uninformed, informed = outcomes["B"], outcomes["D"]
        yield Figure("D total time (paper's ratio: 0.61)", informed.total, "s", uninformed.total, "B", at_most=0.61)
        yield Figure("D mean task time (paper's ratio: 0.31)", informed.mean, "s", uninformed.mean, "B")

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


def _run_case(case: str, site: Site, cluster: Cluster, tasks: int) -> Outcome:
    """In the shared cases an outside process has the second core and the tasks only the first.

    The paper likewise took half of the nodes away, and left YARN's configuration as it was.
    """
    first, second = two_cpus()
    times = Path(tempfile.mkdtemp(), "times")
    sort = " ".join(pinned([first, second] if case == "A" else [first], "sort", "--parallel=1", "-S", "900M", INPUT))
    script = times.with_name("task.sh")
    script.write_text(f"began=$(date +%s.%N); LC_ALL=C {sort} > /dev/null && echo $began $(date +%s.%N) >> {times}")
    application = cluster.submit(f"case {case}", tasks, CONTAINER_MEGABYTES, f"sh {script}")
    with contextlib.ExitStack() as stack:
        if case in "CD":
            stack.enter_context(_feedback(site, cluster, INTERVAL))
        if case != "A":
            stack.enter_context(busy_core([second]))
        if case == "C":
            wait_for(lambda: cluster.size()[0] == 1)
        submitted = time.time()
        assert application.go().exit_statuses(900) == [0] * tasks
    spans = [[float(each) for each in line.split()] for line in times.read_text().splitlines()]
    durations = [ended - began for began, ended in spans]
    mean = statistics.mean(durations)
    return Outcome(max(ended for _, ended in spans) - submitted, mean, 100 * statistics.stdev(durations) / mean)


@contextlib.contextmanager
def _feedback(site: Site, cluster: Cluster, interval: float, *transport: str) -> Iterator[None]:
    """The agent and the loop, both settled on an idle node."""
    with agent(site, interval, *transport) as collector:
        collector.wait_to_say("may use 2 of 2")
        with loop(site, *YARN, *transport) as feedback:
            feedback.wait_to_say("watching")
            wait_for(lambda: cluster.size()[0] == 2)
            yield
    guacs("capacity", *YARN, "--restore", env=site.environment("Capacity"))


def _slowest_change(site: Site, cluster: Cluster, name: str, interval: float, cycles: int, *transport: str) -> Figure:
    """From the moment that outside load starts or ends until the ResourceManager shows it."""
    phases = random.Random(2)

    def seconds_until(cores: int) -> float:
        began = time.monotonic()
        wait_for(lambda: cluster.size()[0] == cores, 3 * interval + 60)
        return time.monotonic() - began

    delays = []
    with _feedback(site, cluster, interval, *transport):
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
    (OUT / "figures.json").write_text(json.dumps([asdict(each) for each in _measure_in_box(float(sys.argv[1]))]))
