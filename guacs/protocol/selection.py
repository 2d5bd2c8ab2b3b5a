"""The filters that every reading of the history shares."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from guacs.protocol.errors import InvalidValue, quoted

FIELD_OF_FILTER = {
    "job": "JobId",
    "name": "JobName",
    "user": "UserName",
    "grid_id": "GridId",
    "project": "ProjectName",
    "queue": "Queue",
    "status": "Status",
    "source": "Source",
    "command": "Command",
}
MAX_CHOICES = 500  # in all of a selection's filters
# One value, or any of several
Filter = str | tuple[str, ...] | None

_YEAR_OR_MONTH = re.compile(r"(\d{4})(-\d\d)?")


@dataclass(frozen=True, kw_only=True)
class Selection:
    """The runs that meet every filter given.

    `since` (inclusive) and `until` (exclusive) bound a record's EndTime, and clip usage. Where they have no zone they
    are in `timezone`, else in the site's zone. `host` is any one of ExecHost. `cluster` is Cluster, else Source. `unit`
    takes in the units below it. `where` is an XPath predicate on a record, with `g` bound.
    """

    job: Filter = None
    name: Filter = None
    user: Filter = None
    grid_id: Filter = None
    project: Filter = None
    queue: Filter = None
    status: Filter = None
    source: Filter = None
    command: Filter = None
    host: Filter = None
    cluster: Filter = None
    unit: Filter = None
    since: datetime | None = None
    until: datetime | None = None
    timezone: str | None = None
    where: str | None = None

    @property
    def equalities(self) -> dict[str, tuple[str, ...]]:
        """The values that each filtered field may have."""
        values = {name: choices(getattr(self, attribute)) for attribute, name in FIELD_OF_FILTER.items()}
        return {name: value for name, value in values.items() if value}

    def in_words(self) -> dict[str, str]:
        """The filters that are set, for people."""
        named = {name: getattr(self, name.lower()) for name in ("Host", "Cluster", "Unit")}
        words = {name: " or ".join(choices(value)) for name, value in (self.equalities | named).items()}
        words |= {"Since": str(self.since or ""), "Until": str(self.until or ""), "Where": self.where or ""}
        return {name: text for name, text in words.items() if text}

    def zone(self, default: ZoneInfo) -> ZoneInfo:
        return zone_named(self.timezone) if self.timezone else default

    def period(self, default: ZoneInfo) -> tuple[datetime | None, datetime | None]:
        """`since` and `until` in UTC."""
        zone = self.zone(default)
        since, until = (
            bound and (bound if bound.tzinfo else bound.replace(tzinfo=zone)).astimezone(UTC)
            for bound in (self.since, self.until)
        )
        if since and until and since > until:
            raise InvalidValue(f"the period is empty: since ({self.since}) is after until ({self.until})")
        return since, until


EVERYTHING = Selection()


def choices(value: Filter) -> tuple[str, ...]:
    return () if value is None else (value,) if isinstance(value, str) else tuple(value)


def any_of(predicates: Sequence[str]) -> str | None:
    """Repeated XPath predicates, as one."""
    if not all(map(str.strip, predicates)):
        raise InvalidValue("it is empty")
    return " or ".join(f"({each})" for each in predicates) if predicates[1:] else next(iter(predicates), None)


def zone_named(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise InvalidValue(f"{quoted(name)} is not a time zone; use a name such as America/Sao_Paulo or UTC") from None


def parse_bound(text: str) -> datetime:
    """The start of a year, month or day, or a time. It has a zone only if the text has."""
    text = text.strip()
    short = _YEAR_OR_MONTH.fullmatch(text)
    try:
        bound = datetime.fromisoformat(f"{short[1]}{short[2] or '-01'}-01" if short else text)
    except ValueError:
        raise InvalidValue(f"{quoted(text)} is not a date such as 2026, 2026-03-31 or 2026-03-31T14:00") from None
    if not 1 < bound.year < 9999:
        raise InvalidValue(f"{quoted(text)} is outside the years 2 to 9998")
    return bound
