"""A running site with two years of a made-up cluster, whose hosts, people, running jobs and runs scale together."""

import json
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

from guacs.protocol.client import Client
from guacs.protocol.events import Event, Topic
from guacs.protocol.monitoring import Monitoring
from guacs.protocol.record import Record
from guacs.protocol.samples import Sample
from guacs.protocol.selection import Selection
from tests.support.site import Site, guacs, wait_for

_DAY, _DAYS, _DAYS_WITH_AGENTS = 86_400, 730, 31
_CORES_OF_A_HOST, _PEOPLE_IN_A_PROJECT, _PROJECTS_IN_A_UNIT, _APPLICATIONS = 32, 10, 10, 200
_BATCH = 2000
# In SQL, which is many times quicker than ingest. a to d are pseudo-random. One run in 5 has several hosts, one in 20
# fails and one in 30 is idle. Runs take up to 12 hours.
_RUNS = f"""
    WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < :runs),
    drawn AS (
        SELECT n, (n * n + 7) % 1000003 * 7919 % 1000003 a, (n * n + 11) % 999983 * 104729 % 999983 b,
            (n * n + 13) % 999979 * 1299709 % 999979 c, (n * n + 17) % 999961 * 15485863 % 999961 d
        FROM numbers
    ),
    runs AS (
        SELECT n, d, a % :people person, b % (:hosts - 3) host, :now - (:runs - n) * {_DAYS * _DAY} / :runs ended,
            60 + (c % 208) * (c % 208) wall, CASE c / 208 % 10 WHEN 0 THEN 4 WHEN 1 THEN 2 ELSE 1 END nodes,
            CASE WHEN c / 208 % 10 < 2 THEN {_CORES_OF_A_HOST} ELSE 1 << (c / 2080 % 6) END cores
        FROM drawn
    )
    INSERT INTO history (
        id, job_id, job_name, user_name, project_name, queue, exec_host, submit_time, start_time, end_time, wall_time,
        cpu_time, requested_time, processors, num_nodes, energy, status, source, priced
    )
    SELECT n, n || '.head', 'app-' || char(97 + person % {_APPLICATIONS} / 26, 97 + person % {_APPLICATIONS} % 26),
        'user' || person, 'project' || (person / {_PEOPLE_IN_A_PROJECT}), iif(wall < 7200, 'short', 'long'),
        rtrim(substr(printf('node%05d node%05d node%05d node%05d', host, host + 1, host + 2, host + 3), 1, 10 * nodes)),
        ended - wall - d % 3600, ended - wall, ended, 1000 * wall,
        iif(d / 3600 % 30 = 0, 10, 900) * wall * nodes * cores, {1000 * _DAY}, nodes * cores, nodes,
        10 * wall * nodes * cores, iif(d % 20 = 0, 'failed', 'completed'), 'simulated', 0
    FROM runs
"""


@dataclass(frozen=True)
class Size:
    hosts: int
    people: int
    running: int
    runs: int

    @classmethod
    def at(cls, scale: float) -> "Size":
        return cls(*(max(4, round(full * scale)) for full in (10_000, 5000, 20_000, 10_000_000)))


@contextmanager
def simulated_cluster(size: Size) -> Iterator[Site]:
    now = datetime.now(UTC).replace(microsecond=0)
    with TemporaryDirectory() as folder:
        site = Site(Path(folder) / "site", "Simulated")
        _store_history(site.folder / "guacs.db", size, int(now.timestamp()))
        _describe(site, size, now)
        with site:
            wait_for(lambda: "the columnar copy is up to date" in site.log.read_text(), 7200)
            _start_jobs(site.client(), size)
            _sample_the_latest_run(site.client(), size)
            yield site


def _store_history(path: Path, size: Size, now: int) -> None:
    with closing(sqlite3.connect(path)) as driver:
        driver.executescript("PRAGMA journal_mode=OFF; PRAGMA synchronous=OFF; PRAGMA cache_size=-200000")
        indexes = driver.execute("SELECT name, sql FROM sqlite_schema WHERE type = 'index' AND tbl_name = 'history'")
        indexes = indexes.fetchall()
        driver.executescript("".join(f"DROP INDEX {name};" for name, _ in indexes))
        driver.execute(_RUNS, {**vars(size), "now": now})
        driver.execute("UPDATE site SET last_change = ?", [size.runs])
        days = range(now // _DAY - _DAYS_WITH_AGENTS, now // _DAY + 1)
        reports = (
            (day, _host(number), json.dumps([[day * _DAY, min(now, (day + 1) * _DAY)]]))
            for day in days
            for number in range(size.hosts)
        )
        driver.executemany("INSERT INTO host_days (day, host, spans) VALUES (?, ?, ?)", reports)
        driver.executescript("".join(f"{sql};" for _, sql in indexes) + "PRAGMA journal_mode=WAL")


def _describe(site: Site, size: Size, now: datetime) -> None:
    lines = (
        f"project{number},Science/Unit {number // _PROJECTS_IN_A_UNIT}\n"
        for number in range(size.people // _PEOPLE_IN_A_PROJECT + 1)
    )
    (projects := site.folder / "projects.csv").write_text("".join(["Project,Unit\n", *lines]))
    year = ("--since", (now - timedelta(days=300)).date(), "--until", (now + timedelta(days=65)).date())
    guacs("project", "import", projects, "--site", site.folder)
    guacs("cluster", "set", "simulated", "--cores", _CORES_OF_A_HOST * size.hosts, "--site", site.folder)
    guacs("bank", "grant", "project0", "--core-hours", 2_000_000, *year, "--site", site.folder)


def _start_jobs(client: Client, size: Size) -> None:
    now = int(time.time())
    starts = [
        Record(
            job_id=f"{size.runs + 1 + number}.head",
            user_name=f"user{number % size.people}",
            project_name=f"project{number % size.people // _PEOPLE_IN_A_PROJECT}",
            exec_host=_host(number % size.hosts),
            start_time=datetime.fromtimestamp(now - number * 7919 % 30_000, UTC),
            requested_time=_DAY,
            processors=8,
            queue="long",
            source="simulated",
        )
        for number in range(size.running)
    ]
    for first in range(0, len(starts), _BATCH):
        client.publish([Event(Topic.STARTED, start) for start in starts[first : first + _BATCH]], notify=False)


def _sample_the_latest_run(client: Client, size: Size) -> None:
    [run] = client.records(Selection(job=f"{size.runs}.head"))
    times = [run.end_time - timedelta(seconds=ago) for ago in range(0, int(run.wall_time), int(run.wall_time) // 50)]
    Monitoring(client).add_samples(
        Sample(host, moment, metric, 20 + moment.minute % 7, int(run.wall_time) // 50, job_id)
        for host in {*run.exec_host.split(), _host(1)}
        for moment in times
        for metric, job_id in (("cpu", None), ("job_cpu", run.job_id))
    )


def _host(number: int) -> str:
    return f"node{number:05}"
