"""Note what a change of runs does to closed months, in the transaction that makes it."""

from collections import defaultdict
from collections.abc import Sequence

from sqlalchemy import Connection

from guacs.protocol.statements import LATE
from guacs.store.bank.amounts import Amounts, RunUsage
from guacs.store.bank.lines import LineKey, add_pending
from guacs.store.bank.months import Month, tracked_months
from guacs.store.bank.retention import is_expired
from guacs.store.history.edits import Edits
from guacs.store.rows import from_seconds


def note(connection: Connection, edits: Edits, tracked_until: int) -> None:
    until = from_seconds(tracked_until)
    changes = [(run.stored, run.record) for run in edits.changed_runs.values()]
    months: Sequence[Month] = ()
    items: defaultdict[LineKey, Amounts] = defaultdict(Amounts)
    for old, new in (*changes, *((run.stored, None) for run in edits.deleted_runs)):
        for record, sign in ((old, -1), (new, 1)):
            # Most runs are of the present, and this is all that they cost.
            if not record or (record.start_time and record.end_time and until <= record.start_time <= record.end_time):
                continue
            usage, months = RunUsage.of(record), months or tracked_months(connection)
            if not (old and new) and is_expired(months, usage.end):
                continue
            for month in months:
                if month.since <= usage.end and min(usage.start, usage.end) < month.until:
                    key = LineKey(*usage.payer, LATE, month.month)
                    items[key] = items[key].plus(usage.within(month.since, month.until), sign)
    add_pending(connection, items)
