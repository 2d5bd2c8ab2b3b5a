"""Reads a table with named columns from CSV as people really save it.

The separator is a comma, semicolon, tab or bar. Column names match whatever their case, spaces and underscores. Titles
above the header and empty rows are passed over. Dates and numbers may be spelt in any way that has only one reading.

    for row in read_table(path, ["Host", "From", "Cores"], required=["Host"]):
        host, since, cores = row.text("Host"), row.time("From"), row.value("Cores", COUNT)
"""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime, tzinfo
from itertools import chain
from pathlib import Path
from typing import Any

from guacs.protocol.cells import unguarded
from guacs.protocol.errors import InvalidValue, quoted, suggestion
from guacs.protocol.spelt import IN_DOUBT, date_order, decimal_mark, looks_grouped, plain_number, spelt_time
from guacs.protocol.values import TIME, Kind, parse_time

_SEPARATORS = ",;\t|"
_SURVEYED_CHARACTERS = 1 << 16
_LONGEST_ROW = 2 << 20
_MOST_LINES_A_ROW = 200
_NO_VALUE = {"", "-", "na", "n/a", "#n/a", "nan", "nat", "null", "none", "\\n"}
_WRITTEN_BY_US = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ").fullmatch
_UNIT = re.compile(r"[(\[](s|seconds|bytes|utc)[)\]]")
_NUMBER_COLUMN = re.compile(r"time|charge|memory|disk|network|seconds|hours|cores")

csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_ROW))


class OpenQuote(InvalidValue):
    """The row goes on in the next line."""


class Row:
    """`cells` has the text of each known column that is not empty. A bad value's error begins with `place`."""

    __slots__ = ("_state", "cells", "place", "saw_time_without_zone")

    def __init__(self, cells: dict[str, str], state: dict[str, Any]) -> None:
        self.cells = cells
        self.place = ""
        self.saw_time_without_zone = False
        self._state = state

    def text(self, column: str) -> str | None:
        return unguarded(self.cells.get(column, "")).strip() or None

    def time(self, column: str, zone: tzinfo = UTC) -> datetime | None:
        """In UTC. A time that names no zone is in `zone`."""
        time: datetime | None = self.value(column, TIME, zone)
        return time

    def value(self, column: str, kind: Kind, zone: tzinfo = UTC) -> Any:
        text = self.cells.get(column, "")
        try:
            if kind.is_text:
                return kind.parse(unguarded(text)) if text and not text.isspace() else None
            if text.isdigit() and kind is not TIME:
                return kind.parse(text)
            text = text.strip()
            if text.lower() in _NO_VALUE:
                return None
            if kind is TIME:
                return parse_time(text) if _WRITTEN_BY_US(text) else self._spelt_time(text, zone)
            return kind.parse(plain_number(text, self._state.get("decimal")))
        except InvalidValue as error:
            raise InvalidValue(f"{self.place}{column} {quoted(text)} {error}") from None

    def _spelt_time(self, text: str, zone: tzinfo) -> datetime:
        if "dates" not in self._state:
            _settle(self._state, "dates", map(date_order, _times_among(self.cells)))
        time = spelt_time(text, self._state.get("dates"))
        if time.tzinfo is None:
            self.saw_time_without_zone = True
            time = time.replace(tzinfo=zone)
        return parse_time(time.isoformat())


