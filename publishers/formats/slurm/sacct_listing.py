"""Finds the rows in the lines of sacct's output, where a newline in a job's name may make one row look like several.

The reading that accounts for every line wins, and among those the one with most rows. So a row stays open to change
until the next one has been seen: `state["last"]` is its text.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import lru_cache

from guacs.protocol.errors import InvalidValue, quoted
from publishers.formats.base import LogFile, Unfinished, UnreadableFile
from publishers.formats.slurm.sacct_cells import (
    BadValue,
    is_dashes,
    normalised,
    order_of_dates,
    plain_test,
    screen_cells,
    uncut,
    unquoted,
)
from publishers.formats.slurm.sacct_columns import ADVICE, XDMOD_HEADER, Row, columns_of, separator_of, xdmod_header
from publishers.formats.slurm.sacct_readings import JOB_ID, STEP, Ambiguous

MAX_NAME = 1024  # Slurm's limit
MAX_TEXT = 65_536  # a record's
_IS_ID = re.compile(rf'[ "]*{JOB_ID}{STEP}[ "]*').fullmatch
_STEP_ROW = re.compile(r"\d\.(?:batch|extern|0)\b")
_IS_TOTAL = re.compile(r"(?i)\W*(grand |sub-?)?(totals?|sum)\W*").fullmatch
_IS_UNIT = re.compile(r"\s*([(\[][^()\[\]]{1,20}[)\]]|-)?\s*").fullmatch
_plain_test = lru_cache(maxsize=16)(plain_test)


class Listing:
    """One file. `withdraw` takes back the row that was last given, which has turned out to be the start of another."""

    def __init__(self, file: LogFile, warn: Callable[[str], None], withdraw: Callable[[], None]) -> None:
        self.file, self._state, self._warn, self._withdraw = file, file.state, warn, withdraw
        self._use(self._state.get("header", XDMOD_HEADER))
        if _STEP_ROW.search(file.head):
            self._state["has_steps"] = True

    def _use(self, header: str) -> None:
        self.columns = columns_of(header)
        self._is_plain = _plain_test(self.columns)

    @property
    def may_be_forged(self) -> bool:
        """Whether this is sacct's own output, with a delimiter that a user could have typed."""
        is_saved = "dashes" in self._state or "is_csv" in self._state
        return bool(self.columns.free_places) and self.columns.is_guessable and not is_saved

    def row(self, text: str) -> Row | None:
        """None for what holds no row, such as a header. Raises Unfinished, or InvalidValue for a damaged row."""
        columns, state = self.columns, self._state
        is_padded = state.get("header", "").endswith(" ") and " " not in columns.separator and "dashes" not in state
        if is_padded and text != state["header"]:
            text = text.rstrip(" ")
        cells = text.split(columns.separator)
        is_simple = not columns.is_guessable or ('"' not in text and "\n" not in text and "earlier_header" not in state)
        if is_simple and len(cells) == len(columns.titles):
            row = columns.row(cells)
            if self._is_plain(row):
                state["last"], state["gap"] = text, ""
                return row
        try:
            return self._unusual(text.replace("\r\n", "\n"))
        except InvalidValue:
            state.pop("last", None)
            raise

    def rows_with_gpus(self, cluster: str) -> Iterator[Row]:
        """From the whole file, whether read yet or not."""
        if self.file.reopen:
            with self.file.reopen() as lines:
                for line in lines:
                    if "gres/gpu" in line and cluster in line:
                        with suppress(InvalidValue):
                            if row := self._whole(line.rstrip("\n")):
                                yield row

    def _unusual(self, text: str) -> Row | None:
        state = self._state
        if not text.strip():
            state["gap"] = f"{state.get('gap', '')}\n{text}"[:MAX_NAME]
            return None
        if "\n" in text:
            return self._of_lines(text)
        try:
            row = self._under_either_header(text) if "earlier_header" in state else self._whole(text)
        except BadValue:
            if "dashes" in state and self._took_header(text):
                return None
            if not self._may_begin(text) or self._is_last_chance(text):
                raise
            raise self._waiting(text) from None
        if row:
            return self._given(text, row)
        return None if self._took_header(text) or self._is_decoration(text) else self._of_lines(text)

    def _of_lines(self, text: str) -> Row | None:
        """The text is no row in its first line: it begins one, goes on with the one before, or is damaged."""
        columns, following = self.columns, self.file.following
        first, last = text.partition("\n")[0], text.rpartition("\n")[2]
        begins, is_like_row = self._may_begin(first), self._is_like_row(first)
        if following is None and begins:
            if "\n" in text and not self._is_row(last) and (row := self._whole(text)):
                return self._given(text, row, warn=any(map(self._is_row, text.split("\n")[1:])))
            raise self._waiting(text)
        if not is_like_row and "last" in self._state and "dashes" not in self._state:
            if "\n" in text and self._is_like_row(last):
                raise Unfinished(longest=0)
            if len(self._state["last"]) > MAX_TEXT and columns.ends_with_text:
                return None
            if row := self._continued(text):
                return row
            if following is None and columns.has_text_within:
                raise self._waiting(text)
        elif following is not None and begins:
            if "\n" in text and self._is_row(last):
                return self._joined_to_row(text)
            if not self._is_last_chance(text):
                raise Unfinished
        if "dashes" in self._state:
            raise InvalidValue("the line is not a job's row under the dashes of the header")
        if (count := len(self._cells(first))) == len(columns.titles):
            row = columns.row(self._cells(first))
            raise InvalidValue(f"JobID {quoted(row.job_id)} and State {quoted(row.state)} are not a Slurm job's")
        raise InvalidValue(f"the line has {count} columns, where {len(columns.titles)} were expected")

    def _continued(self, text: str) -> Row | None:
        joined = f"{self._state['last']}{self._state.get('gap', '')}\n{text}"
        try:
            row = self._whole(joined)
        except Ambiguous:
            self._withdraw()
            raise
        if row:
            self._withdraw()
        is_odd = self.may_be_forged and (self.columns.separator in text or not self.columns.has.command)
        return row and self._given(joined, row, warn=is_odd)

    def _is_last_chance(self, text: str) -> bool:
        """Whether nothing more will come that could be the end of this text's row."""
        following = self.file.following
        if following is None:
            return False
        lines = [line.removesuffix("\r") for line in following]
        count = next((count for count, line in enumerate(lines, 1) if self._is_row(line)), 0)
        if not count or any(map(self._is_like_row, lines[: count - 1])):
            return True
        return not self._swallows("\n".join([text, *lines[:count]]))

    def _swallows(self, text: str) -> bool:
        """Whether the row in the last line may be no row at all, and would then be billed to the wrong person."""
        try:
            joined, alone = self._whole(text), self._whole(text.rpartition("\n")[2])
        except Ambiguous:
            return True
        except BadValue:
            return False
        return bool(joined and alone and (self._ends_in_text(text) or joined[1:-2] != alone[1:-2]))

    def _ends_in_text(self, text: str) -> bool:
        return text.partition("\n")[0].count(self.columns.separator) in self.columns.free_places

    def _joined_to_row(self, text: str) -> Row:
        if self._ends_in_text(text) and (row := self._whole(text)):
            return self._given(text, row, warn=True)
        raise Ambiguous  # a row cut short and then a whole one, or a name that is made to look so

    def _given(self, text: str, row: Row, warn: bool = False) -> Row:
        if warn:
            self._warn(f"{self.file.name}: job {row.job_id} has a newline in its name or other text, and spans lines")
        self._state["last"], self._state["gap"] = text, ""
        return row

    def _waiting(self, text: str) -> Unfinished:
        columns = self.columns
        if "dashes" in self._state:
            return Unfinished(longest=len(self._state["dashes"]))
        has_command = any(columns.titles[place] == "submitline" for place in columns.free_places)
        room = MAX_TEXT if has_command or not columns.is_guessable else MAX_NAME * len(columns.free_places)
        return Unfinished(longest=room + len(text.partition("\n")[0]) + len(self._state.get("last", "")) + MAX_NAME)

    def _may_begin(self, line: str) -> bool:
        columns = self.columns
        if dashes := self._state.get("dashes"):
            return bool(columns.free_places) and len(line) < len(dashes.rstrip())
        if columns.separator != "|" and line.count('"') % 2:
            return True
        return columns.has_text_within and columns.grammar.may_begin(line)

    def _is_like_row(self, line: str) -> bool:
        """Such a line is a damaged row, and is never taken as the rest of a name."""
        columns, cells = self.columns, self._cells(line)
        place = columns.titles.index(columns.has.job_id)
        return len(cells) == len(columns.titles) or (len(cells) > place + 1 and bool(_IS_ID(cells[place])))

    def _is_row(self, line: str) -> bool:
        try:
            return self._whole(line) is not None
        except InvalidValue:
            return False

    def _cells(self, text: str) -> list[str]:
        separator = self.columns.separator
        return ('"' in text and len(separator) == 1 and unquoted(text, separator)) or text.split(separator)

    def _whole(self, text: str) -> Row | None:
        """The row that the text is, all of it."""
        columns, state = self.columns, self._state
        if "header" not in state and (header := xdmod_header(text)):
            self._use(header)
            columns = self.columns
        if dashes := state.get("dashes"):
            cells = screen_cells(text, dashes)
            if not cells or len(cells) != len(columns.titles):
                return None
            return normalised(columns.row(uncut(cells, columns, self._warn)), columns, None)
        pieces = text.split(columns.separator)
        if '"' in text and (row := self._quoted(text)):
            return row
        if len(pieces) == len(columns.titles) and "\n" not in text:
            return self._normalised(pieces)
        cells = None if "is_csv" in state else columns.grammar.cells(text)
        return self._normalised(cells) if cells else None

    def _quoted(self, text: str) -> Row | None:
        columns, is_csv = self.columns, "is_csv" in self._state
        if not (is_csv or columns.separator in (",", ";", "\t")):
            return None
        cells = unquoted(text, columns.separator)
        if not cells or len(cells) != len(columns.titles) or not (row := self._normalised(cells)):
            return None
        # Quotes that a user typed must not hide the columns that sacct wrote.
        as_written = None if is_csv else columns.grammar.cells(text)
        if as_written and columns.row(as_written)[:-2] != columns.row(cells)[:-2]:
            raise Ambiguous
        return row

    def _normalised(self, cells: list[str]) -> Row | None:
        row = self.columns.row(cells)
        if self._is_plain(row):
            return row
        if "dates" not in self._state:
            self._state["dates"] = order_of_dates(re.split(r"[|,;\t\r\n]", self.file.head))
        if all(cell[:1] in (" ", "") for cell in cells[1:]):  # a space after each separator
            row = self.columns.row([cell.removeprefix(" ") for cell in cells])
        return normalised(row, self.columns, self._state["dates"])

    def _took_header(self, line: str) -> bool:
        """Output that is appended to one file repeats its header, or brings another."""
        state, columns = self._state, self.columns
        if is_dashes(line) and "header" in state and "last" not in state:
            state["dashes"] = line
            return True
        if line == state.get("header"):
            state.pop("last", None)
            return True
        if not (separator := separator_of(line)):
            return False
        may_begin = "dashes" not in state and "header" in state and self._may_begin(line)
        may_be_text = may_begin or ("dashes" not in state and "last" in state and columns.ends_with_text)
        if may_begin and re.search(r"\d[:|]|^\d", line):
            return False
        if may_be_text and not columns.is_guessable and separator != columns.separator:
            return False
        try:
            self._use(line)
        except InvalidValue as error:
            if may_be_text:
                return False
            if "last" not in state and self._header_below(line):
                return True  # a title that names some columns
            raise UnreadableFile(str(error)) from None
        earlier = state.get("earlier_header") or state.get("header", XDMOD_HEADER)
        for key in ("last", "dashes", "is_csv", "earlier_header"):
            state.pop(key, None)
        state["header"] = line
        if may_be_text and earlier != line:
            state["earlier_header"] = earlier
        if line.lstrip()[0] in ('"', self.columns.separator) and len(self.columns.separator) == 1:
            state["is_csv"] = True
        return True

    def _under_either_header(self, line: str) -> Row | None:
        """A header that comes straight after a job's name may be a part of that name."""
        rows = []
        for header in (self._state["earlier_header"], self._state["header"]):
            self._use(header)
            row = None
            with suppress(BadValue):
                if row := self._whole(line):
                    rows.append(row)
        if len(rows) == 1 and not row:
            self._state["header"] = self._state.pop("earlier_header")
            self._use(self._state["header"])
        if len(rows) == 2 and rows[0][:-2] != rows[1][:-2]:
            raise Ambiguous
        return rows[-1] if rows else self._whole(line)

    def _header_below(self, line: str) -> bool:
        below = self.file.head.partition(line)[2].splitlines()
        return any(separator_of(each) and "state" in each.lower() for each in below[:50])

    def _is_decoration(self, line: str) -> bool:
        """Titles above the header; empty rows, units, totals and the end of a fence below it."""
        state = self._state
        if "header" not in state and "last" not in state and not xdmod_header(line):
            if self._header_below(line):
                return not re.search(r"\d\d:\d\d:\d\d\|", line)
            if self.file.head and not any(map(xdmod_header, self.file.head.splitlines())):
                raise UnreadableFile(
                    f"there is no header to say which column is which; leave out --noheader, and {ADVICE}"
                )
        if line.startswith("```"):
            return self.file.head.startswith("```")
        cells = self._cells(line)
        if len(cells) != len(self.columns.titles) or (self._may_begin(line) and _IS_ID(cells[0])):
            return False
        if "last" not in state and all(map(_IS_UNIT, cells)):
            return True
        has_state = cells[self.columns.titles.index("state")].strip().isupper()
        return not "".join(cells).strip() or (not has_state and any(map(_IS_TOTAL, cells[:2])))
