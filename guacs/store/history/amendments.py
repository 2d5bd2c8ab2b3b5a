"""What an administrator can do to stored runs. Work goes a page to a transaction, so publishers are not held up."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from typing import NamedTuple

from sqlalchemy import Connection, Double, cast, delete, func, or_, select

from guacs.protocol.events import Event
from guacs.protocol.record import Record
from guacs.protocol.view import WHOLE_VIEW
from guacs.store import audit
from guacs.store.bank import retention as bank_retention
from guacs.store.bank.expired import keep_totals
from guacs.store.database import Database
from guacs.store.dialects import among
from guacs.store.history import changelog, rewrites
from guacs.store.history.edits import Pricing, StoredRun
from guacs.store.history.ingest import RUNS, editing, load, stored_run
from guacs.store.monitoring import executions
from guacs.store.plans.projection import Projection
from guacs.store.plans.scope import Scope
from guacs.store.rows import MILLISECONDS, from_json, to_seconds
from guacs.store.tables import changes, history, open_runs

_PAGE = 2000


@dataclass
class Repricing:
    runs: int = 0
    before: Decimal = Decimal(0)
    after: Decimal = Decimal(0)


class Extent(NamedTuple):
    runs: int
    first_end: int | None
    last_end: int | None
    core_hours: float


def extent(connection: Connection, scope: Scope) -> Extent:
    """Of the runs that a command is about to change."""
    run = history.c
    hours = func.coalesce(func.sum(cast(run.wall_time, Double) * run.processors), 0) / (3600 * MILLISECONDS)
    totals = select(func.count(), func.min(run.end_time), func.max(run.end_time), hours)
    return Extent(
        *connection.execute(totals.where(*scope.conditions(Projection(connection, history, scope.view)))).one()
    )


def delete_runs(database: Database, scope: Scope, audit_entry: int) -> int:
    """Partners who keep a copy learn of it through GetChanges."""
    deleted = 0
    for connection, runs in _pages(database, scope):
        with editing(connection, notify=False) as edits:
            for run in runs:
                edits.delete(run)
        executions.remove_runs(connection, [run.record for run in runs])
        audit.add_records(connection, audit_entry, len(runs))
        deleted += len(runs)
    return deleted


def open_runs_of(connection: Connection, source: str | None = None, job: str | None = None) -> list[Record]:
    """Their starts, the earliest first."""
    filters = [column == value for column, value in ((open_runs.c.source, source), (open_runs.c.job_id, job)) if value]
    starts = map(from_json, connection.scalars(select(open_runs.c.start).where(*filters)))
    return sorted(starts, key=lambda start: (start.start_time, start.job_id))


def delete_open_runs(connection: Connection, starts: list[Record]) -> None:
    executions.remove_runs(connection, starts)
    for start in starts:
        connection.execute(
            delete(open_runs).filter_by(job_id=start.job_id, source=start.source, cluster=start.cluster or "")
        )


def close(connection: Connection, end: Record, price: Pricing | None) -> None:
    """End an open run by hand. If its real end comes after all, that takes this one's place."""
    event = Event.ended(end)
    with editing(connection, notify=True, price=price) as edits:
        load(connection, edits, [event], {str(end.source)})
        edits.apply(event)
        for run in edits.changed_runs.values():
            run.closed_by_hand = run.stored is None


def reprice(database: Database, scope: Scope, price: Pricing, audit_entry: int | None) -> Repricing:
    """Price again the runs whose Charge is absent or came from a tariff. A log's own Charge stays.

    With no entry in the audit log to count them, it is a preview.
    """
    result = Repricing()
    for connection, runs in _pages(database, scope, writing=audit_entry is not None):
        charges = ((run, price(run.record)) for run in runs if run.priced or run.record.charge is None)
        changed = [(run, charge) for run, charge in charges if charge != run.record.charge]
        result.runs += len(changed)
        result.before += sum(run.record.charge or 0 for run, _ in changed)
        result.after += sum(charge or 0 for _, charge in changed)
        if audit_entry is not None:
            audit.add_records(connection, audit_entry, len(changed))
            with editing(connection, notify=False) as edits:
                for run, charge in changed:
                    edits.correct(run, run.record._replace(charge=charge))
                    run.priced = charge is not None
    return result


def expire(database: Database, before: datetime) -> int:
    """Remove every trace of the runs that ended before then. Unlike a deletion, it asks nothing of partners' copies."""
    expired = 0
    with database.read() as connection:
        before = bank_retention.expirable_before(connection, before)
    for connection, runs in _pages(database, Scope(WHOLE_VIEW, until=before), last_id=keep_totals(database, before)):
        if bank_retention.expirable_before(connection, before) < before:
            return expired  # the first month has just been closed
        bank_retention.note_expired(connection, runs)
        ids = [run.id for run in runs]
        connection.execute(delete(history).where(among(connection, history.c.id, ids)))
        connection.execute(delete(changes).where(among(connection, changes.c.id, ids)))
        executions.remove_runs(connection, [run.record for run in runs])
        rewrites.note(connection, ids)
        expired += len(runs)
    _expire_corrections(database, before)
    with database.write() as connection:
        bank_retention.expire_refunds(connection, before)
    return expired


def expire_open_runs(database: Database, before: datetime) -> int:
    """Remove the runs that began before then and have not reported since, and executions that still await a job."""
    unheard = or_(open_runs.c.progress.is_(None), open_runs.c.updated < to_seconds(before))
    with database.write() as connection:
        starts = map(from_json, connection.scalars(select(open_runs.c.start).where(unheard)))
        stale = [start for start in starts if start.start_time and start.start_time < before]
        delete_open_runs(connection, stale)
        executions.remove_jobless(connection, to_seconds(before))
    return len(stale)


def _expire_corrections(database: Database, before: datetime) -> None:
    with_values = select(changes.c.id, changes.c.new, changes.c.old).where(
        changes.c.topic.in_(changelog.END_TOPICS), or_(changes.c.new.is_not(None), changes.c.old.is_not(None))
    )
    with database.read() as connection:
        ends = ((key, from_json(new or old).end_time) for key, new, old in connection.execute(with_values))
        ids = [key for key, end in ends if end and end < before]
    for start in range(0, len(ids), _PAGE):
        with database.write() as connection:
            connection.execute(delete(changes).where(among(connection, changes.c.id, ids[start : start + _PAGE])))


def _pages(
    database: Database, scope: Scope, *, writing: bool = True, last_id: int | None = None
) -> Iterator[tuple[Connection, list[StoredRun]]]:
    with database.read() as connection:
        conditions = scope.conditions(Projection(connection, history, scope.view))
        known = [] if last_id is None else [history.c.id <= last_id]
        ids = list(connection.scalars(select(history.c.id).where(*conditions, *known)))
    for start in range(0, len(ids), _PAGE):
        with database.write() if writing else database.read() as connection:
            rows = connection.execute(RUNS.where(among(connection, history.c.id, ids[start : start + _PAGE])))
            yield connection, [stored_run(row) for row in rows]
