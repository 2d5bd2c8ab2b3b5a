"""What the service does by itself now and then."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from guacs.delivery.cleanup import Cleanup
from guacs.operations.context import Context
from guacs.protocol.errors import GuacsError
from guacs.store.columns.follower import Follower
from guacs.store.monitoring.samples import DAY, expire_samples, thin_samples

logger = logging.getLogger(__name__)

_INTERVAL_SECONDS = 60
_PAUSE_FOR_WRITERS = 0.05


@contextmanager
def background_work(context: Context) -> Iterator[None]:
    """Send notifications, feed the columnar copy and keep house during the block, which then closes the context."""
    housekeeper, follower = Housekeeper(context), Follower(context.columns)
    follower.start()
    context.dispatcher.start()
    housekeeper.start()
    try:
        yield
    finally:
        housekeeper.stop()
        follower.stop()
        context.dispatcher.stop()
        context.gate.close()


class Housekeeper(threading.Thread):
    """Every task is safe to run in several processes at once."""

    def __init__(self, context: Context) -> None:
        super().__init__(name="housekeeper", daemon=True)
        self._stopping = threading.Event()
        self._context = context
        self._tasks: list[Callable[[], object]] = [
            Cleanup(context.database, context.gate, context.backlog).run,
            context.expiry.run_if_due,
            self._age_samples,
        ]

    def run(self) -> None:
        while not self._stopping.is_set():
            for task in self._tasks:
                try:
                    task()
                except Exception as error:
                    logger.warning("housekeeping failed: %s", error, exc_info=not isinstance(error, GuacsError))
            self._stopping.wait(_INTERVAL_SECONDS)

    def stop(self) -> None:
        self._stopping.set()

    def _age_samples(self) -> None:
        """For at most half of each round, so that a backlog delays no other task for long."""
        settings, now = self._context.samples, int(time.time())
        for step, days in ((expire_samples, settings.keep_days), (thin_samples, settings.raw_days)):
            while step(self._context.database, now - days * DAY):
                if self._stopping.wait(_PAUSE_FOR_WRITERS) or time.time() > now + _INTERVAL_SECONDS / 2:
                    return
