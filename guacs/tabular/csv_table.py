"""Reads a table with named columns from CSV as people really save it. Every such file goes through here.

The separator is a comma, semicolon, tab or bar. Column names match whatever their case, spaces and underscores. Titles,
rules, empty rows and totals are passed over. Values may be spelt in any way that has only one reading.

    layout = Layout({"Host": TEXT, "From": TIME, "Cores": COUNT}, required=["Host"])
    for row in read_table(path, layout, warn):
        host, since, cores = row.name("Host"), row.time("From"), row.value("Cores", COUNT)
"""

import csv
import io
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from enum import Enum, auto
from itertools import chain
from pathlib import Path
from typing import Any

from guacs.protocol.errors import InvalidValue, quoted, suggestion
from guacs.protocol.values import TIME, Kind, text_kind
from guacs.tabular.parsed import IN_DOUBT, date_order, decimal_mark, looks_grouped
from guacs.tabular.table_row import NO_VALUE, Row, settle, units_of

_SEPARATORS = ",;\t|"
_SURVEYED_CHARACTERS = 1 << 16
_MAX_ROW = 2 << 20
_MAX_LINES_PER_ROW = 200
_MAX_TITLE = 100

TEXT = text_kind(_MAX_ROW)
NOT_UTF_8 = 'is not UTF-8 text; save it as UTF-8, which a spreadsheet calls "CSV UTF-8"'

_TITLE_AND_UNIT = re.compile(r"(.+?)[\s_/(\[]+([^\W_]+)[)\]]?").fullmatch
_BRACKETED = re.compile(r"[(\[].*[)\]]").fullmatch
_SCALED = re.compile(r"thousand|million|\bcents?\b|^k|%").search
_DIGIT = re.compile(r"\d").search
_RULE_OR_FENCE = re.compile(r"""[-=+:_|,;"\s]*|(?:```|~~~)\w*[,;|\s]*|\(\d+ rows?\)""").fullmatch
_TOTAL = re.compile(
    r"(?:(?:\S+ ){0,4}(?:sub-?)?total[se]?(?: geral| général| general)?"
    r"|sum|summe|soma|suma|gesamt\w*|average|合计|合計)"
    r"[\s:.(]*(?:\d+ ?\w*\)?)?",
    re.IGNORECASE,
).fullmatch

csv.field_size_limit(max(csv.field_size_limit(), _MAX_ROW))


class OpenQuote(InvalidValue):
    """The row goes on in the next line."""


class NoHeader(InvalidValue):
    """No line names a known column."""


class BadHeader(InvalidValue):
    """The rows below it cannot be read."""


class Skipped(Enum):
    LAYOUT = auto()  # a title, a header, units, a rule or an empty row
    TOTAL = auto()


@dataclass(frozen=True)
class Layout:
    kinds: Mapping[str, Kind]
    required: Sequence[str] = ()
    substitutes: Mapping[str, Sequence[str]] = field(default_factory=dict)  # columns that together do for another
    comments: bool = False  # whether a # before a whole row takes it out
    short_rows: bool = False  # whether a row may leave its last cells off

    def missing(self, columns: Sequence[str | None]) -> list[str]:
        absent = (name for name in self.required if name not in columns)
        return [name for name in absent if not set(self.substitutes.get(name, [name])) <= set(columns)]


