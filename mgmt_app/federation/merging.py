"""Merge the sites' figures, each by its measure's rule."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from decimal import Decimal
from functools import cached_property

from guacs.protocol.keys import CLUSTER_KEY, KEYS, TIME_KEYS
from guacs.protocol.measures import MEASURES, Distinct, Installed, Percentile, Ratio, with_parts
from guacs.protocol.usage import Sum, Usage
from guacs.tabular.omissions import in_one_line, omissions
from mgmt_app.federation.answers import Cause, Gap
from mgmt_app.federation.grouping import GRID_ID, USER, Grouping, Keys, SiteSummary
from mgmt_app.federation.totals import SITE_KEY, Amount, Person, Total, Totals

_CHARGE = "Charge"
_MACHINE_KEYS = (CLUSTER_KEY, *KEYS[CLUSTER_KEY].fields)

_Part = tuple[SiteSummary, Usage]
# A group's keys and its person, or None for all the groups together
_Place = tuple[Keys, Person | None] | None


class Merge:
    def __init__(self, grouping: Grouping, answers: Sequence[SiteSummary], *, site_missing: bool) -> None:
        self._grouping, self._answers = grouping, answers
        self._partial = site_missing or any(answer.permission.row_rules for answer in answers)
        self._names = [name for name in grouping.parts if name not in ("Jobs", _CHARGE)]
        self._matched = [name for name in self._names if answers and all(name in each.named for each in answers)]
        self._by_site = [
            name
            for name in self._names
            if isinstance(MEASURES[name].rule, Percentile | Distinct) and name not in self._matched
            if grouping.across_sites
        ]
        # What is installed depends on these keys alone.
        self._size_keys = [key for key in grouping.by if key in (*TIME_KEYS, *_MACHINE_KEYS)]
        self._idle: dict[str, set[str]] = defaultdict(set)
        self.totals = self._totals()

    def gaps(self) -> Iterator[Gap]:
        """Those in single measures."""
        for site, found in self.totals.omissions.items():
            by_reason = defaultdict(list)
            for each in found:
                by_reason[each.withheld, each.runs].append(each)
            for alike in by_reason.values():
                cause = Cause.WITHHELD if alike[0].withheld else Cause.LACKING
                yield Gap(site, cause, in_one_line(site, alike), tuple(each.measure for each in alike))
        for site, sizes in self._idle.items():
            message = (
                f"{site} ran nothing in some periods and so gave no size for them. "
                "Those have no utilisation across the sites; group by site to get the others'."
            )
            touched = tuple(name for name in self._grouping.measures if sizes.intersection(with_parts([name])))
            yield Gap(site, Cause.IDLE, message, touched)

    def _totals(self) -> Totals:
        by, answers = self._grouping.by, self._answers
        parts = defaultdict[tuple[Keys, Person | None], list[_Part]](list)
        for answer in answers:
            for group in answer.summary.groups:
                parts[self._grouping.merged_keys(answer.site, answer.summary, group)].append((answer, group))
        groups = [
            self._total(place, each, each[0][0].permission.row_rules if SITE_KEY in by else self._may_lack(place[0]))
            for place, each in parts.items()
        ]
        ranks = [KEYS[key].rank if key in KEYS else str for key in by]
        groups.sort(key=lambda total: [rank(key) for rank, key in zip(ranks, total.keys, strict=True)])
        everything = [
            (answer, group)
            for answer in answers
            for group in ([answer.summary.total] if answer.summary.total else answer.summary.groups)
        ]
        left_out = {
            each.site: omissions(each.summary, self._grouping.measures, each.permission.fields) for each in answers
        }
        return Totals(by, groups, self._total(None, everything, self._partial), left_out)

    def _may_lack(self, keys: Keys) -> bool:
        return self._partial or any(keys[place] is not None for place in self._hidden_keys)

    @cached_property
    def _hidden_keys(self) -> set[int]:
        """The places of the keys that some site hides. Any named group may be short of that site's runs."""
        busy = [each for each in self._answers if any(group.jobs or group.keys for group in each.summary.groups)]
        by = self._grouping.by if self._grouping.across_sites else ()
        return {place for place, key in enumerate(by) for each in busy if self._grouping.hides(key, each.permission)}

    def _total(self, place: _Place, parts: list[_Part], partial: bool) -> Total:
        keys, person = place or ((), None)
        groups, sums = [group for _, group in parts], dict[str, Amount]()
        for name in self._names:
            rule = MEASURES[name].rule
            if isinstance(rule, Installed):
                sums[name] = self._installed(name, place, parts, partial)
            elif isinstance(rule, Ratio):
                sums[name] = _ratio(rule, sums, groups, partial)
            elif name in self._matched and (self._grouping.across_sites or not place):
                lacking = sum(group.sums[name].lacking for group in groups if name in group.sums)
                count = len(self._distinct[name].get(place, ()))
                sums[name] = Amount(Decimal(count) if count or not lacking else None, lacking, partial or lacking > 0)
            elif isinstance(rule, Percentile | Distinct):
                sums[name] = _unmerged(name, groups, partial)
            else:
                sums[name] = _added(name, groups, partial)
        by_site = {
            name: {
                each.site: _unmerged(name, [group for of, group in parts if of is each], each.permission.row_rules)
                for each in self._answers
            }
            for name in self._by_site
        }
        charges = _charges(parts, partial) if _CHARGE in self._grouping.parts else {}
        return Total(keys, sum(group.jobs for group in groups), sums, charges, by_site, partial, person)

    @cached_property
    def _distinct(self) -> dict[str, dict[_Place, set[object]]]:
        """The people or projects in each group."""
        found = {name: defaultdict[_Place, set[object]](set) for name in self._matched}
        for name, places in found.items():
            for answer in self._answers:
                summary, rows = answer.named[name], defaultdict[_Place, list[dict[str, str | None]]](list)
                for group in summary.groups:
                    for place in (self._grouping.merged_keys(answer.site, summary, group), None):
                        rows[place].append(dict(zip(summary.by, group.keys, strict=True)))
                rule = MEASURES[name].rule
                assert isinstance(rule, Distinct)
                for place, each in rows.items():
                    names = _people(answer.site, each) if rule.field == USER else (row[rule.field] for row in each)
                    places[place].update(filter(None, names))
        return dict(found)

    def _installed(self, name: str, place: _Place, parts: list[_Part], partial: bool) -> Amount:
        """Each site counts once, busy in this group or not. One of unknown size leaves the whole unknown."""
        sizes: list[Sum | None] = []
        for answer in self._answers:
            if own := [group.sums.get(name) for of, group in parts if of is answer]:
                sizes.append(next((each for each in own if each is None or each.lacking), own[0]))
            elif place and self._grouping.across_sites:
                sizes.append(self._size_elsewhere(name, answer, place[0]))
        lacking = sum(each.lacking for each in sizes if each)
        values = [each.value for each in sizes if each and each.value is not None]
        is_known = values and not lacking and None not in sizes
        return Amount(sum(values, Decimal(0)) if is_known else None, lacking, partial or not is_known)

    def _size_elsewhere(self, name: str, answer: SiteSummary, keys: Keys) -> Sum | None:
        """Of a site that has no run in the group."""
        whole = answer.summary.total.sums.get(name) if answer.summary.total else None
        if not self._size_keys:
            return whole
        values = dict(zip(self._grouping.by, keys, strict=True))
        if size := self._sizes.get((answer.site, name, tuple(map(values.get, self._size_keys)))):
            return size
        if whole == Sum(None) or not set(self._size_keys).isdisjoint(_MACHINE_KEYS):
            return Sum(None)
        if whole and not whole.lacking:
            self._idle[answer.site].add(name)
        return None

    @cached_property
    def _sizes(self) -> dict[tuple[str, str, Keys], Sum]:
        sizes: dict[tuple[str, str, Keys], Sum] = {}
        names = [name for name in self._names if isinstance(MEASURES[name].rule, Installed)]
        for answer in self._answers:
            for group in answer.summary.groups:
                keys = tuple(map(dict(zip(answer.summary.by, group.keys, strict=True)).get, self._size_keys))
                for name in names:
                    if name in group.sums and (group.sums[name].lacking or (answer.site, name, keys) not in sizes):
                        sizes[answer.site, name, keys] = group.sums[name]
        return sizes


