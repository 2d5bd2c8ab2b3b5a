"""Quotas and the home site's grants in one form: the room that each leaves for a new job."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from decimal import Decimal

from guacs.protocol.balances import GPU_HOURS, Balance
from guacs.protocol.disclosure import Permission
from guacs.protocol.errors import counted
from guacs.protocol.properties import BALANCE
from guacs.protocol.selection import zone_named
from guacs.protocol.view import Action
from guacs.runtime.units import figure
from mgmt_app.federation.answers import Answer, Cause, Gap
from mgmt_app.federation.sites import Federation, Member
from mgmt_app.quotas import QuotaStatus

ANY_MEASURE = "*"
UNKNOWN_ROOM = Decimal("Infinity")
# A site shows no balance whose fields it withholds.
_BALANCE_FIELDS = {"ProjectName", "StartTime", "EndTime", "WallTime", "Processors", "Gpus", "Charge"}

# What a job asks for, by measure. One that is not known is left out.
Wanted = Mapping[str, Decimal]


@dataclass(frozen=True)
class Limit:
    """`name` reads as "the quota of user alice", and `state` says how it stands.

    With a `doubt`, which tells what could not be counted, `room` is only the most that there can be.
    """

    name: str
    project: str | None
    measure: str
    room: Decimal
    state: str
    doubt: str = ""

    @classmethod
    def of_quota(cls, status: QuotaStatus) -> "Limit":
        quota, doubt = status.quota, " ".join(gap.message for gap in status.gaps)
        return cls(f"the quota of {quota.holder}", quota.project, quota.measure, status.room, str(status), doubt)

    def applies_to(self, wanted: Wanted) -> bool:
        return self.measure != GPU_HOURS or wanted.get(GPU_HOURS) != 0

    def judge(self, wanted: Wanted) -> tuple[bool, str]:
        """Whether the job is known to fit, and why, in words for its owner."""
        amount = wanted.get(self.measure, Decimal(0))
        if self.room <= 0:
            return False, f"Over quota: {self.state}."
        if amount > self.room:
            return False, f"Over quota: {self.state}, and this job asks for {figure(amount)}."
        if self.doubt:
            return False, f"Cannot check {self.name}. {self.doubt}"
        return True, f"Within quota: {self.state}."


def grant_limits(federation: Federation, project: str | None = None) -> Answer[list[Limit]]:
    """Of one project or of all. Whatever keeps grants from us is a limit in doubt."""
    home = federation.home
    needed = not federation.settings.quotas
    asked = federation.only(home.name).ask(lambda member: _grant_limits(member, project, needed))
    if asked.gaps:
        return Answer([_in_doubt(project, " ".join(gap.message for gap in asked.gaps))], asked.gaps)
    return asked.value[home.name]


def _grant_limits(home: Member, project: str | None, needed: bool) -> Answer[list[Limit]]:
    disclosure = home.disclosure()
    if (permission := disclosure.permission(Action.READ, BALANCE)) is None:
        message = f"{home.name} gives {disclosure.caller} no balances"
        if needed:
            return Answer([_in_doubt(project, f"{message}.")])
        return Answer([], (Gap(home.name, Cause.WITHHELD, f"{message}, so only the file's quotas count."),))
    balances, lapsed = home.client.balances_and_lapsed(project)
    alike, zone = defaultdict[tuple[str, str], list[Balance]](list), zone_named(disclosure.timezone)
    for balance in balances:
        alike[balance.project, balance.measure].append(balance)
    limits = [_together(some) for some in alike.values()]
    for name, end in lapsed.items():
        state = f"the last grant of project {name} ended at {end.astimezone(zone):%Y-%m-%d %H:%M %Z}"
        limits.append(Limit(_name(name), name, ANY_MEASURE, Decimal(0), state))
    if _may_hide(permission, has_shown_project=bool(project and limits)):
        limits.append(_in_doubt(project, f"{home.name} may withhold some from {disclosure.caller}."))
    return Answer(limits, tuple(dict.fromkeys(_notes(home.name, balances))))


def _may_hide(permission: Permission, has_shown_project: bool) -> bool:
    in_clear = set(permission.fields) - set(permission.pseudonyms)
    return not in_clear >= _BALANCE_FIELDS or (permission.row_rules and not has_shown_project)


def _together(balances: list[Balance]) -> Limit:
    """One project's grants in one measure. The overdraft of one takes nothing from another."""
    first, zero = balances[0], Decimal(0)
    room = sum((max(each.left, zero) for each in balances), zero)
    used, granted = sum((each.used for each in balances), zero), sum((each.granted for each in balances), zero)
    state = f"project {first.project} has used {figure(used)} of the {figure(granted)} {first.unit} granted"
    if reserved := sum((each.reserved or zero for each in balances), zero):
        state += f", its running jobs have reserved {figure(reserved)}"
    return Limit(_name(first.project), first.project, first.measure, room, f"{state}, {figure(room)} left")


def _notes(site: str, balances: list[Balance]) -> Iterator[Gap]:
    for each in balances:
        if each.reserved is None:
            yield Gap(site, Cause.WITHHELD, f"{site} withholds running jobs, so they draw on grants once they end.")
        if each.lacking:
            runs = f"{counted(each.lacking, 'run')} with no {each.measure}"
            yield Gap(site, Cause.LACKING, f"The balance of project {each.project} leaves out {runs}.")


def _in_doubt(project: str | None, doubt: str) -> Limit:
    return Limit(_name(project), project, ANY_MEASURE, UNKNOWN_ROOM, "", doubt)


def _name(project: str | None) -> str:
    return f"the grants of project {project}" if project else "the grants"
