"""Breakdowns as Plotly figures: bars for what piles up, and lines for what does not."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from mgmt_app.reports import steps
from mgmt_app.reports.breakdown import Breakdown, Cell, Layer, Name, is_ordered, stacks
from mgmt_app.reports.burn_down import BurnDown
from mgmt_app.reports.figures import UNKNOWN, capitalised, key_heading, name_of, unit_of, worded
from mgmt_app.reports.timeline import Timeline
from mgmt_app.web.charts import COLOURS, Chart, label

# Where a bar leads, from its place on the axis and its cell
Link = Callable[[Name, Cell], str | None]

_LINE, _OTHERS = "#7c879c", "rgba(140,151,172,0.55)"
_HEIGHT, _ROW_HEIGHT = 290, 25
_FEWEST_PLACES = 6


def chart_of(figures: Breakdown, link: Link, notes: Sequence[str], colours: Mapping[str, str] = {}) -> Chart | None:
    """`colours` are those that some layers always have."""
    if figures.is_empty:
        return None
    layers = [layer for layer in figures.layers if layer.cells]
    names = [name_of(figures.axis, each) for each in figures.along]
    scale, suffix = _scale(figures.measure, max(cell.value for layer in layers for cell in layer.cells.values()))
    is_upright = is_ordered(figures.axis)
    is_line = figures.axis in steps.STEPS and not stacks(figures.measure, figures.key)
    traces = []
    for place, layer in enumerate(layers):
        cells = [layer.cells.get(each) for each in figures.along]
        values = [cell and cell.value / scale for cell in cells]
        colour = (
            _OTHERS if figures.key and not layer.name else colours.get(layer.name or "", COLOURS[place % len(COLOURS)])
        )
        trace: dict[str, Any] = {"name": label(layer.label), "type": "bar", "marker": {"color": colour}}
        trace["hovertext"] = [
            cell and f"{label(name)}: {label(cell.text)}" for name, cell in zip(names, cells, strict=True)
        ]
        trace["hovertemplate"] = "%{hovertext}" + "<extra></extra>" * (not figures.key)
        trace["meta"] = {"links": [cell and link(each, cell) for each, cell in zip(figures.along, cells, strict=True)]}
        if is_line:
            trace |= {"type": "scatter", "mode": "lines+markers", "marker": {"color": colour, "size": 5}}
        lying = {"x": values, "y": list(range(len(names))), "orientation": "h"}
        traces.append(trace | ({"x": names, "y": values} if is_upright else lying))
    layout = _upright(names, suffix) if is_upright else _lying(names, suffix, has_legend=bool(figures.key))
    layout |= {"hovermode": "closest", "showlegend": bool(figures.key)}
    columns = [capitalised(key_heading(figures.axis)), *(layer.label for layer in layers)]
    figure = {"data": traces, "layout": layout}
    return Chart(figures.title, figure, columns, _rows(figures, layers), left_out=[*figures.notes, *notes])


def timeline_chart(timeline: Timeline, link: Callable[[str], str], colours: Mapping[str, str]) -> Chart | None:
    """`link` gives the page of one step. What is installed is a line over the bars."""
    used = timeline.used
    if timeline.running:
        used = replace(used, layers=[*used.layers, Layer(None, "Still running", timeline.running)])
    links = {each: link(each or "") for each in used.along}
    if not (chart := chart_of(used, lambda place, _: links[place], timeline.notes, colours)):
        return None
    traces, layers = chart.figure["data"], [layer for layer in used.layers if layer.cells]
    for trace, layer in zip(traces, layers, strict=True):
        trace["hovertext"] = _texts(layer.cells, used.along)
    if timeline.running:
        traces[-1]["marker"] |= {"opacity": 0.45}
    if installed := timeline.installed:
        full = {
            place: cell._replace(text=f"{cell.text}, {timeline.utilisation[place].text} used")
            for place, cell in installed.items()
            if place in timeline.utilisation
        }
        traces.append(
            {
                "name": "Installed",
                "x": traces[0]["x"],
                "y": [installed[each].value if each in installed else None for each in used.along],
                "mode": "lines" if len(installed) == len(used.along) > 1 else "lines+markers",
                "line": {"color": _LINE, "width": 2, "shape": "hvh"},
                "hovertext": _texts(installed | full, used.along),
                "hovertemplate": "%{hovertext}",
            }
        )
        traces.append(_shares(timeline, layers, traces[0]["x"]))
        layers += [Layer(None, "Installed", installed), Layer(None, "Utilisation", timeline.utilisation)]
    chart.figure["layout"]["hovermode"] = "x unified"
    columns = [chart.columns[0], *(layer.label for layer in layers)]
    by_name = {name_of(used.axis, each): address for each, address in links.items()}
    return replace(chart, columns=columns, rows=_rows(used, layers), links=by_name)


def _shares(timeline: Timeline, layers: Sequence[Layer], names: list[str]) -> dict[str, Any]:
    """Utilisation, written on top of each bar."""
    along, shares = timeline.used.along, timeline.utilisation
    return {
        "name": "Utilisation",
        "mode": "text",
        "x": names,
        "y": [sum(layer.cells[each].value for layer in layers if each in layer.cells) for each in along],
        "text": [f"{shares[each].value:.0%}" if each in shares else "" for each in along],
        "textposition": "top center",
        "textfont": {"size": 11},
        "cliponaxis": False,
        "hoverinfo": "skip",
        "showlegend": False,
    }


def burn_down_chart(title: str, grants: BurnDown) -> Chart:
    lines = (
        ("Left", grants.left, {"color": COLOURS[0], "width": 2.5}),
        ("At the recent pace", grants.forecast, {"color": "#e0483e", "width": 2, "dash": "dot"}),
        ("At an even pace", grants.even, {"color": _LINE, "width": 1.5, "dash": "dash"}),
    )
    traces = [
        {
            "name": name,
            "x": [steps.written(moment) for moment in points],
            "y": list(points.values()),
            "mode": "lines",
            "line": line,
            "hovertext": [label(worded(each, grants.measure, grants.currency)) for each in points.values()],
            "hovertemplate": "%{x|%-d %b %Y}: %{hovertext}",
        }
        for name, points, line in lines
        if points
    ]
    layout = {"xaxis": {"type": "date"}, "showlegend": True, "hovermode": "closest", "meta": {"height": 240}}
    rows = [[f"{at:%Y-%m-%d %H:%M}", worded(left, grants.measure, grants.currency)] for at, left in grants.left.items()]
    return Chart(title, {"data": traces, "layout": layout}, ["Time", "Left"], rows)


def _upright(names: list[str], suffix: str) -> dict[str, Any]:
    # One or two bars would fill the whole card.
    spare = max(_FEWEST_PLACES - len(names), 0) / 2 + 0.5
    axis = {"type": "category", "categoryarray": names, "range": [-spare, len(names) - 1 + spare]}
    meta = {"height": _HEIGHT, "labelLength": max(map(len, names))}
    return {"xaxis": axis, "yaxis": {"ticksuffix": suffix}, "meta": meta}


def _lying(names: list[str], suffix: str, *, has_legend: bool) -> dict[str, Any]:
    # By their places, since two names may be cut to the same label
    axis = {"tickvals": list(range(len(names))), "ticktext": list(map(label, names)), "showgrid": False}
    return {
        "yaxis": axis | {"range": [len(names) - 0.5, -0.5]},
        "xaxis": {"ticksuffix": suffix, "showgrid": True, "showline": False, "rangemode": "tozero"},
        "meta": {"height": 44 + _ROW_HEIGHT * (len(names) + 2 * has_legend)},
    }


def _scale(measure: str, largest: float) -> tuple[float, str]:
    if unit_of(measure) == "seconds":
        return (3600, " h") if largest > 7200 else (60, " min") if largest > 120 else (1, " s")
    return (0.01, "%") if unit_of(measure) == "ratio" else (1, "")


def _texts(cells: Mapping[Name, Cell], along: Sequence[Name]) -> list[str | None]:
    return [label(cells[each].text) if each in cells else None for each in along]


def _rows(figures: Breakdown, layers: Sequence[Layer]) -> list[list[str]]:
    return [
        [name_of(figures.axis, each), *(layer.cells[each].text if each in layer.cells else UNKNOWN for layer in layers)]
        for each in figures.along
        if any(each in layer.cells for layer in layers)
    ]
