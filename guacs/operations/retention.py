"""Expire records, open runs and audit entries, by the [retention] table of guacs.toml."""

import logging
import time
from datetime import UTC, datetime, timedelta

from guacs.operations.settings import Retention
from guacs.site import Site
from guacs.store import audit
from guacs.store.bank.retention import expirable_before
from guacs.store.history import amendments

logger = logging.getLogger(__name__)

_INTERVAL_SECONDS = 3600


class Expiry:
    def __init__(self, site: Site) -> None:
        self._database = site.database
        self._retention = site.settings("retention", Retention)
        self._due = 0.0

    def run_if_due(self) -> None:
        if time.monotonic() < self._due:
            return
        self._due = time.monotonic() + _INTERVAL_SECONDS
        now = datetime.now(UTC)
        if days := self._retention.history_days:
            before = now - timedelta(days)
            with self._database.read() as connection:
                if (kept := expirable_before(connection, before)) < before:
                    logger.info("keeping the records that ended since %s until their months are closed", kept)
            if runs := amendments.expire(self._database, before):
                logger.info("expired %d records that ended more than %d days ago", runs, days)
            if runs := amendments.expire_open_runs(self._database, before):
                logger.info("expired %d open runs that began more than %d days ago", runs, days)
        if days := self._retention.audit_days:
            with self._database.write() as connection:
                audit.expire(connection, now - timedelta(days))
