"""Read the TOML file that lists a federation's sites."""

import math
import shlex
from collections.abc import Sequence
from pathlib import Path

from guacs.protocol.errors import InvalidValue, quoted, suggestion
from guacs.runtime.toml_table import Table, read_toml
from mgmt_app.federation.answers import listed
from mgmt_app.federation.settings import (
    DEFAULT_TIMEOUT,
    PERIODS,
    TITLE_WORD,
    AlertSettings,
    FederationSettings,
    Quota,
    SiteEntry,
)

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


def read_federation_file(path: Path) -> FederationSettings:
    return read_toml(path, _VERSION, _FILE_KEYS, lambda file: _settings(file, path))


def _settings(file: Table, path: Path) -> FederationSettings:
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
        alerts=file.within("alerts", _alerts),
    )


def site_named(name: str, names: Sequence[str]) -> str:
    """The name as the file spells it."""
    for candidate in names:
        if candidate.casefold() == name.strip().casefold():
            return candidate
    raise InvalidValue(f"there is no site called {quoted(name)}; {suggestion(name, names)}")


def _site(table: Table) -> SiteEntry:
    table.only(_SITE_KEYS)
    name, url, token = table.text("name"), table.address("url"), table.text("token")
    if not name or not url:
        raise InvalidValue("it needs a name and a url")
    if token and table.path("token_file"):
        raise InvalidValue("give token or token_file, not both")
    token = token or table.secret("token_file")
    return SiteEntry(name, url, token, table.path("ca"), table.path("cert"), table.path("key"), table.address("listen"))


def _quota(table: Table, site_names: Sequence[str]) -> Quota:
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


def _alerts(table: Table) -> AlertSettings:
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
