"""The settings files of clients, read key by key. Relative paths start from the file's own folder."""

import math
import tomllib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from pathlib import Path
from typing import Any, TypeVar

from urllib3.exceptions import LocationParseError
from urllib3.util import parse_url

from guacs.protocol.errors import InvalidValue, quoted, suggestion
from guacs.protocol.selection import parse_bound

_MAX_VALUE = 1e15

Entry = TypeVar("Entry")


def read_toml(path: Path, version: int, keys: Sequence[str], read: Callable[["Table"], Entry]) -> Entry:
    try:
        document = tomllib.loads(path.read_text(encoding="utf-8-sig"), parse_float=Decimal)
        file = Table(document, path.absolute().parent, keys)
        if (file.number("version", 1) or version) > version:
            raise InvalidValue("its version is from a newer release of GUACS; upgrade this one")
        file.only(keys)
        return read(file)
    except UnicodeDecodeError:
        raise InvalidValue(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except (InvalidValue, tomllib.TOMLDecodeError) as error:
        raise InvalidValue(f"{path}: {error}") from None


@dataclass
class Table:
    values: dict[str, Any]
    folder: Path
    file_keys: Sequence[str]

    def only(self, keys: Sequence[str]) -> None:
        for key in self.values:
            if key not in keys:
                advice = "move it above the first table" if key in self.file_keys else suggestion(key, keys)
                raise InvalidValue(f"{quoted(key)} is not a setting here; {advice}")

    def text(self, key: str) -> str | None:
        value = self.values.get(key)
        if value is not None and not (isinstance(value, str) and value.strip()):
            raise InvalidValue(f"{key} must be some text in quotes")
        return value.strip() if value else None

    def texts(self, key: str) -> tuple[str, ...]:
        given = self.values.get(key, [])
        items = given if isinstance(given, list) else [given]
        if not all(isinstance(item, str) for item in items):
            raise InvalidValue(f'{key} must be a list of texts, such as ["a", "b"]')
        return tuple(items)

    def number(self, key: str, least: float = 0, most: float = _MAX_VALUE) -> Decimal | None:
        value = self.values.get(key)
        if value is None:
            return None
        if type(value) not in (int, Decimal) or math.isnan(value) or not Decimal(str(least)) <= value <= most:
            bounds = f"from {least:g} to {most:g}" if most < _MAX_VALUE else f"{least:g} or more"
            raise InvalidValue(f"{key} is {quoted(str(value))}, and must be a number without quotes, {bounds}")
        return Decimal(value)

    def flag(self, key: str, default: bool = False) -> bool:
        if not isinstance(value := self.values.get(key, default), bool):
            raise InvalidValue(f"{key} must be true or false, without quotes")
        return value

    def path(self, key: str) -> Path | None:
        text = self.text(key)
        return self.folder / Path(text).expanduser() if text else None

    def paths(self, key: str) -> tuple[Path, ...]:
        if not all(map(str.strip, texts := self.texts(key))):
            raise InvalidValue(f"{key} holds an empty path")
        return tuple(self.folder / Path(text).expanduser() for text in texts)

    def secret(self, key: str) -> str | None:
        """The content of the file that the key names."""
        if (file := self.path(key)) is None:
            return None
        try:
            secret = file.read_text(encoding="utf-8-sig", errors="replace").strip()
        except OSError as error:
            raise InvalidValue(f"cannot read the {key} {file}: {error.strerror}") from None
        if not secret:
            raise InvalidValue(f"the {key} {file} is empty")
        return secret

    def address(self, key: str) -> str | None:
        if (text := self.text(key)) is None:
            return None
        try:
            if (url := parse_url(text)).scheme in ("http", "https") and url.host:
                return text
        except LocationParseError:
            pass
        raise InvalidValue(f"{key} must be an address that begins with http:// or https://")

    def bound(self, key: str) -> datetime | None:
        return parse_bound(str(self.values[key])) if key in self.values else None

    def each(self, key: str, read: Callable[["Table"], Entry]) -> tuple[Entry, ...]:
        tables = self.values.get(key, [])
        if not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
            raise InvalidValue(f"each {key} is a table written [[{key}]], with two brackets")
        return tuple(self._read(f"{key} {number}", table, read) for number, table in enumerate(tables, 1))

    def within(self, key: str, read: Callable[["Table"], Entry]) -> Entry:
        if not isinstance(table := self.values.get(key, {}), dict):
            raise InvalidValue(f'{key} is a table, written [{key}] with one bracket or as {{ name = "value" }}')
        return self._read(key, table, read)

    def _read(self, where: str, values: dict[str, Any], read: Callable[["Table"], Entry]) -> Entry:
        try:
            return read(Table(values, self.folder, self.file_keys))
        except InvalidValue as error:
            raise InvalidValue(f"{where}: {error}") from None
