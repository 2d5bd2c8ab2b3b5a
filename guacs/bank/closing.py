"""Close a month. It is summed outside the writers' turn, so publishers are not held up."""

import secrets
import time
from dataclasses import dataclass
from functools import partial

from sqlalchemy import Connection

from guacs.bank.billing import Bill, bill
from guacs.bank.money import Money
from guacs.protocol.errors import GuacsError, counted
from guacs.site import Site
from guacs.store.bank import entries, lines
from guacs.store.bank.amounts import count_unpriced, usage_in_rows
from guacs.store.bank.months import Calendar, Month, tracked_months
from guacs.store.history.amendments import open_runs_of
from guacs.store.rows import to_seconds


@dataclass(frozen=True)
class Draft:
    """A month as one snapshot has it."""

    month: Month
    bill: Bill
    last_pending: int


def doubts(site: Site, month: str, history_days: int | None = None) -> list[str]:
    """What the statements would lack if the month were closed now."""
    with site.database.read() as connection:
        calendar = _checked(connection, site, month)
        since, until = calendar.since(month), calendar.until(month)
        running = sum(1 for run in open_runs_of(connection) if run.start_time and to_seconds(run.start_time) < until)
        unpriced = count_unpriced(connection, since, until)
    found = []
    if running:
        found.append(f"{counted(running, 'open run')} (`guacs history running` lists them)")
    if unpriced:
        found.append(f"{counted(unpriced, 'run')} with no price (`guacs history reprice` applies the rates)")
    if history_days and not calendar.closed and since < time.time() - history_days * 86_400:
        found.append(f"runs older than history_days = {history_days}, which retention may have removed")
    return found


def close(site: Site, month: str, why: str | None = None) -> str:
    """Says what was billed. Wherever it is cut short, nothing has changed that a second try would not set right."""
    return finish(site, draft(site, begin(site, month)), why)


def begin(site: Site, name: str) -> Month:
    with site.database.write() as connection:
        calendar = _checked(connection, site, name)
        bounds = calendar.since(name), calendar.until(name)
        month = Month(name, *bounds, site.zone.key, site.currency, secrets.token_hex(8))
        lines.begin_closing(connection, month)
    return month


def draft(site: Site, month: Month) -> Draft:
    with site.database.read() as connection:
        calendar, money = _still_ours(connection, site, month), Money(month.currency)
        usage_within = partial(usage_in_rows, connection, site.database)
        billed = bill(connection, usage_within, calendar, month.month, money, closing=True)
        return Draft(month, billed, lines.last_pending(connection))


def finish(site: Site, drafted: Draft, why: str | None = None) -> str:
    month, (billed, carries) = drafted.month, drafted.bill
    total = Money(month.currency).text(sum(line.amount for line in billed))
    what = f"{month.month}: {counted(len(billed), 'line')}, {total} in all"
    with site.database.write() as connection:
        _still_ours(connection, site, month)
        entry = entries.append(connection, "close", None, what, why)
        lines.finish_closing(connection, month.month, billed, carries, drafted.last_pending, entry)
    return what


def _checked(connection: Connection, site: Site, month: str) -> Calendar:
    calendar = Calendar(connection, site.zone)
    if month in calendar.closed:
        raise GuacsError(f"{month} is already closed; the first open month is {calendar.first_open}")
    if calendar.until(month) > time.time():
        raise GuacsError(f"{month} is not over yet; only a past month can be closed")
    if calendar.first_open not in (None, month):
        raise GuacsError(f"{month} cannot be closed: months close in order, and the next is {calendar.first_open}")
    return calendar


def _still_ours(connection: Connection, site: Site, month: Month) -> Calendar:
    calendar = _checked(connection, site, month.month)
    if month not in tracked_months(connection):
        cause = "another `guacs bank close` or a `guacs forget` began meanwhile"
        raise GuacsError(f"{month.month} was not closed by this command, since {cause}; run it again")
    return calendar
