"""What every operation works with: the parts of one running service."""

from guacs.access.gate import Gate
from guacs.bank.pricing import pricing
from guacs.delivery.backlog import Backlog
from guacs.delivery.dispatcher import Dispatcher
from guacs.delivery.settings import NotificationSettings
from guacs.operations.metrics import Metrics
from guacs.operations.open_runs_limit import OpenRunsLimit
from guacs.operations.retention import Expiry
from guacs.operations.settings import Limits
from guacs.site import Site
from guacs.store.columns.embedded import EmbeddedColumns
from guacs.store.columns.interface import Columns
from guacs.store.health import WriteProbe
from guacs.store.monitoring.prometheus import Prometheus
from guacs.store.monitoring.settings import SampleSettings


class Context:
    """Building it checks the settings and policies. No background work runs until `background_work` is entered."""

    def __init__(self, site: Site) -> None:
        self.site = site
        self.limits = site.settings("limits", Limits)
        self.expiry = Expiry(site)
        self.price = pricing(site)
        self.open_runs_limit = OpenRunsLimit(self.limits.open_runs)
        self.samples = site.settings("samples", SampleSettings)
        self.prometheus = Prometheus(self.samples.prometheus) if self.samples.prometheus else None
        notifications = site.settings("notifications", NotificationSettings)
        self.database = database = site.database
        database.read_seconds = self.limits.query_seconds
        self.write_probe = WriteProbe(database)
        self.columns = _columns(site, self.limits.sum_megabytes)
        self.gate = Gate(site)
        self.metrics = Metrics(database)
        self.backlog = Backlog(database, self.gate, notifications.backlog_hours)
        self.dispatcher = Dispatcher(database, self.gate, self.backlog, notifications, self.metrics.registry)


def _columns(site: Site, megabytes: int) -> Columns:
    if not site.trino_url:
        return EmbeddedColumns(site.database, site.folder, megabytes)
    from guacs.store.columns.iceberg.shared import TrinoColumns

    return TrinoColumns(site.database, site.folder, site.trino_url, megabytes)
