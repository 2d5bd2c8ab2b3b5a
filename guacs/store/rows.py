"""Records as the database holds them: only text and whole numbers, so that sums are exact."""

import json
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any

from guacs.protocol.record import FIELDS, Record

MILLISECONDS = 1000
MILLIONTHS = 1_000_000


def to_seconds(time: datetime) -> int:
    return int(time.timestamp())


def from_seconds(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)


def _to_milliseconds(seconds: float) -> int:
    return round(seconds * MILLISECONDS)


def _from_milliseconds(milliseconds: int) -> float:
    return milliseconds / MILLISECONDS


def _to_millionths(amount: Decimal) -> int:
    return int(amount * MILLIONTHS)


def from_millionths(millionths: int) -> Decimal:
    return Decimal(millionths) / MILLIONTHS


_Convert = Callable[[Any], Any]
_CONVERSIONS: dict[str, tuple[_Convert, _Convert]] = {
    "time": (to_seconds, from_seconds),
    "duration": (_to_milliseconds, _from_milliseconds),
    "money": (_to_millionths, from_millionths),
}
_CONVERTED = [(field.position, *_CONVERSIONS[field.kind.name]) for field in FIELDS if field.kind.name in _CONVERSIONS]


def to_row(record: Record) -> Record:
    """A record's shape with the database's values in it."""
    values: list[Any] = list(record)
    for position, store, _ in _CONVERTED:
        if (value := values[position]) is not None:
            values[position] = store(value)
    return Record._make(values)


def to_columns(records: Sequence[Record]) -> list[Sequence[Any]]:
    """What `to_row` gives, a field at a time, for at least one record."""
    columns: list[Sequence[Any]] = list(zip(*records, strict=True))
    for position, store, _ in _CONVERTED:
        columns[position] = [None if value is None else store(value) for value in columns[position]]
    return columns


def from_row(row: Sequence[Any]) -> Record:
    """Columns after the record's are left out."""
    values = list(row[: len(FIELDS)])
    for position, _, load in _CONVERTED:
        if (value := values[position]) is not None:
            values[position] = load(value)
    return Record._make(values)


def to_json(record: Record) -> str:
    return json.dumps({key: value for key, value in to_row(record)._asdict().items() if value is not None})


def from_json(text: str) -> Record:
    return from_row(Record(**json.loads(text)))
