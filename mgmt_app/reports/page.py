"""A report of usage as one HTML file, which needs no network and runs no script."""

from collections.abc import Sequence
from datetime import UTC, datetime, time
from decimal import Decimal

from jinja2 import Environment, PackageLoader, StrictUndefined

from guacs.protocol.selection import Selection
from mgmt_app.federation.answers import Answer, Gap
from mgmt_app.federation.sites import Federation
from mgmt_app.federation.totals import SITE_KEY, Total
from mgmt_app.reports.table import COUNTS, HOURS, usage

_HEADINGS = {
    "UserName": "user",
    "ProjectName": "project",
    "JobName": "job name",
    "hour-of-day": "hour of day",
    "Queue": "queue",
    "Status": "status",
}
_SUM_HEADINGS = dict(zip((*COUNTS, *HOURS), (*COUNTS, "Core-hours", "CPU-hours", "GPU-hours"), strict=True))


def report_page(federation: Federation, by: Sequence[str], selection: Selection) -> Answer[str]:
    """The grouping asked for, then usage by site and by month."""
    usual = [(SITE_KEY,), ("month",)] if len(federation.members) > 1 else [("month",)]
    answers = [usage(federation, keys, selection) for keys in dict.fromkeys([tuple(by), *usual]) if keys]
    overall = usage(federation, (), selection)
    # Every section is a question of its own, and a site may have gone down between two of them.
    gaps: dict[object, Gap] = {}
    for gap in (gap for answer in (overall, *answers) for gap in answer.gaps):
        gaps.setdefault((gap.site, gap.cause, gap.sums or gap.message), gap)
    whole = overall.value.overall
    templates = Environment(
        loader=PackageLoader("mgmt_app.reports", "."), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    templates.filters["figure"] = _figure
    page = templates.get_template("page.html").render(
        name=federation.name,
        sites=list(federation.members),
        period=_period(selection),
        filters=selection.equalities | ({"Host": selection.host} if selection.host else {}),
        made=datetime.now(UTC),
        overall=whole,
        sums={name: heading for name, heading in _SUM_HEADINGS.items() if whole.sums[name].value is not None},
        sections=[answer.value for answer in answers],
        headings=_HEADINGS,
        bar=_core_hours if whole.sums["CoreHours"].value else _jobs,
        bar_heading="Share of core-hours" if whole.sums["CoreHours"].value else "Share of jobs",
        gaps=list(gaps.values()),
    )
    return Answer(page, tuple(gaps.values()))


def _core_hours(total: Total) -> float:
    return float(total.sums["CoreHours"].value or 0)


def _jobs(total: Total) -> float:
    return total.jobs


def _figure(value: Decimal | int, places: int = 0) -> str:
    """A small amount keeps two digits, so that it never reads as 0."""
    return f"{float(value):.2g}" if 0 < value < Decimal(10) ** -places else f"{value:,.{places}f}"


def _period(selection: Selection) -> str:
    bounds = (("from", selection.since), ("before", selection.until))
    parts = [
        f"{word} {bound.day} {bound:%B %Y}" + (f", {bound:%H:%M %Z}".rstrip() if bound.time() != time() else "")
        for word, bound in bounds
        if bound
    ]
    zone = f" ({selection.timezone})" if selection.timezone else ""
    return f"Jobs that ended {' and '.join(parts)}{zone}" if parts else "All jobs on record"
