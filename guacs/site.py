"""A site's folder: its settings in guacs.toml, its policies and its database."""

from functools import cached_property
from pathlib import Path
from typing import Self, cast

from guacs.protocol.errors import GuacsError
from guacs.protocol.selection import zone_named
from guacs.runtime.toml_file import Shape, TomlFile, located
from guacs.settings import SETTINGS_FILE, SETTINGS_FORMAT, TABLES, GeneralSettings
from guacs.store.database import Database


class Site:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.policies = folder / "policies"
        try:
            self._file = TomlFile(folder / SETTINGS_FILE, "format", SETTINGS_FORMAT)
        except FileNotFoundError:
            raise GuacsError(f"{folder} has no {SETTINGS_FILE}; give --site, or make one with `guacs init`") from None
        with located(folder / SETTINGS_FILE):
            general = self._file.read(GeneralSettings, TABLES)
            self.zone = zone_named(general.timezone)
        self.name = general.name
        self.currency = general.currency
        self.public_url = general.public_url
        self.database_url = general.database
        self.trino_url = general.trino

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if "database" in self.__dict__:
            self.database.close()

    @cached_property
    def database(self) -> Database:
        return Database.open(self.database_url, self.folder)

    def settings(self, table: str, shape: type[Shape]) -> Shape:
        """One table of guacs.toml as a dataclass, which may raise InvalidValue. Paths count from the site's folder."""
        with located(self.folder / SETTINGS_FILE):
            return cast(Shape, self._file.value(shape, self._file.document.get(table, {}), table))
