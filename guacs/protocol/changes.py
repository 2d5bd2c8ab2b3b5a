"""What GetRunningJobs and GetChanges return."""

from dataclasses import dataclass
from datetime import datetime

from guacs.protocol.record import Record


@dataclass(frozen=True)
class RunningJob:
    """An open run, with its latest JobCurrentStatus. `updated` is when the service last heard of it."""

    record: Record
    updated: datetime | None


@dataclass(frozen=True)
class Change:
    """An addition has only `new`, a deletion only `old`, and a correction both."""

    old: Record | None
    new: Record | None


@dataclass(frozen=True)
class ChangePage:
    changes: list[Change]
    cursor: str
    more: bool
