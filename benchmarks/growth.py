"""Simulated logs of the shapes that are hardest on time or memory, each at its size and at ten times that."""

import tempfile
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path

import psutil

from benchmarks.figures import Figure
from benchmarks.processes import Cost, cost_of, peak_megabytes
from tests.publishers.formats import lines
from tests.support.site import GUACS, Site

Costs = Iterator[tuple[str, Cost]]

_WIDTH = 20_000


def measure(scale: float) -> Iterator[Figure]:
    for name, (case, size) in _CASES.items():
        small, large = (_costs(case, max(1, round(size * scale)) * times) for times in (1, 10))
        for step, cost in large.items():
            title, tenth = f"{max(1, round(size * scale)) * 10:,} {name}, {step}", small[step]
            yield Figure(title, cost.cpu_seconds, "CPU seconds", tenth.cpu_seconds, "a tenth", at_most=12)
            yield Figure(title, cost.megabytes, "MB", tenth.megabytes, "a tenth", at_most=2.5)


def _costs(case: Callable[[Site, Path, int], Costs], size: int) -> dict[str, Cost]:
    with tempfile.TemporaryDirectory() as folder, Site(Path(folder, "site")) as site:
        service = psutil.Process(site.process.pid)
        before = sum(service.cpu_times()[:2])
        costs = dict(case(site, Path(folder, "log"), size))
        return costs | {"the service": Cost(0, sum(service.cpu_times()[:2]) - before, peak_megabytes(service.pid))}


def _publish(site: Site, format_name: str, log: Path) -> tuple[str, Cost]:
    command = [*GUACS, "publish", format_name, log, "--timezone", "UTC", "--state", log.with_name("state")]
    return "publish", cost_of(command, site.environment("Publisher"))


def _recurring_job(site: Site, log: Path, runs: int) -> Costs:
    starts = (datetime(2025, 1, 1, tzinfo=UTC) + timedelta(minutes=10 * run) for run in range(runs))
    times = ({"Start": f"{at:%FT%T}", "End": f"{at + timedelta(minutes=1):%FT%T}", "Elapsed": "01:00"} for at in starts)
    log.write_text(lines.sacct(*({"JobID": job, "User": "alice"} | each for each in times for job in ("41", "41.0"))))
    yield _publish(site, "sacct", log)
    yield "forget", cost_of([*GUACS, "forget", "alice", "--yes", "--site", site.folder])
    yield "delete", cost_of([*GUACS, "history", "delete", "--source", "slurm", "--yes", "--site", site.folder])


def _wide_jobs(site: Site, log: Path, jobs: int) -> Costs:
    """No two have the same hosts. They are recent, so that alerts judge them."""
    end = datetime.now(UTC) - timedelta(hours=1)
    times = {"start": f"{end - timedelta(hours=1):%FT%T}", "end": f"{end:%FT%T}"}
    hosts = (f"rack-a-compute-node[{job:05}-{job + _WIDTH - 1:05}]" for job in range(1, jobs + 1))
    log.write_text("".join(lines.jobcomp(job, nodes=each, count=_WIDTH, **times) for job, each in enumerate(hosts)))
    yield _publish(site, "slurm", log)
    yield "alerts", cost_of([*GUACS, "alerts", "--all"], site.environment("Operator"))


def _open_runs(site: Site, log: Path, runs: int) -> Costs:
    entries = lines.condor_event(0, "2026-03-10 11:00:00") + lines.condor_event(1, "2026-03-10 12:00:00")
    log.write_text("".join(entries.replace("(041.", f"({job:03}.") for job in range(1, runs + 1)))
    yield _publish(site, "htcondor", log)


def _files(site: Site, log: Path, files: int) -> Costs:
    log.mkdir()
    for number in range(files):
        day = datetime(1980, 1, 1, tzinfo=UTC) + timedelta(days=number)
        (log / f"{day:%Y%m%d}").write_text(lines.pbs(job=f"{number}.head"))
    yield _publish(site, "pbs", log)


def _long_lines(site: Site, log: Path, blanks: int) -> Costs:
    names = [f"a{' ' * blanks}b", f'"a b" {"c" * blanks}'] * 10
    log.write_text("".join(lines.pbs(job=f"{job}.head", jobname=name) for job, name in enumerate(names)))
    yield _publish(site, "pbs", log)


_CASES = {
    "runs of one JobId": (_recurring_job, 600),
    f"jobs on {_WIDTH:,} hosts": (_wide_jobs, 20),
    "open runs": (_open_runs, 10_000),
    "files in a folder": (_files, 2400),
    "characters in a PBS job's name": (_long_lines, 100_000),
}
