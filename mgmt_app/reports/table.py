"""A federation's usage as a report."""

from collections.abc import Sequence
from decimal import Decimal

from guacs.protocol.errors import AccessDenied, GuacsError
from guacs.protocol.selection import Selection
from guacs.protocol.usage import CountAt, Sum, Summary, Usage
from guacs.tabular.omissions import in_one_line, is_known, that_matter
from guacs.tabular.report import Layout, Report
from mgmt_app.federation.answers import Answer, Cause, Gap
from mgmt_app.federation.grouping import withheld_key
from mgmt_app.federation.sites import Federation
from mgmt_app.federation.totals import Total, Totals


def usage(
    federation: Federation, by: Sequence[str], selection: Selection, layout: Layout, count_at: CountAt = "run"
) -> Answer[Totals]:
    """The figures, with one line for what each site's leave out. With no site's answer there is no report."""
    answer = federation.summarize(by, selection, layout.measures, count_at=count_at, total=layout.total)
    if len(answer.missing_sites) == len(federation.members):
        raise GuacsError("\n".join(gap.message.replace(", and is left out", "", 1) for gap in answer.gaps))
    totals = answer.value
    if len(federation.members) == 1:
        for key in totals.by:
            if field := withheld_key(key, federation.home.history_permission()):
                raise AccessDenied(f"the field {field} is withheld from you, so usage cannot be grouped by it")
    gaps = [gap for gap in answer.gaps if not gap.sums or gap.cause is Cause.IDLE]
    overall = [_figures(totals.overall, {})]
    # A measure with a column for each currency or site has a figure if any of them has.
    in_parts = [name for name, columns in _split(totals).items() if any(is_known(overall, each) for each in columns)]
    for site, found in totals.omissions.items():
        if line := in_one_line(site, that_matter(found, overall, [*layout.named, *in_parts])):
            gaps.append(Gap(site, Cause.LACKING, line, layout.measures))
    return Answer(totals, tuple(gaps))


def report_of(totals: Totals, layout: Layout) -> Report:
    """Charges in several currencies have a column each, and so have the sites' figures that cannot be merged.

    A figure has `lacking` set wherever it may fall short.
    """
    split = _split(totals)
    groups = [_figures(total, split) for total in totals.groups]
    summary = Summary(totals.by, groups, timezone="", total=_figures(totals.overall, split))
    return Report.of(summary, layout, split)


def _split(totals: Totals) -> dict[str, list[str]]:
    parts = {name: list(sites) for name, sites in totals.overall.by_site.items()}
    if len(totals.overall.charges) > 1:
        parts["Charge"] = list(totals.overall.charges)
    return {name: [f"{name} ({part})" for part in each] for name, each in parts.items()}


def _figures(total: Total, split: dict[str, list[str]]) -> Usage:
    amounts = dict(total.sums)
    for name, parts in {**total.by_site, "Charge": total.charges}.items():
        amounts |= {f"{name} ({part})": amount for part, amount in parts.items()}
    if total.charges and "Charge" not in split:
        amounts["Charge"] = next(iter(total.charges.values()))
    sums = {name: Sum(each.value, max(each.uncounted, int(each.partial))) for name, each in amounts.items()}
    return Usage(total.keys, total.jobs, sums | {"Jobs": Sum(Decimal(total.jobs), int(total.partial))})
