"""The agent's cost, the service's intake of samples, their size on disk, and the cost of correlating one job.

The agent is real. The thousand nodes are simulated, with noisy values rounded as the agent rounds them.
"""

import random
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from pathlib import Path

import psutil

from benchmarks.figures import Figure
from guacs.protocol.client import Client
from guacs.protocol.correlation import Filters
from guacs.protocol.events import Event
from guacs.protocol.monitoring import Monitoring
from guacs.protocol.record import Record
from guacs.protocol.samples import Sample, SampleReceipt
from guacs.protocol.selection import Selection
from guacs.site import Site as Folder
from guacs.store.database import Database
from guacs.store.monitoring.samples import store_samples, thin_samples
from tests.support.site import GUACS, Site

_INTERVAL, _NODES, _METRICS = 3, 1000, 10
_READINGS_PER_REQUEST = 5  # the agent's default
_ORIGIN = int(time.time()) // 600 * 600 - 86_400
_chance = random.Random(1)


def measure(scale: float) -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        with Site(folder / "intake") as site:
            yield _agent(site, folder, max(15, 60 * scale))
            yield from _intake(site, max(50, round(_NODES * scale)))
        yield from _size(folder, max(4, round(20 * scale)))
        yield _correlation(folder, scale)


def _moment(second: int) -> datetime:
    return datetime.fromtimestamp(_ORIGIN + second, UTC)


def _readings(host: str, start: int, end: int) -> list[Sample]:
    samples = []
    for second in range(start, end, _INTERVAL):
        used = 40_000_000_000 + 4096 * _chance.randrange(100_000)
        values = {"cpu": round(_chance.uniform(0, 100), 1), "iowait": round(_chance.uniform(0, 5), 1), "cores": 64}
        values |= {"memory": round(used / 1.28e9, 1), "memory_used": used, "swap": 0}
        values |= {name: _chance.randrange(10**8) for name in ("disk_read", "disk_write", "network_in", "network_out")}
        moment = _moment(second)
        samples += [Sample(host, moment, metric, value, _INTERVAL) for metric, value in values.items()]
    return samples


def _cpu(pid: int) -> float:
    times = psutil.Process(pid).cpu_times()
    return times.user + times.system


def _fill(database: Database, samples: list[Sample]) -> int:
    with database.write() as connection:
        store_samples(connection, samples, receipt := SampleReceipt())
    return receipt.added


def _agent(site: Site, folder: Path, seconds: float) -> Figure:
    environment = site.environment()
    jobs = [subprocess.Popen(["sleep", "600"], env={**environment, "GUACS_JOB_ID": f"{n % 4}"}) for n in range(16)]
    agent = subprocess.Popen([*GUACS, "agent", "--state", folder], env=environment, stderr=subprocess.DEVNULL)
    try:
        while not Monitoring(site.client()).hosts(_moment(0), datetime.now(UTC)):
            assert agent.poll() is None
            time.sleep(0.5)
        before = _cpu(agent.pid)
        time.sleep(seconds)
        share = 100 * (_cpu(agent.pid) - before) / seconds
    finally:
        for process in (agent, *jobs):
            process.terminate()
            process.wait()
    return Figure(f"agent at 3 s, with 4 jobs among {len(psutil.pids())} processes", share, "% of a core", at_most=1)


def _intake(site: Site, nodes: int) -> Iterator[Figure]:
    """Each request comes on a new connection, into a block that is half full, as on average."""
    hosts, token = [f"n{number}" for number in range(nodes)], site.token("Publisher")
    with Folder(site.folder) as folder:
        for host in hosts:
            _fill(folder.database, _readings(host, 0, 300))

    def send(samples: list[Sample]) -> int:
        with Client(site.url, token) as client:
            return Monitoring(client).add_samples(samples, now=datetime.now(UTC)).added

    needed, second = _NODES * _METRICS / _INTERVAL, 300
    for readings, target in ((_READINGS_PER_REQUEST, 1), (1, None)):
        step = readings * _INTERVAL
        starts = range(second, second := second + 3 * step, step)
        requests = [_readings(host, start, start + step) for start in starts for host in hosts]
        began, before = time.perf_counter(), _cpu(site.process.pid)
        with ThreadPoolExecutor(4) as senders:
            added = sum(senders.map(send, requests))
        elapsed, cpu = time.perf_counter() - began, _cpu(site.process.pid) - before
        assert added == sum(map(len, requests))
        name = f"intake from {nodes:,} nodes, {readings} reading{'s' * (readings > 1)} a request"
        yield Figure(name, added / elapsed, "samples/s", needed, "1,000 nodes x 10 metrics at 3 s", at_least=target)
        yield Figure("  the service's CPU at that needed rate", 100 * cpu / added * needed, "% of a core")


def _size(folder: Path, nodes: int) -> Iterator[Figure]:
    """The growth of the database's pages in use, with indexes, when samples come as the agent sends them."""

    def bytes_each(name: str, change: Callable[[Sample], Sample]) -> tuple[float, float]:
        database = Database.open(f"sqlite:///{name}.db", folder, create=True)
        empty, count, step = _bytes_used(database), 0, _READINGS_PER_REQUEST * _INTERVAL
        for start in range(0, 3600, step):
            samples = (each for node in range(nodes) for each in _readings(f"n{node}", start, start + step))
            count += _fill(database, list(map(change, samples)))
        raw = _bytes_used(database) - empty
        while thin_samples(database, _ORIGIN + 3600):
            pass
        thinned = _bytes_used(database) - empty
        database.close()
        return raw / count, thinned / count

    raw, thinned = bytes_each("rounded", lambda sample: sample)
    yield Figure("a sample on disk", raw, "bytes", at_most=10)
    yield Figure("  once thinned", thinned, "bytes")
    noise, _ = bytes_each("noise", lambda sample: sample._replace(value=_chance.uniform(0, 100)))
    yield Figure("  if every value is 53 random bits", noise, "bytes", at_most=10)


def _bytes_used(database: Database) -> int:
    with database.read() as connection:
        names = ("page_count", "freelist_count", "page_size")
        pages, free, size = (connection.exec_driver_sql(f"PRAGMA {name}").scalar_one() for name in names)
    return int((pages - free) * size)


def _correlation(folder: Path, scale: float) -> Figure:
    """The larger site has twice the nodes for five times as long, so the job's own nodes have more history too."""
    nodes = max(4, round(50 * scale))
    run = Record(job_id="1", exec_host="n0 n1 n2 n3", start_time=_moment(0), end_time=_moment(3599), status="completed")
    with Site(folder / "small") as small, Site(folder / "large") as large:
        stored = {}
        timings: dict[Site, list[float]] = {small: [], large: []}
        for site, hosts, hours in ((small, nodes, 1), (large, 2 * nodes, 5)):
            site.client().publish([Event.ended(run)])
            with Folder(site.folder) as opened:
                histories = (_readings(f"n{node}", 0, 3600 * hours) for node in range(hosts))
                stored[site] = sum(_fill(opened.database, samples) for samples in histories)
        clients = {site: Monitoring(site.client()) for site in timings}
        for _ in range(15):
            for site, monitoring in clients.items():
                began = time.perf_counter()
                [allocation] = monitoring.correlate(Filters(selection=Selection(job="1"), points=60))
                timings[site].append(1000 * (time.perf_counter() - began))
                assert len(allocation.nodes[3].series) == _METRICS
    name = f"correlating a job of 4 nodes x 1 hour among {stored[large]:,} samples"
    few, many = (statistics.median(timings[site]) for site in (small, large))
    return Figure(name, many, "ms", few, f"among {stored[small]:,}", at_most=2)
