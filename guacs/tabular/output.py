"""Results on standard output, in the format that `--to` names. Memory does not grow with the number of rows."""

import sys
from collections.abc import Iterable, Sequence
from io import TextIOWrapper

from guacs.protocol.errors import InvalidValue, quoted
from guacs.protocol.record import Record
from guacs.tabular.record_csv import records_csv, rows_csv
from guacs.tabular.record_json import records_json, rows_json
from guacs.tabular.record_ur import records_ur
from guacs.tabular.text_table import print_records, print_rows


def write_records(records: Iterable[Record], to: str) -> None:
    """`to` is table, csv, json or ur."""
    match to:
        case "table":
            print_records(records)
        case "csv":
            _write(records_csv(records))
        case "json":
            _write(records_json(records))
        case "ur":
            _write(records_ur(records))
        case _:
            raise InvalidValue(f"records cannot be written as {quoted(to)}; choose table, csv, json or ur")


def write_rows(columns: Sequence[str], rows: Iterable[Sequence[object]], to: str) -> None:
    """Any other table, as table, csv or json. Each row has a value for each column, and None is absent."""
    match to:
        case "table":
            print_rows(columns, rows)
        case "csv":
            _write(rows_csv(columns, rows))
        case "json":
            _write(rows_json(columns, rows))
        case _:
            raise InvalidValue(f"rows cannot be written as {quoted(to)}; choose table, csv or json")


def _write(lines: Iterable[str]) -> None:
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="replace")  # an export does not depend on the locale
    sys.stdout.writelines(lines)
    sys.stdout.flush()
