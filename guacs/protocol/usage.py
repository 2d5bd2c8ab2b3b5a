"""Sums of usage, as SummarizeUsage gives them."""

from dataclasses import dataclass
from decimal import Decimal
from typing import NamedTuple

from guacs.protocol.errors import InvalidValue, quoted, suggestion
from guacs.protocol.record import FIELDS

# Each sum, and the fields that a record needs to count in it
SUMS: dict[str, tuple[str, ...]] = {
    "Completed": ("Status",),
    "Failed": ("Status",),
    "Aborted": ("Status",),
    "CoreHours": ("WallTime", "Processors"),
    "CpuHours": ("CpuTime",),
    "GpuHours": ("WallTime", "Gpus"),
    "Charge": ("Charge",),
    "WallHours": ("WallTime",),
    "WaitHours": ("SubmitTime", "StartTime"),
    # The two sides of CPU efficiency, over the records that have both
    "MeasuredCpuHours": ("CpuTime", "WallTime", "Processors"),
    "MeasuredCoreHours": ("CpuTime", "WallTime", "Processors"),
}

TIME_KEYS = ("year", "month", "day", "hour", "hour-of-day")
HOST_KEY = "host"
KEYS = (*(field.name for field in FIELDS if field.kind.is_text), HOST_KEY, *TIME_KEYS)
_SPELLINGS = {key.lower(): key for key in KEYS} | {"user": "UserName", "project": "ProjectName", "job": "JobId"}


def key_named(name: str) -> str:
    """A group key as KEYS spells it. `user`, `project` and `job` name their fields."""
    try:
        return _SPELLINGS[name.strip().lower()]
    except KeyError:
        raise InvalidValue(f"{quoted(name)} is not a key to group by; {suggestion(name, KEYS)}") from None


def field_of_key(key: str) -> str:
    return "EndTime" if key in TIME_KEYS else "ExecHost" if key == HOST_KEY else key


class Sum(NamedTuple):
    """`lacking` counts the records without a field that the sum needs. Where all lack one, there is no value."""

    value: Decimal | None
    lacking: int = 0


class Usage(NamedTuple):
    """One group. A key is None for the records that lack it. A sum over a withheld field is not in `sums`."""

    keys: tuple[str | None, ...]
    jobs: int
    sums: dict[str, Sum]


@dataclass(frozen=True)
class Summary:
    by: tuple[str, ...]
    groups: list[Usage]
    timezone: str
    currency: str | None = None
