"""A site's folder: its settings in guacs.toml, its policies and its database."""

import dataclasses
import tomllib
import types
import typing
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from functools import cached_property
from pathlib import Path
from typing import Any, Self, TypeVar

from guacs.protocol.errors import GuacsError, InvalidValue, quoted, suggestion
from guacs.protocol.selection import zone_named
from guacs.store.database import Database

SETTINGS_FILE = "guacs.toml"
SETTINGS_FORMAT = 1
DEFAULT_DATABASE = "sqlite:///guacs.db"
_TABLES = ("access", "limits", "notifications", "retention", "samples", "tariffs", "tls")
_EXPECTED: dict[Any, str] = {
    str: "text in quotes",
    Path: "a path in quotes",
    int: "a whole number, 0 or more",
    float: "a number, 0 or more",
    Decimal: "a number, 0 or more",
    bool: "true or false",
    date: "a date such as 2026-01-01",
}

Settings = TypeVar("Settings")


@dataclass(frozen=True)
class _General:
    name: str
    timezone: str = "UTC"
    database: str = DEFAULT_DATABASE
    currency: str | None = None
    public_url: str | None = None
    format: int = SETTINGS_FORMAT


class Site:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.policies = folder / "policies"
        self._file = folder / SETTINGS_FILE
        try:
            self._document = tomllib.loads(self._file.read_text(encoding="utf-8-sig"), parse_float=Decimal)
        except FileNotFoundError:
            raise GuacsError(f"{folder} has no {SETTINGS_FILE}; give --site, or make one with `guacs init`") from None
        except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
            raise GuacsError(f"{self._file}: {error}") from None
        if isinstance(version := self._document.get("format"), int) and version > SETTINGS_FORMAT:
            raise GuacsError(f"{self._file} has format {version}, from a newer GUACS; upgrade this one")
        general = self._read(_General, {k: v for k, v in self._document.items() if k not in _TABLES}, "", _TABLES)
        self.name = general.name
        self.currency = general.currency
        self.public_url = general.public_url
        self.database_url = general.database
        try:
            self.zone = zone_named(general.timezone)
        except InvalidValue as error:
            raise GuacsError(f"{self._file}: {error}") from None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if "database" in self.__dict__:
            self.database.close()

    @cached_property
    def database(self) -> Database:
        return Database.open(self.database_url, self.folder)

    def settings(self, table: str, shape: type[Settings]) -> Settings:
        """One table of guacs.toml as a dataclass, which may raise InvalidValue. Paths count from the site's folder."""
        return self._read(shape, self._document.get(table, {}), f"{table}.")

    def _read(self, shape: type[Settings], table: Any, where: str, others: tuple[str, ...] = ()) -> Settings:
        if not isinstance(table, dict):
            raise GuacsError(f"{self._file}: {where[:-1]} must be a table, [{where[:-1]}]")
        hints = typing.get_type_hints(shape)
        for key in table.keys() - hints.keys():
            advice = suggestion(key, [*hints, *others])
            raise GuacsError(f"{self._file}: {quoted(where + key)} is not a setting; {advice}")
        for field in dataclasses.fields(shape):  # type: ignore[arg-type]
            if field.name not in table and field.default is field.default_factory is dataclasses.MISSING:
                raise GuacsError(f"{self._file}: {where}{field.name} is missing")
        try:
            return shape(**{key: self._value(hints[key], value, where + key) for key, value in table.items()})
        except InvalidValue as error:
            raise GuacsError(f"{self._file}: [{where[:-1]}]: {error}") from None

    def _value(self, hint: Any, value: Any, where: str) -> Any:
        if isinstance(hint, types.UnionType):
            hint = typing.get_args(hint)[0]
        if typing.get_origin(hint) is tuple:
            items = value if isinstance(value, list) else [value]
            return tuple(self._value(typing.get_args(hint)[0], item, where) for item in items)
        if isinstance(hint, type) and dataclasses.is_dataclass(hint):
            return self._read(hint, value, f"{where}.")
        is_number = type(value) in (int, Decimal) and Decimal(value).is_finite() and value >= 0
        if hint in (float, Decimal) and is_number:
            return hint(value)
        if hint is Path and isinstance(value, str):
            return self.folder / value
        if hint is date and isinstance(value, str):
            try:
                return datetime.strptime(value, "%Y-%m-%d").date()  # noqa: DTZ007
            except ValueError:
                pass
        if type(value) is hint and (is_number or hint not in (int, Decimal)):
            return value
        raise GuacsError(f"{self._file}: {where} is {quoted(str(value))}, and must be {_EXPECTED[hint]}")
