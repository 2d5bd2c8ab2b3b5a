"""The adaptive-Hadoop paper's cases A to D, as both benchmarks of capacity feedback run and report them."""

import contextlib
import json
import statistics
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import NamedTuple

from benchmarks.figures import Figure
from tests.mgmt_app.capacity.box import OUT, loop, run_python_in_box
from tests.peers.yarn.peer import URL, Cluster, build
from tests.support.site import Site, guacs, wait_for

CASES = "ABCD"
TASKS = 8  # so that a quarter start before the loop can act, as in the paper
_RUNS = 5
_YARN = ("yarn", URL, "--yarn-user", "root", "--state", OUT / "state")


class Outcome(NamedTuple):
    """In seconds. `gaps` is the time with no task running."""

    total: float
    task: float
    gaps: float

    @classmethod
    def of(cls, submitted: float, times: str) -> "Outcome":
        """`times` has a line for each task, with its start and its end."""
        spans = sorted(tuple(map(float, line.split())) for line in times.splitlines())
        assert len(spans) == TASKS, times
        busy_until, gaps = submitted, 0.0
        for began, ended in spans:
            gaps += max(0, began - busy_until)
            busy_until = max(busy_until, ended)
        return cls(busy_until - submitted, statistics.mean(ended - began for began, ended in spans), gaps)


def timed(command: str, times: Path | str) -> str:
    """A task's script."""
    return f"began=$(date +%s.%N); {command} && echo $began $(date +%s.%N) >> {times}"


def compare(run_case: Callable[[str], Outcome], scale: float, at_most: float) -> Iterator[Figure]:
    """The cases take turns, each round in another order, so that the machine's drift falls on all alike."""
    outcomes: dict[str, list[Outcome]] = {case: [] for case in CASES}
    for turn in range(max(1, round(_RUNS * scale))):
        for case in (CASES * 2)[turn % len(CASES) :][: len(CASES)]:
            outcomes[case].append(run_case(case))
            print(case, outcomes[case][-1], flush=True)
    medians = {case: Outcome(*map(statistics.median, zip(*runs, strict=True))) for case, runs in outcomes.items()}
    for case, runs in outcomes.items():
        spread = f"{min(runs).total:.1f} to {max(runs).total:.1f} s"
        yield Figure(f"{case} total time, median of {len(runs)} ({spread})", medians[case].total, "s")
        yield Figure(f"{case} mean task time", medians[case].task, "s")
        yield Figure(f"{case} time with no task running", medians[case].gaps, "s")
    yield Figure("D total time (paper's ratio: 0.61)", medians["D"].total, "s", medians["B"].total, "B", at_most)
    yield Figure("D mean task time (paper's ratio: 0.31)", medians["D"].task, "s", medians["B"].task, "B")


@contextlib.contextmanager
def feedback(site: Site, cluster: Cluster, *options: object) -> Iterator[None]:
    """The loop, settled on an idle node."""
    with loop(site, *_YARN, *options) as running:
        running.wait_to_say("watching")
        wait_for(lambda: cluster.size()[0] == 2)
        yield
    guacs("capacity", *_YARN, "--restore", env=site.environment("Capacity"))


def figures_from_box(module: str, *arguments: object, share: Sequence[Path] = ()) -> Iterator[Figure]:
    """Run a module that ends with `hand_over`."""
    with tempfile.TemporaryDirectory() as folder:
        run_python_in_box(Path(folder), "-m", module, *arguments, share=[build(), *share], seconds=7200)
        for figure in json.loads(Path(folder, "figures.json").read_text()):
            yield Figure(**figure)


def hand_over(figures: Iterable[Figure]) -> None:
    (OUT / "figures.json").write_text(json.dumps([asdict(each) for each in figures]))
