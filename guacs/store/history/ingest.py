"""Store events. History, open runs and the change log change in one transaction."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

from sqlalchemy import Connection, Select, bindparam, delete, func, select, update

from guacs.protocol.errors import InvalidEvent, InvalidValue
from guacs.protocol.events import TOPIC_OF_STATUS, Event, Reading, Receipt, Topic, known_zone
from guacs.protocol.identity import REACH, key_of
from guacs.protocol.runs import OpenRun
from guacs.store.bank import late, refunds
from guacs.store.bank import tables as bank_tables
from guacs.store.database import Database
from guacs.store.dialects import among, insert_columns, is_sqlite, one_of, upsert_rows
from guacs.store.history import rewrites, sources
from guacs.store.history.aliases import Aliases, anonymised
from guacs.store.history.changelog import LogEntry, Page
from guacs.store.history.edits import Edits, Pricing, StoredRun, open_key
from guacs.store.history.runs import RECORD_COLUMNS
from guacs.store.rows import from_json, from_row, to_columns, to_json, to_row, to_seconds
from guacs.store.tables import changes, history, open_runs, site

# Keeps sums of milliseconds far inside 64 bits
_MAX_CORE_HOURS = 2 * 10**9
_END_TOPICS = frozenset(TOPIC_OF_STATUS.values())
_FAR_FUTURE = 2**62
_REACH_SECONDS = int(REACH.total_seconds())

RUNS = select(*RECORD_COLUMNS, history.c.log_zone, history.c.closed_by_hand, history.c.id, history.c.priced)
_CLOSE = delete(open_runs).where(*(column == bindparam(f"its_{column.name}") for column in open_runs.primary_key))
# With what tells whether the bank has any interest, so that ordinary ingest takes no further statement
_SITE = select(
    site.c.last_change,
    select(func.max(bank_tables.months.c.until)).scalar_subquery(),
    select(bank_tables.refunds.c.entry).exists(),
)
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
    reading: Reading | None = None,
    on_logged: Callable[[Page], None] | None = None,
) -> Receipt:
    """Apply events, which all have a Source, in order. The site's own commands are no caller, and claim no Source."""
    names = {str(event.record.source) for event in events}
    if caller is not None:
        # Events are held against the runs of these Sources alone, so a refusal tells nothing of another caller's.
        names = sources.claim(connection, names, caller)
    events = _without_forgotten(connection, database, events)
    with editing(connection, notify=notify, price=price, reading=reading) as edits:
        load(connection, edits, events, names)
        receipt, before = edits.receipt, edits.last_change
        for index, event in enumerate(events):
            try:
                finished = edits.apply(event)
            except InvalidValue as error:
                raise InvalidEvent(index, str(error)) from None
            if finished is None:
                receipt.unchanged += event.is_end
            elif finished.wall_time:
                width = max(finished.processors or 0, finished.gpus or 0)
                if finished.wall_time * width > _MAX_CORE_HOURS * 3600:
                    cause = f"WallTime {finished.wall_time:.0f} s on {width} Processors or Gpus"
                    raise InvalidEvent(index, f"{cause} is above the limit of {_MAX_CORE_HOURS:,} hours")
        edits.drop_round_trips()
    if on_logged and notify and edits.entries:
        on_logged(Page(before, _to_notify(edits), edits.last_change))
    return receipt


def _to_notify(edits: Edits) -> list[LogEntry]:
    """Just as the change log would give them."""
    now = int(time.time())
    return [
        LogEntry(each.id, each.topic, now, from_row(to_row(each.new)), each.old and from_row(to_row(each.old)))
        for each in edits.entries
        if each.new
    ]


def _without_forgotten(connection: Connection, database: Database, events: Sequence[Event]) -> Sequence[Event]:
    aliases = Aliases.load(connection, database, (event.record.job_id for event in events))
    if not aliases.by_digest:
        return events
    events, job_ids = anonymised(connection, aliases, events)
    if job_ids:  # these may be stored already, from a log that named no user
        from guacs.store.history.erasure import erase_jobs  # which builds on this module

        erase_jobs(connection, aliases, job_ids)
    return events


@contextmanager
def editing(
    connection: Connection,
    *,
    notify: bool,
    price: Pricing | None = None,
    reading: Reading | None = None,
    billed: bool = True,
) -> Iterator[Edits]:
    """Edits that are saved when the block ends. Unless they are `billed`, statements take no notice of them."""
    last_change, tracked_until, has_refunds = connection.execute(_SITE).one()
    edits = Edits(last_change, price, reading)
    yield edits
    if edits.entries:
        _save_runs(connection, edits)
        _save_log(connection, edits, notify)
        rewrites.note(connection, [run.id for run in (*edits.changed_runs.values(), *edits.deleted_runs) if run.stored])
        if billed and tracked_until is not None:
            late.note(connection, edits, tracked_until)
        if billed and has_refunds:
            refunds.follow(connection, edits)
    _save_open_runs(connection, edits)


