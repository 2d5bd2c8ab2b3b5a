"""Find out whether the database can be written, by writing to it."""

import os
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor

from sqlalchemy import delete, insert
from sqlalchemy.exc import DBAPIError

from guacs.protocol.errors import ServiceUnavailable
from guacs.store.database import Database
from guacs.store.tables import write_probe

_WAIT_SECONDS = 5
# Anyone may ask, so a recent probe stands for the next.
_FRESH_SECONDS = 1
# A disk that refused a batch can still have room for a few bytes.
_BYTES_AFTER_A_FAILURE = 16 << 20
_BYTES_PER_ROW = 1 << 20


class WriteProbe:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._thread = ThreadPoolExecutor(1, "health")
        self._lock = threading.Lock()
        self._probe: Future[None] | None = None
        self._passed_at = -float("inf")
        self._failures_overcome = 0

    def check(self) -> None:
        """Raise ServiceUnavailable unless the database can be read and written."""
        self._database.check()
        with self._lock:
            is_fresh = time.monotonic() < self._passed_at + _FRESH_SECONDS
            if is_fresh and self._database.failed_writes == self._failures_overcome:
                return
            if self._probe is None or self._probe.done():
                self._probe = self._thread.submit(self._write)
            probe = self._probe
        try:
            probe.result(_WAIT_SECONDS)
        except TimeoutError:
            raise ServiceUnavailable(f"a write has waited {_WAIT_SECONDS} s for its turn") from None
        except DBAPIError as error:
            raise ServiceUnavailable(f"the database refuses writes: {error.orig}") from None

    def _write(self) -> None:
        failures = self._database.failed_writes
        sizes = [_BYTES_PER_ROW] * (_BYTES_AFTER_A_FAILURE // _BYTES_PER_ROW)
        with self._database.write() as connection:
            for size in sizes if failures > self._failures_overcome else [8]:
                connection.execute(insert(write_probe), {"data": os.urandom(size)})
        with self._database.write() as connection:
            connection.execute(delete(write_probe))
        self._failures_overcome, self._passed_at = failures, time.monotonic()
