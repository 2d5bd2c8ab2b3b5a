"""Stretches of the calendar, cut so that a site can answer from its daily and monthly sums."""

from collections.abc import Iterable
from dataclasses import replace
from datetime import date, datetime, time, timedelta

from guacs.protocol.selection import Selection, parse_bound

_MAX_FILLED = 1200


def midnight(day: date) -> datetime:
    """With no zone, so that each site takes its own."""
    return datetime.combine(day, time())


def presets(today: date) -> dict[str, date | None]:
    """The first day of each."""
    return {
        "7 days": today - timedelta(days=6),
        "30 days": today - timedelta(days=29),
        "12 months": _next_month(today.replace(year=today.year - 1, day=1)),
        "All time": None,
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


def cut_at_months(selection: Selection) -> list[Selection]:
    """The whole months, and the odd days on either side. Only whole months have sums by hour of day."""
    since, until = selection.since, selection.until
    if any(bound and bound.tzinfo for bound in (since, until)):
        return [selection]
    first = since and midnight(_next_month((since - timedelta(microseconds=1)).date()))
    after = until and parse_bound(f"{until.year:04}-{until.month:02}")
    if first and after and first >= after:
        return [selection]
    edges = [(since, first), (after, until)]
    parts = [(first, after), *((start, end) for start, end in edges if start != end)]
    return [replace(selection, since=start, until=end) for start, end in parts]


def _next_month(day: date) -> date:
    return (day.replace(day=1) + timedelta(days=31)).replace(day=1)


def _local(bound: datetime) -> datetime:
    return bound.replace(tzinfo=None)
