"""Core-hours over time in layers, beside what was installed."""

from dataclasses import dataclass, replace

from guacs.protocol.keys import UNIT_KEY
from guacs.protocol.selection import Selection, choices
from mgmt_app.federation.totals import Totals
from mgmt_app.reports.breakdown import Breakdown, Cell, Name, by_one_key, by_two_keys, unit_below
from mgmt_app.reports.survey import Survey

MOST_LAYERS = 7
_SIZE = ("InstalledCoreHours", "Utilisation", "RunningCoreHours")
_BROKEN_LINE = "Where the installed size is not drawn, a site ran nothing or a cluster's size is not set."


@dataclass(frozen=True)
class Timeline:
    """`used` is in jobs where no core-hours are known. The other cells are by the same steps, and may be few."""

    used: Breakdown
    running: dict[Name, Cell]
    installed: dict[Name, Cell]
    utilisation: dict[Name, Cell]
    notes: list[str]


def is_of_whole_machines(selection: Selection) -> bool:
    """Otherwise what is installed would dwarf what was used."""
    return not set(selection.in_words()) - {"Since", "Until", "Cluster", "Source"}


def timeline(survey: Survey, key: str, step: str | None = None) -> Timeline | None:
    survey = survey.apart()
    measures = ["CoreHours", *(_SIZE if is_of_whole_machines(survey.selection) else ())]
    whole = survey.apart().totals([step], measures) if step else survey.over_time(measures)
    if not whole.groups:
        return None
    measure = "CoreHours" if whole.overall.sums["CoreHours"].value else "Jobs"
    rename = unit_below(next(iter(choices(survey.selection.unit)), None)) if key == UNIT_KEY else lambda name: name
    used = by_two_keys(survey, whole.by[0], key, measure, most=MOST_LAYERS, rename=rename)
    used = replace(used, layers=[each for each in used.layers if any(cell.value for cell in each.cells.values())])
    if measure == "Jobs" or len(measures) == 1:
        return Timeline(used, {}, {}, {}, [*used.notes, *survey.notes])
    installed, utilisation, running = (_cells(survey, whole, name) for name in _SIZE)
    # A step in which runs have only begun has no finished usage.
    used = replace(used, along=by_one_key(survey, whole, measure).along)
    running = {place: cell for place, cell in running.items() if cell.value}
    broken = [_BROKEN_LINE] if 0 < len(installed) < len(used.along) else []
    return Timeline(used, running, installed, utilisation, [*used.notes, *survey.notes, *broken])


def _cells(survey: Survey, whole: Totals, measure: str) -> dict[Name, Cell]:
    return by_one_key(survey, whole, measure).layers[0].cells
