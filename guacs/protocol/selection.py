"""The filters that every reading of the history shares."""

import re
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
_YEAR_OR_MONTH = re.compile(r"(\d{4})(-\d\d)?")


@dataclass(frozen=True, kw_only=True)
class Selection:
    """The runs that meet every filter given.

    `since` (inclusive) and `until` (exclusive) bound EndTime. Where they have no zone they are in `timezone`, else in
    the site's zone. `host` is any one of ExecHost. `where` is an XPath predicate on a record, with `g` bound.
    """

    job: str | None = None
    name: str | None = None
    user: str | None = None
    grid_id: str | None = None
    project: str | None = None
    queue: str | None = None
    status: str | None = None
    source: str | None = None
    command: str | None = None
    host: str | None = None
    since: datetime | None = None
    until: datetime | None = None
    timezone: str | None = None
    where: str | None = None

    @property
    def equalities(self) -> dict[str, str]:
        """The value that each filtered field must have."""
        values = {name: getattr(self, attribute) for attribute, name in FIELD_OF_FILTER.items()}
        return {name: value for name, value in values.items() if value is not None}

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
