"""Store events. History, open runs, roll-ups and the change log change in one transaction."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, bindparam, delete, select, update

from guacs.protocol.errors import InvalidEvent
from guacs.protocol.events import TOPIC_OF_STATUS, Event, Receipt, Topic
from guacs.store import rollups, sources
from guacs.store.aliases import anonymised
from guacs.store.database import Database
from guacs.store.dialects import insert_rows, is_sqlite, one_of, upsert_rows
from guacs.store.history import RECORD_COLUMNS
from guacs.store.ledger import ZONE_SPAN, Ledger, OpenRun, Pricing, Run
from guacs.store.rows import from_json, from_row, to_json, to_row, to_seconds
from guacs.store.tables import changes, history, open_runs, site

# Keeps sums of milliseconds far inside 64 bits
_MOST_CORE_HOURS = 2 * 10**9
_END_TOPICS = frozenset(TOPIC_OF_STATUS.values())
_FAR_FUTURE = 2**62

RUNS = select(*RECORD_COLUMNS, history.c.id, history.c.priced)
# Adding 0 keeps the planner on the index by JobId.
_NEAR = RUNS.where((history.c.end_time + 0).between(bindparam("earliest"), bindparam("latest")))
_FINISHED, _OPEN = (
    {sqlite: rows.where(one_of(table.c.job_id, "job_ids", sqlite=sqlite)) for sqlite in (True, False)}
    for rows, table in ((_NEAR, history), (select(open_runs), open_runs))
)
_CLOSE = delete(open_runs).where(open_runs.c.job_id == bindparam("job"), open_runs.c.source == bindparam("owner"))
_SITE = select(site.c.last_change, site.c.rollup_zone)
_ADVANCE = update(site).values(last_change=bindparam("last"))
_FREEZE = (
    update(changes).where(changes.c.id == bindparam("run"), changes.c.new.is_(None)).values(new=bindparam("value"))
)


def store_events(
    connection: Connection,
    database: Database,
    events: Sequence[Event],
    caller: str | None,
    *,
    notify: bool = True,
    price: Pricing | None = None,
) -> Receipt:
    """Apply events, which all have a Source, in order. The site's own commands are no caller, and claim no Source."""
    if caller is not None:
        sources.claim(connection, {str(event.record.source) for event in events}, caller)
    events = anonymised(connection, database, events)
    with open_ledger(connection, notify=notify) as ledger:
        ledger.price = price
        _load(connection, ledger, events)
        for index, event in enumerate(events):
            finished = ledger.apply(event)
            if finished and finished.wall_time:
                width = max(finished.processors or 0, finished.gpus or 0)
                if finished.wall_time * width > _MOST_CORE_HOURS * 3600:
                    cause = f"WallTime {finished.wall_time:.0f} s on {width} Processors or Gpus"
                    raise InvalidEvent(index, f"{cause} is above the limit of {_MOST_CORE_HOURS:,} hours")
        ledger.drop_round_trips()
    return ledger.receipt


@contextmanager
def open_ledger(connection: Connection, *, notify: bool) -> Iterator[Ledger]:
    """A ledger whose changes are saved when the block ends."""
    last_change, zone = connection.execute(_SITE).one()
    ledger = Ledger(last_change)
    yield ledger
    if ledger.entries:
        _save_runs(connection, ledger, zone)
        _save_log(connection, ledger, notify)
    _save_open_runs(connection, ledger)


def stored_run(row: Any) -> Run:
    """From a row of RUNS."""
    record = from_row(row)
    return Run(record, row[-2], record, row[-1])


def _load(connection: Connection, ledger: Ledger, events: Sequence[Event]) -> None:
    sqlite, job_ids = is_sqlite(connection), list({event.record.job_id for event in events})
    times: list[datetime] = [moment for event in events if (moment := event.record.end_time or event.record.start_time)]
    if times:
        # A start belongs to a run that may have ended any time later.
        has_start = any(event.topic is Topic.STARTED for event in events)
        earliest = to_seconds(min(times) - ZONE_SPAN)
        latest = _FAR_FUTURE if has_start else to_seconds(max(times) + ZONE_SPAN)
        for row in connection.execute(_FINISHED[sqlite], {"job_ids": job_ids, "earliest": earliest, "latest": latest}):
            run = stored_run(row)
            ledger.finished[run.record.job_id].append(run)
    for row in connection.execute(_OPEN[sqlite], {"job_ids": job_ids}):
        ledger.open[row.job_id, row.source] = OpenRun(from_json(row.start), row.progress and from_json(row.progress))
    ledger.stored_open = set(ledger.open)


def _save_runs(connection: Connection, ledger: Ledger, zone: str) -> None:
    added: list[tuple[Any, ...]] = []
    corrected: list[tuple[Any, ...]] = []
    removed, frozen = [], []
    for run in (*ledger.changed_runs.values(), *ledger.deleted_runs):
        if run.stored:
            removed.append(to_row(run.stored))
            frozen.append({"run": run.id, "value": to_json(run.stored)})
    rows = [to_row(run.record) for run in ledger.changed_runs.values()]
    for run, row in zip(ledger.changed_runs.values(), rows, strict=True):
        (corrected if run.stored else added).append((run.id, *row, run.priced))
    if frozen:
        connection.execute(_FREEZE, frozen)
    if ledger.deleted_runs:
        connection.execute(delete(history).where(history.c.id.in_([run.id for run in ledger.deleted_runs])))
    insert_rows(connection, history, added)
    upsert_rows(connection, history, corrected)
    rollups.count(connection, zone, rows, removed)


def _save_log(connection: Connection, ledger: Ledger, notify: bool) -> None:
    now = int(time.time())
    rows: list[tuple[Any, ...]] = []
    for entry in ledger.entries:
        if entry.run and entry.run.id == entry.id and entry.run.record is entry.new:
            rows.append((entry.id, entry.topic, now, notify, None, None))
        elif notify or entry.topic in _END_TOPICS:
            new, old = (side and to_json(side) for side in (entry.new, entry.old))
            rows.append((entry.id, entry.topic, now, notify and new is not None, new, old))
    insert_rows(connection, changes, rows)
    connection.execute(_ADVANCE, {"last": ledger.last_change})


def _save_open_runs(connection: Connection, ledger: Ledger) -> None:
    now = int(time.time())
    kept, closed = [], []
    for job in ledger.changed_open:
        if run := ledger.open.get(job):
            kept.append((*job, to_json(run.start), run.progress and to_json(run.progress), now))
        elif job in ledger.stored_open:
            closed.append(dict(zip(("job", "owner"), job, strict=True)))
    upsert_rows(connection, open_runs, kept)
    if closed:
        connection.execute(_CLOSE, closed)
