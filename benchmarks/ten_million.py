"""Ten million records, through a running service on SQLite: against one million, plain SQL and bare DuckDB."""

import math
import os
import re
import shutil
import sqlite3
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime, timedelta
from functools import partial

import duckdb

from benchmarks.figures import Figure
from benchmarks.histories import site_with
from benchmarks.processes import peak_megabytes
from benchmarks.queries import median_ms, streaming_memory, users_day
from guacs.protocol.client import Client
from guacs.protocol.measures import MEASURES
from guacs.protocol.selection import Selection
from guacs.store.columns.folders import COPIES
from tests.support.site import Site

# It splits no run, so it has less to do than the service.
_PLAIN_MONTHS = """
    SELECT strftime('%Y-%m', end_time, 'unixepoch'), count(*), sum(wall_time * processors) FROM history GROUP BY 1
"""
_BARE_PERIODS = """
    WITH runs AS NOT MATERIALIZED (
        SELECT coalesce(start_time, end_time) began, end_time ended, wall_time * processors used,
            date_trunc('{key}', epoch_ms(1000 * began)) opening, date_trunc('{key}', epoch_ms(1000 * ended)) closing
        FROM history WHERE end_time >= {since} AND began < {until}
    )
    SELECT sum(jobs), sum(used) / 3600000 FROM (
        SELECT closing period, 1 jobs, used FROM runs WHERE opening = closing
        UNION ALL
        SELECT period, (period = closing)::INT,
            used * (least(ended, epoch(period + INTERVAL 1 {key})) - greatest(began, epoch(period))) / (ended - began)
        FROM (
            SELECT *, unnest(generate_series(opening, closing, INTERVAL 1 {key})) period
            FROM runs WHERE opening < closing
        )
    )
    GROUP BY period HAVING epoch(period) >= {since} AND epoch(period) < {until} ORDER BY period
"""
_BARE_WAITS = """
    SELECT count(*), unnest(quantile_cont(start_time - coalesce(eligible_time, submit_time), [0.5, 0.9, 0.99]))
    FROM history WHERE end_time >= {since} AND end_time < {until} GROUP BY queue, ceil(log2(processors))
"""
_WAITS = ["WaitP50", "WaitP90", "WaitP99"]


def measure(scale: float) -> Iterator[Figure]:
    size = round(1_000_000 * scale)
    with site_with(size) as small, site_with(size, times=10) as large:
        [seconds] = re.findall(r"up to date, after (\d+) s", large.log.read_text())
        yield Figure(f"Building the columnar copy of {10 * size:,} runs", int(seconds), "s")
        yield _peak_memory(large, "while it builds the copy")
        yield _largest_sums(large)
        yield from users_day(small, large, 10 * size)
        [first] = small.client().records(limit=1)
        year = datetime(first.end_time.year + 1, 1, 1, tzinfo=UTC)
        month = Selection(since=year, until=year + timedelta(days=31))
        reports = [partial(site.client().summarize, ["UserName"], month) for site in (large, small)]
        assert reports[0]().groups == reports[1]().groups != []
        at_large, at_small = median_ms(*reports, rounds=31)
        yield Figure(f"One month by user at {10 * size:,}", at_large, "ms", at_small, f"at {size:,}", at_most=2)
        yield _against_plain_sql(large)
        yield from _against_bare_duckdb(large, Selection(since=year, until=year.replace(year=year.year + 1)))
        yield streaming_memory(large, 10 * size)


def _peak_memory(site: Site, when: str) -> Figure:
    return Figure(f"The service's peak memory {when}", peak_megabytes(site.process.pid), "MB", at_most=600)


def _largest_sums(site: Site) -> Figure:
    def ask(client: Client, by: list[str]) -> None:
        client.summarize(by, measures=list(MEASURES))

    keys = [[], ["month"], ["Queue", "size"], ["UserName"]]
    with ThreadPoolExecutor(len(keys)) as pool:
        list(pool.map(ask, [site.client() for _ in keys], keys))
    return _peak_memory(site, f"after {len(keys)} sums at once, each of all time and every measure")


def _against_plain_sql(site: Site) -> Figure:
    served = partial(site.client().summarize, ["month"], measures=["CoreHours"])
    with closing(sqlite3.connect(site.folder / "guacs.db")) as rows:
        plain_ms, served_ms = median_ms(lambda: rows.execute(_PLAIN_MONTHS).fetchall(), served, rounds=3)
    return Figure("All time by month, as plain SQL on the rows", plain_ms, "ms", served_ms, "served", at_least=20)


def _against_bare_duckdb(site: Site, year: Selection) -> Iterator[Figure]:
    """On the service's own file, with as many threads. The answers must be the same."""
    site.stop()
    [file] = (site.folder / COPIES).glob("*/copy.duckdb")
    own = shutil.copyfile(file, site.folder / "bare.duckdb")
    client = site.start().client()
    yield Figure("The copy's file", own.stat().st_size / 1e6, "MB")
    always = {"since": 0, "until": 2**40}
    bounds = {"since": int(year.since.timestamp()), "until": int(year.until.timestamp())}
    questions = {
        "All time by month": (["month"], Selection(), ["CoreHours"], _BARE_PERIODS.format(key="month", **always)),
        "One year by day": (["day"], year, ["CoreHours"], _BARE_PERIODS.format(key="day", **bounds)),
        "One year's waits by queue and size": (["Queue", "size"], year, _WAITS, _BARE_WAITS.format(**bounds)),
    }
    with duckdb.connect(own, read_only=True, config={"threads": min(4, len(os.sched_getaffinity(0)))}) as bare:

        def ask_bare(statement: str) -> list[tuple]:
            return bare.execute(statement).fetchall()

        for name, (by, selection, measures, statement) in questions.items():
            served = partial(client.summarize, by, selection, measures=measures)
            ours = [(group.jobs, each.value) for group in served().groups for each in group.sums.values()]
            assert _is_alike(ours, ask_bare(statement)), name
            served_ms, bare_ms = median_ms(served, partial(ask_bare, statement), rounds=9)
            yield Figure(name, served_ms, "ms", bare_ms, "bare DuckDB", at_most=3)


def _is_alike(*answers: list[tuple]) -> bool:
    ours, theirs = (sorted((jobs, float(value)) for jobs, value in each if value) for each in answers)
    pairs = zip(ours, theirs, strict=True)
    return bool(ours) and all(a[0] == b[0] and math.isclose(a[1], b[1], abs_tol=1e-3) for a, b in pairs)
