"""The several questions about one selection that make up a page, and what their answers leave out."""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import replace
from typing import Any

from guacs.protocol.selection import Selection
from guacs.tabular.omissions import in_one_line
from mgmt_app.federation.answers import Answer, Cause, Gap
from mgmt_app.federation.sites import Federation
from mgmt_app.federation.totals import Amount, Total, Totals
from mgmt_app.reports import steps
from mgmt_app.reports.figures import AT_LEAST, CHARGE, UNKNOWN, amount_of, asked_as, can_fall_short, worded

# For the steps that release 0.1.0 does not know
_COARSER = {"hour": "day", "week": "month", "quarter": "year"}


class Survey:
    """A site that fails one question is left out of the later ones. Safe to share between threads.

    `on_loss` hears of all the sites lost so far, and must raise if none is left. `is_personal` is for a page that is
    about what policy lets one person see, so that row rules mark no figure.
    """

    def __init__(
        self,
        federation: Federation,
        selection: Selection,
        on_loss: Callable[[Answer[None]], object],
        *,
        is_personal: bool = False,
    ) -> None:
        self.federation, self.selection, self.is_personal = federation, selection, is_personal
        self._on_loss = on_loss
        self._lost: dict[str | None, Gap] = {}
        self._limited: set[str | None] = set()
        self._notes: dict[str, None] = {}
        self._is_apart = False

    def narrowed(self, **filters: Any) -> "Survey":
        other = copy(self)
        other.selection = replace(self.selection, **filters)
        return other

    def apart(self) -> "Survey":
        """For one chart or table. It has `notes` of its own, and a question that a site cannot take is one."""
        other = copy(self)
        other._notes, other._is_apart = {}, True
        return other

    @property
    def sites(self) -> list[str]:
        """Those that have answered every question."""
        return [name for name in self.federation.members if name not in self._lost]

    @property
    def lost(self) -> list[Gap]:
        return list(self._lost.values())

    @property
    def limited_sites(self) -> list[str]:
        """Those whose row rules may hide jobs."""
        return [name for name in self.sites if name in self._limited]

    @property
    def answering(self) -> Federation:
        return self.federation.only(*self.sites)

    @property
    def notes(self) -> list[str]:
        """On the keys and the periods that were asked for."""
        return list(self._notes)

    def totals(self, by: Sequence[str], measures: Sequence[str], *, total: bool = False) -> Totals:
        asked = list(dict.fromkeys(map(asked_as, measures)))
        answer = self.answering.summarize(by, self.selection, asked, total=total)
        # How a site groups its jobs changes nothing if it gives none of the figures.
        silent = {
            site: in_one_line(site, found)
            for site, found in answer.value.omissions.items()
            if {each.measure for each in found if each.withheld} == set(asked)
        }
        self._notes |= dict.fromkeys(silent.values())
        for gap in answer.gaps:
            if gap.loses_site and not (self._is_apart and gap.cause is Cause.FAILED):
                self._lost[gap.site] = gap
            elif gap.cause is Cause.ROW_RULES:
                self._limited.add(gap.site)
            elif (not gap.sums or gap.cause is Cause.IDLE) and gap.site not in silent:
                self._notes[gap.message] = None
        if self._lost:
            self._on_loss(Answer(None, tuple(self.lost)))
        return answer.value

    def over_time(self, measures: Sequence[str]) -> Totals:
        """By the finest step that leaves the selected runs' period readable."""
        step, tried = "month", {}
        if (since := self.selection.since) and (until := self.selection.until):
            step = steps.step_for(until.replace(tzinfo=None) - since.replace(tzinfo=None))
        while step not in tried:
            totals = tried[step] = self.apart().totals([step], measures)
            if step in _COARSER and len(totals.omissions) < len(self.sites):
                return self.totals([_COARSER[step]], measures)
            if labels := [total.keys[0] for total in totals.groups if total.keys[0]]:
                step = steps.step_for(steps.bounds(step, max(labels))[1] - steps.bounds(step, min(labels))[0])
        return tried[step]

    def is_short(self, amount: Amount) -> bool:
        return bool(self._lost) or (amount.partial and (amount.uncounted > 0 or not self.is_personal))

    def figures(self, total: Total, measure: str) -> list[str]:
        """One, or else one for each currency, or for each site where theirs cannot be merged."""
        if measure == CHARGE:
            return [self.marked(each, measure, currency) for currency, each in total.charges.items()] or [UNKNOWN]
        amount = amount_of(total, measure)
        if amount.value is None and (sites := total.by_site.get(measure)):
            known = {site: each for site, each in sites.items() if each.value}
            return [f"{worded(each.value, measure)} at {site}" for site, each in known.items()] or [UNKNOWN]
        return [self.marked(amount, measure)]

    def marked(self, amount: Amount, measure: str, currency: str | None = None) -> str:
        is_short = amount.value is not None and can_fall_short(measure) and self.is_short(amount)
        return AT_LEAST * is_short + worded(amount.value, measure, currency)
