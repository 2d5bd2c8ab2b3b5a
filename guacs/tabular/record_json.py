"""Records and other rows as JSON lines: one object a line, with unknown values left out."""

import json
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal

from guacs.protocol.record import FIELD, Record
from guacs.tabular.cells import cell_text, is_absent

_json = json.JSONEncoder(ensure_ascii=False).encode


def rows_json(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> Iterator[str]:
    keys = [_json(column) for column in columns]
    for row in rows:
        members = [f"{key}: {_value(value)}" for key, value in zip(keys, row, strict=True) if not is_absent(value)]
        yield f"{{{', '.join(members)}}}\n"


def records_json(records: Iterable[Record]) -> Iterator[str]:
    return rows_json(list(FIELD), records)


def _value(value: object) -> str:
    if isinstance(value, str | list | tuple | dict):
        return _json(value)
    # A Decimal's digits are written as they are, which the json module cannot do.
    return cell_text(value) if isinstance(value, int | float | Decimal) else _json(cell_text(value))
