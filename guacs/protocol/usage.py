"""Sums of usage, as SummarizeUsage gives them."""

from dataclasses import dataclass
from decimal import Decimal

from guacs.protocol.errors import InvalidValue, quoted, suggestion
from guacs.protocol.markup import Element, leaf, local_name, tag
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


@dataclass(frozen=True)
class Sum:
    """`lacking` counts the records without a field that the sum needs. Where all lack one, there is no value."""

    value: Decimal | None
    lacking: int = 0


@dataclass(frozen=True)
class Usage:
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
    parts = [leaf("g:Key", value or "", name=key) for key, value in zip(by, usage.keys, strict=True)]
    parts.append(f"<g:Jobs>{usage.jobs}</g:Jobs>")
    for name, total in usage.sums.items():
        value = "" if total.value is None else f' value="{format_decimal(total.value)}"'
        parts.append(f'<g:{name}{value} lacking="{total.lacking}"/>')
    return f"<g:Usage>{''.join(parts)}</g:Usage>"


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
        name = local_name(child)
        if name == "Key":
            keys.append(child.text or None)
        elif name == "Jobs":
            jobs = int(child.text or 0)
        else:
            value = child.get("value")
            sums[name] = Sum(None if value is None else Decimal(value), int(child.get("lacking", 0)))
    return Usage(tuple(keys), jobs, sums)
