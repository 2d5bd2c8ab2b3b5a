"""The [notifications] table of guacs.toml."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class NotificationSettings:
    backlog_hours: float = 72
    timeout_seconds: float = 10
    ca: Path | None = None  # to trust for consumers with an https address
