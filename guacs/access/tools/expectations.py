"""What a site expects of its policies, kept in a small file beside them."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from authz.engine import Engine
from guacs.access.callers.caller import DEFAULT_ROLE, Caller
from guacs.access.checks import roles_in
from guacs.access.grants import WITHOUT_RECORDS, field_list, in_order, property_list
from guacs.access.tools.explanation import granted
from guacs.protocol.errors import InvalidValue, quoted, suggestion
from guacs.protocol.record import parse_record
from guacs.protocol.view import Action, View
from guacs.runtime.toml_file import Text, TomlFile, located

EXPECTATIONS_FILE = "expectations.toml"

_FORMAT = 1
_HEADER = re.compile(r"\s*\[\[\s*expect\s*]]")
_OF_VIEWS = ("fields", "withheld", "pseudonyms", "visible_rows", "hidden_rows")
_Words = tuple[str, ...]


@dataclass(frozen=True)
class Outcome:
    place: str
    who: str
    failures: list[str]


@dataclass(frozen=True)
class _Expectation:
    role: tuple[Text, ...] = ()
    caller: _Words | None = None
    user: _Words | None = None
    projects: tuple[Text, ...] = ()
    only: _Words = ()
    read: _Words | None = None
    write: _Words | None = None
    subscribe: _Words | None = None
    fields: _Words | None = None
    withheld: _Words = ()
    pseudonyms: _Words | None = None
    visible_rows: tuple[dict[str, Any], ...] = ()
    hidden_rows: tuple[dict[str, Any], ...] = ()


@dataclass(frozen=True)
class _File:
    expect: list[dict[str, Any]] = field(default_factory=list)


def run_expectations(file: Path, engine: Engine, callers: Sequence[Caller]) -> Iterator[Outcome]:
    toml = TomlFile(file, "format", _FORMAT)
    with located(file):
        if not (tables := toml.read(_File).expect):
            raise InvalidValue("it must hold one or more [[expect]] tables")
    lines = (number for number, line in enumerate(toml.text.split("\n"), start=1) if _HEADER.match(line))
    for table in tables:
        with located(place := f"{file}:{next(lines, 1)}"):
            expected = toml.table(_Expectation, table)
            if not table.keys() & {*Action, *_OF_VIEWS}:
                raise InvalidValue(f"this expects nothing; give some of {', '.join([*Action, *_OF_VIEWS])}")
            caller = _caller(expected, engine, {each.name: each for each in (Caller(), *callers)})
            failures = list(_failures(expected, engine, caller))
        yield Outcome(place, caller.name, failures)


def _caller(expected: _Expectation, engine: Engine, callers: Mapping[str, Caller]) -> Caller:
    is_described = expected.user is not None or bool(expected.projects)
    if bool(expected.role) == (expected.caller is not None) or (is_described and not expected.role):
        raise InvalidValue("give either role (and perhaps user and projects) or caller")
    if not expected.role:
        if (name := _text(expected.caller)) not in callers:
            raise InvalidValue(f"the site has no caller {quoted(name)}; {suggestion(name, callers)}")
        return callers[name]
    known = [*roles_in(engine), DEFAULT_ROLE]
    for role in expected.role:
        if role not in known:
            raise InvalidValue(f"no policy names the role {quoted(role)}; {suggestion(role, known)}")
    name = f"role {' + '.join(expected.role)}"
    return Caller(name, expected.role, _text(expected.user) or None, projects=expected.projects)


def _failures(expected: _Expectation, engine: Engine, caller: Caller) -> Iterator[str]:
    views = {ask: View(grants) for ask, grants in granted(engine, caller).items() if grants}
    for action in Action:
        if (names := getattr(expected, action)) is not None:
            allowed = [name for each, name in views if each is action]
            yield from _mismatch(f"may {action}", f"may not {action}", allowed, property_list(_text(names), action))
    only = property_list(_text(expected.only) or "*")
    reads = {ask: view for ask, view in views.items() if ask[0] is not Action.WRITE and ask[1] not in WITHOUT_RECORDS}
    places: dict[str, list[str]] = {}
    for name, view in ((name, view) for (_, name), view in reads.items() if name in only):
        for failure in _view_failures(expected, view):
            places.setdefault(failure, []).append(name)
    yield from (f"{failure} (in {', '.join(names)})" for failure, names in places.items())
    if not any(name in only for _, name in reads):
        yield from _view_failures(expected, View())


def _view_failures(expected: _Expectation, view: View) -> Iterator[str]:
    if expected.fields is not None:
        yield from _mismatch("sees", "does not see", in_order(view.fields), _fields(expected.fields))
    yield from _mismatch("sees", "", [name for name in _fields(expected.withheld) if name in view.fields], ())
    if expected.pseudonyms is not None:
        masked = in_order(view.pseudonyms)
        yield from _mismatch("has a pseudonym for", "has no pseudonym for", masked, _fields(expected.pseudonyms))
    for rows, visible in ((expected.visible_rows, True), (expected.hidden_rows, False)):
        for row in rows:
            if (view.cut(parse_record((name, str(value)) for name, value in row.items())) is not None) != visible:
                values = ", ".join(f"{name} {value}" for name, value in row.items()) or "nothing"
                yield f"{'does not see' if visible else 'sees'} a row with {values}"


def _mismatch(has: str, lacks: str, actual: Collection[str], expected: Collection[str]) -> Iterator[str]:
    if extra := [each for each in actual if each not in expected]:
        yield f"{has} {', '.join(extra)}"
    if missing := [each for each in expected if each not in actual]:
        yield f"{lacks} {', '.join(missing)}"


def _fields(words: _Words) -> list[str]:
    return in_order(field_list(_text(words)))


def _text(words: _Words | None) -> str:
    return " ".join(map(str.strip, words or ()))
