"""What the overview and the pages of a project, a unit and a person have in common."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from typing import Any

from guacs.protocol.keys import key_named
from mgmt_app.federation.totals import SITE_KEY, Totals
from mgmt_app.reports import heat_map
from mgmt_app.reports.figures import NO_NAME
from mgmt_app.reports.headlines import headlines, with_details
from mgmt_app.reports.tiles import Period, Tile, period_before
from mgmt_app.reports.timeline import timeline
from mgmt_app.web.breakdown_charts import timeline_chart
from mgmt_app.web.charts import Chart
from mgmt_app.web.page_request import side_by_side
from mgmt_app.web.periods import midnight
from mgmt_app.web.scope import Scope

_RECENT = timedelta(days=30)


@dataclass(frozen=True)
class OverTime:
    chart: Chart | None
    step: str
    stack: str
    stacks: Sequence[str]


@dataclass(frozen=True)
class Comparison:
    tiles: list[Tile]
    period: Period
    earlier: Period | None
    before: Totals | None


def over_time(scope: Scope, stacks: Sequence[str]) -> OverTime | None:
    """The first of `stacks` is the default, unless the jobs lack that key and the second will do."""
    request, survey = scope.request, scope.survey
    stacks = [*stacks, *[SITE_KEY] * (len(survey.federation.members) > 1)]
    for stack in [request.choice("stack", stacks)] if request.get("stack") else stacks[:2]:
        used = timeline(survey, stack if stack == SITE_KEY else key_named(stack))
        if not used or [layer.label for layer in used.used.layers] != [NO_NAME]:
            break
    if not used:
        return None
    step, colours = used.used.axis, request.context.colours if stack == SITE_KEY else {}
    chart = timeline_chart(used, lambda label: request.again(**scope.during(step, label)), colours)
    return OverTime(chart, step, stack, stacks)


def comparison(scope: Scope, measures: Sequence[str], others: Sequence[str] = ()) -> Comparison:
    """The selected period against the one before. With no beginning, it is the last 30 days.

    `before` has the `others` too.
    """
    survey, data = scope.survey, scope.data
    since, until = scope.bounds
    end = min(until or data.until, data.until)
    if not since:
        since = midnight((end - timedelta(seconds=1)).date()) + timedelta(days=1) - _RECENT
        survey = survey.narrowed(since=since)
    earlier = period_before(since, until, data)
    surveys = [(survey, with_details(measures))]
    surveys += [(survey.narrowed(**earlier._asdict()), [*measures, *others])] if earlier else []
    now, *rest = side_by_side(*(partial(each.totals, [], asked) for each, asked in surveys))
    before = next(iter(rest), None)
    period = Period(since, end if since < end else since + timedelta(seconds=1))
    return Comparison(headlines(survey, now, measures, before), period, earlier, before)


def summary(scope: Scope, measures: Sequence[str], stacks: Sequence[str], **more: Callable[[], Any]) -> dict[str, Any]:
    """Tiles for these measures, usage over time, and the comparison. `more` are asked meanwhile, if a job ran."""
    survey = scope.survey
    whole = survey.totals([], with_details(measures))
    page = {"scope": scope, "whole": whole, "is_empty": whole.overall.is_empty}
    if whole.overall.is_empty:
        return page
    compared = [heat_map.wait_measure(survey), "Users", "EnergyKwh", "CpuEfficiency"]
    compared = [name for name in compared if name not in measures and not (name == "Users" and survey.selection.user)]
    has_period = bool(survey.selection.since)
    questions: dict[str, Callable[[], Any]] = {
        "over_time": partial(over_time, scope, stacks),
        "comparison": partial(comparison, scope, compared, measures if has_period else ()),
        **more,
    }
    answers = dict(zip(questions, side_by_side(*questions.values()), strict=True))
    before = answers["comparison"].before if has_period else None
    return page | answers | {"tiles": headlines(survey, whole, measures, before)}
