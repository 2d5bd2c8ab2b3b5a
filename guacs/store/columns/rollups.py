"""Sums kept ready by day and month, in the same transaction as the runs that they count."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from sqlalchemy import Connection, Table, delete, select, update

from guacs.store import tables
from guacs.store.columns.tallies import Tally, share_of_host, tally
from guacs.store.database import Database
from guacs.store.dialects import local_hour, upsert_rows
from guacs.store.history.runs import RECORD_COLUMNS
from guacs.store.rows import Row
from guacs.store.tables import TALLIES, history, site

# What divides YYYYMMDDHH to leave each period
HOUR, DAY, MONTH, YEAR = 1, 100, 10_000, 1_000_000
_REBUILD_PAGE = 20_000

_Groups = defaultdict[tuple[Any, ...], list[Tally]]  # by period, then keys


@dataclass(frozen=True)
class Rollup:
    table: Table
    grain: int
    tells_hour_of_day: bool = False


# The smallest first
ROLLUPS = (
    Rollup(tables.daily_totals, DAY),
    Rollup(tables.clock_totals, MONTH, tells_hour_of_day=True),
    Rollup(tables.monthly_usage, MONTH),
    Rollup(tables.monthly_hosts, MONTH),
    Rollup(tables.daily_usage, DAY),
    Rollup(tables.daily_hosts, DAY),
)


def count(connection: Connection, zone: str, added: Iterable[Row], removed: Iterable[Row] = ()) -> None:
    usage: _Groups = defaultdict(list)
    clock: _Groups = defaultdict(list)
    hosts: _Groups = defaultdict(list)
    emptied_months = set()
    for rows, is_removal in ((added, False), (removed, True)):
        row: Any
        for row in rows:
            hour = local_hour(row.end_time, zone)
            day, month = hour - hour % DAY, hour - hour % MONTH
            whole = tally(row)
            names = row.exec_host.split() if row.exec_host else (None,)
            share = share_of_host(whole, len(names))
            if is_removal:
                whole, share = tuple(-value for value in whole), tuple(-value for value in share)
                emptied_months.add(month)
            usage[day, row.source, row.user_name, row.grid_id, row.project_name, row.queue].append(whole)
            clock[month + hour % DAY, row.source].append(whole)
            for name in names:
                hosts[day, row.source, name].append(share)
    _add(connection, tables.clock_totals, clock)
    daily_usage = _add(connection, tables.daily_usage, usage)
    _add(connection, tables.monthly_usage, _regrouped(daily_usage, MONTH))
    _add(connection, tables.daily_totals, _regrouped(daily_usage, DAY, keys=1))
    _add(connection, tables.monthly_hosts, _regrouped(_add(connection, tables.daily_hosts, hosts), MONTH))
    if emptied_months:
        for rollup in ROLLUPS:
            period = rollup.table.c.period
            touched = period.between(min(emptied_months), max(emptied_months) + MONTH)
            connection.execute(delete(rollup.table).where(touched, rollup.table.c.jobs == 0))


def _add(connection: Connection, table: Table, groups: _Groups) -> dict[tuple[Any, ...], Tally]:
    sums = {key: tuple(map(sum, zip(*tallies, strict=True))) for key, tallies in groups.items()}
    upsert_rows(connection, table, [(key[0], *_digested(key[1:]), *sums[key]) for key in sums], add=TALLIES)
    return sums


def _regrouped(sums: dict[tuple[Any, ...], Tally], grain: int, keys: int | None = None) -> _Groups:
    groups: _Groups = defaultdict(list)
    for (period, *names), total in sums.items():
        groups[period - period % grain, *names[:keys]].append(total)
    return groups


@lru_cache(maxsize=16_384)
def _digested(keys: tuple[str | None, ...]) -> tuple[Any, ...]:
    digest = hashlib.blake2b("\0".join(key or "" for key in keys).encode(), digest_size=8).digest()
    return int.from_bytes(digest, signed=True), *keys


def follow_zone(database: Database, zone: str) -> bool:
    """Rebuild the roll-ups if their days are another zone's. Says whether there were any to rebuild."""
    with database.write() as connection:
        if connection.scalar(select(site.c.rollup_zone)) == zone:
            return False
        connection.execute(update(site).values(rollup_zone=zone))
        for rollup in ROLLUPS:
            connection.execute(delete(rollup.table))
        last = 0
        page = select(*RECORD_COLUMNS, history.c.id).order_by(history.c.id).limit(_REBUILD_PAGE)
        while rows := connection.execute(page.where(history.c.id > last)).all():
            count(connection, zone, (Row._make(row[:-1]) for row in rows))
            last = rows[-1].id
        return last > 0
