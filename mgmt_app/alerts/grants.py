"""A grant of a site's bank that is nearly spent, spent, or about to end."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

from guacs.protocol.balances import Balance
from guacs.protocol.errors import quoted
from guacs.protocol.properties import BALANCE
from guacs.protocol.view import Action
from guacs.runtime.units import figure
from mgmt_app.alerts.alert import Alert, Kind, clock_time
from mgmt_app.federation.settings import AlertSettings
from mgmt_app.federation.sites import Member

_NOTICE = timedelta(days=14)


def grant_alerts(member: Member, settings: AlertSettings, now: datetime, zone: ZoneInfo) -> Iterator[Alert]:
    """None where the site has no bank, or shows us no balances."""
    disclosure = member.disclosure()
    if not disclosure.permission(Action.READ, BALANCE):
        return
    alike = defaultdict[tuple[str, str], list[Balance]](list)
    for balance in member.client.balances():
        alike[balance.project, balance.measure].append(balance)
    for balances in alike.values():
        for balance in balances:
            others = [each for each in balances if each is not balance]
            for state in _states(balance, settings, now):
                title = f"A grant of {quoted(balance.project)} at {member.name} {state}"
                episode = f"{state}: {balance.granted} {balance.measure} from {balance.since} until {balance.until}"
                yield Alert(Kind.GRANT, member.name, balance.project, title, _evidence(balance, others, zone), episode)


def _states(balance: Balance, settings: AlertSettings, now: datetime) -> Iterator[str]:
    if balance.used >= balance.granted:
        yield "is spent"
    elif 100 * balance.used / balance.granted >= settings.quota_percent:
        yield "is nearly spent"
    if balance.until - now <= _NOTICE:
        yield "ends soon"


def _evidence(balance: Balance, others: list[Balance], zone: ZoneInfo) -> str:
    text = f"It has used {figure(balance.used)} of {figure(balance.granted)} {balance.unit}"
    if balance.reserved:
        text += f", and open runs may use {figure(balance.reserved)} more"
    text += f". It ends at {clock_time(balance.until, zone)}."
    if balance.runs_out and balance.left > 0:
        text += f" At the recent pace it runs out on {balance.runs_out}."
    if others:
        text += f" The project's other grants have {figure(sum((each.left for each in others), Decimal(0)))} left."
    return text
