"""The figures that lead the overview, a project's page and the yearly report."""

from collections.abc import Sequence
from dataclasses import replace

from guacs.protocol.errors import counted
from mgmt_app.federation.totals import Total, Totals
from mgmt_app.reports.figures import CHARGE, FAILURE_RATE, UNKNOWN
from mgmt_app.reports.survey import Survey
from mgmt_app.reports.tiles import Tile, tile
from mgmt_app.reports.timeline import is_of_whole_machines

# The lesser figures that stand under a measure's own, and their wording
_DETAILS = {
    "CoreHours": {"GpuHours": "and {} GPU-hours"},
    "Utilisation": {"InstalledCoreHours": "of {} core-hours"},
    FAILURE_RATE: {"Failed": "{} failed", "Aborted": "{} aborted"},
    "WaitP50": {"WaitP90": "90% within {}"},
    "EnergyKwh": {"CarbonKg": "{} of CO\N{SUBSCRIPT TWO}"},
    "CpuEfficiency": {"IdleCoreHours": "{} core-hours idle"},
}
USE = ("CoreHours", "Utilisation", "Jobs", FAILURE_RATE, CHARGE)


def with_details(measures: Sequence[str]) -> list[str]:
    """All that must be asked for."""
    return [name for measure in measures for name in (measure, *_DETAILS.get(measure, ()))]


def headlines(survey: Survey, totals: Totals, measures: Sequence[str], before: Totals | None = None) -> list[Tile]:
    """Of a summary with no key, or with its total."""
    tiles = []
    for measure in measures:
        each = tile(survey, totals, measure, _detail(survey, totals.overall, measure), before)
        is_share = measure == "Utilisation" and not is_of_whole_machines(survey.selection)
        tiles.append(replace(each, name="Share of all cores") if is_share else each)
    return tiles


def _detail(survey: Survey, total: Total, measure: str) -> str:
    if measure == "Jobs" and (asked := len(survey.federation.members)) > 1:
        return f"at {counted(len(survey.sites), 'site')}" + f" of {asked}" * (len(survey.sites) < asked)
    if survey.figures(total, measure) == [UNKNOWN]:
        return ""
    known = {name: words for name, words in _DETAILS.get(measure, {}).items() if total.sums[name].value}
    return ", ".join(words.format(survey.marked(total.sums[name], name)) for name, words in known.items())
