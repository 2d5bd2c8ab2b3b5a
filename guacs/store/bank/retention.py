"""Which runs the bank keeps from retention, and what it remembers of those that go."""

from collections.abc import Iterable
from datetime import datetime

from sqlalchemy import Connection, delete, func, select, update

from guacs.store.bank.months import Month, tracked_months
from guacs.store.bank.tables import months, refunds
from guacs.store.dialects import among
from guacs.store.history.edits import StoredRun
from guacs.store.rows import from_seconds, to_seconds


def expirable_before(connection: Connection, wanted: datetime) -> datetime:
    """Retention may remove the runs that ended before this. Once a month is closed, those not yet billed must stay."""
    billed = connection.scalar(select(func.max(months.c.until)).where(months.c.closed.is_not(None)))
    return wanted if billed is None else min(wanted, from_seconds(billed))


def note_expired(connection: Connection, runs: list[StoredRun]) -> None:
    ends = [to_seconds(run.record.end_time) for run in runs if run.record.end_time]
    connection.execute(delete(refunds).where(among(connection, refunds.c.run_id, [run.id for run in runs])))
    if ends and (closed := [each for each in tracked_months(connection) if each.closed is not None]):
        latest = max(*ends, closed[-1].expired or ends[0])
        connection.execute(update(months).filter_by(month=closed[-1].month).values(expired=latest))


def expire_refunds(connection: Connection, before: datetime) -> None:
    """Those that keep the record of a deleted run."""
    connection.execute(delete(refunds).where(refunds.c.run_id.is_(None), refunds.c.end_time < to_seconds(before)))


def is_expired(tracked: Iterable[Month], end: int) -> bool:
    """Whether a run that ended then may be one that was billed and removed, and so cannot be told from a repeat."""
    return any(month.expired is not None and end <= month.expired for month in tracked)
