"""Plotly figures as plain JSON, each with the same figures as a table."""

import html
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import tzinfo
from typing import Any

from guacs.protocol.record import Record
from guacs.protocol.series import Series, combined
from guacs.runtime.units import quantity
from mgmt_app.analysis.charts import line_of
from mgmt_app.federation.sites import SiteRecord
from mgmt_app.reports.figures import UNKNOWN, duration, number
from mgmt_app.web import periods
from mgmt_app.web.wording import moment

COLOURS = ("#3b6fe0", "#17a79a", "#f0a12b", "#9466dd", "#e06396", "#4fb3e8", "#8aa630", "#b9774a")
GREY = "#98a2b3"
STATUS_COLOURS = {"completed": "#1f9d6b", "failed": "#e0483e", "aborted": "#f0a12b", "unknown": GREY}
_STATUS_SYMBOLS = {"failed": "x", "aborted": "diamond"}
_MAX_LABEL = 32
_DATE_FORMATS = {
    "year": {"tickformat": "%Y", "hoverformat": "%Y"},
    "month": {"tickformat": "%b %Y", "hoverformat": "%B %Y"},
    "day": {"tickformat": "%-d %b", "hoverformat": "%A %-d %B %Y"},
}

Values = Mapping[str, float | None]


@dataclass(frozen=True)
class Chart:
    """`links` gives the page that a row, and its bar, leads to."""

    title: str
    figure: dict[str, Any]
    columns: Sequence[str]
    rows: Sequence[Sequence[str]]
    note: str = ""
    links: Mapping[str, str] = field(default_factory=dict)
    left_out: Sequence[str] = ()


def label(text: str) -> str:
    """Plotly reads tags and entities in any text that it draws."""
    short = text if len(text) <= _MAX_LABEL else f"{text[: _MAX_LABEL - 1]}\N{HORIZONTAL ELLIPSIS}"
    return html.escape(short, quote=False)


def colours_of(names: Iterable[str]) -> dict[str, str]:
    return {name: COLOURS[place % len(COLOURS)] for place, name in enumerate(names)}


def over_time(title: str, series: Mapping[str, Values], colours: Mapping[str, str], *, note: str = "") -> Chart | None:
    """Values by day, month or year, as stacked bars. None if there is no value."""
    series = {name: series[name] for name in colours if any(each is not None for each in series.get(name, {}).values())}
    if not series:
        return None
    steps = periods.filled(step for values in series.values() for step in values)
    unit = periods.step_of(steps[0])
    traces = [
        {
            "name": label(name),
            "type": "bar",
            "x": steps,
            "y": [values.get(step) for step in steps],
            "hovertext": [number(values.get(step)) for step in steps],
            "hovertemplate": "%{hovertext}",
            "marker": {"color": colours[name]},
        }
        for name, values in series.items()
    ]
    axis: dict[str, Any] = {"type": "date", **_DATE_FORMATS[unit]}
    axis |= {"tickvals": steps} if len(steps) <= 6 else {"nticks": 7}
    rows = [
        [step, *(number(values.get(step)) for values in series.values())]
        for step in steps
        if any(step in values for values in series.values())
    ]
    figure = {"data": traces, "layout": {"xaxis": axis, "showlegend": len(colours) > 1}}
    return Chart(title, figure, [unit.title(), *series], rows, note)


def flows(title: str, amounts: Mapping[tuple[str, str], float], colours: Mapping[str, str], note: str) -> Chart:
    """From each giver on the left to each taker on the right."""
    givers = list(dict.fromkeys(giver for giver, _ in amounts))
    takers = list(dict.fromkeys(taker for _, taker in amounts))
    sankey = {
        "type": "sankey",
        "arrangement": "fixed",
        "valueformat": ",.4~r",
        "textfont": {"shadow": "none"},
        "node": {
            "label": [label(name) for name in (*givers, *takers)],
            "color": [*(colours[name] for name in givers), *(GREY for _ in takers)],
            "pad": 14,
            "thickness": 12,
            "line": {"width": 0},
            "hovertemplate": "%{label}: %{value}<extra></extra>",
        },
        "link": {
            "source": [givers.index(giver) for giver, _ in amounts],
            "target": [len(givers) + takers.index(taker) for _, taker in amounts],
            "value": list(amounts.values()),
            "color": [_faint(colours[giver]) for giver, _ in amounts],
            "hovertemplate": "%{source.label} to %{target.label}: %{value}<extra></extra>",
        },
    }
    rows = [[taker, *(number(amounts.get((giver, taker))) for giver in givers)] for taker in takers]
    layout = {"hovermode": "closest", "margin": {"l": 2, "r": 2, "t": 8, "b": 12}, "meta": {"height": 290}}
    return Chart(title, {"data": [sankey], "layout": layout}, ["Consumer", *givers], rows, note)