class TableReader:
    """Takes a table's rows one by one, after a `survey` of its beginning. All that it learns is in `state`, as JSON."""

    def __init__(self, layout: Layout, warn: Callable[[str], None], state: dict[str, Any] | None = None) -> None:
        self.state = {} if state is None else state
        self._layout, self._kinds, self._warn = layout, layout.kinds, warn
        self._known = {_key(column): column for column in layout.kinds}
        self._times = [name for name, kind in layout.kinds.items() if kind is TIME]

    def survey(self, head: str) -> None:
        """Find the header in the table's first lines, and how the rows below it spell dates and numbers."""
        lines = io.StringIO(head, newline=None).read().split("\n")
        found = [(number, *header) for number, line in enumerate(lines) if (header := self._as_header(line))]
        if not found:
            example = ",".join(self._layout.required or list(self._kinds)[:3])
            raise NoHeader(f"no header was found; the first row must name the columns, such as {example}")
        # A title or a comment may name a column too.
        number, separator, titles = max(
            found, key=lambda each: (*self._merits(each[2]), not each[2][0].startswith("#"))
        )
        self._take_header(lines[number], separator, titles, f"the header in line {number + 1}")

        cells: list[tuple[Kind, str]] = []
        below = "\n".join(lines[number + 1 : -1 if len(lines) > number + 2 else None])  # the last line may be cut
        with suppress(csv.Error):
            for row in csv.reader(io.StringIO(below), delimiter=separator, skipinitialspace=True):
                cells += [(self._kinds[name], cell.strip()) for name, cell in self._by_name(row).items()]
        settle(self.state, "dates", (date_order(text) for kind, text in cells if kind is TIME))
        numbers = [text for kind, text in cells if kind is not TIME and not kind.is_text]
        settle(self.state, "decimal", map(decimal_mark, numbers))
        # Spreadsheets save with semicolons where the comma is the decimal mark, and a point may group thousands.
        if separator == ";" and any(map(looks_grouped, numbers)):
            self.state.setdefault("decimal", IN_DOUBT)

    def row(self, text: str) -> Row | Skipped:
        state = self.state
        if text.strip() == state["header"]:
            state["below_header"] = True
            return Skipped.LAYOUT
        if "below_header" not in state:
            self._check_title(text)
            return Skipped.LAYOUT
        if self._layout.comments and text.lstrip().startswith("#") and not text.lstrip().startswith("#N/A"):
            return Skipped.LAYOUT
        cells = _cells(text, state["separator"])
        named = self._by_name(cells)
        if not self._has_time(named) and (skipped := self._as_skipped(text, cells, named)):
            return skipped
        if len(cells) != len(state["columns"]):
            self._check_length(cells)
        return Row(named, self._kinds, state)

    def _by_name(self, cells: list[str]) -> dict[str, str]:
        return {name: cell for name, cell in zip(self.state["columns"], cells, strict=False) if cell and name}

    def _has_time(self, named: dict[str, str]) -> bool:
        return any(_DIGIT(named[name]) for name in self._times if name in named)

    def _check_title(self, text: str) -> None:
        """Sorting a file moves its header down, and the rows above it must not pass for titles."""
        with suppress(OpenQuote):
            cells = _cells(text, self.state["separator"])
            named = self._by_name(cells)
            if len(cells) == len(self.state["columns"]) and len(named) > 2 and self._has_time(named):
                raise InvalidValue("this row stands above the header; move the header to the top")

    def _as_skipped(self, text: str, cells: list[str], named: dict[str, str]) -> Skipped | None:
        if _RULE_OR_FENCE(text.strip()) or (text.startswith("#") and len(cells) < len(self.state["columns"])):
            return Skipped.LAYOUT
        if (header := self._as_header(text)) and all(self._merits(header[1])):  # files that were joined
            self._take_header(text, *header, "this header")
            return Skipped.LAYOUT
        values = {name: cell.strip() for name, cell in named.items() if cell.strip().lower() not in NO_VALUE}
        if self._is_total(cells, values):
            return Skipped.TOTAL
        return Skipped.LAYOUT if self._take_units(values) else None

    def _is_total(self, cells: list[str], values: dict[str, str]) -> bool:
        """A label such as Total, and otherwise only numbers."""
        label = next((cell.strip() for cell in cells if any(map(str.isalpha, cell))), "")
        others = {name: cell for name, cell in values.items() if cell != label}
        if len(label) > _MAX_TITLE or not _TOTAL(label) or len(values) - len(others) > 1:
            return False
        texts = [cell for name, cell in others.items() if self._kinds[name].is_text]
        # A login such as sum may stand beside a project's number.
        return not any(char.isalpha() for cell in texts for char in cell) and not (texts and label.islower())

    def _take_units(self, values: dict[str, str]) -> bool:
        """Whether the row names its columns' units, which then hold for the rows below."""
        texts = [cell for name, cell in values.items() if self._kinds[name].is_text]
        if not values or not all(map(_BRACKETED, texts)) or any(map(_DIGIT, values.values())):
            return False
        units = {name: cell.strip("()[] ") for name, cell in values.items() if not self._kinds[name].is_text}
        factors = {name: self._factor(name, unit) for name, unit in units.items()}
        if unknown := [name for name, factor in factors.items() if not factor]:
            raise BadHeader(f"{quoted(units[unknown[0]])} is not a known unit of {unknown[0]}; convert the column")
        self.state.setdefault("factors", {}).update(factors)
        return True

    def _factor(self, column: str, unit: str) -> int | None:
        kind, unit = self._kinds[column], unit.lower()
        if kind is TIME:
            return 1 if unit in ("utc", "gmt", "date", "time") or "yy" in unit else None
        if units := units_of(kind):
            return 1 if "mm:ss" in unit else units.get(unit)
        return None if _SCALED(unit) else 1

    def _check_length(self, cells: list[str]) -> None:
        titles = self.state["titles"]
        expected = max(place for place, title in enumerate(titles, 1) if title)
        if "".join(cells[expected:]).strip():
            cause = "put quotes around a value that holds the separator"
        elif len(cells) < expected and not self._layout.short_rows:
            cause = "it may be cut short; give each column a cell, even an empty one"
        else:
            return
        raise InvalidValue(f"the row has {len(cells)} cells, where the header has {expected}; {cause}")

    def _take_header(self, line: str, separator: str, titles: list[str], called: str) -> None:
        found = [self._column(title) for title in titles]
        columns = [name for name, _ in found]
        if missing := self._layout.missing(columns):
            others = " and ".join(self._layout.substitutes.get(missing[-1], ()))
            raise BadHeader(f"{called} has no {' and no '.join(missing)} column{others and f', nor {others}'}")
        if twice := [name for name in dict.fromkeys(columns) if name and columns.count(name) > 1]:
            raise BadHeader(f"{called} has two {twice[0]} columns; remove one")
        factors = {name: factor for name, factor in found if factor != 1}
        self.state.update(separator=separator, titles=titles, columns=columns, header=line.strip(), factors=factors)
        for title, name in zip(titles, columns, strict=True):
            if title and not name:
                hint = suggestion(title, self._kinds)
                self._warn(f"the column {quoted(title)} is not known and is left out{f'; {hint}' * hint.endswith('?')}")

    def _column(self, title: str) -> tuple[str | None, int]:
        """The known column that a title names, and the factor of its unit, as in `WallTime (h)`."""
        if len(title) > _MAX_TITLE:
            return None, 1
        if name := self._known.get(_key(title)):
            return name, 1
        if (parts := _TITLE_AND_UNIT(title)) and (name := self._known.get(_key(parts[1]))):
            kind, unit = self._kinds[name], parts[2].lower()
            if factor := int(unit == "utc") if kind is TIME else units_of(kind).get(unit):
                return name, factor
        return None, 1

    def _merits(self, titles: list[str]) -> tuple[bool, bool]:
        columns = [name for name, _ in map(self._column, titles) if name]
        return not self._layout.missing(columns), len(set(columns)) > 1

    def _as_header(self, line: str) -> tuple[str, list[str]] | None:
        """The separator that finds most known columns in the line, if it finds any, and the line's cells."""
        best, most, letters = None, 0, _key(line[:4096])
        for separator in _SEPARATORS if any(key in letters for key in self._known) else "":
            with suppress(InvalidValue):
                titles = [title.strip() for title in _cells(line.strip("\r\ufeff"), separator)]
                if (count := sum(bool(self._column(title)[0]) for title in titles)) > most:
                    best, most = (separator, titles), count
        return best


