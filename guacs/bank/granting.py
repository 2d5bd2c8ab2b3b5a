"""Give a project an allowance, or withdraw one."""

from datetime import datetime
from decimal import Decimal

from guacs.protocol.balances import MONEY, unit_of
from guacs.protocol.errors import GuacsError, InvalidValue
from guacs.protocol.values import format_decimal
from guacs.settings import SETTINGS_FILE
from guacs.site import Site
from guacs.store.bank import entries, grants
from guacs.store.bank.grants import Grant
from guacs.store.projects import require_known
from guacs.store.rows import to_seconds

_YEARS = range(1901, 8999)  # within those of the record's times, in any zone


def give(
    site: Site, project: str, measure: str, amount: Decimal, period: tuple[datetime, datetime], note: str | None
) -> Grant:
    """A bound with no zone is in the site's."""
    if amount <= 0:
        raise InvalidValue("a grant must be above 0; to take one back, use `guacs bank withdraw`")
    if measure == MONEY and not site.currency:
        raise GuacsError(f'money needs a currency; set currency = "EUR" near the top of {site.folder / SETTINGS_FILE}')
    if any(bound.year not in _YEARS for bound in period):
        raise InvalidValue(f"a grant must lie within the years {_YEARS[0]} to {_YEARS[-1]}")
    since, until = (to_seconds(bound.replace(tzinfo=bound.tzinfo or site.zone)) for bound in period)
    if since >= until:
        raise InvalidValue("the grant would cover no time; --until must be after --since, and is not itself covered")
    with site.database.read() as connection:
        require_known(connection, project)
    grant = Grant(0, project, measure, amount, since, until)
    with site.database.write() as connection:
        grant = grant._replace(entry=entries.append(connection, "grant", project, described(site, grant), note))
        grants.add(connection, grant)
    return grant


def withdraw(site: Site, entry: int, reason: str) -> Grant:
    """From then on it is as if the grant had never been given."""
    if not reason.strip():
        raise InvalidValue("the reason is empty; say why, for the bank's log")
    with site.database.write() as connection:
        if earlier := grants.withdrawal_of(connection, entry):
            raise GuacsError(f"grant {entry} was already withdrawn, by entry {earlier}")
        grant = next((each for each in grants.read(connection) if each.entry == entry), None)
        if grant is None:
            raise GuacsError(f"entry {entry} is not a grant; `guacs bank log` lists the entries")
        what = f"grant {entry}: {described(site, grant)}"
        grants.withdraw(connection, grant, entries.append(connection, "withdraw", grant.project, what, reason))
    return grant


def described(site: Site, grant: Grant) -> str:
    times = (datetime.fromtimestamp(each, site.zone) for each in (grant.since, grant.until))
    since, until = (each.replace(tzinfo=None).isoformat().removesuffix("T00:00:00") for each in times)
    return f"{format_decimal(grant.amount)} {unit_of(grant.measure, site.currency)} from {since} until {until}"
