"""Records and events as XML. What is written uses the prefix `g`, which an enclosing element must declare."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

from guacs.protocol.errors import InvalidValue, quoted
from guacs.protocol.events import Event
from guacs.protocol.markup import Element, escape
from guacs.protocol.record import FIELDS, Field, Record, field_named

_WRITERS: tuple[tuple[str, Callable[[Any], str], str], ...] = tuple(
    (f"<g:{field.name}>", escape if field.kind.is_text else field.kind.to_xml, f"</g:{field.name}>") for field in FIELDS
)
_ABSENT: list[Any] = [None] * len(FIELDS)


def fields_xml(record: Record) -> str:
    return "".join(
        [
            f"{opening}{write(value)}{closing}"
            for value, (opening, write, closing) in zip(record, _WRITERS, strict=True)
            if value is not None
        ]
    )


def record_xml(name: str, record: Record) -> str:
    return f"<g:{name}>{fields_xml(record)}</g:{name}>"


def event_xml(event: Event) -> str:
    return record_xml(event.topic.value, event.record)


def read_record(element: Element) -> Record:
    """The record in an element's children, whose names may be in any letter case and any namespace."""
    values = _ABSENT.copy()
    for child in element:
        field = _field_of_tag(str(child.tag))
        if len(child):
            raise InvalidValue(f"{field.name} holds elements, where it should hold text")
        if values[field.position] is not None:
            raise InvalidValue(f"{field.name} is given twice, the second time as {quoted(child.text or '')}")
        values[field.position] = field.parse(child.text)
    return Record._make(values)


@lru_cache(maxsize=1024)
def _field_of_tag(tag: str) -> Field:
    return field_named(tag.rpartition("}")[2])
