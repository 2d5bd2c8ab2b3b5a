"""Read the TOML file that lists a federation's sites."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path
from typing import Annotated

from msgspec import Meta

from guacs.protocol.errors import InvalidValue, listed, quoted, suggestion
from guacs.runtime.token_files import read_token
from guacs.runtime.toml_file import Bound, Text, TomlFile, each, located
from mgmt_app.federation.settings import DEFAULT_TIMEOUT, PERIODS, AlertSettings, FederationSettings, Quota, SiteEntry

_VERSION = 1
_MEASURES = {
    "core_hours": "CoreHours",
    "cpu_hours": "CpuHours",
    "gpu_hours": "GpuHours",
    "jobs": "Jobs",
    "charge": "Charge",
}


@dataclass(frozen=True)
class _SiteTable(SiteEntry):
    token_file: Path | None = None


@dataclass(frozen=True)
class _QuotaTable:
    user: Text | None = None
    grid_id: Text | None = None
    project: Text | None = None
    core_hours: Decimal | None = None
    cpu_hours: Decimal | None = None
    gpu_hours: Decimal | None = None
    jobs: Decimal | None = None
    charge: Decimal | None = None
    currency: Text | None = None
    period: Text | None = None
    since: Bound | None = None
    until: Bound | None = None
    sites: tuple[str, ...] = ()
    ignore_lacking: bool = False


@dataclass(frozen=True)
class _File:
    name: Text | None = None
    home: Text | None = None
    timeout: Annotated[float, Meta(ge=0.1, le=86_400)] = DEFAULT_TIMEOUT
    site: list[_SiteTable] = field(default_factory=list)
    quota: list[_QuotaTable] = field(default_factory=list)
    alerts: AlertSettings = field(default_factory=AlertSettings)


def read_federation_file(path: Path) -> FederationSettings:
    toml = TomlFile(path.absolute(), "version", _VERSION)
    with located(path):
        return _settings(toml.read(_File), path)


def _settings(file: _File, path: Path) -> FederationSettings:
    sites = each("site", file.site, _site)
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
        name=file.name or path.stem,
        sites=sites,
        home=site_named(file.home or names[0], names),
        timeout=file.timeout,
        quotas=each("quota", file.quota, lambda table: _quota(table, names)),
        alerts=file.alerts,
    )


def site_named(name: str, names: Sequence[str]) -> str:
    """The name as the file spells it."""
    for candidate in names:
        if candidate.casefold() == name.strip().casefold():
            return candidate
    raise InvalidValue(f"there is no site called {quoted(name)}; {suggestion(name, names)}")


def _site(table: _SiteTable) -> SiteEntry:
    if table.token and table.token_file:
        raise InvalidValue("give token or token_file, not both")
    token = read_token(table.token_file) if table.token_file else table.token
    return SiteEntry(table.name, table.url, token, table.ca, table.cert, table.key, table.listen)


def _quota(table: _QuotaTable, site_names: Sequence[str]) -> Quota:
    limits = [(measure, limit) for key, measure in _MEASURES.items() if (limit := getattr(table, key)) is not None]
    if len(limits) != 1:
        raise InvalidValue(f"give exactly one of {listed(_MEASURES, 'or')}; for a second limit, add another [[quota]]")
    [(measure, limit)] = limits
    settings = {key: value for key, value in vars(table).items() if key not in _MEASURES}
    settings["period"] = table.period and table.period.lower()
    settings["sites"] = tuple(dict.fromkeys(site_named(name, site_names) for name in table.sites))
    quota = Quota(measure=measure, limit=limit, **settings)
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
