"""The explorer: any measure by any key, or by two."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from starlette.responses import Response

from guacs.protocol.errors import InvalidValue
from guacs.protocol.keys import KEYS, UNIT_KEY
from guacs.protocol.measures import MEASURES, measure_named
from guacs.tabular.report import Layout
from mgmt_app.federation.grouping import keys_named
from mgmt_app.federation.totals import SITE_KEY, Totals
from mgmt_app.reports import heat_map, steps
from mgmt_app.reports.breakdown import Breakdown, by_one_key, by_two_keys, is_ordered, stacks
from mgmt_app.reports.figures import CHARGE, FAILURE_RATE, capitalised, key_heading, measure_heading
from mgmt_app.reports.ranking import largest_first, ranking
from mgmt_app.reports.remarks import sentences_on
from mgmt_app.reports.timeline import MOST_LAYERS
from mgmt_app.reports.usage_file import usage_file
from mgmt_app.web import equivalents
from mgmt_app.web.breakdown_charts import chart_of
from mgmt_app.web.charts import Chart
from mgmt_app.web.downloads import csv_file
from mgmt_app.web.measures import MEASURE_OF_ORDER
from mgmt_app.web.page_request import JOB_FILTERS, PageRequest
from mgmt_app.web.pages.jobs import job_selection
from mgmt_app.web.scope import Scope

PARAMETERS = ("by", "split", "show", "sort", *JOB_FILTERS)
_COLUMNS = ("CoreHours", "Jobs", FAILURE_RATE, "WaitMean", "CpuEfficiency", CHARGE)
_BY_NAME = "name"
_SHORT = {"UserName": "user", "ProjectName": "project", "Queue": "queue", "Source": "source", "JobId": "job"}
_KEY_GROUPS = {
    "Who": ("UserName", "ProjectName", UNIT_KEY, "GridId", "Vo", "Fqan"),
    "Where": (SITE_KEY, "cluster", "Queue", "host", "Source", "Qos", "GpuModel"),
    "When": tuple(name for name, key in KEYS.items() if key.calendar),
}
_KEY_GROUPS["What"] = tuple(name for name in KEYS if all(name not in some for some in _KEY_GROUPS.values()))


@dataclass(frozen=True)
class _Question:
    """`by` has one key or two."""

    by: tuple[str, ...]
    measure: str

    @classmethod
    def of(cls, request: PageRequest) -> "_Question":
        by = keys_named([request.get("by") or "user", *filter(None, [request.get("split")])])
        return cls(by, measure_named(request.get("show") or "CoreHours"))


def usage(request: PageRequest) -> dict[str, Any]:
    question, filters = _Question.of(request), {name: text for name in JOB_FILTERS if (text := request.get(name))}
    is_personal = bool(request.own_login) and len(request.federation.members) == 1
    scope = Scope(request, job_selection(request), filters, is_personal=is_personal)
    key, measure, survey = question.by[0], question.measure, scope.survey
    sort = _order(request.get("sort")) or (_BY_NAME if is_ordered(key) else measure)
    columns = list(dict.fromkeys([measure, *_COLUMNS, *[sort] * (sort != _BY_NAME)]))
    totals = survey.totals([key], columns, total=True)
    if not request.get("show") and not totals.overall.sums["CoreHours"].value:
        question, columns = _Question(question.by, "Jobs"), ["Jobs", *(name for name in columns if name != "Jobs")]
    by = [_SHORT.get(each, each) for each in question.by]
    page = {
        "scope": scope,
        "by": by,
        "measure": question.measure,
        "keys": {
            group: {_SHORT.get(each, each): capitalised(key_heading(each)) for each in some}
            for group, some in _KEY_GROUPS.items()
        },
        "measures": dict(
            sorted(((name, measure_heading(name)) for name in MEASURES), key=lambda each: each[1].lower())
        ),
        "key_heading": key_heading(key),
        "wait_measure": heat_map.wait_measure(survey),
        "is_empty": totals.overall.is_empty,
    }
    if totals.overall.is_empty:
        return page
    shown, more = request.page_of(totals.groups if sort == _BY_NAME else largest_first(totals.groups, sort))
    table = ranking(survey, totals, columns, shown, with_total=True)
    drawn = list(_drawn(scope, question, totals))
    return page | {
        "charts": [each for each in drawn if isinstance(each, Chart)],
        "heat_maps": [each for each in drawn if isinstance(each, heat_map.HeatMap)],
        "unknown": sentences_on(totals, [question.measure]),
        "table": table,
        "more": more,
        "sort": sort,
        "inexact": _with_units_below(totals) if key == UNIT_KEY else (),
        "command": equivalents.command(survey, by, question.measure),
        "addresses": equivalents.addresses(survey, by, question.measure),
    }


def usage_csv(request: PageRequest) -> Response:
    question = _Question.of(request)
    layout = Layout((question.measure,) if request.get("show") else ())
    answer = request.federation.summarize(question.by, job_selection(request), layout.measures)
    request.needed(answer)
    return csv_file(request, "usage", usage_file(answer, layout))


def _order(text: str | None) -> str | None:
    if text in (None, _BY_NAME, FAILURE_RATE):
        return text
    try:
        return MEASURE_OF_ORDER.get(text or "") or measure_named(text or "")
    except InvalidValue as error:
        raise InvalidValue(f"in sort=, {error}") from None


def _with_units_below(totals: Totals) -> set[str]:
    """A filter on one of these would take in more jobs than its row has."""
    names = [total.keys[0].split("/") for total in totals.groups if total.keys[0]]
    return {"/".join(parts[:depth]) for parts in names for depth in range(1, len(parts))}


def _drawn(scope: Scope, question: _Question, totals: Totals) -> Iterator[Chart | heat_map.HeatMap | None]:
    """One for each currency. Time goes along the axis, and figures that cannot be merged are drawn site by site."""
    by, measure, notes = question.by, question.measure, sentences_on(totals, [question.measure])
    if measure in totals.overall.by_site and SITE_KEY not in by:
        if by[1:]:
            notes.append("Sites' figures cannot be merged, so a group with jobs at several has none. Choose one site.")
        by = (*by, SITE_KEY)[:2]
    if by[-1] in steps.STEPS and by[0] not in steps.STEPS:
        by = by[::-1]
    for currency in [*totals.overall.charges] if measure == CHARGE else [None]:
        survey = scope.survey.apart()
        if by[1:]:
            most = MOST_LAYERS if stacks(measure, by[1]) or by[0] in steps.STEPS else heat_map.MOST_ROWS
            figures = by_two_keys(survey, by[0], by[1], measure, most=most, currency=currency)
        else:
            figures = by_one_key(survey, totals, measure, currency)
        said = [*(survey if by[1:] else scope.survey).notes, *notes]
        if _suits_heat_map(figures):
            yield heat_map.heat_map(figures, said)
        else:
            colours = scope.request.context.colours if figures.key == SITE_KEY else {}
            yield chart_of(figures, lambda _, cell: scope.jobs(by, cell.total), said, colours)


def _suits_heat_map(figures: Breakdown) -> bool:
    if not figures.key:
        return False
    is_crowded = len(figures.layers) > MOST_LAYERS + 1
    is_clock = {figures.axis, figures.key} == {"weekday", "hour-of-day"}
    return is_crowded or is_clock or not (stacks(figures.measure, figures.key) or figures.axis in steps.STEPS)
