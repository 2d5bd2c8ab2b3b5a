"""A project's page, a unit's, the list of them all, and a person's own."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from decimal import Decimal
from functools import partial
from typing import Any, NamedTuple

from starlette.responses import RedirectResponse, Response

from guacs.protocol.balances import Balance
from guacs.protocol.keys import UNIT_KEY
from guacs.protocol.properties import BALANCE
from guacs.protocol.selection import Selection, choices, zone_named
from mgmt_app.federation.sites import Federation, Member
from mgmt_app.federation.totals import Amount, Total
from mgmt_app.reports.breakdown import added, unit_below
from mgmt_app.reports.burn_down import burn_down
from mgmt_app.reports.figures import CHARGE, FAILURE_RATE, UNKNOWN, percent, value_of
from mgmt_app.reports.headlines import USE
from mgmt_app.reports.ranking import USUAL_COLUMNS, Ranking, largest, largest_first, ranking
from mgmt_app.reports.remarks import remark_on
from mgmt_app.reports.survey import Survey
from mgmt_app.reports.tiles import Tile, tile
from mgmt_app.web import sections
from mgmt_app.web.breakdown_charts import burn_down_chart
from mgmt_app.web.charts import Chart
from mgmt_app.web.page_request import ROWS_PER_PAGE, PageRequest
from mgmt_app.web.scope import Scope

_PROJECT = "ProjectName"
_OWN_TILES = ("CoreHours", "Jobs", FAILURE_RATE, CHARGE)
_MEMBER_COLUMNS = ("CoreHours", "Jobs", FAILURE_RATE, "CpuEfficiency", "IdleCoreHours", CHARGE)


class Grant(NamedTuple):
    site: str
    balance: Balance


def project(request: PageRequest) -> dict[str, Any]:
    name = request.require("name")
    grants = _grants(request, request.federation, [name]).get(name, [])
    # A balance shows only to someone who sees all of the project's runs.
    scope = Scope.of(request, project=name, is_personal={each.site for each in grants} == {*request.federation.members})
    whole = scope.survey.apart()
    whole.selection = Selection(project=name)
    page = sections.summary(
        scope,
        _OWN_TILES,
        ["user", "queue", "cluster"],
        members=partial(_paged, scope, "UserName", _MEMBER_COLUMNS),
        waste=partial(_waste, scope.survey),
    )
    units = [total.keys[0] for total in whole.totals([UNIT_KEY], ["Jobs"]).groups if total.keys[0]]
    return page | {"grants": grants, "burn_downs": _burn_downs(request, name, grants), "trail": _trail(units[:1])}


def unit(request: PageRequest) -> dict[str, Any]:
    name = "/".join(part.strip() for part in request.require("name").strip("/").split("/"))
    scope = Scope.of(request, unit=name)
    page = sections.summary(scope, USE, ["project", "unit", "queue"])
    return page | {"trail": _trail([name])[:-1]} | ({} if page["is_empty"] else _contents(scope))


def projects(request: PageRequest) -> dict[str, Any]:
    scope = Scope.of(request, is_personal=bool(request.own_login) and len(request.federation.members) == 1)
    is_empty = scope.survey.totals([], ["CoreHours"]).overall.is_empty
    return {"scope": scope, "is_empty": is_empty} | ({} if is_empty else _contents(scope))


def own_usage(request: PageRequest) -> dict[str, Any] | Response:
    """At the home site alone, since the same login elsewhere may be someone else's."""
    if not (user := request.own_login):
        return RedirectResponse(request.filtered("/"), 303)
    federation = request.context.federation
    site = {"site": federation.home.name} if len(federation.members) > 1 else {}
    scope = Scope.of(request, is_personal=True, user=user, **site)
    page = sections.summary(scope, _OWN_TILES, ["project", "queue"])
    own = largest(scope.survey, _PROJECT, _MEMBER_COLUMNS, ROWS_PER_PAGE)
    home = scope.survey.federation
    # Under row rules, the balances that show are those of the projects that this person leads.
    balances = home.home.disclosure().permission(name=BALANCE)
    grants = _grants(request, home, None if balances and balances.row_rules else _names(own))
    page |= {"own": own, "grants": [each for some in grants.values() for each in some], "others": None}
    if scope.survey.limited_sites:
        everyone = Scope(request, replace(request.selection, user=None), {**site, "user": ""}, is_personal=True)
        seen = largest(everyone.survey, _PROJECT, USUAL_COLUMNS, ROWS_PER_PAGE)
        if shared := [row for row in seen.rows if _has_others(row.total, own)]:
            page |= {"everyone": everyone, "others": replace(seen, rows=shared), "more": seen.groups > len(seen.rows)}
    return page


