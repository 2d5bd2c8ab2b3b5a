"""The way to a Trino coordinator, and what its failures mean."""

import logging
import os
import re
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from typing import Any
from urllib.parse import unquote

import trino
from sqlalchemy import URL, Connection, Engine, NullPool
from trino.exceptions import HttpError, TrinoQueryError

from guacs.protocol.errors import GuacsError, LimitExceeded, ServiceUnavailable
from guacs.store.columns.iceberg.dialect import Dialect

logger = logging.getLogger(__name__)

_ADDRESS = re.compile(
    r"(?P<scheme>https?)://(?P<user>[^:@/]+)(?::(?P<password>[^@/]*))?@(?P<host>[\w.-]+)(?::(?P<port>\d{1,5}))?"
    r"/(?P<catalog>[a-z]\w*)/(?P<schema>[a-z]\w*)/?",
    re.ASCII,
)
_SILENT_SECONDS = 30  # it answers every second while it works
_TOO_LARGE = {
    "EXCEEDED_LOCAL_MEMORY_LIMIT": "needs more memory than Trino allows (query.max-memory-per-node)",
    "EXCEEDED_GLOBAL_MEMORY_LIMIT": "needs more memory than Trino allows (query.max-memory)",
    "QUERY_TEXT_TOO_LARGE": "makes a longer statement than Trino allows (query.max-length)",
    "COMPILER_ERROR": "is too intricate for Trino",
}
_GONE = ("TABLE_NOT_FOUND", "SCHEMA_NOT_FOUND", "ICEBERG_BAD_DATA", "ICEBERG_MISSING_METADATA")
_CAUSES_OF_LOSS = re.compile(r"FileNotFoundException|iceberg\.exceptions\.NotFoundException|ParquetCorruptionException")


class Unreadable(ServiceUnavailable):
    """The table, the snapshot or one of its files is gone or damaged."""


class Server:
    """Safe to share between threads. It connects only when it is asked something."""

    def __init__(self, address: str) -> None:
        if not (parts := _ADDRESS.fullmatch(address)):
            raise GuacsError("the setting trino must be like https://USER@HOST:PORT/CATALOG/SCHEMA")
        user, password = unquote(parts["user"]), unquote(parts["password"] or "") or os.environ.get("TRINO_PASSWORD")
        if password and parts["scheme"] == "http":
            raise GuacsError("a password for Trino needs https in the setting trino")
        self.catalog, self.schema = parts["catalog"].lower(), parts["schema"].lower()
        self.rows_catalog = f"{self.catalog}_rows"
        self._options = {
            "host": parts["host"],
            "port": parts["port"] and int(parts["port"]),
            "http_scheme": parts["scheme"],
            "user": user,
            "auth": trino.auth.BasicAuthentication(user, password) if password else None,
            "catalog": self.catalog,
            "schema": self.schema,
            "timezone": "UTC",
            "max_attempts": 1,
            "request_timeout": _SILENT_SECONDS,
        }
        self.closing = threading.Event()

    def run(self, statement: str, source: str = "guacs", *, may_stop: bool = True, **session: str) -> list[Any]:
        """`source` labels it in Trino's list of queries, and `session` has its session's properties."""
        with self._clear_errors(), closing(self._connect(None, source=source, session_properties=session)) as link:
            cursor = link.cursor() if may_stop else link.cursor(stats_callback=None)
            try:
                return list(cursor.execute(statement).fetchall())
            finally:
                with suppress(trino.exceptions.Error, HttpError):
                    cursor.close()

    @contextmanager
    def reading(self, tables: str, seconds: float | None) -> Iterator[Connection]:
        """For statements that take this long in all, on the tables of this WITH clause."""
        pool = NullPool(partial(self._connect, seconds, source="guacs"))
        with self._clear_errors(), Engine(pool, Dialect(tables), URL.create("trino")).connect() as connection:
            yield connection

    def _connect(self, seconds: float | None, **options: Any) -> Any:
        began = time.monotonic()

        def on_progress(_: object) -> None:
            if self.closing.is_set():
                raise ServiceUnavailable("the service is stopping")
            if seconds and time.monotonic() - began > seconds:
                raise LimitExceeded(f"the sum passed the limit of {seconds:g} s; use fewer keys or a shorter period")

        link = trino.dbapi.connect(**self._options, **options)  # type: ignore[no-untyped-call]
        link.cursor = partial(link.cursor, stats_callback=on_progress)
        return link

    @contextmanager
    def _clear_errors(self) -> Iterator[None]:
        """Trino's own words go only to the log, since they may quote what the caller must not see."""
        try:
            yield
        except TrinoQueryError as error:
            name = error.error_name or ""
            if name in _TOO_LARGE:
                raise LimitExceeded(f"the sum {_TOO_LARGE[name]}; use fewer keys or a shorter period") from error
            logger.warning("Trino failed in its query %s: %s", error.query_id, error.message.partition("\n")[0][:300])
            kind = Unreadable if name in _GONE or _is_loss(error) else ServiceUnavailable
            raise kind(f"Trino, which holds the site's sums, failed with {name}; the log has the cause") from error
        except (trino.exceptions.Error, HttpError) as error:
            logger.warning("Trino cannot be reached: %s", str(error).partition("\n")[0][:300])
            raise ServiceUnavailable("Trino, which holds the site's sums, cannot be reached; try again") from error


def _is_loss(error: TrinoQueryError) -> bool:
    failure = error.failure_info
    while failure and not _CAUSES_OF_LOSS.search(failure["type"]):
        failure = failure.get("cause")
    return bool(failure) or "snapshot ID does not exist" in error.message
