"""A refund follows its run, so that the run's net cost stays 0 whatever becomes of it."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection, insert, select, update

from guacs.protocol.identity import REACH, are_different_jobs, differ
from guacs.protocol.record import Record
from guacs.protocol.selection import zone_named
from guacs.protocol.statements import REFUND
from guacs.store.bank.amounts import Amounts, RunUsage
from guacs.store.bank.lines import LineKey, add_pending
from guacs.store.bank.months import Calendar
from guacs.store.bank.tables import refunds
from guacs.store.dialects import among
from guacs.store.history.edits import Edits, StoredRun
from guacs.store.rows import from_json, to_json


def entry_of(connection: Connection, run: StoredRun) -> int | None:
    """The entry that refunded it, if one did."""
    entry: int | None = connection.scalar(select(refunds.c.entry).filter_by(job_id=run.record.job_id, run_id=run.id))
    return entry


def add(connection: Connection, entry: int, run: StoredRun, calendar: Calendar, *, alone: bool) -> None:
    values = {"entry": entry, "run_id": run.id, "zone": calendar.zone.key, "alone": alone}
    connection.execute(insert(refunds).values(**values, **described(run.record)))
    _credit(connection, entry, calendar, None, run.record)


def described(record: Record) -> dict[str, Any]:
    return {"job_id": record.job_id, "end_time": RunUsage.of(record).end, "record": to_json(record)}


def follow(connection: Connection, edits: Edits) -> None:
    runs = (*edits.changed_runs.values(), *edits.deleted_runs)
    jobs = {run.record.job_id for run in runs}
    if not (found := connection.execute(select(refunds).where(among(connection, refunds.c.job_id, jobs))).all()):
        return
    stored, deleted = {run.id: run for run in runs if run.stored}, set(edits.deleted_runs)
    added: defaultdict[str | None, list[StoredRun]] = defaultdict(list)
    for each in edits.changed_runs.values():
        if not each.stored:
            added[each.record.job_id].append(each)
    for refund in found:
        if refund.run_id is not None:
            run = stored.get(refund.run_id)
        elif run := _published_again(from_json(refund.record), added[refund.job_id], alone=refund.alone):
            added[refund.job_id].remove(run)
        if run:
            new = None if run in deleted else run.record
            _credit(connection, refund.entry, Calendar(connection, zone_named(refund.zone)), run.stored, new)
            values = described(run.record) | {"run_id": run.id if new else None}
            connection.execute(update(refunds).filter_by(entry=refund.entry).values(values))


def _published_again(deleted: Record, added: Sequence[StoredRun], *, alone: bool) -> StoredRun | None:
    """Runs are deleted in order to mend their Source or their zone, so either may differ now."""

    def distance(run: StoredRun) -> float:
        return abs(RunUsage.of(run.record).end - RunUsage.of(deleted).end)

    def is_same(run: StoredRun) -> bool:
        told = run.record
        if are_different_jobs(deleted, told):
            return False
        is_alike = told.user_name == deleted.user_name and not differ(told.wall_time, deleted.wall_time)
        if not distance(run):
            return told.source == deleted.source or is_alike
        is_near = alone and distance(run) <= REACH.total_seconds() and told.source == deleted.source
        return is_near and (is_alike or (told.start_time is not None and told.start_time == deleted.start_time))

    candidates = filter(is_same, added)
    return min(candidates, key=lambda run: (distance(run), run.record.start_time != deleted.start_time), default=None)


def _credit(connection: Connection, entry: int, calendar: Calendar, old: Record | None, new: Record | None) -> None:
    items: defaultdict[LineKey, Amounts] = defaultdict(Amounts)
    for record, sign in ((old, 1), (new, -1)):
        if record:
            usage = RunUsage.of(record)
            for month, part in usage.by_month(calendar):
                key = LineKey(*usage.payer, REFUND, month, entry)
                items[key] = items[key].plus(part, sign)
    add_pending(connection, items)
