"""The balances of the grants that a caller may see, for all projects together."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import Connection

from guacs.bank.drawing import Account, moments, overlapping
from guacs.bank.pricing import PriceList
from guacs.bank.rates import LIMITS
from guacs.protocol.balances import CORE_HOURS, GPU_HOURS, GRANT_MEASURES, MONEY, Balance
from guacs.protocol.record import Record
from guacs.protocol.view import View
from guacs.site import Site
from guacs.store.bank import expired, granted_usage, grants
from guacs.store.bank.spreading import shares
from guacs.store.columns.interface import Columns
from guacs.store.rows import MILLIONTHS, MILLISECONDS, from_seconds, to_seconds

_FINISHED = ("ProjectName", "StartTime", "EndTime", "WallTime")
_OPEN = ("ProjectName", "StartTime", "RequestedTime")
_PRICED_BY = (*LIMITS.values(), "Processors", "Gpus", "RequestedMemory", "Billing")
# The fields that a balance is worked out from
FINISHED_FIELDS = {
    CORE_HOURS: frozenset({*_FINISHED, "Processors"}),
    GPU_HOURS: frozenset({*_FINISHED, "Gpus"}),
    MONEY: frozenset({*_FINISHED, "Charge"}),
}
_OPEN_FIELDS = {
    CORE_HOURS: frozenset({*_OPEN, "Processors"}),
    GPU_HOURS: frozenset({*_OPEN, "Gpus"}),
    MONEY: frozenset({*_OPEN, *_PRICED_BY}),
}

Key = tuple[str, str]  # a project and a measure


@dataclass(frozen=True)
class Views:
    """The caller's, of Balance, JobStarted and JobCurrentStatus."""

    balances: View
    starts: View
    progress: View


def current_balances(
    site: Site, columns: Columns, prices: PriceList | None, views: Views, projects: Sequence[str], now: int
) -> list[Balance]:
    """Of these projects, or of all. By project, then by measure, and then in the order in which they are drawn on."""
    while True:
        with site.database.read() as rows:
            sheet = _Sheet(rows, prices, views, projects, now)
        if not sheet.grants:
            return []
        accounts = columns.ask(sheet.accounts, with_open_runs=bool(sheet.with_open_runs))
        with site.database.read() as rows:
            # Otherwise retention has moved runs from the copy to the totals meanwhile.
            if expired.read(rows) == sheet.expired:
                break
    return [
        balance
        for key in sorted(accounts, key=lambda key: (key[0], GRANT_MEASURES.index(key[1])))
        for balance in accounts[key].balances(
            site.zone, with_open_runs=key in sheet.with_open_runs, currency=site.currency if key[1] == MONEY else None
        )
    ]


def lapsed_projects(site: Site, view: View, projects: Sequence[str], now: int) -> dict[str, datetime]:
    """Those with a grant that has ended and no current one, each with the end of its last."""
    with site.database.read() as rows:
        begun = [grant for grant in grants.read(rows, projects) if grant.since <= now]
    shown = [grant for grant in begun if _shows(view, grant.project, FINISHED_FIELDS[grant.measure])]
    ends = {grant.project: grant.until for grant in sorted(shown, key=lambda grant: grant.until)}
    return {project: from_seconds(end) for project, end in sorted(ends.items()) if end <= now}


class _Sheet:
    """What the database says, to which `accounts` adds the usage in the columnar copy."""

    def __init__(
        self, rows: Connection, prices: PriceList | None, views: Views, projects: Sequence[str], now: int
    ) -> None:
        self._prices, self._views, self._now = prices, views, now
        standing = defaultdict[Key, list[grants.Grant]](list)
        for grant in grants.read(rows, projects):
            standing[grant.project, grant.measure].append(grant)
        self.grants = {
            key: chain
            for key, some in standing.items()
            if _shows(views.balances, key[0], FINISHED_FIELDS[key[1]]) and (chain := overlapping(some, now))
        }
        self.with_open_runs = {key for key in self.grants if _shows(views.starts, key[0], _OPEN_FIELDS[key[1]])}
        self.expired, self._refunded = expired.read(rows), granted_usage.refunded(rows)

    def accounts(self, copy: Connection) -> dict[Key, Account]:
        cuts = defaultdict[str, set[int]](set)
        for (project, _), some in self.grants.items():
            cuts[project] |= moments(some, self._now)
        bounds = {project: sorted(some) for project, some in cuts.items()}
        accounts = {key: Account(some, bounds[key[0]], self._now) for key, some in self.grants.items()}
        measures, counted = sorted({measure for _, measure in accounts}), expired.counted_until(self.expired)
        parts = granted_usage.finished(copy, bounds, self._now, measures, self._refunded, counted)
        for project, place, amounts in parts:
            for measure, (amount, lacking) in amounts.items():
                if account := accounts.get((project, measure)):
                    account.used[place] += amount
                    account.lacking[place] += lacking
        for total in self.expired:
            for measure, amount in total.amounts.items():
                if account := accounts.get((total.project, measure)):
                    _spread(account.used, account.bounds, total.since, total.until, amount)
        if self.with_open_runs:
            self._add_open_runs(copy, accounts)
        return accounts

    def _add_open_runs(self, copy: Connection, accounts: dict[Key, Account]) -> None:
        measures, views, now = {measure for _, measure in self.with_open_runs}, self._views, self._now
        fields = sorted({name for measure in measures for name in _OPEN_FIELDS[measure]})
        for run, count in granted_usage.running(copy, fields, now, views.starts, views.progress, views.balances):
            for measure in measures:
                if (key := (run.project_name or "", measure)) not in self.with_open_runs or not run.start_time:
                    continue
                account, began = accounts[key], min(to_seconds(run.start_time), now)
                limit = max(now, began + round(run.requested_time or 0))
                used, in_all = (self._amount(measure, run, end - began) for end in (now, limit))
                if used is None or in_all is None:
                    account.lacking[account.bounds.index(now)] += count
                    continue
                _spread(account.used, account.bounds, began, now, count * used)
                _spread(account.reserved, account.bounds, now, limit, count * (in_all - used))

    def _amount(self, measure: str, run: Record, seconds: int) -> int | None:
        if measure == MONEY:
            charge = self._prices(run._replace(wall_time=seconds)) if self._prices else None
            return None if charge is None else int(charge * MILLIONTHS)
        held = run.processors if measure == CORE_HOURS else run.gpus or 0
        return None if held is None else held * seconds * MILLISECONDS


def _spread(slices: list[int], bounds: Sequence[int], began: int, ended: int, amount: int) -> None:
    for place, share in shares(bounds, began, ended, amount):
        slices[place] += share


def _shows(view: View, project: str, fields: frozenset[str]) -> bool:
    """Whether one grant shows these fields of all of a project's runs. A row rule on any other field fails."""
    any_run = Record(project_name=project)
    return any(fields <= grant.fields - grant.pseudonyms and grant.covers(any_run) for grant in view.grants)