def read_table(path: Path | str, layout: Layout, warn: Callable[[str], None] = lambda _: None) -> Iterator[Row]:
    """The rows of a file. Each error and warning names the file, and the line if it has one."""
    reader = TableReader(layout, lambda message: warn(f"{path}: {message}"))
    try:
        with Path(path).open(encoding="utf-8-sig", newline="") as file:
            head = file.read(_SURVEYED_CHARACTERS) + file.readline()
            try:
                reader.survey(head)
            except InvalidValue as error:
                raise type(error)(f"{path}: {error}") from None
            yield from _rows(path, reader, chain(io.StringIO(head, newline=""), file), warn)
    except UnicodeDecodeError:
        raise InvalidValue(f"{path} {NOT_UTF_8}") from None


def _rows(path: Path | str, reader: TableReader, lines: Iterator[str], warn: Callable[[str], None]) -> Iterator[Row]:
    text, place = "", ""
    for number, line in enumerate(lines, 1):
        text, place = text + line, place if text else f"{path}:{number}: "
        try:
            row = reader.row(text.removesuffix("\n").removesuffix("\r"))
        except InvalidValue as error:
            if isinstance(error, OpenQuote) and text.count("\n") < _MAX_LINES_PER_ROW:
                continue
            raise InvalidValue(f"{place}{error}") from None
        text = ""
        if isinstance(row, Row):
            row.place = place
            yield row
        elif row is Skipped.TOTAL:
            warn(f"{place}this row is a total, and is left out")
    if text:
        raise InvalidValue(f"{place}a quote is opened and never closed")


def _key(title: str) -> str:
    return re.sub(r"[\W_]+", "", title.lower())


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
