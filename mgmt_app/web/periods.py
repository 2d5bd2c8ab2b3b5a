"""Stretches of the calendar, as pages offer and draw them."""

from collections.abc import Iterable
from dataclasses import replace
from datetime import date, datetime, time, timedelta

from guacs.protocol.selection import Selection

_MAX_FILLED = 1200


def midnight(day: date) -> datetime:
    """With no zone, so that each site takes its own."""
    return datetime.combine(day, time())


def presets(last_day: date, today: date) -> dict[str, tuple[date | None, date | None]]:
    """`since` and `until` of each. They end with the data, and stay open where that goes on."""
    until = None if last_day == today else last_day + timedelta(days=1)
    last_day = max(last_day, date(4, 1, 1))
    return {
        "7 days": (last_day - timedelta(days=6), until),
        "30 days": (last_day - timedelta(days=29), until),
        "12 months": (_next_month(last_day.replace(year=last_day.year - 1, day=1)), until),
        "All time": (None, None),
    }


def bounds(label: str) -> tuple[date, date]:
    """Of a day, a month or a year, as a summary names it."""
    first = date.fromisoformat(f"{label}-01-01"[:10])
    if step_of(label) == "year":
        return first, first.replace(year=first.year + 1)
    return first, _next_month(first) if step_of(label) == "month" else first + timedelta(days=1)


def step_of(label: str) -> str:
    return ("year", "month", "day")[label.count("-")]


def filled(labels: Iterable[str]) -> list[str]:
    """Those days, months or years in order, with the empty ones between them, unless a stray date makes too many."""
    given = sorted(set(labels))
    every = given[:1]
    while every and every[-1] < given[-1] and len(every) < _MAX_FILLED:
        every.append(bounds(every[-1])[1].isoformat()[: len(given[0])])
    return sorted({*every, *given})


def within(selection: Selection, since: date, until: date) -> Selection:
    """The part of the selection that lies in those days."""
    first, after = midnight(since), midnight(until)
    return replace(
        selection,
        since=selection.since if selection.since and _local(selection.since) > first else first,
        until=selection.until if selection.until and _local(selection.until) < after else after,
    )


def _next_month(day: date) -> date:
    return (day.replace(day=1) + timedelta(days=31)).replace(day=1)


def _local(bound: datetime) -> datetime:
    return bound.replace(tzinfo=None)
