"""What a federation file can say."""

from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal
from pathlib import Path

DEFAULT_TIMEOUT = 30.0
PERIODS = ("day", "week", "month", "quarter", "year")
TITLE_WORD = "{title}"


@dataclass(frozen=True)
class SiteEntry:
    """`listen` is an address of ours that the site may post notifications to."""

    name: str
    url: str
    token: str | None = field(default=None, repr=False)
    ca: Path | None = None
    cert: Path | None = None
    key: Path | None = None
    listen: str | None = None


@dataclass(frozen=True, kw_only=True)
class Quota:
    """A limit on one `measure` (Jobs, CoreHours, CpuHours, GpuHours or Charge) of a person, a project, or both.

    `user` is a login at the home site, and `grid_id` is the same person everywhere. It counts either the current
    `period` or the runs from `since` to `until`, at `sites` or else at all of them.
    """

    measure: str
    limit: Decimal
    user: str | None = None
    grid_id: str | None = None
    project: str | None = None
    currency: str | None = None
    period: str | None = None
    since: datetime | None = None
    until: datetime | None = None
    sites: tuple[str, ...] = ()
    ignore_lacking: bool = False

    @property
    def holder(self) -> str:
        person = self.user or self.grid_id
        return " in ".join(filter(None, [person and f"user {person}", self.project and f"project {self.project}"]))


@dataclass(frozen=True, kw_only=True)
class AlertSettings:
    webhook: str | None = field(default=None, repr=False)
    command: tuple[str, ...] = ()
    state: Path | None = None
    model: Path | None = None
    host_days: int = 7
    silent_hours: float | None = None
    quota_percent: float = 90
    retired_sources: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class FederationSettings:
    name: str
    sites: tuple[SiteEntry, ...]
    home: str
    timeout: float = DEFAULT_TIMEOUT
    quotas: tuple[Quota, ...] = ()
    alerts: AlertSettings = AlertSettings()
