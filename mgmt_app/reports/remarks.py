"""What a figure leaves out, for saying beside it."""

from collections.abc import Collection
from typing import NamedTuple

from guacs.protocol.errors import counted, listed
from guacs.protocol.measures import MEASURES, Installed, with_parts
from guacs.tabular.omissions import in_one_line
from mgmt_app.federation.totals import Totals
from mgmt_app.reports.figures import CHARGE, amount_of, asked_as


class Remark(NamedTuple):
    """In a few words, and then site by site."""

    brief: str
    sentences: list[str]


def sentences_on(totals: Totals, measures: Collection[str]) -> list[str]:
    """One for each site whose figures in these measures fall short."""
    asked = set(map(asked_as, measures))
    lines = (
        in_one_line(site, [each for each in found if each.measure in asked]) for site, found in totals.omissions.items()
    )
    return [line.replace("`", "") for line in lines if line]


def remark_on(totals: Totals, measure: str) -> Remark | None:
    """Of a summary with no key, or with its total."""
    if not (sentences := sentences_on(totals, [measure])):
        return None
    asked = asked_as(measure)
    amounts = totals.overall.charges.values() if measure == CHARGE else [amount_of(totals.overall, measure)]
    uncounted = max((each.uncounted for each in amounts if each.value is not None), default=0)
    withholding = [
        site
        for site, found in totals.omissions.items()
        if any(each.withheld for each in found if each.measure == asked)
    ]
    if withholding:
        brief = f"data withheld by {listed(withholding)}"
    elif any(isinstance(MEASURES[name].rule, Installed) for name in with_parts([asked])) and not uncounted:
        brief = "a cluster's size is not set"
    elif all(each.value is None for each in amounts):
        brief = "not in the records"
    else:
        # Each currency counts only its own sites' runs.
        brief = f"{counted(uncounted, 'job') if uncounted and len(amounts) == 1 else 'some jobs'} not counted"
    return Remark(brief, sentences)
