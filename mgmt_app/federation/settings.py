"""What a federation file can say."""

import shlex
from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal
from pathlib import Path
from typing import Annotated

from msgspec import Meta, convert

from guacs.protocol.errors import InvalidValue
from guacs.runtime.toml_file import Text, Url

DEFAULT_TIMEOUT = 30.0
PERIODS = ("day", "week", "month", "quarter", "year")
TITLE_WORD = "{title}"


@dataclass(frozen=True)
class SiteEntry:
    """`listen` is an address of ours that the site may post notifications to."""

    name: Text
    url: Url
    token: Text | None = field(default=None, repr=False)
    ca: Path | None = None
    cert: Path | None = None
    key: Path | None = None
    listen: Url | None = None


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


def _command(value: object) -> tuple[str, ...]:
    try:
        words = shlex.split(value) if isinstance(value, str) else value
    except ValueError as error:
        raise InvalidValue(f"it cannot be split into words: {error}") from None
    command = convert(words, tuple[str, ...])
    if any(TITLE_WORD in word and word != TITLE_WORD for word in command):
        # Inside a longer word it could be part of a shell script, and it holds users' text.
        raise InvalidValue(f"{TITLE_WORD} must be a whole argument of the command; a script has $GUACS_ALERT_TITLE")
    return command


@dataclass(frozen=True, kw_only=True)
class AlertSettings:
    webhook: Url | None = field(default=None, repr=False)
    command: Annotated[tuple[str, ...], _command, Meta(description="text, or a list of texts")] = ()
    state: Path | None = None
    model: Path | None = None
    host_days: Annotated[float, Meta(ge=1, le=366)] = 7
    silent_hours: Annotated[float, Meta(ge=0.01, le=100_000)] | None = None
    quota_percent: Annotated[float, Meta(ge=1, le=100)] = 90
    retired_sources: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class FederationSettings:
    name: str
    sites: tuple[SiteEntry, ...]
    home: str
    timeout: float = DEFAULT_TIMEOUT
    quotas: tuple[Quota, ...] = ()
    alerts: AlertSettings = AlertSettings()
