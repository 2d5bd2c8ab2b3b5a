"""Look at a federation, and say what needs attention now."""

from datetime import datetime

from mgmt_app.alerts.alert import Alert
from mgmt_app.alerts.spending import quota_alerts
from mgmt_app.answers import Answer
from mgmt_app.federation import Federation


class Monitor:
    """Keep one for each federation: it remembers what is costly to ask again. Safe to share between threads."""

    def __init__(self, federation: Federation) -> None:
        self._federation = federation

    def check(self, now: datetime | None = None) -> Answer[list[Alert]]:
        """The alerts that hold now, and what could not be checked. It sends nothing to anyone."""
        return quota_alerts(self._federation, now)