class TableReader:
    """Takes a table's rows one by one, after a `survey` of its beginning. All that it learns is in `state`, as JSON."""

    def __init__(self, columns: Iterable[str], required: Sequence[str], state: dict[str, Any] | None = None) -> None:
        self.state = {} if state is None else state
        self._known = {_key(column): column for column in columns}
        self._required = required

    @property
    def columns(self) -> list[str | None]:
        """The known column at each place."""
        columns: list[str | None] = self.state["columns"]
        return columns

    def survey(self, head: str) -> None:
        """Find the header in the table's first lines, and how the rows below it spell dates and numbers."""
        lines = io.StringIO(head, newline=None).read().split("\n")
        found = [(number, *header) for number, line in enumerate(lines) if (header := self._as_header(line))]
        if not found:
            raise InvalidValue(f"no header was found; the first row must name the columns, such as {self._example}")
        whole = (each for each in found if set(self._required) <= set(self._named(each[2])))
        number, separator, titles = next(whole, found[0])
        columns = self._named(titles)
        if missing := [name for name in self._required if name not in columns]:
            raise InvalidValue(f"the header in line {number + 1} has no {' and no '.join(missing)} column")
        if twice := [name for name in dict.fromkeys(columns) if name and columns.count(name) > 1]:
            raise InvalidValue(f"the header in line {number + 1} has two {twice[0]} columns; remove one")
        self.state.update(separator=separator, titles=titles, columns=columns, header=lines[number].strip())

        rows: list[dict[str, str]] = []
        below = "\n".join(lines[number + 1 : -1 if len(lines) > number + 2 else None])  # the last line may be cut
        with suppress(csv.Error):
            for cells in csv.reader(io.StringIO(below), delimiter=separator, skipinitialspace=True):
                rows.append({name: cell.strip() for name, cell in zip(columns, cells, strict=False) if name})
        _settle(self.state, "dates", (date_order(text) for row in rows for text in _times_among(row)))
        numbers = [text for row in rows for name, text in row.items() if _NUMBER_COLUMN.search(name.lower())]
        _settle(self.state, "decimal", map(decimal_mark, numbers))
        # Spreadsheets save with semicolons where the comma is the decimal mark, and a point may group thousands.
        if separator == ";" and any(map(looks_grouped, numbers)):
            self.state.setdefault("decimal", IN_DOUBT)

    def remarks(self) -> list[str]:
        """What the user should know of the header."""
        unknown = [title for title, name in zip(self.state["titles"], self.columns, strict=True) if title and not name]
        hints = [suggestion(title, self._known.values()) for title in unknown]
        return [
            f"the column {quoted(title)} is not known and is left out{f'; {hint}' if hint.endswith('?') else ''}"
            for title, hint in zip(unknown, hints, strict=True)
        ]

    def row(self, text: str) -> Row | None:
        """None for a title, a header or an empty row."""
        state = self.state
        if text.strip() == state["header"]:
            state["below_header"] = True
            return None
        if "below_header" not in state:
            return None
        cells, columns = _cells(text, state["separator"]), self.columns
        if not "".join(cells).strip():
            return None
        if len(cells) != len(columns):
            self._check_length(cells)
        return Row({name: cell for name, cell in zip(columns, cells, strict=False) if cell and name}, state)

    def _check_length(self, cells: list[str]) -> None:
        titles = self.state["titles"]
        expected = max(place for place, title in enumerate(titles, 1) if title)
        if "".join(cells[expected:]).strip():
            cause = "put quotes around a value that holds the separator"
        elif len(cells) < expected:
            cause = "it may be cut short; give each column a cell, even an empty one"
        else:
            return
        raise InvalidValue(f"the row has {len(cells)} cells, where the header has {expected}; {cause}")

    @property
    def _example(self) -> str:
        return ",".join(self._required or list(self._known.values())[:3])

    def _named(self, titles: list[str]) -> list[str | None]:
        return [self._known.get(_key(title)) for title in titles]

    def _as_header(self, line: str) -> tuple[str, list[str]] | None:
        """The separator that finds most known columns in the line, if it finds any, and the line's cells."""
        best, most = None, 0
        for separator in _SEPARATORS if any(key in _key(line[:4096]) for key in self._known) else "":
            with suppress(InvalidValue):
                titles = [title.strip() for title in _cells(line.rstrip("\r"), separator)]
                if (count := sum(map(bool, self._named(titles)))) > most:
                    best, most = (separator, titles), count
        return best


def read_table(path: Path | str, columns: Iterable[str], required: Sequence[str] = ()) -> Iterator[Row]:
    """The rows of a file. Each error names the file and the line."""
    reader = TableReader(columns, required)
    with Path(path).open(encoding="utf-8-sig", errors="replace", newline="") as file:
        head = file.read(_SURVEYED_CHARACTERS) + file.readline()
        try:
            reader.survey(head)
        except InvalidValue as error:
            raise InvalidValue(f"{path}: {error}") from None
        text, place = "", ""
        for number, line in enumerate(chain(io.StringIO(head, newline=""), file), 1):
            text, place = text + line, place if text else f"{path}:{number}: "
            try:
                row = reader.row(text.removesuffix("\n").removesuffix("\r"))
            except InvalidValue as error:
                if isinstance(error, OpenQuote) and text.count("\n") < _MOST_LINES_A_ROW:
                    continue
                raise InvalidValue(f"{place}{error}") from None
            text = ""
            if row:
                row.place = place
                yield row
        if text:
            raise InvalidValue(f"{place}a quote is opened and never closed")


def _key(title: str) -> str:
    return re.sub(r"[\W_]+", "", _UNIT.sub("", title.lower()))


def _cells(text: str, separator: str) -> list[str]:
    if '"' not in text and f"{separator} " not in text:
        return text.split(separator)
    try:
        # The reader asks for the second line only from inside a quote.
        reader = csv.reader((text, '"'), delimiter=separator, skipinitialspace=True)
        cells = next(reader)
    except csv.Error as error:
        raise InvalidValue(f"the row is not CSV: {error}") from None
    if reader.line_num > 1:
        raise OpenQuote("a quote is opened and never closed")
    return cells


def _times_among(cells: dict[str, str]) -> list[str]:
    """A job's name may look like a date too."""
    return [text.strip() for name, text in cells.items() if not name.endswith(("Name", "Id", "Command"))]


def _settle(state: dict[str, Any], habit: str, signs: Iterable[str | None]) -> None:
    if len(shown := set(signs) - {None}) == 1:
        state[habit] = shown.pop()
