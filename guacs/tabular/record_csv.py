"""Records and other rows as CSV."""

import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime, timedelta, tzinfo
from pathlib import Path
from typing import Any

from guacs.protocol.errors import InvalidValue
from guacs.protocol.record import FIELD, Record
from guacs.tabular.cells import cell_text, guarded
from guacs.tabular.csv_table import Layout, read_table
from guacs.tabular.table_row import Row, plain_name

# The csv module leaves a carriage return bare unless lines end in one, and knows only one separator.
_NEEDS_QUOTES = re.compile(r'[",;\t\r\n]|^\s|\s$')
_HAS_CLOCK = re.compile(r"\d[:T]\d|\d{9}").search
_EXPORTED = list(FIELD)[: FIELD["Cluster"].position]  # how every release's export begins
_LAST_END = datetime(8999, 12, 31, tzinfo=UTC)
# What usage is grouped by. A job's id, name and command stay exactly as they are.
_NAMES = frozenset({"UserName", "GridId", "ProjectName", "Queue", "Qos", "GpuModel", "Vo", "Fqan"})


def rows_csv(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> Iterator[str]:
    """A header and then each row, as lines that end in a newline."""
    yield _line(columns)
    yield from map(_line, rows)


def records_csv(records: Iterable[Record]) -> Iterator[str]:
    return rows_csv(list(FIELD), records)


def record_layout(required: Sequence[str]) -> Layout:
    return Layout({name: field.kind for name, field in FIELD.items()}, required, {"EndTime": ("StartTime", "WallTime")})


def read_records(path: Path | str, required: Sequence[str] = ("JobId",)) -> Iterator[Record]:
    """The records in a file of our CSV. The first bad row raises InvalidValue, with its file, line and cause."""
    return map(run_of_row, read_table(path, record_layout(required)))


def record_of_row(row: Row, zone: tzinfo = UTC) -> Record:
    values: list[Any] = [None] * len(FIELD)
    for name, text in row.cells.items():
        field = FIELD[name]
        if name in _NAMES and not (text.isascii() and text.isprintable()):
            row.cells[name] = plain_name(text)
        values[field.position] = row.value(name, field.kind, zone)
    return Record._make(values)


def run_of_row(row: Row, zone: tzinfo = UTC) -> Record:
    """The row's record, with the WallTime or EndTime that follows from its start and the other one."""
    record = record_of_row(row, zone)
    start, end, wall = record.start_time, record.end_time, record.wall_time
    if start and end and wall is None:
        # Two bare dates say nothing of how long a job ran, and our own export leaves empty only what is unknown.
        has_clock = _HAS_CLOCK(row.cells["StartTime"]) or _HAS_CLOCK(row.cells["EndTime"])
        if start <= end and has_clock and row.columns[: len(_EXPORTED)] != _EXPORTED:
            return record._replace(wall_time=(end - start).total_seconds())
    elif start and wall is not None and not end and not is_running(record, row):
        if wall > (_LAST_END - start).total_seconds():
            raise InvalidValue(f"{row.place}StartTime and WallTime give an end after the year {_LAST_END.year}")
        return record._replace(end_time=start + timedelta(seconds=int(wall)))
    return record


def is_running(record: Record, row: Row) -> bool:
    """In a table that tells how jobs ended, this row tells nothing of it."""
    has_ended = record.end_time or record.status or record.end_reason or record.exit_code is not None
    return bool(record.start_time and not has_ended and "Status" in row.columns)


def _line(row: Sequence[object]) -> str:
    return ",".join(["" if value is None else _cell(value) for value in row]) + "\n"


def _cell(value: object) -> str:
    text = cell_text(value)
    if isinstance(value, str | list | tuple):
        text = guarded(text)
        if _NEEDS_QUOTES.search(text):
            return '"' + text.replace('"', '""') + '"'
    return text
