"""What usage can be grouped by. The service, the commands, the console and the docs' table all follow this one."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

from guacs.protocol.errors import InvalidValue, quoted, suggestion
from guacs.protocol.record import FIELDS

HOST_KEY, CLUSTER_KEY, UNIT_KEY, SIZE_KEY, LENGTH_KEY = "host", "cluster", "unit", "size", "length"

HOUR, DAY = 3600, 86_400
WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
# Each class, and the least value in it
SIZES = {"0": 0, "1": 1, "2": 2, **{f"{2**power + 1}-{2 ** (power + 1)}": 2**power + 1 for power in range(1, 31)}}
LENGTHS = {
    "under 1 min": 0,
    "1-10 min": 60,
    "10-60 min": 600,
    "1-6 h": HOUR,
    "6-24 h": 6 * HOUR,
    "1-3 days": DAY,
    "3-7 days": 3 * DAY,
    "7 days or more": 7 * DAY,
}


@dataclass(frozen=True)
class Calendar:
    """How a key divides time. Its label can change only at the start of a `step`. A period lasts about `seconds`."""

    label: Callable[[datetime], str]
    step: Literal["hour", "day", "month"]
    seconds: int
    repeats: bool = False


@dataclass(frozen=True)
class Key:
    """A caller needs one of `fields`. `classes` are its values in their order, where that is not the alphabet's."""

    name: str
    fields: tuple[str, ...]
    meaning: str = ""
    calendar: Calendar | None = None
    classes: tuple[str, ...] = ()

    def is_shown_by(self, fields: Collection[str]) -> bool:
        return any(name in fields for name in self.fields)

    def rank(self, value: str | None) -> Any:
        """For sorting. The group with no name comes first."""
        if self.classes:
            return self.classes.index(value) if value in self.classes else -1
        return value or ""


def _time(name: str, meaning: str, calendar: Calendar, classes: tuple[str, ...] = ()) -> Key:
    return Key(name, ("EndTime",), meaning, calendar, classes)


def _week(time: datetime) -> str:
    year, week, _ = time.isocalendar()
    return f"{year:04d}-W{week:02d}"


def _quarter(time: datetime) -> str:
    return f"{time.year:04d}-Q{(time.month + 2) // 3}"


_KEYS = (
    *(Key(field.name, (field.name,)) for field in FIELDS if field.kind.is_text),
    Key(HOST_KEY, ("ExecHost",), "Each host of a run. It has the whole job, and an even share of the usage"),
    Key(CLUSTER_KEY, ("Cluster", "Source"), "Cluster, else Source"),
    Key(UNIT_KEY, ("ProjectName",), "The project's place in the institution, such as `Science/Physics`"),
    Key(SIZE_KEY, ("Processors",), "Processors in powers of two: `1`, `2`, `3-4`, `5-8` and so on", None, (*SIZES,)),
    Key(
        LENGTH_KEY,
        ("WallTime",),
        "WallTime, in eight classes from `under 1 min` to `7 days or more`",
        None,
        (*LENGTHS,),
    ),
    _time("year", "`2026`", Calendar(lambda time: time.isoformat()[:4], "month", 366 * DAY)),
    _time("quarter", "`2026-Q1`", Calendar(_quarter, "month", 92 * DAY)),
    _time("month", "`2026-03`", Calendar(lambda time: time.isoformat()[:7], "month", 31 * DAY)),
    _time("week", "`2026-W11`, by ISO 8601", Calendar(_week, "day", 7 * DAY)),
    _time("day", "`2026-03-10`", Calendar(lambda time: time.isoformat()[:10], "day", DAY)),
    _time("hour", "`2026-03-10T14`", Calendar(lambda time: time.isoformat()[:13], "hour", HOUR)),
    _time("weekday", "`Monday`", Calendar(lambda time: WEEKDAYS[time.weekday()], "day", DAY, True), WEEKDAYS),
    _time("hour-of-day", "`14`", Calendar(lambda time: f"{time.hour:02d}", "hour", HOUR, True)),
)
KEYS: dict[str, Key] = {key.name: key for key in _KEYS}
TIME_KEYS = tuple(key.name for key in _KEYS if key.calendar)

_SHORT = {"user": "UserName", "project": "ProjectName", "job": "JobId"}
_SPELLINGS = {name.lower(): name for name in KEYS} | _SHORT


def key_named(name: str, others: Collection[str] = ()) -> str:
    """A key as KEYS spells it. Letter case tells only the key `cluster` from the field Cluster."""
    name = name.strip()
    if found := name if name in KEYS else _SPELLINGS.get(name.lower()):
        return found
    raise InvalidValue(f"{quoted(name)} is not a key to group by; {suggestion(name, [*_SHORT, *others, *KEYS])}")
