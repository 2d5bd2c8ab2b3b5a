"""Queries over a million real records, through a running service on SQLite."""

import sqlite3
import statistics
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing
from datetime import timedelta
from decimal import Decimal
from functools import partial
from itertools import islice

import psutil

from benchmarks.figures import Figure
from benchmarks.histories import site_with
from guacs.protocol.client import Client
from guacs.protocol.selection import Selection
from tests.support.site import Site

# Each filter, and the same in SQL
_FILTERS = {
    "g:Processors > 16 and g:Status = 'completed'": "processors > 16 AND status = 'completed'",
    "g:seconds(g:CpuTime) < g:seconds(g:WallTime) * g:Processors div 2": "cpu_time < wall_time * processors / 2.0",
    "contains(g:UserName, '1') or not(g:Queue)": "instr(user_name, '1') OR queue IS NULL",
    "g:seconds(g:StartTime) - g:seconds(g:SubmitTime) > 3600": "start_time - submit_time > 3600",
}
_SAMPLE = 20_000


def measure(scale: float) -> Iterator[Figure]:
    size = round(1_000_000 * scale)
    with site_with(size // 10) as small, site_with(size) as large:
        yield from users_day(small, large, size)
        yield streaming_memory(large, size)
        yield from _filtered_sums(large, size)


def median_ms(*actions: Callable[[], object], rounds: int) -> list[float]:
    """The actions take turns, so that a busy machine slows them alike."""
    times: list[list[float]] = [[] for _ in actions]
    for _ in range(rounds):
        for action, taken in zip(actions, times, strict=True):
            start = time.perf_counter()
            action()
            taken.append(1000 * (time.perf_counter() - start))
    return [statistics.median(taken) for taken in times]


def users_day(small: Site, large: Site, size: int) -> Iterator[Figure]:
    """Days drawn evenly from the smaller history's first records, which both sites answer alike."""
    clients = [large.client("Operator"), small.client("Operator")]
    sample = list(clients[1].records(limit=min(_SAMPLE, size // 20)))
    days = Counter((record.user_name, record.end_time.date()) for record in sample if record.end_time)
    queries = [
        f"/*/g:JobHistory[g:UserName='{user}' and g:seconds(g:EndTime) >= g:seconds('{day}') "
        f"and g:seconds(g:EndTime) < g:seconds('{day + timedelta(days=1)}')]"
        for user, day in islice(days, 0, None, max(1, len(days) // 20))
    ]

    def ask(client: Client) -> list[list[object]]:
        return [list(client.query(query)) for query in queries]

    answers = ask(clients[0])
    assert all(answers) and answers == ask(clients[1])
    at_large, at_small = (each / len(queries) for each in median_ms(*(partial(ask, c) for c in clients), rounds=15))
    name = f"One user's day ({sum(map(len, answers)) / len(answers):.0f} records on average) at {size:,} records"
    yield Figure(name, at_large, "ms", at_small, f"at {size // 10:,}", at_most=2)


def streaming_memory(site: Site, size: int) -> Figure:
    """In a new process, as one that has built the copy or made sums keeps up to `sum_megabytes` more."""
    site.stop()
    site.start()
    service, peak, received = psutil.Process(site.process.pid), 0, 0
    for received, _ in enumerate(site.client("Operator").query("/*/g:JobHistory"), 1):
        if received % 500 == 1:
            peak = max(peak, sum(each.memory_info().rss for each in (service, *service.children(recursive=True))))
    assert received == size, received
    return Figure(f"The service's peak memory while it streams {size:,} records", peak / 1e6, "MB", at_most=200)


def _filtered_sums(site: Site, size: int) -> Iterator[Figure]:
    client = site.client()
    with closing(sqlite3.connect(site.folder / "guacs.db")) as rows:

        def plain(condition: str) -> tuple[int, int | None]:
            return rows.execute(
                f"SELECT count(*), sum(wall_time * processors) FROM history WHERE {condition}"
            ).fetchone()

        for where, condition in _FILTERS.items():
            served = partial(client.summarize, [], Selection(where=where), measures=["CoreHours"])
            [group], (jobs, used) = served().groups, plain(condition)
            assert (group.jobs, group.sums["CoreHours"].value) == (jobs, round(Decimal(used or 0) / 3_600_000, 6))
            plain_ms, served_ms = median_ms(partial(plain, condition), served, rounds=7)
            yield Figure(f"Plain SQL on {size:,} runs where {where}", plain_ms, "ms", served_ms, "served", at_least=5)
