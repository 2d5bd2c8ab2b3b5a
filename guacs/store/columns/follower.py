"""Keep the columnar copy close behind the change log, so that a sum has little to catch up on."""

import logging
import threading

from guacs.protocol.errors import GuacsError
from guacs.store.columns.interface import Columns

logger = logging.getLogger(__name__)

# Large steps cost much less for each run than small ones.
_INTERVAL_SECONDS, _RETRY_SECONDS = 2, 10


class Follower(threading.Thread):
    def __init__(self, columns: Columns) -> None:
        super().__init__(name="columns", daemon=True)
        self._columns, self._stopping = columns, threading.Event()

    def run(self) -> None:
        pause, failing = 0.0, False
        while not self._stopping.wait(pause):
            try:
                # Even the shortest pause lets a waiting sum take the next step, or give up in time.
                pause, failing = _INTERVAL_SECONDS if self._columns.follow() else 0.001, False
            except Exception as error:
                if not failing:
                    logger.warning(
                        "the columnar copy is held up: %s", error, exc_info=not isinstance(error, GuacsError)
                    )
                pause, failing = _RETRY_SECONDS, True

    def stop(self) -> None:
        self._stopping.set()
        self.join()
        self._columns.close()
