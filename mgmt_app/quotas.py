"""How much of each quota is spent, across the sites. A sum that could not be got never counts as room."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from enum import StrEnum
from functools import cache, partial

from guacs.protocol.disclosure import Permission
from guacs.protocol.errors import GuacsError, counted, listed
from guacs.protocol.measures import MEASURES
from guacs.protocol.record import Record
from guacs.protocol.selection import Selection, zone_named
from guacs.protocol.usage import Usage
from guacs.runtime.units import figure
from mgmt_app.federation.answers import Cause, Gap
from mgmt_app.federation.settings import Quota
from mgmt_app.federation.sites import Federation, Member

_UNITS = {"CoreHours": "core-hours", "CpuHours": "CPU-hours", "GpuHours": "GPU-hours", "Jobs": "jobs"}
_RUNNING = {"CoreHours": "RunningCoreHours", "GpuHours": "RunningGpuHours", "Jobs": "RunningJobs"}
_HELD = {"CoreHours": "processors", "GpuHours": "gpus"}
_MONTHS = {"month": 1, "quarter": 3, "year": 12}


class Verdict(StrEnum):
    WITHIN = "within"
    SPENT = "spent"
    UNKNOWN = "unknown"


@dataclass(frozen=True)
class QuotaStatus:
    """`used` is what could be counted from `since` to `until`, so with any gap it is only a lower bound.

    `reserved` is what running jobs may still use in that period.
    `notes` tell of running jobs that could not be counted. Those count once they end, so the verdict stands.
    """

    quota: Quota
    since: datetime | None
    until: datetime | None
    used_by_site: dict[str, Decimal]
    gaps: tuple[Gap, ...]
    notes: tuple[Gap, ...] = ()
    reserved: Decimal = Decimal(0)

    @property
    def used(self) -> Decimal:
        return sum(self.used_by_site.values(), Decimal(0))

    @property
    def percent(self) -> float:
        return float(100 * self.used / self.quota.limit) if self.quota.limit else 100.0

    @property
    def unit(self) -> str:
        return self.quota.currency or _UNITS[self.quota.measure]

    @property
    def is_certain(self) -> bool:
        return not self.gaps

    @property
    def room(self) -> Decimal:
        return self.quota.limit - self.used - self.reserved

    def verdict(self) -> Verdict:
        if self.room <= 0:
            return Verdict.SPENT
        return Verdict.WITHIN if self.is_certain else Verdict.UNKNOWN

    def __str__(self) -> str:
        bounds = (("from", self.since), ("until", self.until))
        period = " ".join(f"{word} {bound:%Y-%m-%d}" for word, bound in bounds if bound)
        amounts = f"{'' if self.is_certain else 'at least '}{figure(self.used)} of {figure(self.quota.limit)}"
        reserved = f", running jobs have reserved {figure(self.reserved)}" if self.reserved else ""
        return f"{self.quota.holder} has used {amounts} {self.unit} ({int(self.percent)}%) {period}{reserved}"


def quota_statuses(
    federation: Federation, quotas: Iterable[Quota] | None = None, now: datetime | None = None
) -> list[QuotaStatus]:
    """Those quotas, or else the file's, that are in force. Periods are the home site's."""
    quotas = list(federation.settings.quotas if quotas is None else quotas)
    if not quotas:
        return []
    # A site that is down is waited for once, and not again for each quota.
    reachable = federation.ask(Member.disclosure)
    home = reachable.value.get(federation.settings.home)
    zone = zone_named(home.timezone if home else "UTC")
    now = (now or datetime.now(UTC)).astimezone(zone)
    statuses = []
    open_runs = cache(lambda member: [job.record for job in member.client.running_jobs()])
    for quota in quotas:
        bounds = _calendar_period(quota.period, now.date()) if quota.period else (quota.since, quota.until)
        since, until = (bound and bound.replace(tzinfo=bound.tzinfo or zone) for bound in bounds)
        margin = timedelta(days=0 if home else 1)  # for a time zone that is not known
        if (since and now + margin < since) or (until and until <= now - margin):
            continue
        if home is None:
            # Without its time zone, not even a lower bound is sure.
            lost = tuple(gap for gap in reachable.gaps if gap.site == federation.settings.home)
            statuses.append(QuotaStatus(quota, since, until, {}, lost))
        else:
            statuses.append(_status(federation, QuotaStatus(quota, since, until, {}, reachable.gaps), open_runs, now))
    return statuses


def quotas_of(federation: Federation, user: str | None, grid_id: str | None, project: str | None) -> list[Quota]:
    """Those that a job of this person and project would count against."""
    quotas = [quota for quota in federation.settings.quotas if quota.project in (None, project)]
    grid_ids = [grid_id] if grid_id else []
    if user and not grid_id and any(quota.grid_id and not quota.user for quota in quotas):
        grid_ids = _grid_ids(federation.home, user)
    users = [user] if user else []
    if grid_id and not user and any(quota.user and not quota.grid_id for quota in quotas):
        users = _other_names(federation.home, "UserName", Selection(grid_id=grid_id))
    return [
        quota
        for quota in quotas
        if quota.user in users or quota.grid_id in grid_ids or not (quota.user or quota.grid_id)
    ]


def logins_of(federation: Federation, quota: Quota) -> list[str]:
    """Those at the home site whose jobs count against a personal quota."""
    if quota.user or not quota.grid_id:
        return [quota.user] if quota.user else []
    return _other_names(federation.home, "UserName", Selection(grid_id=quota.grid_id))


def _grid_ids(home: Member, user: str) -> list[str]:
    return _other_names(home, "GridId", Selection(user=user))


def _other_names(home: Member, field: str, person: Selection) -> list[str]:
    try:
        _require_clear(home.history_permission(), ["UserName", "GridId"])
        groups = home.client.summarize([field], person, measures=["Jobs", "RunningJobs"], count_at="end").groups
        return [name for group in groups for name in group.keys if name]
    except GuacsError as error:
        raise GuacsError(f"{home.name} does not give the {field} of {person.user or person.grid_id}: {error}") from None


def _calendar_period(period: str, today: date) -> tuple[datetime, datetime]:
    if months := _MONTHS.get(period):
        first = today.replace(month=(today.month - 1) // months * months + 1, day=1)
        after = (first + timedelta(days=31 * months)).replace(day=1)
    elif period == "week":
        first = today - timedelta(days=today.weekday())
        after = first + timedelta(days=7)
    else:
        first, after = today, today + timedelta(days=1)
    return datetime.combine(first, time()), datetime.combine(after, time())


def _status(
    federation: Federation, blank: QuotaStatus, open_runs: Callable[[Member], list[Record]], now: datetime
) -> QuotaStatus:
    quota, home = blank.quota, federation.home
    period = Selection(project=quota.project, since=blank.since, until=blank.until)
    names = [name for name in quota.sites or federation.members if name in federation.members]
    gaps = [gap for gap in blank.gaps if gap.site in names]
    gaps += [Gap(name, Cause.FAILED, f"{name} was not asked.") for name in quota.sites if name not in names]
    names = [name for name in names if all(gap.site != name for gap in gaps)]
    grid_ids = [quota.grid_id] if quota.grid_id else []
    if quota.user and not grid_ids and len(federation.members) > 1:
        try:
            grid_ids = _grid_ids(home, quota.user)
        except GuacsError as error:
            gaps.append(Gap(home.name, Cause.FAILED, f"{error}."))

    def spent(member: Member) -> tuple[Decimal, Decimal, list[Gap], list[Gap]]:
        groups = _usage_at(member, quota, period, grid_ids, is_home=member is home)
        running, notes = _running_at(member.name, quota, groups)
        used, site_gaps = _spent_at(member, quota, groups)
        reserved = Decimal(0)
        if quota.measure in _HELD and any(_RUNNING[quota.measure] in group.sums for group in groups):
            own = (run for run in open_runs(member) if _is_holders(run, quota, grid_ids, is_home=member is home))
            reserved = sum((_reserved(run, quota.measure, now, blank.until) for run in own), reserved)
        return used + running, reserved, site_gaps, notes

    if not names:
        return replace(blank, gaps=tuple(gaps))
    asked = federation.only(*names).ask(spent)
    gaps += [*asked.gaps, *(gap for *_, site_gaps, _ in asked.value.values() for gap in site_gaps)]
    notes = tuple(note for *_, site_notes in asked.value.values() for note in site_notes)
    used_by_site = {site: used for site, (used, *_) in asked.value.items()}
    reserved = sum((each for _, each, *_ in asked.value.values()), Decimal(0))
    return replace(blank, used_by_site=used_by_site, gaps=tuple(gaps), notes=notes, reserved=reserved)


def _is_holders(run: Record, quota: Quota, grid_ids: list[str], is_home: bool) -> bool:
    by_login = is_home and quota.user is not None and run.user_name == quota.user
    is_persons = by_login or run.grid_id in grid_ids or not (quota.user or quota.grid_id)
    return is_persons and quota.project in (None, run.project_name)


def _reserved(run: Record, measure: str, now: datetime, until: datetime | None) -> Decimal:
    """The hours that it may still use before `until`. A stale run is past its time, so it has none."""
    if not run.start_time or not run.requested_time:
        return Decimal(0)
    limit = min(run.start_time.timestamp() + run.requested_time, until.timestamp() if until else math.inf)
    return Decimal(max(0, round(limit - now.timestamp())) * (getattr(run, _HELD[measure]) or 0)) / 3600


def _usage_at(member: Member, quota: Quota, period: Selection, grid_ids: list[str], is_home: bool) -> list[Usage]:
    measures = [quota.measure, *filter(None, [_RUNNING.get(quota.measure)])]
    permission, summarize = member.history_permission(), partial(member.client.summarize, measures=measures)
    by_login = bool(quota.user) and is_home
    filters = {"ProjectName": quota.project, "UserName": by_login, "GridId": grid_ids}
    _require_clear(permission, [name for name, used in filters.items() if used])
    if not quota.user and not quota.grid_id:
        return summarize((), period).groups
    groups = [group for each in grid_ids for group in summarize((), replace(period, grid_id=each)).groups]
    if by_login:
        own = summarize(["GridId"] if grid_ids else [], replace(period, user=quota.user)).groups
        groups += [group for group in own if not set(group.keys).intersection(grid_ids)]
    return groups


def _require_clear(permission: Permission, fields: list[str]) -> None:
    # A real name matches no pseudonym, and the empty answer would pass for no usage.
    if hidden := [name for name in fields if name not in permission.fields or name in permission.pseudonyms]:
        raise GuacsError(f"it withholds {listed(hidden)}")


def _spent_at(member: Member, quota: Quota, groups: list[Usage]) -> tuple[Decimal, list[Gap]]:
    site, measure, disclosure = member.name, quota.measure, member.disclosure()
    permission = member.history_permission()
    gaps = []
    if permission.row_rules:
        gaps.append(Gap(site, Cause.ROW_RULES, f"{site} applies row rules, which may hide some of this usage."))
    jobs = sum(group.jobs for group in groups)
    # A run can have usage in the period and end after it.
    if measure == "Jobs" or not (jobs or any(any(group.sums.get(measure, ())) for group in groups)):
        return Decimal(jobs), gaps
    _require_clear(permission, list(MEASURES[measure].needs))
    used = sum((group.sums[measure].value or Decimal(0) for group in groups), Decimal(0))
    if used and measure == "Charge" and (disclosure.currency or "").upper() != (quota.currency or "").upper():
        raise GuacsError(f"it charges in {disclosure.currency or 'no named currency'}, not {quota.currency}")
    lacking = sum(max(group.sums[measure].lacking - _never_ran(group), 0) for group in groups)
    if lacking and not quota.ignore_lacking:
        message = f"{measure} is unknown for {counted(lacking, 'job')} at {site}, whose log does not give it."
        gaps.append(Gap(site, Cause.LACKING, message))
    return used, gaps


def _running_at(site: str, quota: Quota, groups: list[Usage]) -> tuple[Decimal, list[Gap]]:
    if (name := _RUNNING.get(quota.measure)) is None:
        return Decimal(0), []
    sums = [group.sums[name] for group in groups if name in group.sums]
    used = sum((each.value or Decimal(0) for each in sums), Decimal(0))
    if len(sums) < len(groups):
        return used, [Gap(site, Cause.WITHHELD, f"{site} does not give {name}, so its jobs count once they end.")]
    if any(each.lacking for each in sums) and not quota.ignore_lacking:
        return used, [Gap(site, Cause.LACKING, f"Running jobs of unknown size at {site} count once they end.")]
    return used, []


def _never_ran(group: Usage) -> int:
    """Release 0.1.0 has these lack the measure, though they used nothing. Only it gives these sums unasked."""
    wall, completed = group.sums.get("WallHours"), group.sums.get("Completed")
    return min(wall.lacking, group.jobs - int(completed.value or 0)) if wall and completed else 0
