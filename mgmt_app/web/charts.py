"""Plotly figures as plain JSON, each with the same figures as a table."""

import html
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, tzinfo
from typing import Any

from guacs.protocol.series import Point, combined
from mgmt_app.web import periods
from mgmt_app.web.wording import moment, number

COLOURS = ("#3b6fe0", "#17a79a", "#f0a12b", "#9466dd", "#e06396", "#4fb3e8", "#8aa630", "#b9774a")
GREY = "#98a2b3"
STATUS_COLOURS = {"completed": "#1f9d6b", "failed": "#e0483e", "aborted": "#f0a12b", "unknown": GREY}
_LONGEST_LABEL = 32

Values = Mapping[str, float | None]
Wording = Callable[[float | None], str]


@dataclass(frozen=True)
class Chart:
    """`links` gives the page that a row, and its bar, leads to."""

    title: str
    figure: dict[str, Any]
    columns: Sequence[str]
    rows: Sequence[Sequence[str]]
    note: str = ""
    links: Mapping[str, str] = field(default_factory=dict)


def label(text: str) -> str:
    """Plotly reads tags and entities in any text that it draws."""
    short = text if len(text) <= _LONGEST_LABEL else f"{text[: _LONGEST_LABEL - 1]}\N{HORIZONTAL ELLIPSIS}"
    return html.escape(short, quote=False)


def colours_of(names: Iterable[str]) -> dict[str, str]:
    return {name: COLOURS[place % len(COLOURS)] for place, name in enumerate(names)}


def over_time(
    title: str,
    series: Mapping[str, Values],
    colours: Mapping[str, str],
    *,
    note: str = "",
    link: Callable[[str], str] | None = None,
    lines_in: str | None = None,
    spelt: Wording = number,
) -> Chart | None:
    """Values by day or month, as stacked bars, or as lines with the unit `lines_in`. None where there is no value."""
    series = {name: values for name, values in series.items() if any(each is not None for each in values.values())}
    if not series:
        return None
    steps = periods.filled(step for values in series.values() for step in values)
    by_month = len(steps[0]) == len("2026-03")
    links = {step: link(step) for step in steps} if link else {}
    traces = _traces(steps, series, colours, spelt, as_lines=lines_in is not None)
    traces = [trace | {"meta": {"links": list(links.values())}} for trace in traces]
    axis: dict[str, Any] = {"type": "date", "tickformat": "%b %Y" if by_month else "%-d %b"}
    axis["hoverformat"] = "%B %Y" if by_month else "%A %-d %B %Y"
    if len(steps) <= 6:
        axis["tickvals"] = steps
    layout = {"xaxis": axis, "yaxis": {"ticksuffix": lines_in or ""}}
    columns = ["Month" if by_month else "Day", *series]
    return Chart(title, {"data": traces, "layout": layout}, columns, _rows(steps, series, spelt), note, links)


def by_hour_of_day(title: str, series: Mapping[str, Values], colours: Mapping[str, str], note: str) -> Chart:
    hours = [f"{hour:02}:00" for hour in range(24)]
    series = {name: {hour: values.get(hour[:2], 0) for hour in hours} for name, values in series.items()}
    layout = {"xaxis": {"type": "category", "tickvals": hours[::4]}}
    figure = {"data": _traces(hours, series, colours, number, as_lines=False), "layout": layout}
    return Chart(title, figure, ["Hour", *series], _rows(hours, series, number), note)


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
    layout = {"hovermode": "closest", "margin": {"l": 2, "r": 2, "t": 8, "b": 12}}
    return Chart(title, {"data": [sankey], "layout": layout}, ["Consumer", *givers], rows, note)


def samples(
    title: str, series: Mapping[str, Sequence[Point]], unit: str, zone: tzinfo, *, note: str = "", steps: bool = False
) -> Chart:
    """A line breaks where samples are missing, so that a gap never reads as idleness."""
    scale, suffix = _scale(unit, max(point.maximum for points in series.values() for point in points))
    traces, rows = [], []
    for (name, points), colour in zip(series.items(), colours_of(series).values(), strict=True):
        times: list[str] = []
        values: list[float | None] = []
        for earlier, point in zip([None, *points], points, strict=False):
            if earlier and point.first - earlier.last > 2 * point.covered / point.samples + 1:
                times.append(times[-1])
                values.append(None)
            times.append(moment(datetime.fromtimestamp(point.last, UTC), zone))
            values.append(round(point.mean / scale, 4))
        line = {"color": colour, "width": 1.8, "shape": "vh" if steps else "linear"}
        mode = "lines+markers" if len(points) < 20 or None in values else "lines"
        traces.append({"name": label(name), "x": times, "y": values, "mode": mode, "line": line, "marker": {"size": 3}})
        whole = combined(points)
        figures = (whole.mean, whole.deviation, whole.minimum, whole.maximum, points[-1].mean)
        rows.append([name, *(number(each / scale) + suffix for each in figures), number(whole.samples)])
    layout = {"xaxis": {"type": "date"}, "yaxis": {"ticksuffix": suffix, "hoverformat": ",.3~r"}, "showlegend": True}
    columns = ["Series", "Mean", "Deviation", "Least", "Most", "Latest", "Samples"]
    return Chart(title, {"data": traces, "layout": layout}, columns, rows, note)


def _scale(unit: str, largest: float) -> tuple[float, str]:
    if not unit.startswith("B"):
        return 1, unit if unit == "%" else ""
    power = min(int(largest).bit_length() // 11, 4)
    return 1024**power, f" {('', 'Ki', 'Mi', 'Gi', 'Ti')[power]}{unit}"


def _traces(
    steps: Sequence[str], series: Mapping[str, Values], colours: Mapping[str, str], spelt: Wording, *, as_lines: bool
) -> list[dict[str, Any]]:
    look = {"mode": "lines+markers", "line": {"width": 2}} if as_lines else {"type": "bar"}
    return [
        {
            "name": label(name),
            "x": steps,
            "y": [values.get(step) for step in steps],
            "hovertext": [label(spelt(values.get(step))) for step in steps],
            "hovertemplate": "%{hovertext}",
            "marker": {"color": colours[name], **({"size": 4} if as_lines else {})},
            **look,
        }
        for name, values in series.items()
    ]


def _rows(steps: Sequence[str], series: Mapping[str, Values], spelt: Wording) -> list[list[str]]:
    return [
        [step, *(spelt(values.get(step)) for values in series.values())]
        for step in steps
        if any(step in values for values in series.values())
    ]


def _faint(colour: str) -> str:
    red, green, blue = bytes.fromhex(colour[1:])
    return f"rgba({red},{green},{blue},0.28)"
