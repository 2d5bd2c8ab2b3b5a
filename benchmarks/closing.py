"""Closing a month of simulated runs, while a publisher goes on sending late ones."""

import sqlite3
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from benchmarks.figures import Figure
from guacs.protocol.errors import GuacsError
from guacs.protocol.events import Event
from guacs.protocol.record import Record
from tests.support.site import Site, guacs

_START = datetime(2020, 3, 1, tzinfo=UTC)
_SECONDS = 31 * 86_400
_PAUSE_SECONDS = 0.05
# Ends are spread over the month, and a run lasts up to a day, so some began in the month before.
_FILL = """
    WITH RECURSIVE runs(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM runs WHERE n < :size)
    INSERT INTO history (id, job_id, source, status, project_name, user_name, start_time, end_time, wall_time,
        processors, charge, priced)
    SELECT n, n, 'cluster', 'completed', 'project' || (n * 7919 % 1000), 'user' || (n * 7919 % 5000), ended - lasted,
        ended, lasted * 1000, 1 + n % 64, lasted * (1 + n % 64) * 7, 1
    FROM (SELECT n, :start + (n - 1) * :seconds / :size AS ended, 1 + n * 104729 % 86400 AS lasted FROM runs)
"""


class _Closing(NamedTuple):
    seconds: float
    refusals: int
    longest_wait: float
    error: Decimal  # all statements together, less all charges


def measure(scale: float) -> Iterator[Figure]:
    size = round(1_000_000 * scale)
    small, large = _close(size // 10), _close(size)
    yield Figure(f"Closing a month of {size:,} runs", large.seconds, "s", small.seconds, "a tenth", at_most=12)
    yield Figure("Requests of a publisher refused meanwhile", small.refusals + large.refusals, "", at_most=0)
    yield Figure("Its slowest request", large.longest_wait, "s")
    yield Figure("Statements less charges, over 5,000 users", float(large.error), "")


def _close(size: int) -> _Closing:
    with TemporaryDirectory() as folder:
        site = Site(Path(folder) / "site")
        with closing(sqlite3.connect(site.folder / "guacs.db")) as database, database:
            database.execute(_FILL, {"size": size, "start": int(_START.timestamp()), "seconds": _SECONDS})
            database.execute("UPDATE site SET last_change = ?", (size,))
            charged = Decimal(database.execute("SELECT sum(charge) FROM history").fetchone()[0]) / 10**6
        with site, ThreadPoolExecutor(1) as pool:
            client, waits, refusals = site.client(), [0.0], 0
            client.summarize()  # so that the columnar copy is not still being built
            guacs("bank", "close", "2020-02", "--site", site.folder)
            closed = pool.submit(_timed_close, site)
            while not closed.done():
                late = Record(job_id=f"late{len(waits)}", end_time=_START, status="completed", charge=Decimal(1))
                began = time.perf_counter()
                try:
                    charged += client.publish([Event.ended(late)]).added
                except GuacsError:
                    refusals += 1
                waits.append(time.perf_counter() - began)
                time.sleep(_PAUSE_SECONDS)
            billed = sum(client.statement(f"2020-0{month}").total or 0 for month in (2, 3, 4))
        return _Closing(closed.result(), refusals, max(waits), billed - charged)


def _timed_close(site: Site) -> float:
    began = time.perf_counter()
    guacs("bank", "close", "2020-03", "--site", site.folder)
    return time.perf_counter() - began
