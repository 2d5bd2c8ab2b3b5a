"""Refunds and adjustments."""

import time
from datetime import datetime
from decimal import Decimal

from guacs.bank.money import Money
from guacs.protocol.errors import GuacsError, InvalidValue, quoted
from guacs.protocol.statements import ADJUSTMENT
from guacs.protocol.values import format_time
from guacs.site import Site
from guacs.store import projects
from guacs.store.bank import entries, refunds
from guacs.store.bank.amounts import Amounts, RunUsage
from guacs.store.bank.lines import LineKey, add_pending
from guacs.store.bank.months import Calendar
from guacs.store.bank.retention import is_expired
from guacs.store.history.amendments import open_runs_of
from guacs.store.history.edits import StoredRun
from guacs.store.history.ingest import runs_of_job
from guacs.store.rows import MILLIONTHS

MAX_REASON = 1000
_RUNS_LISTED = 5


def refund(
    site: Site,
    job: str,
    reason: str,
    *,
    source: str | None = None,
    cluster: str | None = None,
    end: datetime | None = None,
) -> str:
    """Says what was given back."""
    reason = _reason(reason)
    with site.database.write() as connection:
        if not (runs := runs_of_job(connection, job)):
            if open_runs_of(connection, source, job):
                raise GuacsError(f"job {quoted(job)} is still running; refund it when it has ended")
            raise GuacsError(f"there is no job {quoted(job)} in the history")
        run = _the_one(job, runs, {"source": source, "cluster": cluster, "end_time": end})
        record, usage, calendar = run.record, RunUsage.of(run.record), Calendar(connection, site.zone)
        if entry := refunds.entry_of(connection, run):
            raise GuacsError(f"job {quoted(job)} was already refunded, by entry {entry} of `guacs bank log`")
        if is_expired(calendar.closed.values(), usage.end):
            cause = "is older than runs that retention has removed, and may have been refunded before"
            raise GuacsError(f"job {quoted(job)} {cause}; use `guacs bank adjust`")
        if not any(usage.amounts):
            raise GuacsError(f"job {quoted(job)} used and cost nothing, so there is nothing to refund")
        cost = "no price" if record.charge is None else Money(site.currency).text(usage.amounts.charge)
        what = f"job {job} of {_described(run)}: {cost}"
        entry = entries.append(connection, "refund", record.project_name, what, reason)
        alone = sum(each.record.source == record.source for each in runs) == 1
        refunds.add(connection, entry, run, calendar, alone=alone)
    return what


def adjust(site: Site, project: str, amount: Decimal, reason: str) -> str:
    """The line goes on the next statement that is closed."""
    reason, money, charge = _reason(reason), Money(site.currency), int(amount * MILLIONTHS)
    if not charge:
        raise InvalidValue("an adjustment of 0 would change nothing")
    if money.rounded(charge) != charge:
        raise InvalidValue(f"{amount} is finer than the currency's smallest unit; give {money.decimals} decimal places")
    with site.database.read() as connection:
        projects.require_known(connection, project)
    with site.database.write() as connection:
        entry = entries.append(connection, "adjust", project, money.text(charge), reason)
        month = Calendar(connection, site.zone).month_of(int(time.time()))
        add_pending(connection, {LineKey(project, None, ADJUSTMENT, month, entry): Amounts(charge=charge)})
    return money.text(charge)


def _the_one(job: str, runs: list[StoredRun], wanted: dict[str, object]) -> StoredRun:
    found = [run for run in runs if all(value in (None, getattr(run.record, name)) for name, value in wanted.items())]
    if len(found) == 1:
        return found[0]
    listed = "; ".join(map(_described, (found or runs)[:_RUNS_LISTED])) + "; ..." * (len(found or runs) > _RUNS_LISTED)
    if not found:
        raise GuacsError(f"job {quoted(job)} has no such run; it has: {listed}")
    raise GuacsError(f"job {quoted(job)} has {len(found):,} runs: {listed}; give --source, --cluster or --end")


def _described(run: StoredRun) -> str:
    record = run.record
    place = f"{record.source} ({record.cluster})" if record.cluster else record.source
    return f"{place}, ended {record.end_time and format_time(record.end_time)}"


def _reason(text: str) -> str:
    if len(text) > MAX_REASON:
        raise InvalidValue(f"the reason is longer than the limit of {MAX_REASON:,} characters")
    if not (text := " ".join(text.split())):
        raise InvalidValue("the reason is empty; it is shown on the statement and in `guacs bank log`")
    if any(char < " " or "\ud800" <= char <= "\udfff" for char in text):
        raise InvalidValue(f"the reason {quoted(text)} has a control character, or is not in the terminal's encoding")
    return text
