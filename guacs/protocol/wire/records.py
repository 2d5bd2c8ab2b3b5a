"""Records and events as XML. What is written uses the prefix `g`, which an enclosing element must declare."""

from collections.abc import Callable
from functools import lru_cache, partial
from operator import attrgetter, call, itemgetter
from typing import Any

from guacs.protocol.errors import InvalidValue, quoted
from guacs.protocol.events import Event
from guacs.protocol.record import FIELDS, Field, Record, field_named
from guacs.protocol.values import TIME
from guacs.protocol.wire.markup import Element, escape, local_name
from guacs.protocol.wire.unknown import Skipped, known_fields

_REMEMBERED_VALUES, _SHORT = 2048, 256
_BY_LOWER_CASE = {field.name.lower(): field for field in FIELDS}
_tag_of, _text_of = attrgetter("tag"), attrgetter("text")


def _recurs(field: Field) -> bool:
    """Users, queues, sizes and limits do, from one run to the next. Long text is not worth keeping."""
    return field.kind.longest <= _SHORT and field.kind is not TIME


def _writer(field: Field) -> Callable[[Any], str]:
    opening, closing = f"<g:{field.name}>", f"</g:{field.name}>"
    to_xml: Callable[[Any], str] = escape if field.kind.is_text else field.kind.to_xml

    def write(value: Any) -> str:
        return f"{opening}{to_xml(value)}{closing}"

    return lru_cache(_REMEMBERED_VALUES)(write) if _recurs(field) else write


_WRITERS = [_writer(field) for field in FIELDS]


def fields_xml(record: Record) -> str:
    return "".join([write(value) for value, write in zip(record, _WRITERS, strict=True) if value is not None])


def record_xml(name: str, record: Record) -> str:
    return f"<g:{name}>{fields_xml(record)}</g:{name}>"


def event_xml(event: Event) -> str:
    return record_xml(event.topic.value, event.record)


class _Parsed(dict[str | None, Any]):
    """One field's values by their text. Unlike lru_cache, it keeps no text that was padded to a great length."""

    def __init__(self, field: Field) -> None:
        self._parse = field.parse

    def __missing__(self, text: str | None) -> Any:
        value = self._parse(text)
        if len(self) >= _REMEMBERED_VALUES:
            self.clear()
        if text and len(text) <= _SHORT:
            self[text] = value
        return value


_READERS = [_Parsed(field).__getitem__ if _recurs(field) else field.parse for field in FIELDS]


def read_record(element: Element, skipped: Skipped | None = None) -> Record:
    """The record in an element's children, whose names may be in any letter case and any namespace."""
    try:
        return _read_fields(element[:])
    except (KeyError, InvalidValue):
        # Sifting only now keeps the usual record quick.
        return _read_fields([child for _, child in known_fields(element, _BY_LOWER_CASE, skipped)])


def _read_fields(children: list[Element]) -> Record:
    readers, in_order = _layout(tuple(map(_tag_of, children)))
    if any(map(len, children)):
        raise InvalidValue(f"{field_named(local_name(next(filter(len, children)))).name} holds elements, not text")
    return tuple.__new__(Record, in_order([*map(call, readers, map(_text_of, children)), None]))


@lru_cache(maxsize=512)
def _layout(tags: tuple[str, ...]) -> tuple[list[Callable[[str | None], Any]], Callable[[list[Any]], Any]]:
    """A reader for each child, and what puts their values, followed by None, in the record's order."""
    places: dict[int, int] = {}
    readers = []
    for place, tag in enumerate(tags):
        field = _BY_LOWER_CASE[str(tag).rpartition("}")[2].lower()]
        is_first = places.setdefault(field.position, place) == place
        readers.append(_READERS[field.position] if is_first else partial(_refuse_repeat, field))
    return readers, itemgetter(*(places.get(each.position, -1) for each in FIELDS))


def _refuse_repeat(field: Field, text: str | None) -> None:
    raise InvalidValue(f"{field.name} is given a second time, as {quoted(text or '')}")
