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
from guacs.protocol.events import Event
from guacs.protocol.record import Record
from guacs.protocol.usage import Usage
from guacs.protocol.view import WHOLE_VIEW
from guacs.store.columns.summaries import summarize
from guacs.store.database import Database
from guacs.store.plans.scope import Scope
from tests.support.site import Site

_BY = ("UserName", "month")
_BARE_SQL = """
    SELECT user_name, strftime('%Y-%m', end_time, 'unixepoch'), count(*), sum(status = 'completed'),
        sum(status = 'failed'), sum(status = 'aborted'), sum(wall_time * processors), sum(cpu_time),
        sum(wall_time * gpus), sum(charge)
    FROM history GROUP BY 1, 2
"""
_BARE_ROLLUP_SQL = """
    SELECT user_name, period, sum(jobs), sum(completed), sum(failed), sum(aborted), sum(core_ms), sum(cpu_ms),
        sum(gpu_ms), sum(charge_units), sum(charge_millionths)
    FROM monthly_usage GROUP BY 1, 2
"""
_SAMPLE = 20_000


def measure(scale: float) -> Iterator[Figure]:
    size = round(1_000_000 * scale)
    with site_with(size // 10) as small, site_with(size) as large:
        yield from users_day(small, large, size)
        yield streaming_memory(large, size)
        yield from _usage(large)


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
    service, peak, received = psutil.Process(site.process.pid), 0, 0
    for received, _ in enumerate(site.client("Operator").query("/*/g:JobHistory"), 1):
        if received % 500 == 1:
            peak = max(peak, sum(each.memory_info().rss for each in (service, *service.children(recursive=True))))
    assert received == size, received
    return Figure(f"The service's peak memory while it streams {size:,} records", peak / 1e6, "MB", at_most=200)


def _usage(site: Site) -> Iterator[Figure]:
    client = site.client()
    with (
        closing(Database.open("sqlite:///guacs.db", site.folder)) as database,
        closing(sqlite3.connect(site.folder / "guacs.db")) as bare,
    ):
        from_records = partial(summarize, database, Scope(WHOLE_VIEW), _BY, "UTC", use_rollups=False)
        from_rollups = partial(summarize, database, Scope(WHOLE_VIEW), _BY, "UTC")
        served = partial(client.summarize, _BY)

        def plain() -> list[tuple]:
            return bare.execute(_BARE_SQL).fetchall()

        def plain_rollup() -> list[tuple]:
            return bare.execute(_BARE_ROLLUP_SQL).fetchall()

        bare_ms, bare_rollup_ms, records_ms, rollup_ms, served_ms = median_ms(
            plain, plain_rollup, from_records, from_rollups, served, rounds=3
        )
        name = "Usage by user and month,"
        yield Figure(f"{name} bare SQL on the records", bare_ms, "ms", bare_rollup_ms, "on the roll-up", at_least=20)
        yield Figure(f"{name} the store on the records", records_ms, "ms", rollup_ms, "on the roll-up", at_least=20)
        yield Figure(f"{name} bare SQL on the records", bare_ms, "ms", served_ms, "a SOAP client's wait", at_least=20)
        before = served().groups
        yield _differences(f"Of {len(before):,} groups, those that differ", before, from_records(), plain())
        corrections = [Event.ended(_corrected(record)) for record in client.records(limit=2000)]
        assert client.publish(corrections).corrected == len(corrections)
        after = served().groups
        assert after != before
        yield _differences(f"The same after {len(corrections):,} corrections", after, from_records(), plain())


def _corrected(record: Record) -> Record:
    return record._replace(user_name=f"moved-{record.user_name}", wall_time=61.5, charge=Decimal("1.000001"))


def _differences(name: str, served: list[Usage], from_records: list[Usage], bare: list[tuple]) -> Figure:
    def of_usage(group: Usage) -> tuple:
        return (*group.keys, group.jobs, group.sums["CoreHours"].value, group.sums["Charge"].value)

    def of_row(user: str, month: str, jobs: int, *sums: int | None) -> tuple:
        _, _, _, core, _, _, charge = sums
        return user, month, jobs, core and round(Decimal(core) / 3_600_000, 6), charge and Decimal(charge) / 10**6

    unlike_store = sum(ours != theirs for ours, theirs in zip(served, from_records, strict=True))
    return Figure(name, unlike_store + len({*map(of_usage, served)} ^ {of_row(*row) for row in bare}), "", at_most=0)
