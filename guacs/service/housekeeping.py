"""What the service does by itself now and then."""

import logging
import threading
from collections.abc import Callable

from guacs.delivery.tidying import Tidier
from guacs.protocol.errors import GuacsError
from guacs.service.runtime import Runtime

logger = logging.getLogger(__name__)

_INTERVAL_SECONDS = 60


class Housekeeper(threading.Thread):
    """Every chore is safe to run in several processes at once."""

    def __init__(self, runtime: Runtime) -> None:
        super().__init__(name="housekeeper", daemon=True)
        self._stopping = threading.Event()
        self._chores: list[Callable[[], object]] = [Tidier(runtime.database, runtime.gate, runtime.backlog).tidy]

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
