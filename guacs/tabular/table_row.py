"""One row of a table that people saved: its cells as values, in whatever spelling and unit they came."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime, tzinfo
from decimal import Decimal
from typing import Any

from guacs.protocol.errors import InvalidValue, quoted
from guacs.protocol.values import BYTES, DURATION, JOULES, TIME, Kind, parse_time
from guacs.tabular.cells import unguarded
from guacs.tabular.parsed import date_order, parse_typed_time, plain_number

NO_VALUE = {"", "-", "\N{EN DASH}", "\N{EM DASH}", "na", "n/a", "#n/a", "nan", "nat", "<na>", "null", "none", "\\n"}
SPREADSHEET_ERROR = re.compile(r"#(?:REF!|VALUE!|DIV/0!|NUM!|NULL!|SPILL!|NAME\?|N/A|#+)").fullmatch

_SECONDS = {"s sec secs second seconds": 1, "min mins minute minutes": 60, "h hr hrs hour hours": 3600}
_SECONDS |= {"d day days": 86400}
# Schedulers mean powers of 1,024 by these, with or without the i.
_BYTES = {"b byte bytes": 1} | {f"{p} {p}b {p}ib": 1024**power for power, p in enumerate("kmgt", 1)}
_JOULES = {"j joule joules": 1, "kj": 1000, "wh": 3600, "kwh": 3_600_000}
_UNITS = [
    (kind, {word: factor for words, factor in factors.items() for word in words.split()})
    for kind, factors in ((DURATION, _SECONDS), (BYTES, _BYTES), (JOULES, _JOULES))
]

_WRITTEN_BY_US = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ").fullmatch
_WITH_UNIT = re.compile(r"(.{0,40}\d) ?([A-Za-z]{1,7})").fullmatch
_DAYS_AND_CLOCK = re.compile(r"(\d+) days?,? (\d+:\d\d:[\d.]+)").fullmatch
_NUMBER = re.compile(r"[+-]?(?:\d{1,30}\.?\d{0,30}|\.\d{1,30})(?:[eE][+-]?\d{1,2})?", re.ASCII).fullmatch
_FULL_WIDTH = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_INVISIBLE = {0: None, 0xA0: " ", 0x202F: " ", 0x200B: None, 0xFEFF: None}


def units_of(kind: Kind) -> Mapping[str, int]:
    """How many of the field's own units each word stands for. Empty for a kind that has no unit."""
    return next((units for each, units in _UNITS if each is kind), {})


def plain_name(text: str) -> str:
    """Names that look the same are the same, whichever system composed their accents or spaces."""
    if not (text.isascii() and text.isprintable()):
        text = unicodedata.normalize("NFC", _COLOUR.sub("", text).translate(_INVISIBLE))
    return text.strip()


def loose_name(name: str) -> str:
    """The same for names that differ only as slips of typing do."""
    return unicodedata.normalize("NFKC", name).casefold().rstrip(".")


def settle(state: dict[str, Any], habit: str, signs: Iterable[str | None]) -> None:
    if len(shown := set(signs) - {None}) == 1:
        state[habit] = shown.pop()


class Row:
    """`cells` has the text of each known column that is not empty. A bad value's error begins with `place`."""

    __slots__ = ("_kinds", "_state", "cells", "columns", "place", "saw_time_without_zone")

    def __init__(self, cells: dict[str, str], kinds: Mapping[str, Kind], state: dict[str, Any]) -> None:
        self.cells = cells
        self.columns: list[str | None] = state["columns"]
        self.place = ""
        self.saw_time_without_zone = False
        self._kinds = kinds
        self._state = state

    def text(self, column: str) -> str | None:
        return unguarded(self.cells.get(column, "")).strip() or None

    def name(self, column: str) -> str | None:
        """The name of a person, a project or the like, in a list that people keep. A dash or N/A is none."""
        name = plain_name(self.text(column) or "")
        if name.lower() in NO_VALUE and not name.isalpha():  # Na and Nan are people
            return None
        if SPREADSHEET_ERROR(name):
            raise InvalidValue(f"{self.place}{column} {quoted(name)} is a spreadsheet's error; mend that cell")
        return name

    def time(self, column: str, zone: tzinfo = UTC) -> datetime | None:
        """In UTC. A time that names no zone is in `zone`."""
        time: datetime | None = self.value(column, TIME, zone)
        return time

    def value(self, column: str, kind: Kind, zone: tzinfo = UTC) -> Any:
        text = self.cells.get(column, "")
        try:
            if kind.is_text and not kind.choices:
                return kind.parse(unguarded(text)) if text and not text.isspace() else None
            if not text.isascii():
                text = text.translate(_FULL_WIDTH | _INVISIBLE)
            factor = self._state["factors"].get(column, 1) if "factors" in self._state else 1
            if text.isdigit() and factor == 1 and kind is not TIME:
                return kind.parse(text)
            text = text.strip()
            if text.lower() in NO_VALUE:
                return None
            if kind is TIME:
                return parse_time(text) if _WRITTEN_BY_US(text) else self._typed_time(text, zone)
            return kind.parse(text.removesuffix(".") if kind.choices else self._number(text, kind, factor))
        except InvalidValue as error:
            raise InvalidValue(f"{self.place}{column} {quoted(text)} {error}") from None

    def _number(self, text: str, kind: Kind, factor: int) -> str:
        """As `kind` reads it."""
        if text[-1].isalpha() and (parts := _WITH_UNIT(text)) and (own := units_of(kind).get(parts[2].lower())):
            if _NUMBER(plain_number(parts[1], self._state.get("decimal"))):
                text, factor = parts[1], own
        elif kind is DURATION and (parts := _DAYS_AND_CLOCK(text)):
            return f"{parts[1]}-{parts[2]}"
        text = plain_number(text, self._state.get("decimal"))
        is_whole = kind.name == "integer"
        if (factor != 1 or (is_whole and "e" in text.lower())) and _NUMBER(text):
            amount = Decimal(text) * factor
            if is_whole and (factor != 1 or amount == int(amount)):
                return str(round(amount))
            return text if is_whole else f"{amount:f}"
        return text

    def _typed_time(self, text: str, zone: tzinfo) -> datetime:
        if "dates" not in self._state:
            others = (cell.strip() for name, cell in self.cells.items() if self._kinds[name] is TIME)
            settle(self._state, "dates", map(date_order, (text, *others)))
        time = parse_typed_time(text, self._state.get("dates"))
        if time.tzinfo is None:
            self.saw_time_without_zone = True
            time = time.replace(tzinfo=zone)
        return parse_time(time.isoformat())
