"""What /metrics shows. Counters are this process's; the gauges come from the database."""

from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from guacs.store import subscriptions
from guacs.store.database import Database
from guacs.store.history import changelog

_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 30)


class Metrics(Collector):
    def __init__(self, database: Database) -> None:
        self._database = database
        self.registry = registry = CollectorRegistry()
        self.events = Counter("guacs_events", "Events in the requests that were committed", registry=registry)
        self.records = Counter("guacs_records", "What end events did to the history", ["result"], registry=registry)
        self.refusals = Counter("guacs_refusals", "Requests that got a fault", ["fault"], registry=registry)
        self.latency = Histogram(
            "guacs_request_seconds", "Time to a reply's first byte", ["operation"], buckets=_BUCKETS, registry=registry
        )
        ProcessCollector(registry=registry)
        registry.register(self)

    def collect(self) -> Iterator[GaugeMetricFamily]:
        with self._database.read() as connection:
            cursors = [each.position.cursor for each in subscriptions.live(connection)]
            backlog = changelog.count_after(connection, min(cursors)) if cursors else 0
        yield GaugeMetricFamily("guacs_subscriptions", "Subscriptions that have not ended", len(cursors))
        yield GaugeMetricFamily(
            "guacs_notification_backlog", "Changes that the slowest subscription is behind", backlog
        )
