"""Records and other rows as CSV."""

import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, tzinfo
from pathlib import Path
from typing import Any

from guacs.protocol.cells import cell_text, guarded
from guacs.protocol.csv_table import Row, read_table
from guacs.protocol.record import FIELD, Record

# The csv module leaves a carriage return bare unless lines end in one, and knows only one separator.
_NEEDS_QUOTES = re.compile(r'[",;\t\r\n]|^\s|\s$')


def rows_csv(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> Iterator[str]:
    """A header and then each row, as lines that end in a newline."""
    yield _line(columns)
    yield from map(_line, rows)


def records_csv(records: Iterable[Record]) -> Iterator[str]:
    return rows_csv(list(FIELD), records)


def read_records(path: Path | str, required: Sequence[str] = ("JobId",)) -> Iterator[Record]:
    """The records in a file of our CSV. The first bad row raises InvalidValue, with its file, line and cause."""
    return map(record_of_row, read_table(path, FIELD, required))


def record_of_row(row: Row, zone: tzinfo = UTC) -> Record:
    values: list[Any] = [None] * len(FIELD)
    for name in row.cells:
        field = FIELD[name]
        values[field.position] = row.value(name, field.kind, zone)
    return Record._make(values)


def _line(row: Sequence[object]) -> str:
    return ",".join(["" if value is None else _cell(value) for value in row]) + "\n"


def _cell(value: object) -> str:
    text = cell_text(value)
    if isinstance(value, str | list | tuple):
        text = guarded(text)
        if _NEEDS_QUOTES.search(text):
            return '"' + text.replace('"', '""') + '"'
    return text
