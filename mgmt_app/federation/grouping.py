"""A question about usage as each site is asked it, and its keys as the merged answer has them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from guacs.protocol import keys as site_keys
from guacs.protocol.client import Client
from guacs.protocol.disclosure import Permission
from guacs.protocol.errors import GuacsError, InvalidValue, ServiceFault, listed
from guacs.protocol.keys import HOST_KEY, KEYS, TIME_KEYS
from guacs.protocol.measures import MEASURES, Distinct, Installed, Spread, measure_named, with_parts
from guacs.protocol.selection import Selection
from guacs.protocol.usage import CountAt, Summary, Usage
from mgmt_app.federation.answers import Cause, Gap
from mgmt_app.federation.totals import SITE_KEY, Person

USER, GRID_ID = "UserName", "GridId"
# How a site refuses a key or a filter that its release lacks. Ours were checked before they were sent.
_UNKNOWN_TO_SITE = (" is not a key to group by", " is not a filter of Selection")

Keys = tuple[str | None, ...]


@dataclass(frozen=True)
class SiteSummary:
    """`named` has, for each distinct count that can be merged, the same groups split by the names that it counts."""

    site: str
    permission: Permission
    summary: Summary
    named: dict[str, Summary]

    @property
    def currency(self) -> str:
        # Two sites that name no currency may well not share one.
        return self.summary.currency or f"units of {self.site}"


def keys_named(names: Sequence[str]) -> tuple[str, ...]:
    keys = tuple(
        SITE_KEY if name.strip().lower() == SITE_KEY else site_keys.key_named(name, [SITE_KEY]) for name in names
    )
    if len(set(keys)) < len(keys):
        raise InvalidValue(f"a key to group by is given twice in {', '.join(keys)}")
    return keys


def withheld_key(key: str, permission: Permission) -> str | None:
    """The field that would be needed."""
    return None if key == SITE_KEY or KEYS[key].is_shown_by(permission.fields) else KEYS[key].fields[-1]


class Grouping:
    def __init__(
        self,
        by: Sequence[str],
        selection: Selection,
        measures: Sequence[str],
        count_at: CountAt,
        *,
        total: bool,
        several_sites: bool,
    ) -> None:
        self.by, self.measures = keys_named(by), tuple(map(measure_named, measures))
        self.parts = with_parts(["Jobs", *self.measures])
        self._selection, self._count_at, self._several_sites = selection, count_at, several_sites
        self._rules = [MEASURES[name].rule for name in self.parts]
        # What a site has installed counts also in the groups in which it ran nothing.
        self._total = total or any(isinstance(rule, Installed) for rule in self._rules)
        # A login or a host name means something only at its own site.
        self.across_sites = several_sites and SITE_KEY not in self.by
        self._by_person = self.across_sites and USER in self.by

    def ask(self, site: str, client: Client, permission: Permission) -> SiteSummary:
        keys = self._keys_for(permission)
        summary = self._summary(client, keys, self.parts, total=self._total)
        if not keys:
            summary = replace(summary, total=summary.groups[0])
        elif self._total and not summary.total:  # release 0.1.0 gives none
            summary = replace(summary, total=self._summary(client, [], self.parts).groups[0])
        named = {}
        for name, rule in zip(self.parts, self._rules, strict=True):
            is_merged = self.across_sites or (self._several_sites and self._total)
            if isinstance(rule, Distinct) and is_merged and rule.field != "ExecHost":  # which is a list, and no name
                fields = [USER, GRID_ID] if rule.field == USER else [rule.field]
                if all(each in permission.fields and each not in permission.pseudonyms for each in fields):
                    named[name] = self._summary(client, list(dict.fromkeys([*keys, *fields])), [name])
        return SiteSummary(site, permission, summary, named)

    def merged_keys(self, site: str, summary: Summary, group: Usage) -> tuple[Keys, Person | None]:
        values = dict(zip(summary.by, group.keys, strict=True)) | {SITE_KEY: site}
        person = None
        if self._by_person and (values.get(GRID_ID) or values.get(USER)):
            person = Person(values[GRID_ID]) if values.get(GRID_ID) else Person(None, site, values[USER])
            values[USER] = str(person)
        if self.across_sites and values.get(HOST_KEY):
            values[HOST_KEY] = f"{values[HOST_KEY]} ({site})"
        return tuple(values.get(key) for key in self.by), person

    def hides(self, key: str, permission: Permission) -> bool:
        """Whether a site's runs cannot join the other sites' under this key. A host is its own site's alone."""
        plain = set(permission.fields) - set(permission.pseudonyms)
        return key != HOST_KEY and not KEYS[GRID_ID if key == USER else key].is_shown_by(plain)

    def gaps(self, answers: Sequence[SiteSummary]) -> Iterator[Gap]:
        """Those in the keys and the periods."""
        bounds = [bound for bound in (self._selection.since, self._selection.until) if bound]
        by_time = not set(self.by).isdisjoint(TIME_KEYS)
        spread = any(isinstance(rule, Spread) for rule in self._rules)
        for answer in answers:
            yield from self._gaps_in_keys(answer.site, answer.permission)
            if answer.summary.count_at != self._count_at and spread and (by_time or bounds):
                message = (
                    f"{answer.site} runs an older release, which counts each run wholly when it ends and not while it "
                    f"ran{'; `guacs report --count-at end` counts every site that way' if answers[1:] else ''}."
                )
                yield Gap(answer.site, Cause.OLDER_RELEASE, message)
        is_local = any(not bound.tzinfo for bound in bounds)
        if len({each.summary.timezone for each in answers}) > 1 and (is_local or by_time):
            zones = listed(f"{each.site} in {each.summary.timezone}" for each in answers)
            yield Gap(None, Cause.TIME_ZONES, f"Each site counts days in its own time zone: {zones}.")

    def _summary(self, client: Client, keys: Sequence[str], measures: Sequence[str], *, total: bool = False) -> Summary:
        try:
            return client.summarize(keys, self._selection, measures=measures, count_at=self._count_at, total=total)
        except (InvalidValue, ServiceFault) as error:
            for words in _UNKNOWN_TO_SITE:
                name, found, _ = str(error).partition(words)
                if found:
                    what = "a repeated filter" if "Repeats" in name else name
                    raise GuacsError(f"it runs an older release, which does not know {what}") from None
            raise

    def _keys_for(self, permission: Permission) -> list[str]:
        wanted = dict.fromkeys((*self.by, GRID_ID) if self._by_person else self.by)
        return [key for key in wanted if key != SITE_KEY and not withheld_key(key, permission)]

    def _gaps_in_keys(self, site: str, permission: Permission) -> Iterator[Gap]:
        asked = self._keys_for(permission)
        for key in self.by:
            if (field := withheld_key(key, permission)) and not (key == USER and self._by_person and GRID_ID in asked):
                yield Gap(site, Cause.WITHHELD, f"{site} withholds {field}, so its jobs are in the group with no name.")
        if self._by_person and USER in asked and GRID_ID not in asked:
            yield Gap(site, Cause.WITHHELD, f"{site} withholds GridId, so its users are not matched with other sites'.")
        fields = dict.fromkeys(field for key in asked for field in KEYS[key].fields)
        if masked := [field for field in fields if field in permission.pseudonyms]:
            yield Gap(site, Cause.PSEUDONYMS, f"{site} shows {listed(masked)} under pseudonyms of its own.")
