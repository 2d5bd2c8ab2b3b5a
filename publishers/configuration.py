"""The TOML file that runs several logs in one process."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from guacs.protocol.errors import InvalidValue, quoted
from guacs.protocol.record import FIELD
from guacs.protocol.selection import zone_named
from guacs.runtime.toml_table import Table, read_toml
from publishers.log import Log, machine_zone

_VERSION = 1
_FILE_KEYS = ("version", "url", "token_file", "ca", "cert", "key", "state", "timezone", "log")
_LOG_KEYS = (
    *("name", "format", "paths", "source", "timezone", "maps", "options"),
    *("notify", "since", "poll_interval", "status_interval"),
)
_NAME = re.compile(r"[^./\0][^/\0]*")
_MIN_INTERVAL = 0.001


@dataclass(frozen=True)
class Configuration:
    logs: dict[str, Log]
    connection: dict[str, Any]  # arguments of Client


def read_configuration(path: Path, follow: bool) -> Configuration:
    return read_toml(path, _VERSION, _FILE_KEYS, lambda file: Configuration(_logs(file, follow), _connection(file)))


def _connection(file: Table) -> dict[str, Any]:
    connection = {
        "url": file.address("url"),
        "token": file.secret("token_file"),
        **{key: file.path(key) for key in ("ca", "cert", "key")},
    }
    return {name: value for name, value in connection.items() if value}


def _logs(file: Table, follow: bool) -> dict[str, Log]:
    logs: dict[str, Log] = {}

    def add(table: Table) -> None:
        table.only(_LOG_KEYS)
        name = table.text("name") or table.text("format")
        if not name or not table.text("format"):
            raise InvalidValue('it needs a format, such as format = "slurm"')
        if not _NAME.fullmatch(name):
            raise InvalidValue(f"the name {quoted(name)} names a folder, so it cannot hold a / or begin with a dot")
        if name in logs:
            raise InvalidValue(f"another log is called {quoted(name)}; give each its own name")
        logs[name] = _log(file, table, name)
        logs[name].check(follow)

    if not file.each("log", add):
        raise InvalidValue("it has no [[log]] table, so there is nothing to publish")
    return logs


def _log(file: Table, table: Table, name: str) -> Log:
    zone_name = table.text("timezone") or file.text("timezone")
    zone = zone_named(zone_name) if zone_name else machine_zone()
    since, state = table.bound("since"), file.path("state")
    return Log(
        format_name=(table.text("format") or "").lower(),
        paths=table.paths("paths"),
        zone=zone,
        source=FIELD["Source"].parse(table.text("source")),
        options=table.within("options", lambda options: {key: str(value) for key, value in options.values.items()}),
        maps=table.paths("maps"),
        state=state and state / name,
        notify=table.flag("notify", default=True),
        since=since and since.replace(tzinfo=since.tzinfo or zone),
        poll_seconds=float(table.number("poll_interval", _MIN_INTERVAL) or Log.poll_seconds),
        status_seconds=float(table.number("status_interval", _MIN_INTERVAL) or Log.status_seconds),
    )
