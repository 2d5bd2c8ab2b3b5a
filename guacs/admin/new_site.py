"""Make a site's folder."""

import json
from importlib.resources import as_file, files
from pathlib import Path
from shutil import copytree, ignore_patterns
from string import Template

from guacs.protocol.errors import GuacsError
from guacs.protocol.wire.markup import storable
from guacs.settings import SETTINGS_FILE, SETTINGS_FORMAT
from guacs.store.database import Database


def create_site(folder: Path, name: str, zone: str, database_url: str) -> None:
    """The settings are written last, so a site that could not be made can be made again."""
    settings = folder / SETTINGS_FILE
    if settings.exists():
        raise GuacsError(f"{folder} is a site already; nothing was changed")
    if not name.strip():
        raise GuacsError("the site needs a name, such as its institution's")
    folder.mkdir(parents=True, exist_ok=True)
    database = Database.open(database_url, folder, create=True)
    database.close()
    if not (folder / "policies").exists():
        with as_file(files("guacs.policies")) as shipped:
            copytree(shipped, folder / "policies", ignore=ignore_patterns("__*"))
    values = {"name": storable(name.strip()), "timezone": zone, "database": database_url, "format": SETTINGS_FORMAT}
    template = Template((files("guacs.admin") / "guacs.toml.template").read_text(encoding="utf-8"))
    settings.touch(mode=0o600)  # the database's URL may hold a password
    settings.write_text(
        template.substitute({key: toml_value(value) for key, value in values.items()}), encoding="utf-8"
    )


def toml_value(value: object) -> str:
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
