"""The TOML file that runs several logs in one process."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta

from guacs.protocol.errors import InvalidValue, quoted
from guacs.protocol.record import FIELD
from guacs.protocol.selection import zone_named
from guacs.runtime.token_files import read_token
from guacs.runtime.toml_file import Bound, Text, TomlFile, Url, located
from publishers.log import Log, machine_zone

_VERSION = 1
_NAME = re.compile(r"[^./\0][^/\0]*")
_Interval = Annotated[float, Meta(ge=0.001)]


@dataclass(frozen=True)
class Configuration:
    logs: dict[str, Log]
    connection: dict[str, Any]  # arguments of Client


@dataclass(frozen=True)
class _LogTable:
    format: Text
    name: Text | None = None
    paths: tuple[Path, ...] = ()
    source: Text | None = None
    timezone: Text | None = None
    maps: tuple[Path, ...] = ()
    options: dict[str, Any] = field(default_factory=dict)
    notify: bool = True
    since: Bound | None = None
    poll_interval: _Interval = Log.poll_seconds
    status_interval: _Interval = Log.status_seconds


@dataclass(frozen=True)
class _File:
    url: Url | None = None
    token_file: Path | None = None
    ca: Path | None = None
    cert: Path | None = None
    key: Path | None = None
    state: Path | None = None
    timezone: Text | None = None
    log: list[_LogTable] = field(default_factory=list)


def read_configuration(path: Path, follow: bool) -> Configuration:
    toml = TomlFile(path.absolute(), "version", _VERSION)
    logs: dict[str, Log] = {}
    with located(path):
        file = toml.read(_File)
        if not file.log:
            raise InvalidValue("it has no [[log]] table, so there is nothing to publish")
        for number, table in enumerate(file.log, 1):
            with located(f"log {number}"):
                if (name := table.name or table.format) in logs:
                    raise InvalidValue(f"another log is called {quoted(name)}; give each its own name")
                logs[name] = _log(file, table, name)
                logs[name].check(follow)
        token = file.token_file and read_token(file.token_file)
    connection = {"url": file.url, "token": token, "ca": file.ca, "cert": file.cert, "key": file.key}
    return Configuration(logs, {name: value for name, value in connection.items() if value})


def _log(file: _File, table: _LogTable, name: str) -> Log:
    if not _NAME.fullmatch(name):
        raise InvalidValue(f"the name {quoted(name)} names a folder, so it cannot hold a / or begin with a dot")
    zone_name = table.timezone or file.timezone
    zone = zone_named(zone_name) if zone_name else machine_zone()
    return Log(
        format_name=table.format.lower(),
        paths=table.paths,
        zone=zone,
        source=FIELD["Source"].parse(table.source),
        options={key: str(value) for key, value in table.options.items()},
        maps=table.maps,
        state=file.state and file.state / name,
        notify=table.notify,
        since=table.since and table.since.replace(tzinfo=table.since.tzinfo or zone),
        poll_seconds=table.poll_interval,
        status_seconds=table.status_interval,
    )