def stored_run(row: Any) -> StoredRun:
    """From a row of RUNS."""
    record = from_row(row)
    zone, closed_by_hand, run_id, priced = row[-4:]
    return StoredRun(record, known_zone(zone), bool(closed_by_hand), run_id, record, priced)


def runs_of_job(connection: Connection, job_id: str) -> list[StoredRun]:
    """In every Source, the earliest first."""
    found = RUNS.where(history.c.job_id == job_id).order_by(history.c.end_time, history.c.id)
    return list(map(stored_run, connection.execute(found)))


def load(connection: Connection, edits: Edits, events: Sequence[Event], source_names: set[str]) -> None:
    """Give the edits every run in those Sources that the events could be about."""
    finished, running = _queries(is_sqlite(connection))
    records = [event.record for event in events]
    wanted = {"job_ids": list({record.job_id for record in records}), "sources": list(source_names)}
    is_rough = edits.reading is not None and edits.reading.rough_times
    times = [moment for record in records for moment in (record.start_time, record.end_time) if moment]
    if is_rough:
        times += [record.submit_time for record in records if record.submit_time]
    if times:
        # A start belongs to a run that may have ended any time later.
        is_open_ended = is_rough or any(event.topic is Topic.STARTED for event in events)
        latest = _FAR_FUTURE if is_open_ended else to_seconds(max(times)) + _REACH_SECONDS
        span = {"earliest": to_seconds(min(times)) - _REACH_SECONDS, "latest": latest}
        for row in connection.execute(finished, wanted | span):
            edits.place(stored_run(row))
    for row in connection.execute(running, wanted):
        opened = OpenRun(from_json(row.start), row.progress and from_json(row.progress))
        edits.open.setdefault(row.job_id, []).append(opened)
        edits.stored_open.add(open_key(opened.start))


@cache
def _queries(sqlite: bool) -> tuple[Select[Any], Select[Any]]:
    # Adding nothing to a column keeps the planner on the index by JobId, with one search for each.
    finished, running = (
        rows.where(
            one_of(table.c.job_id, "job_ids", sqlite=sqlite), one_of(table.c.source + "", "sources", sqlite=sqlite)
        )
        for rows, table in ((RUNS, history), (select(open_runs), open_runs))
    )
    end = history.c.end_time if sqlite else history.c.end_time + 0
    begun = func.coalesce(history.c.start_time, 0)
    return finished.where(end >= bindparam("earliest"), begun <= bindparam("latest")), running


def _save_runs(connection: Connection, edits: Edits) -> None:
    added = [run for run in edits.changed_runs.values() if not run.stored]
    corrected = [run for run in edits.changed_runs.values() if run.stored]
    stored = [(run.id, run.stored) for run in (*corrected, *edits.deleted_runs) if run.stored]
    if stored:
        connection.execute(_FREEZE, [{"run": run_id, "value": to_json(record)} for run_id, record in stored])
    # One run may take the times that another had, so those that move leave the unique index first.
    moved = [run for run in corrected if run.stored and key_of(run.stored) != key_of(run.record)]
    if gone := [run.id for run in (*edits.deleted_runs, *moved)]:
        connection.execute(delete(history).where(among(connection, history.c.id, gone)))
    if added:
        insert_columns(connection, history, _columns_of(added))
    if corrected:
        upsert_rows(connection, history, list(zip(*_columns_of(corrected), strict=True)))


def _columns_of(runs: list[StoredRun]) -> list[Sequence[Any]]:
    return [
        [run.id for run in runs],
        *to_columns([run.record for run in runs]),
        [run.priced for run in runs],
        [run.zone and run.zone.key for run in runs],
        [run.closed_by_hand or None for run in runs],
    ]


def _save_log(connection: Connection, edits: Edits, notify: bool) -> None:
    now = int(time.time())
    rows: list[tuple[Any, ...]] = []
    for entry in edits.entries:
        if entry.run and entry.run.id == entry.id and entry.run.record is entry.new:
            rows.append((entry.id, entry.topic, now, notify, None, None))
        elif notify or entry.topic in _END_TOPICS:
            new, old = (side and to_json(side) for side in (entry.new, entry.old))
            rows.append((entry.id, entry.topic, now, notify and new is not None, new, old))
    insert_columns(connection, changes, list(zip(*rows, strict=True)))
    connection.execute(_ADVANCE, {"last": edits.last_change})


def _save_open_runs(connection: Connection, edits: Edits) -> None:
    now = int(time.time())
    kept, closed = [], []
    for key, run in edits.changed_open.items():
        job_id, source, cluster = key
        if run:
            kept.append((job_id, source, to_json(run.start), run.progress and to_json(run.progress), now, cluster))
        elif key in edits.stored_open:
            closed.append({"its_job_id": job_id, "its_source": source, "its_cluster": cluster})
    upsert_rows(connection, open_runs, kept)
    if closed:
        connection.execute(_CLOSE, closed)
