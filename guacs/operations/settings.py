"""The service's own tables of guacs.toml."""

from dataclasses import dataclass, fields
from pathlib import Path

from guacs.protocol.errors import InvalidValue, LimitExceeded


@dataclass(frozen=True)
class Limits:
    request_bytes: int = 16 << 20
    events_a_request: int = 10_000
    open_runs: int = 1_000_000
    query_seconds: float = 30
    subscriptions_a_caller: int = 200
    sum_megabytes: int = 384
    reads_a_caller: int = 4  # at once; more wait their turn

    def __post_init__(self) -> None:
        for field in fields(self):
            if not getattr(self, field.name):
                raise InvalidValue(f"{field.name} must be above 0")

    def check_batch(self, size: int, what: str) -> None:
        if size > (limit := self.events_a_request):
            raise LimitExceeded(f"the request has {size:,} {what}, and the limit is {limit:,}; send several")


@dataclass(frozen=True)
class Tls:
    cert: Path | None = None
    key: Path | None = None
    client_ca: Path | None = None


@dataclass(frozen=True)
class Retention:
    """Left out, nothing expires."""

    history_days: int | None = None
    audit_days: int | None = None

    def __post_init__(self) -> None:
        if 0 in (self.history_days, self.audit_days):
            raise InvalidValue("0 days would keep nothing; leave the setting out to keep everything")
