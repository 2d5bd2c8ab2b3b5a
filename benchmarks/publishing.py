"""From a Slurm jobcomp log of simulated jobs to committed records: rate, memory, growth and delay."""

import random
import sqlite3
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from benchmarks.figures import Figure
from benchmarks.histories import bare_sqlite
from benchmarks.processes import Cost, cost_of
from tests.publishers.logs import append, jobcomp
from tests.support.site import GUACS, Site

_JOBS = 300_000
_ROWS_PER_COMMIT = 4000  # as the publisher sends them
_FOLLOWED_LINES = 100


def measure(scale: float) -> Iterator[Figure]:
    jobs = int(_JOBS * scale)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        small, large = _log_of(jobs // 10, folder / "small.log"), _log_of(jobs, folder / "large.log")
        with Site(folder / "small") as site:
            small_seconds = _publish(site, small, jobs // 10).seconds
            yield Figure("followed line to commit, median", _delay(site, folder / "live" / "jobcomp.log"), "ms")
        with Site(folder / "large") as site:
            seconds, _, megabytes = _publish(site, large, jobs)
        bare_rate = _bare_rate(_database_of(site), folder / "bare.db", jobs)
        yield Figure("file to summable record", jobs / seconds, "a second", bare_rate, "bare sqlite3", at_least=0.5)
        yield Figure("publisher's memory", megabytes, "MB", at_most=150)
        yield Figure("ten times the input", seconds, "s", small_seconds, "a tenth", at_most=12)
        converting = cost_of([*GUACS, "convert", "slurm", large, "--to", "csv"])
        yield Figure("convert's memory", converting.megabytes, "MB", at_most=150)


def _log_of(jobs: int, path: Path) -> Path:
    chance = random.Random(1)
    with path.open("w") as log:
        for job in range(1, jobs + 1):
            log.write(jobcomp(job, name=f"run-{chance.randrange(5000)}", user=f"user{chance.randrange(300)}"))
    return path


def _publish(site: Site, log: Path, jobs: int) -> Cost:
    """Until a sum has counted them all."""
    command = [*GUACS, "publish", "slurm", log, "--timezone", "UTC", "--state", site.folder / "state"]
    client = site.client("Operator")
    cost, began = cost_of(command, site.environment("Publisher")), time.perf_counter()
    assert client.summarize().groups[0].jobs == jobs
    return cost._replace(seconds=cost.seconds + time.perf_counter() - began)


def _database_of(site: Site) -> Path:
    return next(path for path in site.folder.iterdir() if path.suffix in (".db", ".sqlite", ".sqlite3"))


def _bare_rate(stored: Path, copy: Path, jobs: int) -> float:
    """The rows that the service stored, into the same table and indexes, as durably."""
    with closing(sqlite3.connect(stored)) as source, closing(bare_sqlite(copy)) as bare:
        for (definition,) in source.execute("SELECT sql FROM sqlite_master WHERE tbl_name='history' AND sql NOT NULL"):
            bare.execute(definition)
        rows, seconds = source.execute("SELECT * FROM history ORDER BY id"), 0.0
        insert = f"INSERT INTO history VALUES ({','.join('?' * len(rows.description))})"
        while some := rows.fetchmany(_ROWS_PER_COMMIT):
            began = time.perf_counter()
            with bare:
                bare.executemany(insert, some)
            seconds += time.perf_counter() - began
        if (count := bare.execute("SELECT count(*) FROM history").fetchone()[0]) != jobs:
            raise RuntimeError(f"the service stored {count} of {jobs} jobs")
    return jobs / seconds


def _delay(site: Site, log: Path) -> float:
    log.parent.mkdir()
    command = [*GUACS, "publish", "slurm", log, "--follow", "--state", site.folder / "following"]
    delays = []
    with (
        subprocess.Popen(command, env=site.environment("Publisher"), stderr=subprocess.DEVNULL) as publisher,
        closing(sqlite3.connect(_database_of(site))) as database,
    ):
        try:
            for job in range(10 * _JOBS, 10 * _JOBS + _FOLLOWED_LINES):
                append(log, jobcomp(job))
                began = time.perf_counter()
                while not database.execute("SELECT 1 FROM history WHERE job_id = ?", [str(job)]).fetchone():
                    if time.perf_counter() - began > 60:
                        raise RuntimeError("the followed line never arrived")
                    time.sleep(0.0005)
                delays.append(time.perf_counter() - began)
                time.sleep(0.05)
        finally:
            publisher.terminate()
    return 1000 * statistics.median(delays)
