"""Reads a TOML file into dataclasses, whose fields are its keys.

msgspec checks each value against its field's type. The walk over the tables is ours, so that an error names the key's
place and a misspelt key gets a suggestion. A number is 0 or more unless a `Meta` bounds it, a path counts from the
file's folder, and a tuple may be written as its one item, which a list may not.
"""

import dataclasses
import os.path
import sys
import tomllib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path
from types import UnionType
from typing import Annotated, Any, TypeVar, Union, get_args, get_origin, get_type_hints

from msgspec import Meta, ValidationError, convert

from guacs.protocol.errors import InvalidValue, quoted, suggestion
from guacs.protocol.selection import parse_bound

Shape = TypeVar("Shape")
Result = TypeVar("Result")

_EXPECTED: dict[Any, str] = {
    str: "text in quotes",
    bool: "true or false, without quotes",
    date: "a date such as 2026-01-01",
    Path: "a path in quotes",
    dict: 'a table, written with one bracket or as { name = "value" }',
}


def _text(value: object) -> str:
    return convert(value, Annotated[str, Meta(pattern=r"\S")]).strip()  # type: ignore[no-any-return]


def _url(value: object) -> str:
    from urllib3.util import parse_url

    if (url := parse_url(_text(value))).scheme not in ("http", "https") or not url.host:
        raise ValueError(value)
    return _text(value)


# A function in an annotation parses the value, and the description says what it expects.
Text = Annotated[str, _text, Meta(description="some text in quotes")]
Url = Annotated[str, _url, Meta(description="an address that begins with http:// or https://")]
Bound = Annotated[datetime, lambda value: parse_bound(str(value))]


@contextmanager
def located(place: object) -> Iterator[None]:
    """Puts the place before the message of an InvalidValue."""
    try:
        yield
    except InvalidValue as error:
        raise InvalidValue(f"{place}: {error}") from None


def each(key: str, tables: Sequence[Shape], make: Callable[[Shape], Result]) -> tuple[Result, ...]:
    """What is made of each [[key]] table. An error says which one it was."""
    return tuple(located(f"{key} {number}")(make)(table) for number, table in enumerate(tables, 1))


class TomlFile:
    def __init__(self, path: Path, version_key: str, version: int) -> None:
        self._folder = path.parent
        self._top_keys = [version_key]
        with located(path):
            try:
                self.text = path.read_text(encoding="utf-8-sig")
                self.document = tomllib.loads(self.text, parse_float=Decimal)
            except UnicodeDecodeError:
                raise InvalidValue("it is not UTF-8 text; save it as UTF-8") from None
            except tomllib.TOMLDecodeError as error:
                raise InvalidValue(str(error)) from None
            if (found := self.value(float, self.document.pop(version_key, version), version_key)) > version:
                raise InvalidValue(f"{version_key} {found:g} is from a newer release of GUACS; upgrade this one")

    def read(self, shape: type[Shape], others: Sequence[str] = ()) -> Shape:
        """The whole file but for the tables in `others`."""
        self._top_keys += [*get_type_hints(shape), *others]
        return self.table(shape, {key: value for key, value in self.document.items() if key not in others}, others)

    def table(self, shape: type[Shape], values: dict[str, Any], others: Sequence[str] = ()) -> Shape:
        hints = get_type_hints(shape, include_extras=True)
        for key in (key for key in values if key not in hints):
            advice = "move it above the first table" if key in self._top_keys else suggestion(key, [*hints, *others])
            raise InvalidValue(f"{quoted(key)} is not a setting here; {advice}")
        for field in dataclasses.fields(shape):  # type: ignore[arg-type]
            if field.name not in values and field.default is field.default_factory is dataclasses.MISSING:
                raise InvalidValue(f"{field.name} is missing")
        return shape(**{key: self.value(hints[key], value, key) for key, value in values.items()})

    def value(self, hint: Any, value: Any, key: str) -> Any:
        if get_origin(hint) in (Union, UnionType):  # with None, which TOML cannot say
            hint = get_args(hint)[0]
        hint, *notes = get_args(hint) if get_origin(hint) is Annotated else [hint]
        meta = next((note for note in notes if isinstance(note, Meta)), Meta())
        parse, kind = next(filter(callable, notes), None), get_origin(hint) or hint
        if kind in (tuple, list) and not parse:
            item = get_args(hint)[0]
            if isinstance(value, list):
                return kind(self.value(item, one, f"{key} {number}") for number, one in enumerate(value, 1))
            if kind is list:
                raise InvalidValue(f"{key} must be written as [[{key}]] tables, with two brackets")
            return (self.value(item, value, key),)
        if dataclasses.is_dataclass(hint):
            values = self.value(dict, value, key)
            with located(key):
                return self.table(hint, values)  # type: ignore[arg-type]
        if kind in (int, float, Decimal):
            return _number(kind, meta, value, key)
        try:
            if kind is Path:
                return self._folder / os.path.expanduser(_text(value))  # noqa: PTH111 - Path's raises for "~nobody"
            if kind is date and isinstance(value, str):
                return datetime.strptime(value, "%Y-%m-%d").date()  # noqa: DTZ007
            return parse(value) if parse else convert(value, hint)
        except InvalidValue as error:
            raise InvalidValue(f"{key}: {error}") from None
        except (ValidationError, ValueError):
            raise InvalidValue(f"{key} must be {meta.description or _EXPECTED.get(kind, hint)}") from None


def _number(kind: Any, meta: Meta, value: object, key: str) -> Any:
    least, most = meta.ge or 0, meta.le or sys.float_info.max
    try:
        convert(convert(value, int) if kind is int else value, Annotated[float, Meta(ge=least, le=most)])
    except ValidationError:
        bounds = f"from {least:g} to {most:g}" if meta.le else f"{least:g} or more"
        expected = f"a {'whole ' * (kind is int)}number without quotes, {bounds}"
        raise InvalidValue(f"{key} is {quoted(str(value))}, and must be {expected}") from None
    return kind(value)
