"""A breakdown as a table whose cells are shaded by their figures."""

from dataclasses import dataclass

from guacs.protocol.keys import SIZE_KEY
from mgmt_app.reports.breakdown import Breakdown, Cell, by_two_keys
from mgmt_app.reports.figures import capitalised, key_heading, name_of, unit_of
from mgmt_app.reports.survey import Survey

MOST_ROWS = 12
_SHADES = 6
# Durations have shades of their own, so that a quiet cluster looks quiet.
_SECONDS = (60, 600, 3600, 6 * 3600, 24 * 3600)


@dataclass(frozen=True)
class HeatMap:
    """A row's cells each come with their shade."""

    title: str
    by: tuple[str, str]
    corner: str
    columns: list[str]
    rows: list[tuple[str, list[tuple[Cell, int] | None]]]
    notes: list[str]
    is_of_time: bool


def heat_map(figures: Breakdown, notes: list[str]) -> HeatMap | None:
    """Its rows are the layers, and its columns the groups of the axis."""
    if figures.is_empty or not figures.key:
        return None
    along = [each for each in figures.along if any(each in layer.cells for layer in figures.layers)]
    values = [layer.cells[each].value for each in along for layer in figures.layers if each in layer.cells]
    least, spread, is_of_time = min(values), max(values) - min(values), unit_of(figures.measure) == "seconds"

    def shaded(cell: Cell) -> tuple[Cell, int]:
        if is_of_time:
            return cell, sum(cell.value >= each for each in _SECONDS)
        return cell, min(int(_SHADES * (cell.value - least) / (spread or 1)), _SHADES - 1)

    rows = [
        (layer.label, [shaded(layer.cells[each]) if each in layer.cells else None for each in along])
        for layer in figures.layers
        if layer.cells
    ]
    corner, columns = capitalised(key_heading(figures.key)), [name_of(figures.axis, each) for each in along]
    return HeatMap(
        figures.title, (figures.axis, figures.key), corner, columns, rows, [*figures.notes, *notes], is_of_time
    )


def wait_measure(survey: Survey) -> str:
    """The median, unless it would have to be merged across sites."""
    return "WaitP50" if len(survey.sites) == 1 else "WaitMean"


def waits(survey: Survey, measure: str) -> HeatMap | None:
    survey = survey.apart()
    return heat_map(by_two_keys(survey, SIZE_KEY, "Queue", measure, most=MOST_ROWS), survey.notes)
