"""The hours, days, weeks, months, quarters and years that a report's keys name."""

from collections.abc import Iterable
from datetime import datetime, timedelta

from guacs.protocol.keys import KEYS
from guacs.protocol.selection import parse_bound

STEPS = ("hour", "day", "week", "month", "quarter", "year")
_MONTHS = {"month": 1, "quarter": 3, "year": 12}
_MOST_DRAWN = {"hour": 72, "day": 100, "week": 31, "month": 72, "quarter": 60}


def label_of(step: str, moment: datetime) -> str:
    calendar = KEYS[step].calendar
    assert calendar
    return calendar.label(moment)


def months_later(first: datetime, months: int) -> datetime:
    """`first` begins a month."""
    year, month = divmod(12 * first.year + first.month - 1 + months, 12)
    return first.replace(year=year, month=month + 1)


def bounds(step: str, label: str) -> tuple[datetime, datetime]:
    """With no zone, so that each site takes its own."""
    first = parse_bound(f"{label[:4]}-{3 * int(label[-1]) - 2:02}" if step == "quarter" else label)
    if step in _MONTHS:
        return first, months_later(first, _MONTHS[step])
    return first, first + timedelta(**{f"{step}s": 1})


def latest(step: str, labels: Iterable[str], most: int) -> list[str]:
    """At most that many steps up to the last of these, in order and with the empty ones between them."""
    given = sorted(set(labels))
    every = given[-1:]
    while every and every[-1] > given[0] and len(every) < most:
        every.append(label_of(step, bounds(step, every[-1])[0] - timedelta(seconds=1)))
    return every[::-1]


def step_for(length: timedelta) -> str:
    """The finest that leaves a chart of so long a period readable."""
    for step in STEPS:
        calendar = KEYS[step].calendar
        if calendar and length.total_seconds() <= _MOST_DRAWN.get(step, 0) * calendar.seconds:
            return step
    return "year"


def spoken(step: str, label: str) -> str:
    first = bounds(step, label)[0]
    day = f"{first.day} {first:%b}"
    words = {"hour": f"{day} {first:%H:%M}", "day": f"{day} {first.year}", "month": f"{first:%b} {first.year}"}
    return (words | {"week": f"Week of {words['day']}"}).get(step, label)


def spoken_period(since: datetime, until: datetime) -> str:
    first, last = (f"{day.day} {day:%B} {day.year}" for day in (since, until - timedelta(seconds=1)))
    if first == last:
        return first
    for shared in (last[last.index(" ") :], last[last.rindex(" ") :]):
        first = first.removesuffix(shared)
    return f"{first} to {last}"


def written(moment: datetime) -> str:
    """As a filter takes it."""
    return moment.isoformat().removesuffix("T00:00:00")
