"""Events that are written as we write records, which msgspec decodes in one step.

Their values are then checked a column at a time, by the fields' own parsers. Whatever raises here is read again by
`event_json`, which takes every spelling and names the event at fault.
"""

from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from decimal import Decimal
from itertools import repeat
from typing import Annotated, Any, Literal

import msgspec

from guacs.operations.events import Value
from guacs.protocol.events import Topic
from guacs.protocol.record import FIELDS, Field, Record
from guacs.service.api.event_json import read_text

Column = Sequence[Any]

_TIMES = list[Annotated[datetime, msgspec.Meta(tz=True)] | None]


def _texts(field: Field, column: Column) -> Iterable[Any]:
    texts = set(column) - {None}
    if not field.kind.choices and _are_clean(texts, field.kind.longest):
        return column
    return map({text: read_text(field, text) for text in texts if text}.get, column)


def _are_clean(texts: set[str], longest: int) -> bool:
    """Whether each is one word that its field would take as it is."""
    joined = "".join(texts)
    return "" not in texts and " " not in joined and joined.isprintable() and max(map(len, texts)) <= longest


def _amounts(field: Field, column: Column) -> Iterable[Any]:
    texts = [None if amount is None else str(amount) for amount in column]
    amounts: dict[str | None, Any] = {text: read_text(field, text) for text in set(texts) if text}
    return map(amounts.get, texts)


def _in_range(field: Field, column: Column) -> Column:
    known = set(column) - {None}
    field.parse(str(min(known)))
    field.parse(str(max(known)))
    return column


def _times(field: Field, column: Column) -> Iterable[Any]:
    return msgspec.convert(_in_range(field, column), _TIMES)


def _durations(field: Field, column: Column) -> Iterable[Any]:
    fractions = {each: field.parse(str(each)) for each in set(column) if each and not each.is_integer()}
    return map(fractions.get, _in_range(field, column), column)


_OF_KIND: dict[str, tuple[Any, Callable[[Field, Column], Iterable[Any]]]] = {
    "text": (str, _texts),
    # Only UTC in whole seconds has this length and a zone. Such text sorts in order of time.
    "time": (Annotated[str, msgspec.Meta(min_length=20, max_length=20)], _times),
    "duration": (float, _durations),
    "integer": (int, _in_range),
    "money": (Decimal, _amounts),
}
PlainEvent: Any = msgspec.defstruct(
    "PlainEvent",
    [
        ("Topic", Literal.__getitem__(tuple(topic.value for topic in Topic))),
        *((field.name, _OF_KIND[field.kind.name][0] | None, None) for field in FIELDS),
    ],
    forbid_unknown_fields=True,
    gc=False,
)


def plain_values(events: Sequence[msgspec.Struct]) -> list[Value]:
    if not events:
        return []
    topics, *columns = zip(*map(msgspec.structs.astuple, events), strict=True)
    absent = (None,) * len(events)
    checked = [
        column if column == absent else _OF_KIND[field.kind.name][1](field, column)
        for field, column in zip(FIELDS, columns, strict=True)
    ]
    return list(zip(topics, map(tuple.__new__, repeat(Record), zip(*checked, strict=True)), strict=True))
