"""What the service does by itself now and then."""

import logging
import threading
import time
from collections.abc import Callable

from guacs.delivery.tidying import Tidier
from guacs.protocol.errors import GuacsError
from guacs.service.retention import Expiry
from guacs.service.runtime import Runtime
from guacs.store.samples import DAY, expire_samples, thin_samples

logger = logging.getLogger(__name__)

_INTERVAL_SECONDS = 60
_PAUSE_FOR_WRITERS = 0.05


class Housekeeper(threading.Thread):
    """Every chore is safe to run in several processes at once."""

    def __init__(self, runtime: Runtime) -> None:
        super().__init__(name="housekeeper", daemon=True)
        self._stopping = threading.Event()
        self._runtime = runtime
        self._chores: list[Callable[[], object]] = [
            Tidier(runtime.database, runtime.gate, runtime.backlog).tidy,
            Expiry(runtime.site).run_if_due,
            self._age_samples,
        ]

    def run(self) -> None:
        while not self._stopping.is_set():
            for chore in self._chores:
                try:
                    chore()
                except Exception as error:
                    logger.warning("housekeeping failed: %s", error, exc_info=not isinstance(error, GuacsError))
            self._stopping.wait(_INTERVAL_SECONDS)

    def stop(self) -> None:
        self._stopping.set()

    def _age_samples(self) -> None:
        """For at most half of each round, so that a backlog delays no other chore for long."""
        settings, now = self._runtime.samples, int(time.time())
        for step, days in ((expire_samples, settings.keep_days), (thin_samples, settings.raw_days)):
            while step(self._runtime.database, now - days * DAY):
                if self._stopping.wait(_PAUSE_FOR_WRITERS) or time.time() > now + _INTERVAL_SECONDS / 2:
                    return
