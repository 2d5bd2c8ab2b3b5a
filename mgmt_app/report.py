"""A report of usage as rows, for the terminal or a spreadsheet."""

from collections.abc import Sequence
from decimal import Decimal

from guacs.protocol.errors import AccessDenied, GuacsError
from guacs.protocol.selection import Selection
from guacs.protocol.usage import field_of_key
from mgmt_app.answers import Answer, Gap
from mgmt_app.federation import Federation
from mgmt_app.totals import SITE_KEY, Total, Totals

COUNTS = ("Completed", "Failed", "Aborted")
HOURS = ("CoreHours", "CpuHours", "GpuHours")


def usage(federation: Federation, by: Sequence[str], selection: Selection) -> Answer[Totals]:
    """The sums, with the gaps that touch a report. With no site's answer there is no report."""
    answer = federation.summarize(by, selection)
    if len(answer.missing_sites) == len(federation.members):
        raise GuacsError("\n".join(gap.message.replace(", and is left out", "", 1) for gap in answer.gaps))
    if len(federation.members) == 1:
        permission = federation.home.history_permission()
        for field in (field_of_key(key) for key in answer.value.by if key != SITE_KEY):
            if field not in permission.fields:
                raise AccessDenied(f"the field {field} is withheld from you, so usage cannot be grouped by it")
    gaps: list[Gap] = answer.gaps_in([*COUNTS, *HOURS, "Charge"])
    return Answer(answer.value, tuple(gaps))


def table(totals: Totals, *, rounded: bool) -> tuple[list[str], list[list[object]]]:
    """Where the sites charge in several currencies, each has a column of its own."""
    currencies = list(totals.overall.charges)
    charges = [f"Charge ({currency})" for currency in currencies] if len(currencies) > 1 else ["Charge"]

    def row(total: Total) -> list[object]:
        hours = [total.sums[name].value for name in HOURS]
        amounts = [total.charges[each].value if each in total.charges else None for each in currencies] or [None]
        counts = [total.sums[name].value for name in COUNTS]
        return [*total.keys, total.jobs, *counts, *(map(_brief, hours) if rounded else hours), *amounts]

    return [*totals.by, "Jobs", *COUNTS, *HOURS, *charges], list(map(row, totals.groups))


def _brief(hours: Decimal | None) -> Decimal | None:
    return round(hours, 2) if hours and hours >= 1 else hours