def samples(
    title: str, series: Mapping[str, Series], unit: str, zone: tzinfo, *, note: str = "", steps: bool = False
) -> Chart:
    """A line breaks where samples are missing, so that a gap never reads as idleness."""
    scale, suffix = _scale(unit, max(point.maximum for each in series.values() for point in each.points))
    traces, rows = [], []
    for (name, each), colour in zip(series.items(), colours_of(series).values(), strict=True):
        line, whole = line_of(each), combined(each.points)
        traces.append(
            {
                "name": label(name),
                "x": [moment(time, zone) for time in line.times],
                "y": [mean and round(mean / scale, 4) for mean in line.means],
                "mode": "lines+markers",
                "line": {"color": colour, "width": 1.8, "shape": "hv" if steps else "linear"},
                "marker": {"size": [4 * alone for alone in _alone(line.means)], "opacity": 1, "line": {"width": 0}},
            }
        )
        figures = (whole.mean, whole.deviation, whole.minimum, whole.maximum, each.points[-1].mean)
        rows.append([name, *(quantity(figure, unit) for figure in figures), number(whole.samples)])
    layout = {"xaxis": {"type": "date", "nticks": 6}, "yaxis": {"ticksuffix": suffix, "hoverformat": ",.3~r"}}
    columns = ["Series", "Mean", "Deviation", "Least", "Most", "Latest", "Samples"]
    return Chart(title, {"data": traces, "layout": layout | {"showlegend": True}}, columns, rows, note)


def run_times(runs: Sequence[SiteRecord], zone: tzinfo, link: Callable[[str, Record], str]) -> Chart | None:
    """A dot for each run that has a WallTime, in the colour of its outcome."""
    timed = [run for run in runs if run.record.wall_time is not None]
    if not timed:
        return None
    longest = max(job.wall_time or 0 for _, job in timed)
    scale, suffix = (3600, " h") if longest > 7200 else (60, " min") if longest > 120 else (1, " s")
    traces = [
        {
            "name": status,
            "mode": "markers",
            "x": [moment(job.end_time, zone) for _, job in alike],
            "y": [(job.wall_time or 0) / scale for _, job in alike],
            "hovertext": [
                f"{label(job.job_id or '')} at {label(site)}: {duration(job.wall_time)}" for site, job in alike
            ],
            "hoverinfo": "text",
            "marker": {"color": colour, "size": 7, "opacity": 0.75, "symbol": _STATUS_SYMBOLS.get(status, "circle")},
            "meta": {"links": [link(*run) for run in alike]},
        }
        for status, colour in STATUS_COLOURS.items()
        if (alike := [run for run in timed if (run.record.status or "unknown") == status])
    ]
    layout = {"xaxis": {"type": "date"}, "yaxis": {"ticksuffix": suffix}, "hovermode": "closest", "showlegend": True}
    rows = [
        [job.job_id or "", site, moment(job.end_time, zone), duration(job.wall_time), job.status or UNKNOWN]
        for site, job in timed
    ]
    columns = ["Job", "Site", "Ended", "Run time", "Status"]
    return Chart("Run times", {"data": traces, "layout": layout}, columns, rows, "Choose a dot to open its job")


def _alone(values: list[float | None]) -> list[bool]:
    """A value between two gaps has no line, so it needs a dot."""
    padded = [None, *values, None]
    return [before is None and after is None for before, after in zip(padded, padded[2:], strict=False)]


def _scale(unit: str, largest: float) -> tuple[float, str]:
    if not unit.startswith("B"):
        return 1, unit if unit == "%" else ""
    power = min(int(largest).bit_length() // 11, 4)
    return 1024**power, f" {('', 'Ki', 'Mi', 'Gi', 'Ti')[power]}{unit}"


def _faint(colour: str) -> str:
    red, green, blue = bytes.fromhex(colour[1:])
    return f"rgba({red},{green},{blue},0.28)"
