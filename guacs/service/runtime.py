"""The parts of one running service."""

from guacs.access.gate import Gate
from guacs.delivery.backlog import Backlog
from guacs.delivery.dispatcher import Dispatcher
from guacs.delivery.settings import NotificationSettings
from guacs.service.metrics import Metrics
from guacs.service.prometheus import Prometheus
from guacs.service.sample_settings import SampleSettings
from guacs.service.settings import Limits
from guacs.service.tariffs import pricing
from guacs.site import Site


class Runtime:
    """Building it checks the settings and policies. Nothing runs until the server starts the dispatcher."""

    def __init__(self, site: Site) -> None:
        self.site = site
        self.limits = site.settings("limits", Limits)
        self.price = pricing(site)
        self.samples = site.settings("samples", SampleSettings)
        self.prometheus = Prometheus(self.samples.prometheus) if self.samples.prometheus else None
        notifications = site.settings("notifications", NotificationSettings)
        self.database = database = site.database
        database.read_seconds = self.limits.query_seconds
        self.gate = Gate(site)
        self.metrics = Metrics(database)
        self.backlog = Backlog(database, self.gate, notifications.backlog_hours)
        self.dispatcher = Dispatcher(database, self.gate, self.backlog, notifications, self.metrics.registry)
