"""Sums of usage as XML."""

from decimal import Decimal
from functools import lru_cache
from typing import Any

from guacs.protocol.measures import MEASURES
from guacs.protocol.usage import Sum, Summary, Usage
from guacs.protocol.values import format_decimal
from guacs.protocol.wire.markup import Element, escape, leaf, tag
from guacs.protocol.wire.namespaces import G

_SUM_OF_TAG: dict[Any, str] = {G + name: name for name in MEASURES if name != "Jobs"}


def summary_xml(summary: Summary) -> str:
    groups = "".join([_usage_xml("g:Usage", summary.by, usage) for usage in summary.groups])
    keys = "".join(leaf("g:GroupBy", key) for key in summary.by)
    total = _usage_xml("g:Total", (), summary.total) if summary.total else ""
    attributes = {"timeZone": summary.timezone, "currency": summary.currency, "countAt": summary.count_at}
    return tag("g:SummarizeUsageResponse", keys + groups + total, **attributes)


def _usage_xml(name: str, by: tuple[str, ...], usage: Usage) -> str:
    keys = [f'<g:Key name="{key}">{escape(value or "")}</g:Key>' for key, value in zip(by, usage.keys, strict=True)]
    sums = map(_sum_xml, usage.sums, usage.sums.values())
    return f"<{name}>{''.join(keys)}<g:Jobs>{usage.jobs}</g:Jobs>{''.join(sums)}</{name}>"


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
        total=next(map(_read_usage, response.iterchildren(f"{G}Total")), None),
        count_at="run" if response.get("countAt") == "run" else "end",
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
