"""Events from JSON, under the rules that they have in XML: each value goes through its field's own parser."""

from collections.abc import Callable
from decimal import Decimal
from functools import partial
from operator import call, itemgetter
from typing import Any, TypeVar

import msgspec

from guacs.protocol.errors import InvalidValue, quoted, suggestion
from guacs.protocol.events import Topic
from guacs.protocol.record import FIELDS, Field, Record
from guacs.protocol.values import TIME
from guacs.protocol.wire.markup import storable
from guacs.protocol.wire.unknown import Skipped

MAX_NESTING = 32  # of one value

Decoded = TypeVar("Decoded")
Reader = Callable[[Any], Any]

_TOO_DEEP = f"the JSON is nested deeper than the limit of {MAX_NESTING}"
_TOPICS = {topic.lower(): topic.value for topic in Topic}
_BY_LOWER_CASE = {field.name.lower(): field for field in FIELDS}
_TYPE_NAMES = {bool: "true or false", list: "a list", dict: "an object", Decimal: "a fraction"}
_LONGEST_INTEGER = 30  # digits
_MAX_LAYOUTS = 512
_EVENT = msgspec.json.Decoder(dict[str, Any], float_hook=Decimal)  # a Charge keeps its digits


def decoded(decoder: msgspec.json.Decoder[Decoded], text: bytes | msgspec.Raw, what: str) -> Decoded:
    try:
        return decoder.decode(text)
    except msgspec.ValidationError as error:
        raise InvalidValue(f"{what} has the wrong shape: {error}") from None
    except msgspec.DecodeError as error:
        raise InvalidValue(f"{what} is not JSON: {error}") from None
    except UnicodeDecodeError:
        raise InvalidValue(f"{what} is not in UTF-8") from None
    except ArithmeticError:
        raise InvalidValue(f"{what} has a number that is out of range") from None
    except RecursionError:
        raise InvalidValue(_TOO_DEEP) from None


def check_nesting(value: object) -> None:
    level = [value]
    for _ in range(MAX_NESTING + 1):
        parents = [each.values() if isinstance(each, dict) else each for each in level if isinstance(each, list | dict)]
        if not parents:
            return
        level = [child for each in parents for child in each]
    raise InvalidValue(_TOO_DEEP)


class EventReader:
    """For one request. Its events have few layouts, and users, queues and sizes recur, so each is worked out once."""

    def __init__(self, skipped: Skipped) -> None:
        self._skipped = skipped
        self._layouts: dict[tuple[object, ...], tuple[list[Reader], int, Reader]] = {}
        self._remembered: dict[tuple[int, type], Reader] = {}
        self._topic = _Remembered(_topic).__getitem__

    def read(self, _index: int, text: msgspec.Raw) -> tuple[str, Record]:
        members = decoded(_EVENT, text, "it")
        shape = (*members, *map(type, members.values()))
        if (layout := self._layouts.get(shape)) is None:
            if len(self._layouts) == _MAX_LAYOUTS:
                self._layouts.clear()
            layout = self._layouts[shape] = self._layout(members)
        readers, topic, in_order = layout
        values = [*map(call, readers, members.values()), None]
        return values[topic], tuple.__new__(Record, in_order(values))

    def _layout(self, members: dict[str, Any]) -> tuple[list[Reader], int, Reader]:
        """A reader for each member, the Topic's place, and what puts the values, followed by None, in their order."""
        places: dict[str, int] = {}
        readers: list[Reader] = []
        for place, (name, value) in enumerate(members.items()):
            field = _BY_LOWER_CASE.get(name.lower())
            if not field and name.lower() != "topic":
                self._skipped.note(storable(name))
                readers.append(check_nesting)
            elif places.setdefault(name.lower(), place) != place:
                raise InvalidValue(f"{field.name if field else 'Topic'} is given a second time")
            else:
                readers.append(self._reader(field, type(value)) if field else self._topic)
        if "topic" not in places or not isinstance(list(members.values())[places["topic"]], str):
            raise InvalidValue(f"it needs a Topic: one of {', '.join(Topic)}")
        return readers, places["topic"], itemgetter(*(places.get(name, -1) for name in _BY_LOWER_CASE))

    def _reader(self, field: Field, kind: type) -> Reader:
        if kind in (bool, list, dict) or (kind is Decimal and field.kind.is_text):
            raise InvalidValue(f"{field.name} cannot be {_TYPE_NAMES[kind]}")
        parse = partial(self._choice if field.kind.choices else _text if kind is str else _number, field)
        if field.kind is TIME or field.name == "JobId":
            return parse
        return self._remembered.setdefault((field.position, kind), _Remembered(parse).__getitem__)

    def _choice(self, field: Field, value: object) -> str | None:
        choice = "" if value is None else storable(str(value)).strip().lower()
        if choice and choice not in field.kind.choices:
            self._skipped.note(f"{field.name}={choice}")
        return choice if choice in field.kind.choices else None


class _Remembered(dict[Any, Any]):
    def __init__(self, parse: Reader) -> None:
        self._parse = parse

    def __missing__(self, given: object) -> Any:
        value = self[given] = self._parse(given)
        return value


def _topic(name: str) -> str:
    if (topic := _TOPICS.get(name.strip().lower())) is None:
        raise InvalidValue(f"{quoted(name)} is not a Topic; {suggestion(name, _TOPICS.values())}")
    return topic


def _text(field: Field, text: str) -> Any:
    # JSON can carry what XML cannot, and every record must be able to leave as XML.
    return field.parse(text if text.isprintable() else storable(text))


def _number(field: Field, number: int | Decimal | None) -> Any:
    # As text, 4.000 might be four thousand.
    if isinstance(number, Decimal) and number.adjusted() < _LONGEST_INTEGER and number == number.to_integral_value():
        number = int(number)
    return None if number is None else field.parse(str(number))
