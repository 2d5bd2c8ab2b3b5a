"""Records and events as XML. What is written uses the prefix `g`, which an enclosing element must declare."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

from guacs.protocol.errors import InvalidValue, quoted
from guacs.protocol.events import Event
from guacs.protocol.markup import Element, escape
from guacs.protocol.record import FIELDS, Field, Record, field_named
from guacs.protocol.values import TIME

_ABSENT: list[Any] = [None] * len(FIELDS)
_REMEMBERED_VALUES, _SHORT = 2048, 256

# The field's position and value for each tag and text that a reader has met
Memo = dict[tuple[Any, str | None], tuple[int, Any]]


def _writer(field: Field) -> Callable[[Any], str]:
    opening, closing = f"<g:{field.name}>", f"</g:{field.name}>"
    to_xml: Callable[[Any], str] = escape if field.kind.is_text else field.kind.to_xml

    def write(value: Any) -> str:
        return f"{opening}{to_xml(value)}{closing}"

    # Users, queues, sizes and limits recur from one run to the next. Times do not, and long text is not worth keeping.
    recurs = field.kind.longest <= _SHORT and field.kind is not TIME
    return lru_cache(_REMEMBERED_VALUES)(write) if recurs else write


_WRITERS = [_writer(field) for field in FIELDS]


def fields_xml(record: Record) -> str:
    return "".join([write(value) for value, write in zip(record, _WRITERS, strict=True) if value is not None])


def record_xml(name: str, record: Record) -> str:
    return f"<g:{name}>{fields_xml(record)}</g:{name}>"


def event_xml(event: Event) -> str:
    return record_xml(event.topic.value, event.record)


def read_record(element: Element, memo: Memo | None = None) -> Record:
    """The record in an element's children, whose names may be in any letter case and any namespace.

    A `memo` that is shared by the records of one request spares parsing the same text twice.
    """
    values, memo = _ABSENT.copy(), {} if memo is None else memo
    for child in element:
        key = (child.tag, child.text)
        known = memo.get(key)
        if known is None:
            field = _field_of_tag(str(key[0]))
            known = memo[key] = (field.position, field.parse(key[1]))
        position, value = known
        if values[position] is not None or len(child):
            problem = "holds elements, not text" if len(child) else f"is given a second time, as {quoted(key[1] or '')}"
            raise InvalidValue(f"{FIELDS[position].name} {problem}")
        values[position] = value
    return Record._make(values)


@lru_cache(maxsize=1024)
def _field_of_tag(tag: str) -> Field:
    return field_named(tag.rpartition("}")[2])