def _added(name: str, groups: list[Usage], partial: bool) -> Amount:
    value, uncounted, has_jobs, is_short = None, 0, False, False
    for group in groups:
        given = group.sums.get(name)
        if given is None:
            uncounted += 0 if MEASURES[name].running else group.jobs
            is_short |= bool(group.jobs or group.keys) or MEASURES[name].running
            continue
        uncounted += given.lacking
        if given.value is not None:
            value, has_jobs = given.value + (value or 0), has_jobs or group.jobs > 0
    is_short |= uncounted > 0
    # The zeros of a site with no jobs must not turn another site's unknown into 0.
    return Amount(None if is_short and not value and not has_jobs else value, uncounted, partial or is_short)


def _ratio(rule: Ratio, sums: dict[str, Amount], groups: list[Usage], partial: bool) -> Amount:
    # A site that gives only one side is in neither.
    able = [group for group in groups if rule.below in group.sums]
    sides = {name: _added(name, able, partial) for name in rule.above} | {rule.below: sums[rule.below]}
    ratio = rule.of({name: Sum(each.value, each.uncounted) for name, each in sides.items()})
    return Amount(ratio.value, ratio.lacking, any(each.partial for each in sides.values()))


def _unmerged(name: str, groups: list[Usage], partial: bool) -> Amount:
    """A percentile or a distinct count holds only if one of the groups has all the runs."""
    given = [group.sums.get(name) for group in groups if group.jobs or any(group.sums.get(name, ()))]
    given = given or [group.sums.get(name) for group in groups[:1]]
    if len(given) != 1 or given[0] is None:
        return Amount(None)
    return Amount(given[0].value, given[0].lacking, partial or given[0].lacking > 0)


def _charges(parts: list[_Part], partial: bool) -> dict[str, Amount]:
    by_currency = defaultdict(list)
    for answer, group in parts:
        by_currency[answer.currency].append(group)
    # Charges that are withheld or lacking leave every currency in doubt.
    doubted = _added(_CHARGE, [group for _, group in parts], partial).partial
    amounts = {currency: _added(_CHARGE, by_currency[currency], doubted) for currency in sorted(by_currency)}
    has_jobs = {currency for currency, groups in by_currency.items() if any(group.jobs for group in groups)}
    return {
        currency: amount
        for currency, amount in amounts.items()
        if amount.value or (amount.value is not None and (currency in has_jobs or not has_jobs))
    }


def _people(site: str, rows: Sequence[dict[str, str | None]]) -> set[Person]:
    """A login is someone of its own only if none of its runs has a GridId."""
    matched = {row[USER] for row in rows if row[GRID_ID]}
    people = {Person(row[GRID_ID]) for row in rows if row[GRID_ID]}
    return people | {Person(None, site, row[USER]) for row in rows if row[USER] and row[USER] not in matched}
