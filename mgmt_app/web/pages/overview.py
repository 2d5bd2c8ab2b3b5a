"""The whole federation at a glance."""

from dataclasses import replace
from datetime import timedelta
from functools import partial
from typing import Any

from starlette.responses import RedirectResponse, Response

from guacs.protocol.keys import CLUSTER_KEY
from mgmt_app.federation.totals import SITE_KEY
from mgmt_app.reports import heat_map
from mgmt_app.reports.breakdown import by_one_key, by_two_keys
from mgmt_app.reports.figures import CHARGE, FAILURE_RATE
from mgmt_app.reports.headlines import USE
from mgmt_app.reports.ranking import largest
from mgmt_app.reports.tiles import Period
from mgmt_app.reports.timeline import MOST_LAYERS
from mgmt_app.web import charts, sections
from mgmt_app.web.breakdown_charts import chart_of
from mgmt_app.web.page_request import ROWS_PER_PAGE, PageRequest
from mgmt_app.web.periods import midnight
from mgmt_app.web.scope import Scope

_COLUMNS = ("CoreHours", "Utilisation", "Jobs", FAILURE_RATE, CHARGE)
_MOST_YEARS = 12
_YEAR = timedelta(days=366)
_SLACK = timedelta(days=2)  # for the sites whose days end after ours


def home(request: PageRequest) -> dict[str, Any] | Response:
    if request.context.person and not request.given and request.own_login:
        return RedirectResponse("/me", 303)
    return overview(request)


def overview(request: PageRequest) -> dict[str, Any]:
    scope = Scope.of(request, is_personal=bool(request.own_login) and len(request.federation.members) == 1)
    survey, is_federation = scope.survey, len(request.federation.members) > 1
    page = sections.summary(
        scope,
        USE,
        ["project", "queue", "unit", "cluster"],
        waits=lambda: heat_map.waits(survey, heat_map.wait_measure(survey)),
        hours=partial(_hours, scope),
        machines=partial(largest, survey, SITE_KEY if is_federation else CLUSTER_KEY, _COLUMNS, ROWS_PER_PAGE),
        flows=lambda: _flows(scope) if is_federation else None,
    )
    years = () if page["is_empty"] else range(request.last_day.year, scope.data.since.year - 1, -1)
    return page | {"years": years[:_MOST_YEARS]}


def _hours(scope: Scope) -> charts.Chart | None:
    """Of a year at most, since a site's work grows with the hours that it must tell apart."""
    survey, note = scope.survey.apart(), ""
    since, until = scope.bounds
    end = min(until or scope.data.until, scope.data.until)
    if end - max(since or scope.data.since, scope.data.since) > _YEAR:
        last_year = Period(midnight((end - _YEAR).date()), end)
        survey, note = survey.narrowed(since=last_year.since, until=until or end + _SLACK), str(last_year)
    if len(survey.federation.members) > 1:
        figures = by_two_keys(survey, "hour-of-day", SITE_KEY, "Jobs", most=MOST_LAYERS)
    else:
        figures = by_one_key(survey, survey.totals(["hour-of-day"], ["Jobs"]), "Jobs")
    chart = chart_of(figures, lambda *_: None, survey.notes, scope.request.context.colours)
    return chart and replace(chart, note=note)


def _flows(scope: Scope) -> charts.Chart | None:
    survey = scope.survey.apart()
    figures = by_two_keys(survey, SITE_KEY, "ProjectName", "CoreHours", most=MOST_LAYERS)
    amounts = {
        (site or "", layer.label): cell.value
        for layer in figures.layers
        for site, cell in layer.cells.items()
        if cell.value
    }
    note = "Core-hours from sites to projects"
    if not amounts:
        return None
    chart = charts.flows("Who contributes, who consumes", amounts, scope.request.context.colours, note)
    return replace(chart, left_out=survey.notes)
