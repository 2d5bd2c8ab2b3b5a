"""Sums of usage, as SummarizeUsage gives them."""

from dataclasses import dataclass
from decimal import Decimal
from functools import lru_cache
from typing import Any, NamedTuple

from guacs.protocol.errors import InvalidValue, quoted, suggestion
from guacs.protocol.markup import Element, escape, leaf, tag
from guacs.protocol.namespaces import G
from guacs.protocol.record import FIELDS
from guacs.protocol.values import format_decimal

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
_SUM_OF_TAG: dict[Any, str] = {G + name: name for name in SUMS}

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


def summary_xml(summary: Summary) -> str:
    groups = "".join([_usage_xml(summary.by, usage) for usage in summary.groups])
    keys = "".join(leaf("g:GroupBy", key) for key in summary.by)
    return tag("g:SummarizeUsageResponse", keys + groups, timeZone=summary.timezone, currency=summary.currency)


def _usage_xml(by: tuple[str, ...], usage: Usage) -> str:
    keys = [f'<g:Key name="{key}">{escape(value or "")}</g:Key>' for key, value in zip(by, usage.keys, strict=True)]
    sums = map(_sum_xml, usage.sums, usage.sums.values())
    return f"<g:Usage>{''.join(keys)}<g:Jobs>{usage.jobs}</g:Jobs>{''.join(sums)}</g:Usage>"


# Small counts and absent sums make up most of a long summary.
@lru_cache(maxsize=4096)
def _sum_xml(name: str, total: Sum) -> str:
    value = "" if total.value is None else f' value="{format_decimal(total.value)}"'
    return f'<g:{name}{value} lacking="{total.lacking}"/>'


def read_summary(response: Element) -> Summary:
    return Summary(
        by=tuple(key.text or "" for key in response.iterchildren(f"{G}GroupBy")),
        groups=[_read_usage(element) for element in response.iterchildren(f"{G}Usage")],
        timezone=response.get("timeZone", "UTC"),
        currency=response.get("currency"),
    )


def _read_usage(element: Element) -> Usage:
    keys, jobs, sums = [], 0, {}
    for child in element:
        name = child.tag
        if name in _SUM_OF_TAG:
            sums[_SUM_OF_TAG[name]] = _read_sum(child.get("value"), child.get("lacking"))
        elif name == f"{G}Key":
            keys.append(child.text or None)
        elif name == f"{G}Jobs":
            jobs = int(child.text or 0)
    return Usage(tuple(keys), jobs, sums)


@lru_cache(maxsize=4096)
def _read_sum(value: str | None, lacking: str | None) -> Sum:
    return Sum(None if value is None else Decimal(value), int(lacking or 0))
