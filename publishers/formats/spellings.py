"""Times, durations and sizes as batch systems spell them, and the events that their records make."""

import re
from datetime import UTC, datetime
from decimal import Decimal
from functools import lru_cache
from itertools import repeat
from typing import Any

from guacs.protocol.errors import InvalidValue, quoted
from guacs.protocol.events import TOPIC_OF_STATUS, Event, Topic
from guacs.protocol.record import FIELD, UNRECORDED, Record

KIB = 1024
MIB = 1024**2
GIB = 1024**3

# A run's Status and EndReason
Outcome = tuple[str, str | None]
COMPLETED: Outcome = ("completed", "exit")
NO_OUTCOME: Outcome = ("completed", UNRECORDED)
EXITED_BADLY: Outcome = ("failed", "exit")
SIGNALLED: Outcome = ("failed", "signal")
TIMED_OUT: Outcome = ("failed", "timeout")
OUT_OF_MEMORY: Outcome = ("failed", "memory")
NODE_FAILED: Outcome = ("failed", "node-failure")
FAILED: Outcome = ("failed", None)
CANCELLED: Outcome = ("aborted", "cancelled")
REQUEUED: Outcome = ("aborted", "requeued")
PREEMPTED: Outcome = ("aborted", "preempted")

_from_timestamp = datetime.fromtimestamp
_TIMES = ("submit_time", "start_time", "end_time", "eligible_time")
_YEAR_5000 = 10**11
_MAX_DIGITS = 18  # which keeps a count within 64 bits, and every product of counts printable
_MAX_SPELLING = 64
_CLOCK = re.compile(r"(?:(\d+)[-:](?=\d+:\d+:))?(?:(?:(\d+):)?(\d+):)?(\d+(?:\.\d*)?)", re.ASCII)
_MINUTES_AND_SECONDS = {f":{second // 60:02d}:{second % 60:02d}": float(second) for second in range(3600)}
_SIZE = re.compile(r"(\d+(?:\.\d*)?) ?([kmgtp]?)(?:i?b|(w))?", re.ASCII | re.IGNORECASE)
_POWERS = {"k": 1, "m": 2, "g": 3, "t": 4, "p": 5}


def ended(record: Record) -> list[Event]:
    return [Event(TOPIC_OF_STATUS[record.status or ""], record)]


def started(record: Record) -> list[Event]:
    return [Event(Topic.STARTED, record)]


def later_part(record: Record, start: datetime) -> Record:
    """What is left of a run from that time on. Only its first part waited in the queue."""
    return record._replace(start_time=start, submit_time=None, eligible_time=None)


def clipped(text: str | None, field: str) -> str | None:
    """As much of what a user typed as the field holds. The service would refuse the job for the rest."""
    return text[: FIELD[field].kind.longest] if text else None


def time_limit(text: str | None) -> float | None:
    """A limit that a user typed, unless it is odd or endless."""
    try:
        seconds = clock_seconds(text, "the limit") if text else 0
    except InvalidValue:
        return None
    return seconds if 0 < seconds < 2**31 else None


def frozen(record: Record) -> dict[str, Any]:
    """A record that has no Charge as JSON, for a format's state."""
    values: dict[str, Any] = {
        name: value for name, value in zip(Record._fields, record, strict=True) if value is not None
    }
    for name in _TIMES:
        if name in values:
            values[name] = values[name].timestamp()
    if "billing" in values:
        values["billing"] = str(values["billing"])
    return values


def thawed(values: dict[str, Any]) -> Record:
    typed: dict[str, Any] = {name: _from_timestamp(values[name], UTC) for name in _TIMES if name in values}
    if "billing" in values:
        typed["billing"] = Decimal(values["billing"])
    return Record(**values | typed)


def epoch_time(since_1970: str | float | None, name: str = "the time") -> datetime | None:
    """A count of seconds, milliseconds or microseconds, whichever gives a time in our era. 0 is no time."""
    if not since_1970:
        return None
    try:
        count = int(since_1970)
    except ValueError:
        count = int(number(str(since_1970), name))
    while count > _YEAR_5000:
        count //= 1000
    return _from_timestamp(count, UTC) if count > 0 else None


def split_pairs(pairs: list[str]) -> dict[str, str]:
    """Each `key=value`, or ValueError. Written with no Python loop, which would take a third of a line's time."""
    return dict(map(str.split, pairs, repeat("="), repeat(1)))


def number(text: str, name: str) -> float:
    try:
        value = float(text)
    except ValueError:
        raise InvalidValue(f"{name} {quoted(text)} is not a number") from None
    if not -1e30 < value < 1e30:
        raise InvalidValue(f"{name} {quoted(text)} is out of range")
    return value


def whole(text: str, name: str) -> int:
    if len(text) > _MAX_SPELLING:
        raise InvalidValue(f"{name} {quoted(text)} is too long for a number")
    try:
        return int(text)
    except ValueError:
        raise InvalidValue(f"{name} {quoted(text)} is not a whole number") from None


def count_in(text: str | None) -> int | None:
    """The count that the text is, if it is one. For values that are not worth rejecting a job over."""
    return int(text) if text and text.isdecimal() and len(text) <= _MAX_DIGITS else None


def clock_seconds(text: str, name: str) -> float:
    """Seconds, or [[[D-]HH:]MM:]SS[.fff]."""
    if len(text) > _MAX_SPELLING:
        raise InvalidValue(f"{name} {quoted(text)} is too long for a duration")
    if (within_hour := _MINUTES_AND_SECONDS.get(text[-6:])) is not None and (whole_hours := text[:-6]).isdecimal():
        return int(whole_hours) * 3600 + within_hour
    parts = _CLOCK.fullmatch(text)
    if not parts:
        raise InvalidValue(f"{name} {quoted(text)} is neither HH:MM:SS nor seconds")
    days, hours, minutes, seconds = parts.groups(0)
    total = int(days) * 86400 + int(hours) * 3600 + int(minutes) * 60 + float(seconds)
    return total if total.is_integer() else round(total, 3)


def size_bytes(text: str | None, *, bare: int = 1, base: int = KIB) -> int | None:
    """A size such as 2gb, 30b, 8w or 62.50G; `bare` is the unit of a plain number. An odd size costs no job."""
    if not text or len(text) > _MAX_SPELLING:
        return None
    if text[-2:] == "kb" and (digits := text[:-2]).isdecimal():
        return size if (size := int(digits) * KIB) < 2**63 else None
    return _parse_size(text, bare, base)


@lru_cache(maxsize=1024)
def _parse_size(text: str, bare: int, base: int) -> int | None:
    parts = _SIZE.fullmatch(text)
    if not parts:
        return None
    digits, prefix, words = parts.groups()
    unit: int = base ** _POWERS[prefix.lower()] if prefix else bare if text[-1].isdigit() else 1
    size = round(float(digits) * unit) * (8 if words else 1)
    return size if size < 2**63 else None
