"""Events from JSON, under the rules that they have in XML: each value goes through its field's own parser."""

from collections.abc import Mapping
from decimal import Decimal
from typing import Any, TypeVar

import msgspec

from guacs.operations.events import Value
from guacs.protocol.capacity import CAPACITY_FIELDS, NODE_CAPACITY, capacity_of
from guacs.protocol.errors import InvalidValue, quoted, suggestion
from guacs.protocol.notifications import TOPICS
from guacs.protocol.record import FIELDS, Field, Record
from guacs.protocol.wire.markup import storable
from guacs.protocol.wire.unknown import Skipped

MAX_NESTING = 32  # of one value

Decoded = TypeVar("Decoded")

_TOO_DEEP = f"the JSON is nested deeper than the limit of {MAX_NESTING}"
_TOPICS = {name.lower(): str(name) for name in TOPICS}
_OF_A_RECORD, _OF_A_NODE = ({field.name.lower(): field for field in each} for each in (FIELDS, CAPACITY_FIELDS))
_TYPE_NAMES = {bool: "true or false", list: "a list", dict: "an object", Decimal: "a fraction"}
_LONGEST_INTEGER = 30  # digits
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


def read_event(skipped: Skipped, _index: int, text: msgspec.Raw) -> Value:
    """Its names may be in any letter case."""
    members = decoded(_EVENT, text, "it")
    topic = _topic([members.pop(name) for name in list(members) if name.lower() == "topic"])
    if topic == NODE_CAPACITY:
        return topic, capacity_of(_values(members, _OF_A_NODE, skipped))
    return topic, Record(**_values(members, _OF_A_RECORD, skipped))


def read_text(field: Field, text: str) -> Any:
    # JSON can carry what XML cannot, and every record must be able to leave as XML.
    return field.parse(text if text.isprintable() else storable(text))


def _topic(given: list[object]) -> str:
    match given:
        case [str(name)] if topic := _TOPICS.get(name.strip().lower()):
            return topic
        case [str(name)]:
            raise InvalidValue(f"{quoted(name)} is not a Topic; {suggestion(name, TOPICS)}")
        case [_, _, *_]:
            raise InvalidValue("Topic is given a second time")
    raise InvalidValue(f"it needs a Topic: one of {', '.join(TOPICS)}")


def _values(members: Mapping[str, Any], fields: Mapping[str, Field], skipped: Skipped) -> dict[str, Any]:
    values = {}
    for name, given in members.items():
        if (field := fields.get(name.lower())) is None:
            check_nesting(given)
            skipped.note(storable(name))
        elif field.attribute in values:
            raise InvalidValue(f"{field.name} is given a second time")
        else:
            values[field.attribute] = None if given is None else _value(field, given, skipped)
    return values


def _value(field: Field, given: object, skipped: Skipped) -> Any:
    kind = type(given)
    if kind in (bool, list, dict) or (kind is Decimal and field.kind.is_text):
        raise InvalidValue(f"{field.name} cannot be {_TYPE_NAMES[kind]}")
    # As text, 4.000 might be four thousand.
    if isinstance(given, Decimal) and given.adjusted() < _LONGEST_INTEGER and given == given.to_integral_value():
        given = int(given)
    choice = field.kind.choices and storable(str(given)).strip().lower()
    if choice and choice not in field.kind.choices:
        skipped.note(f"{field.name}={choice}")
        return None
    return read_text(field, str(given))
