"""Merge the sums of several sites, keeping track of what each sum leaves out."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import NamedTuple

from guacs.protocol import keys as site_keys
from guacs.protocol.disclosure import Permission
from guacs.protocol.errors import InvalidValue, quoted, suggestion
from guacs.protocol.keys import HOST_KEY
from guacs.protocol.measures import DEFAULT_MEASURES, MEASURES
from guacs.protocol.usage import Summary, Usage
from mgmt_app.federation.answers import Cause, Gap, listed

SITE_KEY = "site"
KEYS = (SITE_KEY, *site_keys.KEYS)
SUMS = {name: MEASURES[name].needs for name in DEFAULT_MEASURES}
_CHARGE, _USER, _GRID_ID = "Charge", "UserName", "GridId"


class Person(NamedTuple):
    """Across sites a person is their GridId, else the site and UserName."""

    grid_id: str | None = None
    site: str | None = None
    user: str | None = None

    def __str__(self) -> str:
        return self.grid_id or f"{self.user} ({self.site})"


@dataclass(frozen=True)
class Amount:
    """A sum, or None where no job counts in it. `uncounted` jobs lack its field, or their site withholds it.

    It is `partial` if any job is uncounted, a site is missing, or row rules may hide jobs.
    """

    value: Decimal | None
    uncounted: int = 0
    partial: bool = False


@dataclass(frozen=True)
class Total:
    """One group. A key is None for the jobs that lack it, or whose site withholds it.

    `sums` has every name of `guacs.protocol.usage.SUMS` but Charge. `charges` has an amount for each currency, and is
    empty where no job has a charge that we may see. `partial` says that even the count of jobs may fall short.
    """

    keys: tuple[str | None, ...]
    jobs: int
    sums: dict[str, Amount]
    charges: dict[str, Amount]
    partial: bool = False
    person: Person | None = None


@dataclass(frozen=True)
class Totals:
    """`groups` are in the order of their keys. Grouped by host, `overall` counts a job once for each of its hosts."""

    by: tuple[str, ...]
    groups: list[Total]
    overall: Total


class SiteSummary(NamedTuple):
    site: str
    permission: Permission
    summary: Summary

    @property
    def currency(self) -> str:
        # Two sites that name no currency may well not share one.
        return self.summary.currency or f"units of {self.site}"


_Part = tuple[SiteSummary, Usage]


def field_of_key(key: str) -> str:
    return site_keys.KEYS[key].fields[-1]


def key_named(name: str) -> str:
    if name.strip().lower() == SITE_KEY:
        return SITE_KEY
    try:
        return site_keys.key_named(name)
    except InvalidValue:
        choices = ("user", "project", *KEYS)
        raise InvalidValue(f"{quoted(name)} is not a key to group by; {suggestion(name, choices)}") from None


class Grouping:
    """Keys as one site is asked for them, and as the merged answer has them."""

    def __init__(self, by: Sequence[str], several_sites: bool) -> None:
        self.by = tuple(map(key_named, by))
        if len(set(self.by)) < len(self.by):
            raise InvalidValue(f"a key to group by is given twice in {', '.join(self.by)}")
        # A login or a host name means something only at its own site.
        self._across_sites = several_sites and SITE_KEY not in self.by
        self._by_person = self._across_sites and _USER in self.by

    def keys_for(self, permission: Permission) -> list[str]:
        wanted = dict.fromkeys((*self.by, _GRID_ID) if self._by_person else self.by)
        return [key for key in wanted if key != SITE_KEY and field_of_key(key) in permission.fields]

    def merge(self, answers: Sequence[SiteSummary], site_missing: bool) -> Totals:
        partial = site_missing or any(answer.permission.row_rules for answer in answers)
        everything = [(answer, group) for answer in answers for group in answer.summary.groups]
        parts: defaultdict[tuple[tuple[str | None, ...], Person | None], list[_Part]] = defaultdict(list)
        for answer, group in everything:
            parts[self._merged_keys(answer, group)].append((answer, group))
        groups = [
            _total(keys, each, each[0][0].permission.row_rules if SITE_KEY in self.by else partial, person)
            for (keys, person), each in parts.items()
        ]
        groups.sort(key=lambda total: [key or "" for key in total.keys])
        return Totals(self.by, groups, _total((), everything, partial, None))

    def gaps(self, answer: SiteSummary) -> Iterator[Gap]:
        site, permission = answer.site, answer.permission
        asked = self.keys_for(permission)
        for key in self.by:
            if key not in (SITE_KEY, *asked) and not (key == _USER and self._by_person and _GRID_ID in asked):
                message = f"{site} withholds {field_of_key(key)}, so its jobs are in the group with no name."
                yield Gap(site, Cause.WITHHELD, message)
        if self._by_person and _USER in asked and _GRID_ID not in asked:
            yield Gap(site, Cause.WITHHELD, f"{site} withholds GridId, so its users are not matched with other sites'.")
        if masked := [field for field in map(field_of_key, asked) if field in permission.pseudonyms]:
            yield Gap(site, Cause.PSEUDONYMS, f"{site} shows {listed(masked)} under pseudonyms of its own.")
        yield from _gaps_in_sums(answer)

    def _merged_keys(self, answer: SiteSummary, group: Usage) -> tuple[tuple[str | None, ...], Person | None]:
        values = dict(zip(answer.summary.by, group.keys, strict=True)) | {SITE_KEY: answer.site}
        person = None
        if self._by_person and (values.get(_GRID_ID) or values.get(_USER)):
            person = Person(values[_GRID_ID]) if values.get(_GRID_ID) else Person(None, answer.site, values[_USER])
            values[_USER] = str(person)
        if self._across_sites and values.get(HOST_KEY):
            values[HOST_KEY] = f"{values[HOST_KEY]} ({answer.site})"
        return tuple(values.get(key) for key in self.by), person


def _total(keys: tuple[str | None, ...], parts: list[_Part], partial: bool, person: Person | None) -> Total:
    # The zeros of a site with no jobs must not turn another site's unknown into 0.
    parts = [(answer, group) for answer, group in parts if group.jobs] or parts
    groups = [group for _, group in parts]
    sums = {name: _amount(name, groups, partial) for name in SUMS if name != _CHARGE}
    by_currency = defaultdict(list)
    for answer, group in parts:
        by_currency[answer.currency].append(group)
    # Charges that are withheld or lacking leave every currency in doubt.
    doubted = _amount(_CHARGE, groups, partial).partial
    amounts = {currency: _amount(_CHARGE, by_currency[currency], doubted) for currency in sorted(by_currency)}
    charges = {currency: amount for currency, amount in amounts.items() if amount.value is not None}
    return Total(keys, sum(group.jobs for group in groups), sums, charges, partial, person)


def _amount(name: str, groups: list[Usage], partial: bool) -> Amount:
    value, uncounted = None, 0
    for group in groups:
        given = group.sums.get(name)
        uncounted += given.lacking if given else group.jobs
        if given and given.value is not None:
            value = given.value if value is None else value + given.value
    return Amount(value, uncounted, partial or uncounted > 0)


def _gaps_in_sums(answer: SiteSummary) -> Iterator[Gap]:
    site, groups = answer.site, answer.summary.groups
    jobs = sum(group.jobs for group in groups)
    names_by_needs = defaultdict(list)
    for name, needs in SUMS.items():
        names_by_needs[needs].append(name)
    for needs, names in names_by_needs.items():
        what = "CPU efficiency" if "MeasuredCpuHours" in names else listed(names)
        if withheld := [field for field in needs if field not in answer.permission.fields]:
            message = f"{site} withholds {listed(withheld)}, so its jobs are not counted in {what}."
            yield Gap(site, Cause.WITHHELD, message, tuple(names))
        elif lacking := _amount(names[0], groups, False).uncounted:
            # A parallel job is in the group of each of its hosts, so those groups give no count of jobs.
            share = "Some jobs" if HOST_KEY in answer.summary.by else f"{lacking:,} of the {jobs:,} jobs"
            message = f"{share} at {site} lack {listed(needs, 'or')}, and are not counted in {what}."
            if lacking == jobs:
                together = " together" if len(needs) > 1 else ""
                message = f"No job at {site} has {listed(needs)}{together}, so none is counted in {what}."
            yield Gap(site, Cause.LACKING, message, tuple(names))
