"""A report of usage as one HTML file, which needs no network and runs no script."""

from collections.abc import Sequence
from datetime import UTC, datetime, time
from decimal import Decimal

from jinja2 import Environment, PackageLoader, StrictUndefined

from guacs.protocol.measures import MEASURES
from guacs.protocol.selection import Selection
from guacs.protocol.usage import CountAt, Usage
from guacs.runtime.units import rounded
from guacs.tabular.report import Layout, figure
from mgmt_app.federation.answers import Answer, Gap
from mgmt_app.federation.sites import Federation
from mgmt_app.federation.totals import SITE_KEY
from mgmt_app.reports.table import report_of, usage

_HEADINGS = {
    "UserName": "user",
    "ProjectName": "project",
    "JobName": "job name",
    "hour-of-day": "hour of day",
    "Queue": "queue",
    "Status": "status",
}
_MEASURE_HEADINGS = {
    "CoreHours": "Core-hours",
    "CpuHours": "CPU-hours",
    "GpuHours": "GPU-hours",
    "RunningCoreHours": "Running core-hours",
}
_OUTCOMES = ("Completed", "Failed", "Aborted")
_PLACES = {"": 0, "money": 2, "ratio": 3}


def report_page(
    federation: Federation, by: Sequence[str], selection: Selection, layout: Layout, count_at: CountAt
) -> Answer[str]:
    """The grouping asked for, then usage by site and by month. Only the first is sorted and cut."""
    plain = Layout(layout.chosen, total=layout.total)
    usual = [(SITE_KEY,), ("month",)] if len(federation.members) > 1 else [("month",)]
    layouts: dict[tuple[str, ...], Layout] = {(): plain} | ({tuple(by): layout} if by else {})
    layouts |= {keys: plain for keys in usual if keys not in layouts}
    answers = [usage(federation, keys, selection, each, count_at) for keys, each in layouts.items()]
    overall, *sections = (report_of(answer.value, each) for answer, each in zip(answers, layouts.values(), strict=True))
    # Every section is a question of its own, and a site may have gone down between two of them.
    gaps: dict[object, Gap] = {}
    for gap in (gap for answer in answers for gap in answer.gaps):
        gaps.setdefault((gap.site, gap.cause, bool(gap.sums) or gap.message), gap)
    whole, currencies = overall.groups[0], list(answers[0].value.overall.charges)

    def is_worth_showing(column: str, name: str) -> bool:
        value = figure(whole, column)
        return bool(layout.chosen or value or (value is not None and not MEASURES[name].running))

    def heading(column: str, name: str) -> str:
        if name == "Charge" and currencies:
            return f"Charge, {currencies[0] if column == name else column[len('Charge (') : -1]}"
        return _MEASURE_HEADINGS.get(column, column)

    templates = Environment(
        loader=PackageLoader("mgmt_app.reports", "."), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    templates.filters |= {"figure": _figure, "share": _share}
    templates.globals |= {"heading": heading, "is_worth_showing": is_worth_showing}
    page = templates.get_template("page.html").render(
        name=federation.name,
        sites=[site for site in federation.members if all(site not in each.missing_sites for each in answers)],
        is_federation=len(federation.members) > 1,
        period=_period(selection, count_at),
        filters={name: text for name, text in selection.in_words().items() if name not in ("Since", "Until")},
        made=datetime.now(UTC),
        count_at=count_at,
        whole=whole,
        tiles={column: name for column, name in overall.measures.items() if layout.chosen or name not in _OUTCOMES},
        sections=sections,
        top=layout.top,
        sort=layout.sort,
        headings=_HEADINGS,
        bar="CoreHours" if figure(whole, "CoreHours") else "Jobs",
        gaps=list(gaps.values()),
    )
    return Answer(page, tuple(gaps.values()))


def _share(group: Usage, whole: Usage, column: str) -> float:
    return round(100 * float(figure(group, column) or 0) / float(figure(whole, column) or 1), 1)


def _figure(value: Decimal, measure: str, in_tile: bool) -> str:
    """A small amount keeps two digits, so that it never reads as 0."""
    places = _PLACES.get(MEASURES[measure].unit, 0 if in_tile else 1)
    return rounded(value) if 0 < value < Decimal(10) ** -places else f"{value:,.{places}f}"


def _period(selection: Selection, count_at: CountAt) -> str:
    bounds = (("from", selection.since), ("before", selection.until))
    parts = [
        f"{word} {bound.day} {bound:%B %Y}" + (f", {bound:%H:%M %Z}".rstrip() if bound.time() != time() else "")
        for word, bound in bounds
        if bound
    ]
    zone = f" ({selection.timezone})" if selection.timezone else ""
    what = "Usage" if count_at == "run" else "Jobs that ended"
    return f"{what} {' and '.join(parts)}{zone}" if parts else "All jobs on record"
