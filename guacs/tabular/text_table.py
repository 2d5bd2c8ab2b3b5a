"""Aligned tables for people. A terminal gets what fits in it; a pipe or a file gets every value whole."""

import json
import shutil
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from decimal import Decimal
from io import TextIOWrapper
from tempfile import SpooledTemporaryFile

from rich.cells import cell_len, set_cell_size

from guacs.protocol.errors import printable
from guacs.protocol.record import FIELD, FIELDS, Record
from guacs.protocol.values import BYTES, DURATION
from guacs.runtime import units
from guacs.tabular.cells import Figure, cell_text

_GAP = "  "
_ABSENT = "-"
_MAX_IN_TERMINAL = 32
_HELD_IN_MEMORY = 4 << 20
# The fields that a narrow terminal keeps longest
_PREFERRED_FIELDS = [
    "JobId",
    "Status",
    "EndTime",
    "UserName",
    "WallTime",
    "Processors",
    "JobName",
    "ProjectName",
    "Queue",
]
_PREFERRED_FIELDS += ["CpuTime", "Gpus", "EndReason", "ExitCode", "StartTime", "Charge", "ResidentMemory", "Source"]


@dataclass
class _Column:
    name: str
    position: int
    widest_value: int = 0
    is_number: bool = False

    @property
    def width(self) -> int:
        return max(self.widest_value, cell_len(self.name))

    def fitted(self, text: str) -> str:
        spare = self.width - (len(text) if text.isascii() else cell_len(text))
        if spare < 0:
            return set_cell_size(text, self.width - 1) + "…"
        return " " * spare + text if self.is_number else text + " " * spare


def print_rows(names: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    columns = [_Column(printable(name), position) for position, name in enumerate(names)]
    with _measured(columns, rows) as (_, texts):
        _print(columns, texts)


def print_records(records: Iterable[Record]) -> None:
    terminal = sys.stdout.isatty()
    columns = [_Column(field.name, field.position, is_number=field.kind in (DURATION, BYTES)) for field in FIELDS]
    with _measured(columns, (_readable(record, terminal) for record in records)) as (count, texts):
        filled = [column for column in columns if column.widest_value]
        if not count:
            print("No records.", file=sys.stderr)
        elif not terminal:
            _print(filled, texts)
        elif count == 1:
            _print_downwards(filled, next(texts))
        else:
            shown = _that_fit(filled, shutil.get_terminal_size().columns)
            _print(shown, texts)
            if hidden := len(filled) - len(shown):
                print(f"Fields that do not fit: {hidden}. Add `| less -S` or `--to csv` to see all.", file=sys.stderr)


@contextmanager
def _measured(columns: list[_Column], rows: Iterable[Sequence[object]]) -> Iterator[tuple[int, Iterator[list[str]]]]:
    """The count of rows and their texts. Widths are known only after the last row, so a long table waits on disk."""
    with SpooledTemporaryFile(_HELD_IN_MEMORY, "w+") as spool:
        count = 0
        for row in rows:
            texts = ["" if value is None else printable(cell_text(value)) for value in row]
            for column, value, text in zip(columns, row, texts, strict=True):
                if text:
                    column.widest_value = max(column.widest_value, len(text) if text.isascii() else cell_len(text))
                    column.is_number |= isinstance(value, int | float | Decimal | Figure) and not isinstance(
                        value, bool
                    )
            spool.write(json.dumps(texts) + "\n")
            count += 1
        spool.seek(0)
        if isinstance(sys.stdout, TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")  # the locale may lack a name's letters
        yield count, map(json.loads, spool)


def _print(columns: list[_Column], rows: Iterable[list[str]]) -> None:
    header = _GAP.join(column.fitted(column.name) for column in columns).rstrip()
    print(f"\x1b[1m{header}\x1b[0m" if sys.stdout.isatty() else header)
    for texts in rows:
        print(_GAP.join([column.fitted(texts[column.position] or _ABSENT) for column in columns]).rstrip())


def _print_downwards(columns: list[_Column], texts: list[str]) -> None:
    width = max((len(column.name) for column in columns), default=0)
    for column in columns:
        print(f"{column.name:<{width}}{_GAP}{texts[column.position]}")


def _that_fit(columns: list[_Column], room: int) -> list[_Column]:
    rank = {name: place for place, name in enumerate(dict.fromkeys([*_PREFERRED_FIELDS, *FIELD]))}
    kept: list[_Column] = []
    for column in sorted(columns, key=lambda column: rank[column.name]):
        if column.name != "JobId":
            column.widest_value = min(column.widest_value, _MAX_IN_TERMINAL)
        if column.width <= room or not kept:
            kept.append(column)
            room -= column.width + len(_GAP)
    return sorted(kept, key=lambda column: column.position)


def _readable(record: Record, rounded: bool) -> list[object]:
    values: list[object] = list(record)
    for field, value in zip(FIELDS, record, strict=True):
        if isinstance(value, int | float):
            if field.kind is DURATION:
                values[field.position] = units.clock(round(value) if rounded and value >= 1 else value)
            elif field.kind is BYTES and rounded:
                values[field.position] = units.size(value)
    return values
