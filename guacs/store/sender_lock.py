"""The right to send notifications. One process holds it, and loses it at once if it dies."""

import fcntl
from typing import IO

from sqlalchemy import Connection
from sqlalchemy.exc import DBAPIError

from guacs.store.database import Database

_ADVISORY_KEY = 0x6775616302


class SenderLock:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._file: IO[bytes] | None = None
        self._connection: Connection | None = None

    def hold(self) -> bool:
        """Take the lock if it is free, or make sure that it is still ours."""
        return self._hold_file() if self._database.file else self._hold_advisory_lock()

    def release(self) -> None:
        if self._file:
            self._file.close()
        if self._connection:
            self._connection.invalidate()  # ending the session frees its lock
            self._connection.close()
        self._file = self._connection = None

    def _hold_file(self) -> bool:
        if self._file is None:
            self._file = open(f"{self._database.file}-sender", "wb")  # noqa: PTH123, SIM115
            try:
                fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                self.release()
        return self._file is not None

    def _hold_advisory_lock(self) -> bool:
        try:
            if self._connection:
                self._connection.exec_driver_sql("SELECT 1")
                return True
            connection = self._database.engine.connect().execution_options(isolation_level="AUTOCOMMIT")
            self._connection = connection
            if not connection.exec_driver_sql(f"SELECT pg_try_advisory_lock({_ADVISORY_KEY})").scalar():
                connection.close()
                self._connection = None
        except DBAPIError:
            self.release()
        return self._connection is not None
