"""The table `[samples]` of guacs.toml."""

from dataclasses import dataclass
from pathlib import Path

from guacs.protocol.errors import InvalidValue, quoted
from guacs.protocol.samples import check_metric


@dataclass(frozen=True)
class Query:
    """PromQL that gives one series for each host. `$hosts` stands for a label matcher, and `$window` for a range."""

    metric: str
    promql: str

    def __post_init__(self) -> None:
        check_metric(self.metric)
        if "$hosts" not in self.promql:
            raise InvalidValue(f"the query for {self.metric} must choose its hosts, as in node_load1{{$hosts}}")


@dataclass(frozen=True)
class PrometheusSettings:
    url: str
    host_label: str = "instance"
    scrape_seconds: int = 15
    token_file: Path | None = None
    ca: Path | None = None
    queries: tuple[Query, ...] = ()

    def __post_init__(self) -> None:
        if not self.url.startswith(("http://", "https://")):
            raise InvalidValue(f"url is {quoted(self.url)}, and must be like http://127.0.0.1:9090")
        if not (self.host_label.isidentifier() and self.scrape_seconds):
            raise InvalidValue("host_label must be a label's name, and scrape_seconds above 0")


@dataclass(frozen=True)
class SampleSettings:
    """Samples are kept whole for `raw_days`, then thinned, and deleted at the age of `keep_days`."""

    raw_days: int = 14
    keep_days: int = 400
    prometheus: PrometheusSettings | None = None

    def __post_init__(self) -> None:
        if not self.keep_days:
            raise InvalidValue("keep_days = 0 would keep nothing")