def _has_others(total: Total, own: Ranking) -> bool:
    return total.jobs > sum(row.total.jobs for row in own.rows if row.total.keys == total.keys)


def _contents(scope: Scope) -> dict[str, Any]:
    table, more = _paged(scope, _PROJECT, USUAL_COLUMNS)
    grants = _grants(scope.request, scope.survey.answering, _names(table))
    return {"projects": (table, more), "units": _units(scope), "grants": grants}


def _units(scope: Scope) -> list[tuple[str, str, float]]:
    """Those directly below, each with the core-hours of all that is below it, and their share."""
    parent = next(iter(choices(scope.survey.selection.unit)), None)
    below, amounts = unit_below(parent), dict[str, Amount]()
    totals = scope.survey.apart().totals([UNIT_KEY], ["CoreHours"])
    for total in totals.groups:
        if (name := below(total.keys[0])) and name != parent:
            amounts[name] = added(amounts.get(name, Amount(None)), total.sums["CoreHours"])
    whole = value_of(totals.overall, "CoreHours") or 1
    rows = [
        (name, scope.survey.marked(each, "CoreHours"), float(each.value or 0) / whole) for name, each in amounts.items()
    ]
    return sorted(rows, key=lambda row: -row[2])


def _paged(scope: Scope, key: str, columns: Sequence[str]) -> tuple[Ranking, bool]:
    """And whether more follows."""
    survey = scope.survey.apart()
    totals = survey.totals([key], columns)
    shown, more = scope.request.page_of(largest_first(totals.groups, columns[0]))
    return ranking(survey, totals, columns, shown), more


def _names(table: Ranking) -> list[str]:
    return [row.total.keys[0] for row in table.rows if row.total.keys[0]]


def _trail(units: Sequence[str]) -> list[tuple[str, str]]:
    """Each level's own name and its whole one."""
    parts = [part for each in units for part in each.split("/")]
    return [(part, "/".join(parts[: depth + 1])) for depth, part in enumerate(parts)]


def _waste(survey: Survey) -> list[Tile]:
    totals = survey.apart().totals(["Status"], ["CoreHours", "IdleCoreHours", "CpuEfficiency", "Failed"], total=True)
    efficiency, used = value_of(totals.overall, "CpuEfficiency"), value_of(totals.overall, "CoreHours")
    idle = "" if efficiency is None else f"CPU efficiency is {percent(efficiency)}"
    tiles = [tile(survey, totals, "IdleCoreHours", idle)]
    has_outcomes = value_of(totals.overall, "Failed") is not None
    for status in ("failed", "aborted"):
        lost = next((each.sums["CoreHours"] for each in totals.groups if each.keys == (status,)), Amount(Decimal(0)))
        is_known = has_outcomes and used and lost.value is not None
        lost = replace(lost, partial=lost.partial or totals.overall.sums["Failed"].partial)
        figure = survey.marked(lost, "CoreHours") if is_known else UNKNOWN
        share = f"{percent(float(lost.value or 0) / (used or 1))} of all" if is_known else ""
        tiles.append(Tile(f"Core-hours of {status} jobs", [figure], share, "", remark_on(totals, "Failed")))
    return tiles


def _grants(request: PageRequest, federation: Federation, names: Sequence[str] | None) -> dict[str, list[Grant]]:
    """By project, from the sites that show us balances. With no `names` at all, of every project."""

    def balances(member: Member) -> list[Balance]:
        return member.client.balances(names) if member.disclosure().permission(name=BALANCE) else []

    grants = defaultdict(list)
    for site, some in request.noted(federation.ask(balances)).items() if names != [] else ():
        for balance in some:
            grants[balance.project].append(Grant(site, balance))
    return dict(grants)


def _burn_downs(request: PageRequest, name: str, grants: Sequence[Grant]) -> list[Chart]:
    alike = defaultdict(list)
    for site, balance in grants:
        alike[site, balance.measure].append(balance)
    drawn = []
    for (site, _), some in alike.items():
        scope = Scope(request, Selection(project=name), {"site": site})
        zone = zone_named(scope.survey.federation.home.disclosure().timezone)
        where = f" at {site}" * (len(request.federation.members) > 1)
        if figures := burn_down(scope.survey, some, request.now, zone):
            drawn.append(burn_down_chart(f"Burn-down, {some[0].unit}{where}", figures))
    return drawn
