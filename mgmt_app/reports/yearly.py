"""A year's report as one HTML file, which needs no network, runs no script, and prints."""

import math
from dataclasses import dataclass
from datetime import datetime

from jinja2 import Environment, PackageLoader, StrictUndefined

from guacs.protocol.errors import listed
from guacs.protocol.keys import CLUSTER_KEY, UNIT_KEY
from mgmt_app.federation.totals import SITE_KEY
from mgmt_app.reports import heat_map, steps
from mgmt_app.reports.figures import CHARGE, FAILURE_RATE, UNKNOWN, number
from mgmt_app.reports.headlines import headlines, with_details
from mgmt_app.reports.ranking import USUAL_COLUMNS, Ranking, largest, ranking
from mgmt_app.reports.survey import Survey
from mgmt_app.reports.tiles import Period, period_before
from mgmt_app.reports.timeline import Timeline, timeline

_MOST_ROWS = 25
_GRID_LINES = 6
_GREY = 8


@dataclass(frozen=True)
class _Bars:
    """Heights are shares of the chart's. A month's blocks are each a colour's number, a bottom and a height."""

    months: list[tuple[str, list[tuple[int, float, float]], float | None]]
    legend: list[tuple[int, str]]
    grid: list[tuple[float, str]]


def yearly_report(survey: Survey, year: int, data: Period) -> str:
    """`data` is the time that the records span."""
    since, until = (datetime.fromisoformat(f"{each:04}-01-01") for each in (year, year + 1))
    survey, earlier = survey.narrowed(since=since, until=until), period_before(since, until, data)
    wait = heat_map.wait_measure(survey)
    by_month = ["CoreHours", "Utilisation", "Jobs", "Users", wait, "EnergyKwh", CHARGE]
    monthly = survey.totals(["month"], by_month)
    if months := [steps.bounds("month", total.keys[0] or "") for total in monthly.groups]:
        # The months before the records begin, and after they end, were not idle.
        since, until = months[0][0] if since < data.since else since, months[-1][1] if data.until < until else until
        survey = survey.narrowed(since=since, until=until)
    measures = ["CoreHours", "Utilisation", "Jobs", "Users", wait, FAILURE_RATE, "EnergyKwh", CHARGE]
    whole = survey.totals([], with_details(measures))
    before = earlier and survey.narrowed(**earlier._asdict()).totals([], measures)
    machines = SITE_KEY if len(survey.federation.members) > 1 else CLUSTER_KEY
    tables = {
        key: largest(survey, key, columns, _MOST_ROWS)
        for key, columns in (
            (UNIT_KEY, USUAL_COLUMNS),
            ("ProjectName", USUAL_COLUMNS),
            (machines, ("CoreHours", "Utilisation", "Jobs", "Users", "EnergyKwh", "CarbonKg", CHARGE)),
            ("Queue", USUAL_COLUMNS),
        )
    }
    layers = next((key for key in (UNIT_KEY, "ProjectName") if _tells(tables[key])), "Queue")
    used = timeline(survey, layers, "month")
    waits = heat_map.waits(survey, wait)
    templates = Environment(
        loader=PackageLoader("mgmt_app.reports", "."), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    templates.filters["listed"] = listed
    return templates.get_template("yearly.html").render(
        survey=survey,
        year=year,
        covered=Period(since, data.until if since < data.until < until else until),
        earlier=earlier,
        filters={name: text for name, text in survey.selection.in_words().items() if name not in ("Since", "Until")},
        is_empty=whole.overall.is_empty,
        tiles=[each for each in headlines(survey, whole, measures, before) if each.figures != [UNKNOWN]],
        used=used,
        bars=used and _bars(used, year),
        months=ranking(survey, monthly, by_month, monthly.groups),
        tables=list(filter(_tells, tables.values())),
        waits=waits,
    )


def _tells(table: Ranking) -> bool:
    """One group has only the total to show."""
    return table.groups > 1


def _bars(used: Timeline, year: int) -> _Bars:
    months = [f"{year:04}-{month:02}" for month in range(1, 13)]
    layers = [layer.cells for layer in used.used.layers]
    legend = [(place if layer.name else _GREY, layer.label) for place, layer in enumerate(used.used.layers)]
    piles = [sum(cells[month].value for cells in layers if month in cells) for month in months]
    tallest = max([*piles, *(cell.value for cell in used.installed.values())]) or 1
    power = 10.0 ** math.floor(math.log10(tallest / _GRID_LINES))
    gap = next(each * power for each in (1, 2, 2.5, 5, 10) if each * power * _GRID_LINES >= tallest)
    lines = math.ceil(tallest / gap)
    top, drawn = gap * lines, []
    for month in months:
        blocks, bottom = [], 0.0
        for (colour, _), cells in zip(legend, layers, strict=True):
            if month in cells:
                blocks.append((colour, bottom, cells[month].value / top))
                bottom += cells[month].value / top
        installed = used.installed[month].value / top if month in used.installed else None
        drawn.append((f"{steps.bounds('month', month)[0]:%b}", blocks, installed))
    grid = [(line / lines, number(line * gap)) for line in range(lines + 1)]
    return _Bars(drawn, legend, grid)
