"""What a site expects of its policies, kept in a small file beside them."""

import re
import tomllib
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from authz.engine import Engine
from guacs.access.callers.caller import DEFAULT_ROLE, Caller
from guacs.access.checks import roles_in
from guacs.access.grants import WITHOUT_RECORDS, field_list, in_order, property_list
from guacs.access.tools.explanation import granted
from guacs.protocol.errors import GuacsError, InvalidValue, quoted, suggestion
from guacs.protocol.record import parse_record
from guacs.protocol.view import Action, View

EXPECTATIONS_FILE = "expectations.toml"

_FORMAT = 1
_HEADER = re.compile(r"\s*\[\[\s*expect\s*]]")
_OF_VIEWS = ("fields", "withheld", "pseudonyms", "visible_rows", "hidden_rows")
_KEYS = ("role", "caller", "user", "only", *Action, *_OF_VIEWS)


@dataclass(frozen=True)
class Outcome:
    place: str
    who: str
    failures: list[str]


def run_expectations(file: Path, engine: Engine, callers: Sequence[Caller]) -> Iterator[Outcome]:
    for place, table in _tables(file):
        try:
            for key in table.keys() - set(_KEYS):
                raise InvalidValue(f"{quoted(key)} is not a key of an expectation; {suggestion(key, _KEYS)}")
            if not table.keys() & {*Action, *_OF_VIEWS}:
                raise InvalidValue(f"this expects nothing; give some of {', '.join([*Action, *_OF_VIEWS])}")
            caller = _caller(table, engine, {each.name: each for each in (Caller(), *callers)})
            yield Outcome(place, caller.name, list(_failures(table, engine, caller)))
        except InvalidValue as error:
            raise GuacsError(f"{place}: {error}") from None


def _tables(file: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    try:
        text = file.read_text(encoding="utf-8-sig")
        document = tomllib.loads(text)
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise GuacsError(f"{file} is not TOML in UTF-8: {error}") from None
    if (version := str(document.pop("format", _FORMAT))) != str(_FORMAT):
        raise GuacsError(f"{file} has format {quoted(version)}, and this GUACS reads format {_FORMAT}; upgrade it")
    tables = document.pop("expect", None)
    if document or not tables or not isinstance(tables, list) or not all(isinstance(each, dict) for each in tables):
        found = f", not {quoted(next(iter(document)))}" if document else ""
        raise GuacsError(f"{file} must hold one or more [[expect]] tables{found}")
    lines = (number for number, line in enumerate(text.split("\n"), start=1) if _HEADER.match(line))
    return ((f"{file}:{next(lines, 1)}", table) for table in tables)


def _caller(table: Mapping[str, Any], engine: Engine, callers: Mapping[str, Caller]) -> Caller:
    if bool(table.get("role")) == ("caller" in table) or {"caller", "user"} <= table.keys():
        raise InvalidValue("give either role (and perhaps user) or caller")
    if "caller" in table:
        name = _text(table, "caller")
        if name not in callers:
            raise InvalidValue(f"the site has no caller {quoted(name)}; {suggestion(name, callers)}")
        return callers[name]
    roles, known = _texts(table, "role"), [*roles_in(engine), DEFAULT_ROLE]
    for role in roles:
        if role not in known:
            raise InvalidValue(f"no policy names the role {quoted(role)}; {suggestion(role, known)}")
    return Caller(f"role {' + '.join(roles)}", tuple(roles), _text(table, "user") or None)


def _failures(table: Mapping[str, Any], engine: Engine, caller: Caller) -> Iterator[str]:
    views = {ask: View(grants) for ask, grants in granted(engine, caller).items() if grants}
    for action in Action:
        if action in table:
            allowed = [name for each, name in views if each is action]
            expected = property_list(_text(table, action), action)
            yield from _mismatch(f"may {action}", f"may not {action}", allowed, expected)
    if not table.keys() & set(_OF_VIEWS):
        return
    only = property_list(_text(table, "only") or "*")
    reads = {ask: view for ask, view in views.items() if ask[0] is not Action.WRITE and ask[1] not in WITHOUT_RECORDS}
    places: dict[str, list[str]] = {}
    for name, view in ((name, view) for (_, name), view in reads.items() if name in only):
        for failure in _view_failures(table, view):
            places.setdefault(failure, []).append(name)
    yield from (f"{failure} (in {', '.join(names)})" for failure, names in places.items())
    if not any(name in only for _, name in reads):
        yield from _view_failures(table, View())


def _view_failures(table: Mapping[str, Any], view: View) -> Iterator[str]:
    if "fields" in table:
        yield from _mismatch("sees", "does not see", in_order(view.fields), _fields(table, "fields"))
    yield from _mismatch("sees", "", [name for name in _fields(table, "withheld") if name in view.fields], ())
    if "pseudonyms" in table:
        masked, expected = in_order(view.pseudonyms), _fields(table, "pseudonyms")
        yield from _mismatch("has a pseudonym for", "has no pseudonym for", masked, expected)
    for key, visible, failure in (("visible_rows", True, "does not see"), ("hidden_rows", False, "sees")):
        rows = table.get(key, [])
        if not isinstance(rows, list) or not all(isinstance(row, dict) for row in rows):
            raise InvalidValue(f'{key} must be a list of rows, such as [{{ UserName = "alice" }}]')
        for row in rows:
            if (view.cut(parse_record((name, str(value)) for name, value in row.items())) is not None) != visible:
                yield f"{failure} a row with {', '.join(f'{name} {value}' for name, value in row.items()) or 'nothing'}"


def _mismatch(has: str, lacks: str, actual: Collection[str], expected: Collection[str]) -> Iterator[str]:
    if extra := [each for each in actual if each not in expected]:
        yield f"{has} {', '.join(extra)}"
    if missing := [each for each in expected if each not in actual]:
        yield f"{lacks} {', '.join(missing)}"


def _fields(table: Mapping[str, Any], key: str) -> list[str]:
    return in_order(field_list(_text(table, key)))


def _text(table: Mapping[str, Any], key: str) -> str:
    return " ".join(_texts(table, key))


def _texts(table: Mapping[str, Any], key: str) -> list[str]:
    value = table.get(key, [])
    items = value if isinstance(value, list) else [value]
    if not all(isinstance(item, str) for item in items):
        raise InvalidValue(f"{key} must be text in quotes, or a list of texts")
    return [item.strip() for item in items]
