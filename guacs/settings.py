"""The general part of guacs.toml. Each of its tables is a dataclass beside the code that obeys it."""

from dataclasses import dataclass

SETTINGS_FILE = "guacs.toml"
SETTINGS_FORMAT = 1
DEFAULT_DATABASE = "sqlite:///guacs.db"
TABLES = ("access", "limits", "notifications", "retention", "samples", "tariffs", "tls")


@dataclass(frozen=True)
class GeneralSettings:
    name: str
    timezone: str = "UTC"
    database: str = DEFAULT_DATABASE
    trino: str | None = None
    currency: str | None = None
    public_url: str | None = None
