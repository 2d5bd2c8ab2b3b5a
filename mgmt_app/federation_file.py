"""Read the TOML file that lists a federation's sites. Its relative paths start from its own folder."""

import math
import shlex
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
from mgmt_app.answers import listed
from mgmt_app.settings import DEFAULT_TIMEOUT, PERIODS, TITLE_WORD, AlertSettings, FederationSettings, Quota, SiteEntry

_VERSION = 1
_MEASURES = {
    "core_hours": "CoreHours",
    "cpu_hours": "CpuHours",
    "gpu_hours": "GpuHours",
    "jobs": "Jobs",
    "charge": "Charge",
}
_FILE_KEYS = ("version", "name", "home", "timeout", "site", "quota", "alerts")
_SITE_KEYS = ("name", "url", "token", "token_file", "ca", "cert", "key", "listen")
_QUOTA_KEYS = (
    "user",
    "grid_id",
    "project",
    *_MEASURES,
    "currency",
    "period",
    "since",
    "until",
    "sites",
    "ignore_lacking",
)
_ALERT_KEYS = ("webhook", "command", "state", "model", "host_days", "silent_hours", "quota_percent", "retired_sources")

Entry = TypeVar("Entry")


def read_federation_file(path: Path) -> FederationSettings:
    try:
        document = tomllib.loads(path.read_text(encoding="utf-8-sig"), parse_float=Decimal)
        return _settings(_Table(document, path.absolute().parent), path)
    except UnicodeDecodeError:
        raise InvalidValue(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except (InvalidValue, tomllib.TOMLDecodeError) as error:
        raise InvalidValue(f"{path}: {error}") from None


@dataclass
class _Table:
    values: dict[str, Any]
    folder: Path

    def only(self, keys: Sequence[str]) -> None:
        for key in self.values:
            if key not in keys:
                advice = "move it above the first table" if key in _FILE_KEYS else suggestion(key, keys)
                raise InvalidValue(f"{quoted(key)} does not belong here; {advice}")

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

    def number(self, key: str, least: float = 0, most: float = 1e15) -> Decimal | None:
        value = self.values.get(key)
        if value is None:
            return None
        if type(value) not in (int, Decimal) or math.isnan(value) or not least <= value <= most:
            bounds = f"from {least:g} to {most:g}" if most < 1e15 else f"{least:g} or more"
            raise InvalidValue(f"{key} is {quoted(str(value))}, and must be a number without quotes, {bounds}")
        return Decimal(value)

    def flag(self, key: str) -> bool:
        if not isinstance(value := self.values.get(key, False), bool):
            raise InvalidValue(f"{key} must be true or false, without quotes")
        return value

    def path(self, key: str) -> Path | None:
        text = self.text(key)
        return self.folder / Path(text).expanduser() if text else None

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

    def each(self, key: str, read: Callable[["_Table"], Entry]) -> tuple[Entry, ...]:
        tables = self.values.get(key, [])
        if not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
            raise InvalidValue(f"each {key} is a table written [[{key}]], with two brackets")
        return tuple(self.within(f"{key} {number}", table, read) for number, table in enumerate(tables, 1))

    def within(self, where: str, table: object, read: Callable[["_Table"], Entry]) -> Entry:
        if not isinstance(table, dict):
            raise InvalidValue(f"{where} is a table written [{where}], with one bracket")
        try:
            return read(_Table(table, self.folder))
        except InvalidValue as error:
            raise InvalidValue(f"{where}: {error}") from None


def _settings(file: _Table, path: Path) -> FederationSettings:
    if (file.number("version", 1) or _VERSION) > _VERSION:
        raise InvalidValue("its version is from a newer release of GUACS; upgrade this one")
    file.only(_FILE_KEYS)
    sites = file.each("site", _site)
    if not sites:
        raise InvalidValue("it lists no site; add a [[site]] table with a name and a url")
    for place, site in enumerate(sites):
        for earlier in sites[:place]:
            if site.name.casefold() == earlier.name.casefold():
                raise InvalidValue(f"two sites are called {quoted(site.name)}; give each its own name")
            if site.url.rstrip("/") == earlier.url.rstrip("/"):
                raise InvalidValue(f"{earlier.name} and {site.name} have the same url, so its jobs would count twice")
    names = [site.name for site in sites]
    return FederationSettings(
        name=file.text("name") or path.stem,
        sites=sites,
        home=site_named(file.text("home") or names[0], names),
        timeout=float(file.number("timeout", 0.1, 86_400) or DEFAULT_TIMEOUT),
        quotas=file.each("quota", lambda table: _quota(table, names)),
        alerts=file.within("alerts", file.values.get("alerts", {}), _alerts),
    )


def site_named(name: str, names: Sequence[str]) -> str:
    """The name as the file spells it."""
    for candidate in names:
        if candidate.casefold() == name.strip().casefold():
            return candidate
    raise InvalidValue(f"there is no site called {quoted(name)}; {suggestion(name, names)}")


def _site(table: _Table) -> SiteEntry:
    table.only(_SITE_KEYS)
    name, url, token = table.text("name"), table.address("url"), table.text("token")
    if not name or not url:
        raise InvalidValue("it needs a name and a url")
    if token_file := table.path("token_file"):
        if token:
            raise InvalidValue("give token or token_file, not both")
        try:
            token = token_file.read_text(encoding="utf-8-sig", errors="replace").strip()
        except OSError as error:
            raise InvalidValue(f"cannot read the token_file {token_file}: {error.strerror}") from None
        if not token:
            raise InvalidValue(f"the token_file {token_file} is empty")
    return SiteEntry(name, url, token, table.path("ca"), table.path("cert"), table.path("key"), table.address("listen"))


def _quota(table: _Table, site_names: Sequence[str]) -> Quota:
    table.only(_QUOTA_KEYS)
    limits = [(measure, limit) for key, measure in _MEASURES.items() if (limit := table.number(key)) is not None]
    if len(limits) != 1:
        raise InvalidValue(f"give exactly one of {listed(_MEASURES, 'or')}; for a second limit, add another [[quota]]")
    [(measure, limit)] = limits
    quota = Quota(
        measure=measure,
        limit=limit,
        user=table.text("user"),
        grid_id=table.text("grid_id"),
        project=table.text("project"),
        currency=table.text("currency"),
        period=(table.text("period") or "").lower() or None,
        since=table.bound("since"),
        until=table.bound("until"),
        sites=tuple(dict.fromkeys(site_named(name, site_names) for name in table.texts("sites"))),
        ignore_lacking=table.flag("ignore_lacking"),
    )
    if not quota.holder:
        raise InvalidValue("say whose it is, with user, grid_id or project")
    if (measure == "Charge") != bool(quota.currency):
        raise InvalidValue('charge and currency go together, as in charge = 500 and currency = "EUR"')
    if bool(quota.period) == bool(quota.since or quota.until):
        raise InvalidValue('give either a period, such as "month", or the dates since and until')
    if quota.period and quota.period not in PERIODS:
        raise InvalidValue(f"{quoted(quota.period)} is not a period; {suggestion(quota.period, PERIODS)}")
    if quota.since and quota.until and quota.since.replace(tzinfo=None) >= quota.until.replace(tzinfo=None):
        raise InvalidValue("since must be before until")
    return quota


def _alerts(table: _Table) -> AlertSettings:
    table.only(_ALERT_KEYS)
    command = table.texts("command")
    if isinstance(table.values.get("command"), str):
        try:
            command = tuple(shlex.split(command[0]))
        except ValueError as error:
            raise InvalidValue(f"command cannot be split into words: {error}") from None
    if any(TITLE_WORD in word and word != TITLE_WORD for word in command):
        # Inside a longer word it could be part of a shell script, and it holds users' text.
        raise InvalidValue(f"{TITLE_WORD} must be a whole argument of the command; a script has $GUACS_ALERT_TITLE")
    silent_hours = table.number("silent_hours", 0.01, 100_000)
    return AlertSettings(
        webhook=table.address("webhook"),
        command=command,
        state=table.path("state"),
        model=table.path("model"),
        host_days=math.ceil(table.number("host_days", 1, 366) or AlertSettings.host_days),
        silent_hours=float(silent_hours) if silent_hours else None,
        quota_percent=float(table.number("quota_percent", 1, 100) or AlertSettings.quota_percent),
        retired_sources=table.texts("retired_sources"),
    )
