"""The parameters of a query string. They are the commands' options, without the dashes."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any
from urllib.parse import parse_qsl

from guacs.protocol.errors import InvalidValue, LimitExceeded, quoted, suggestion
from guacs.protocol.record import FIELD
from guacs.protocol.selection import FIELD_OF_FILTER, MAX_CHOICES, Selection, any_of, parse_bound, zone_named
from guacs.protocol.wire.markup import storable

Schema = Mapping[str, Any]

_MAX_NUMBER = 10**15
_LOST_PLUS = re.compile(r"(?<=:\d\d)(\.\d+)? (?=\d\d(:?\d\d)?$)")
_BOOLEANS = {"": True, "true": True, "1": True, "false": False, "0": False}


@dataclass(frozen=True, eq=False)
class Parameter:
    """`parse` takes one value. One that `repeats` gives a tuple of them."""

    name: str
    meaning: str
    parse: Callable[[str], Any] = str
    schema: Schema = field(default_factory=lambda: {"type": "string", "minLength": 1})
    repeats: bool = False
    may_be_empty: bool = False

    def read(self, texts: Sequence[str]) -> Any:
        if texts[1:] and not self.repeats:
            raise InvalidValue(f"the parameter {self.name} is given {len(texts)} times, and takes one value")
        # An unset variable in a script must not select everything.
        if not (all(texts) or self.may_be_empty):
            raise InvalidValue(f"the parameter {self.name} is empty; give it a value, or leave it out")
        try:
            values = tuple(map(self.parse, texts))
        except InvalidValue as error:
            raise InvalidValue(f"the parameter {self.name}: {error}") from None
        return values if self.repeats else values[0]


def texts_of(query: bytes, parameters: Sequence[Parameter]) -> dict[Parameter, list[str]]:
    """A parameter that was ignored would pass for a narrower answer than it is, so an unknown one is refused."""
    try:
        pairs = parse_qsl(query.decode(), keep_blank_values=True, errors="strict")
    except UnicodeDecodeError:
        raise InvalidValue("the parameters are not in UTF-8") from None
    if len(pairs) > MAX_CHOICES:
        raise LimitExceeded(f"the request has {len(pairs):,} parameters, and the limit is {MAX_CHOICES}")
    known = {_plain(each.name): each for each in parameters}
    texts: dict[Parameter, list[str]] = {}
    for name, text in pairs:
        if (parameter := known.get(_plain(name))) is None:
            advice = suggestion(name, [each.name for each in parameters]) if parameters else "it takes none"
            raise InvalidValue(f"{quoted(name)} is not a parameter of this route; {advice}")
        texts.setdefault(parameter, []).append(storable(text).strip())
    return texts


def _plain(name: str) -> str:
    return name.lower().replace("-", "").replace("_", "")


def flag(name: str, meaning: str) -> Parameter:
    def parse(text: str) -> bool:
        if text.lower() not in _BOOLEANS:
            raise InvalidValue(f"{quoted(text)} is neither true nor false")
        return _BOOLEANS[text.lower()]

    return Parameter(name, meaning, parse, {"type": "boolean"}, may_be_empty=True)


def number(name: str, meaning: str, least: int = 1) -> Parameter:
    def parse(text: str) -> int:
        if not (text.isascii() and text.isdigit() and len(text) < 20 and least <= int(text) <= _MAX_NUMBER):
            raise InvalidValue(f"{quoted(text)} is not a whole number from {least} to {_MAX_NUMBER:,}")
        return int(text)

    return Parameter(name, meaning, parse, {"type": "integer", "minimum": least, "maximum": _MAX_NUMBER})


def _filter(attribute: str, name: str) -> Parameter:
    kind = FIELD[name].kind
    limits = {"enum": kind.choices} if kind.choices else {"minLength": 1}
    meaning = f"Only this {name}. Repeat it to mean any of several."
    return Parameter(attribute.replace("_", "-"), meaning, FIELD[name].parse, {"type": "string", **limits}, True)


def _bound(text: str) -> datetime:
    """In an address, the + of a time's offset stands for a space, unless the client has escaped it."""
    return parse_bound(_LOST_PLUS.sub(r"\1+", text))


def _text(*examples: str) -> Schema:
    return {"type": "string", "minLength": 1, "examples": examples}


CURSOR = Parameter("cursor", "From the reply before.", schema={"type": "string"}, may_be_empty=True)
_FILTERS = (
    *(_filter(attribute, name) for attribute, name in FIELD_OF_FILTER.items()),
    Parameter("host", "Only runs on this host.", repeats=True),
    Parameter("cluster", "Only this Cluster, or this Source where a run has no Cluster.", repeats=True),
    Parameter("unit", "Only the projects of this unit, and of those below it.", repeats=True),
)
SELECTION = (
    *_FILTERS,
    Parameter("since", "From this year, month, day or time on.", _bound, _text("2026-03")),
    Parameter("until", "Before then.", _bound, _text("2026-03-31T14:00")),
    Parameter("timezone", "Instead of the site's zone.", lambda name: zone_named(name).key, _text("UTC")),
    Parameter("where", "Only runs that meet this XPath predicate.", str, _text("g:Processors > 64"), repeats=True),
)


def selection_of(given: Mapping[str, Any]) -> Selection:
    filters = {each.name.replace("-", "_"): given[each.name] for each in _FILTERS if each.name in given}
    return Selection(
        **{name: tuple(sorted(set(values))) for name, values in filters.items()},
        since=given.get("since"),
        until=given.get("until"),
        timezone=given.get("timezone"),
        where=any_of(given.get("where", ())),
    )
