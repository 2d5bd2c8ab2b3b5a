"""A report of usage as rows, for the terminal or a spreadsheet."""

from collections.abc import Sequence
from decimal import Decimal

from guacs.protocol.errors import AccessDenied, GuacsError
from guacs.protocol.selection import Selection
from mgmt_app.federation.answers import Answer
from mgmt_app.federation.sites import Federation
from mgmt_app.federation.totals import SITE_KEY, Totals, field_of_key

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
    return Answer(answer.value, tuple(answer.gaps_in([*COUNTS, *HOURS, "Charge"])))


def table(totals: Totals, *, for_people: bool) -> tuple[list[str], list[tuple[object, ...]]]:
    """Where the sites charge in several currencies, each has a column of its own."""
    groups, currencies = totals.groups, list(totals.overall.charges)
    amounts = {name: [total.sums[name].value for total in groups] for name in HOURS}
    for currency in currencies or [""]:
        name = f"Charge ({currency})" if len(currencies) > 1 else "Charge"
        amounts[name] = [total.charges[currency].value if currency in total.charges else None for total in groups]
    columns = [_aligned(name, values) if for_people else values for name, values in amounts.items()]
    rows = [
        (*total.keys, total.jobs, *(total.sums[name].value for name in COUNTS), *figures)
        for total, *figures in zip(groups, *columns, strict=True)
    ]
    return [*totals.by, "Jobs", *COUNTS, *amounts], rows


def _aligned(name: str, values: list[Decimal | None]) -> list[str]:
    """Two decimal places, or all six where the whole column is small. What is not 0 never shows as 0."""
    places = 6 if 0 < max(filter(None, values), default=0) < 1 else 2
    texts = [
        "-" if value is None else "<0.01" if value and not round(value, places) else f"{value:.{places}f}"
        for value in values
    ]
    width = max(map(len, [name, *texts]))
    return [text.rjust(width) for text in texts]
