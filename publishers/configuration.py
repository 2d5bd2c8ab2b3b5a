"""The TOML file that runs several logs in one process. Its relative paths start from its own folder."""

import re
import tomllib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from guacs.protocol.errors import InvalidValue, quoted, suggestion
from guacs.protocol.record import FIELD
from guacs.protocol.selection import parse_bound, zone_named
from publishers.log import Log, machine_zone

_VERSION = 1
_FILE_KEYS = ("version", "url", "token_file", "ca", "cert", "key", "state", "timezone", "log")
_LOG_KEYS = (
    *("name", "format", "paths", "source", "timezone", "maps", "options"),
    *("notify", "since", "poll_interval", "status_interval"),
)
_NAME = re.compile(r"[^./\0][^/\0]*")


@dataclass(frozen=True)
class Configuration:
    logs: dict[str, Log]
    connection: dict[str, Any]  # arguments of Client


def read_configuration(path: Path, follow: bool) -> Configuration:
    try:
        table = _Table(tomllib.loads(path.read_text(encoding="utf-8-sig")), path.parent)
        if table.number("version", _VERSION) > _VERSION:
            raise InvalidValue("it was written for a newer release of GUACS; upgrade this one")
        table.allow(_FILE_KEYS)
        return Configuration(_logs(table, follow), _connection(table))
    except UnicodeDecodeError:
        raise InvalidValue(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except (InvalidValue, tomllib.TOMLDecodeError) as error:
        raise InvalidValue(f"{path}: {error}") from None


@dataclass
class _Table:
    values: dict[str, Any]
    folder: Path

    def allow(self, keys: Iterable[str]) -> None:
        for key in self.values.keys() - set(keys):
            raise InvalidValue(f"{quoted(key)} is not a setting here; {suggestion(key, keys)}")

    def get(self, key: str, kind: Any, described: str, default: Any = None) -> Any:
        if key in self.values and not isinstance(self.values[key], kind):
            raise InvalidValue(f"{key} must be {described}")
        return self.values.get(key, default)

    def text(self, key: str) -> str | None:
        return self.get(key, str, "text in quotes", "").strip() or None

    def number(self, key: str, default: float) -> float:
        number: float = self.get(key, int | float, "a number", default)
        if not number > 0:
            raise InvalidValue(f"{key} must be above 0")
        return number

    def path(self, key: str) -> Path | None:
        text = self.text(key)
        return self.folder / Path(text).expanduser() if text else None

    def paths(self, key: str) -> tuple[Path, ...]:
        given = self.values.get(key, [])
        texts = given if isinstance(given, list) else [given]
        if not all(isinstance(text, str) and text.strip() for text in texts):
            raise InvalidValue(f'{key} must be a list such as ["/var/log/slurm"]')
        return tuple(self.folder / Path(text).expanduser() for text in texts)


def _connection(table: _Table) -> dict[str, Any]:
    token_file = table.path("token_file")
    connection = {
        "url": table.text("url"),
        "token": token_file and token_file.read_text(encoding="utf-8-sig", errors="replace"),
        **{key: table.path(key) for key in ("ca", "cert", "key")},
    }
    return {name: value for name, value in connection.items() if value}


def _logs(file: _Table, follow: bool) -> dict[str, Log]:
    entries = file.get("log", list, "written [[log]], with two brackets", [])
    if not entries or not all(isinstance(entry, dict) for entry in entries):
        raise InvalidValue("it has no [[log]] table, so there is nothing to publish")
    logs: dict[str, Log] = {}
    for number, entry in enumerate(entries, 1):
        try:
            table = _Table(entry, file.folder)
            table.allow(_LOG_KEYS)
            name = table.text("name") or table.text("format")
            if not name or not table.text("format"):
                raise InvalidValue('it needs a format, such as format = "slurm"')
            if not _NAME.fullmatch(name):
                raise InvalidValue(f"the name {quoted(name)} names a folder, so it cannot hold a / or begin with a dot")
            if name in logs:
                raise InvalidValue(f"another log is called {quoted(name)}; give each its own name")
            logs[name] = _log(file, table, name)
            logs[name].check(follow)
        except InvalidValue as error:
            raise InvalidValue(f"log {number}: {error}") from None
    return logs


def _log(file: _Table, table: _Table, name: str) -> Log:
    zone_name = table.text("timezone") or file.text("timezone")
    zone = zone_named(zone_name) if zone_name else machine_zone()
    since = parse_bound(str(table.values["since"])) if "since" in table.values else None
    state = file.path("state")
    options = table.get("options", dict, 'a table such as { name = "value" }', {})
    return Log(
        format_name=(table.text("format") or "").lower(),
        paths=table.paths("paths"),
        zone=zone,
        source=FIELD["Source"].parse(table.text("source")),
        options={key: str(value) for key, value in options.items()},
        maps=table.paths("maps"),
        state=state and state / name,
        notify=table.get("notify", bool, "true or false", True),
        since=since and since.replace(tzinfo=since.tzinfo or zone),
        poll_seconds=table.number("poll_interval", Log.poll_seconds),
        status_seconds=table.number("status_interval", Log.status_seconds),
    )
