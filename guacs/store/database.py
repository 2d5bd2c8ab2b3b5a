"""Connections and transactions."""

import hashlib
import hmac
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, Engine, create_engine, event, make_url, select
from sqlalchemy.exc import ArgumentError, DBAPIError
from sqlalchemy.exc import TimeoutError as PoolTimeout

from guacs.protocol.errors import GuacsError, LimitExceeded, ServiceUnavailable, needs_extra
from guacs.store import schema, tables
from guacs.store.dialects import check_sqlite, execute_past_variable_limit

_LOCK_WAIT_SECONDS = 60
_STEPS_BETWEEN_CLOCK_CHECKS = 1_000_000
# Every batch rewrites the same pages of the indexes, so rarer checkpoints copy far fewer.
_CHECKPOINTS = "wal_autocheckpoint=8000"
# Each gives 0 once no reader stands in the way.
_EMPTY_THE_LOG = "PRAGMA wal_checkpoint(TRUNCATE)"
_OLDER_READERS = (
    "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND backend_type = 'client backend' "
    "AND backend_xmin IS NOT NULL AND xact_start < %s"
)
_SCHEMA_LOCK = 0x6775616301
_QUERY_CANCELLED = "57014"
_READ_ONLY = "25006"
_LOCK_NOT_AVAILABLE = "55P03"
# Errors that say the database cannot serve now, whichever driver raised them
_OUTAGES = ("OperationalError", "InterfaceError")


class Database:
    """Safe to share between threads. `read_seconds` is how long one reading transaction's SQL may take."""

    read_seconds: float | None = None
    failed_writes = 0  # through the database's fault, not the request's

    def __init__(self, url: URL) -> None:
        self.url = url
        self.file = Path(url.database or "") if url.get_backend_name() == "sqlite" else None
        self.engine = _engine(url, pool_size=8, max_overflow=32)
        # One connection writes: its cache stays warm, and this process's writers queue here rather than poll a lock.
        self._writer = _engine(url, pool_size=1, max_overflow=0, cache_kb=48_000)
        self._write_lock = threading.Lock()

    @classmethod
    def open(cls, address: str, folder: Path, *, create: bool = False) -> "Database":
        """The database, migrated to this release. A relative SQLite path counts from the folder."""
        database = cls(resolve_url(address, folder))
        if database.file and create:
            database.file.touch(mode=0o600)
        elif database.file and not database.file.exists():
            raise GuacsError(f"the database {database.file} is missing; restore it with `guacs database restore`")
        with database.read() as connection:
            revision = schema.revision(connection)
        if revision is None and not create:
            raise GuacsError(f"{database.url} has no GUACS tables; `guacs init --database` makes them")
        if revision != schema.REVISIONS[-1]:
            with database._transaction() as connection:
                if not database.file:
                    connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_SCHEMA_LOCK})")
                schema.upgrade(connection)
        return database

    def close(self) -> None:
        self.engine.dispose()
        self._writer.dispose()

    @cached_property
    def resource_id(self) -> str:
        with self.read() as connection:
            return str(connection.scalar(select(tables.site.c.resource_id)))

    def check(self) -> None:
        """Raise ServiceUnavailable unless the database answers."""
        if self.file and not self.file.exists():
            raise ServiceUnavailable(f"the database {self.file} is gone")
        with self.read() as connection:
            connection.execute(select(tables.site.c.last_change)).one()

    def compact(self) -> None:
        """Rewrite the files, so that what was deleted is not left in them. Earlier readers must end first."""
        with self._clear_errors(), self._write_lock, self._writer.connect() as connection:
            if self.file:
                connection.exec_driver_sql("VACUUM")
            else:
                connection.execution_options(isolation_level="AUTOCOMMIT")
            wait_for = _EMPTY_THE_LOG if self.file else _OLDER_READERS
            now = () if self.file else (connection.exec_driver_sql("SELECT clock_timestamp()").scalar(),)
            with self._without_waiting(connection):
                deadline = time.monotonic() + _LOCK_WAIT_SECONDS
                while connection.exec_driver_sql(wait_for, now).scalar():
                    if time.monotonic() > deadline:
                        raise ServiceUnavailable("a backup or another long read is keeping the old pages")
                    time.sleep(0.1)
            if not self.file:
                # The planner's statistics hold common values.
                connection.exec_driver_sql("VACUUM (FULL, ANALYZE)")

    @contextmanager
    def _without_waiting(self, connection: Connection) -> Iterator[None]:
        """A checkpoint that waits for a reader keeps writers out meanwhile."""
        if self.file:
            connection.exec_driver_sql("PRAGMA busy_timeout = 200")
        try:
            yield
        finally:
            if self.file:
                connection.exec_driver_sql(f"PRAGMA busy_timeout = {_LOCK_WAIT_SECONDS * 1000}")

    def key(self, purpose: str) -> bytes:
        """32 secret bytes that every process of the site agrees on."""
        return hmac.digest(self._secret, purpose.encode(), hashlib.sha256)

    @cached_property
    def _secret(self) -> bytes:
        with self.read() as connection:
            return bytes.fromhex(str(connection.scalar(select(tables.site.c.secret))))

    @contextmanager
    def read(self) -> Iterator[Connection]:
        """One consistent snapshot. Keep it short: SQLite cannot trim its log behind an open one."""
        with self._clear_errors(), self.engine.connect() as connection:
            if not self.file:
                limit = f"; SET LOCAL statement_timeout = {round((self.read_seconds or 0) * 1000)}"
                connection.exec_driver_sql(f"SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY{limit}")
                yield connection
                return
            self.restart_clock(connection)
            driver: Any = connection.connection.driver_connection
            driver.execute("BEGIN")
            yield connection

    def restart_clock(self, connection: Connection) -> None:
        """Give a reading transaction its `read_seconds` afresh. PostgreSQL does so for each statement."""
        if self.file:
            driver: Any = connection.connection.driver_connection
            deadline = time.monotonic() + (self.read_seconds or float("inf"))
            driver.set_progress_handler(lambda: time.monotonic() > deadline, _STEPS_BETWEEN_CLOCK_CHECKS)

    @contextmanager
    def write(self) -> Iterator[Connection]:
        """A transaction that is on disk when the block ends. One runs at a time, across all processes."""
        try:
            with self._transaction() as connection:
                if not self.file:
                    connection.exec_driver_sql("SELECT 1 FROM site FOR UPDATE")
                yield connection
        except ServiceUnavailable:
            self.failed_writes += 1
            raise

    @contextmanager
    def turn(self, key: int, seconds: int) -> Iterator[bool]:
        """Whether this block alone, of all on a PostgreSQL database, has the key. It holds no transaction open."""
        with self._clear_errors(), self.engine.connect() as connection:
            try:
                connection.execution_options(isolation_level="AUTOCOMMIT")
                connection.exec_driver_sql(f"SET lock_timeout = '{seconds:d}s'")
                try:
                    is_ours = bool(connection.exec_driver_sql(f"SELECT pg_advisory_lock({key:d})").all())
                except DBAPIError as error:
                    if getattr(error.orig, "sqlstate", None) != _LOCK_NOT_AVAILABLE:
                        raise
                    is_ours = False
                yield is_ours
            finally:
                connection.invalidate()  # ending the session frees its lock

    @contextmanager
    def _transaction(self) -> Iterator[Connection]:
        with self._clear_errors(), self._write_lock, self._writer.begin() as connection:
            if self.file:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection

    @contextmanager
    def _clear_errors(self) -> Iterator[None]:
        try:
            yield
        except PoolTimeout as error:
            raise ServiceUnavailable("every connection to the database is busy; try again") from error
        except Exception as error:
            cause: Any = error.orig if isinstance(error, DBAPIError) else error
            code = getattr(cause, "sqlite_errorname", None) or getattr(cause, "sqlstate", None)
            if code in ("SQLITE_INTERRUPT", _QUERY_CANCELLED):
                raise LimitExceeded(
                    f"the query passed the limit of {self.read_seconds:g} s; narrow it, by EndTime or UserName at best"
                ) from error
            is_outage = any(kind.__name__ in _OUTAGES for kind in type(cause).mro())
            if is_outage or code in ("SQLITE_NOTADB", "SQLITE_CORRUPT", _READ_ONLY):
                reason = str(cause).partition("\n")[0]
                raise ServiceUnavailable(f"the database cannot be used now: {reason}") from error
            raise


def resolve_url(address: str, folder: Path) -> URL:
    try:
        url = make_url(address)
    except (ArgumentError, ValueError):
        url = URL.create("unknown")
    if url.get_backend_name() == "sqlite" and url.database not in (None, "", ":memory:"):
        return url.set(database=str((folder / str(url.database)).absolute()))
    if url.get_backend_name() in ("postgresql", "postgres"):
        return url.set(drivername="postgresql+psycopg")
    raise GuacsError("the database must be sqlite:///FILE or postgresql://USER@HOST/NAME")


def _engine(url: URL, *, cache_kb: int = 2000, **pool: int) -> Engine:
    if url.get_backend_name() == "sqlite":
        check_sqlite()
        arguments = {"isolation_level": None, "timeout": _LOCK_WAIT_SECONDS, "cached_statements": 64}
        engine = create_engine(url, connect_args=arguments, pool_use_lifo=True, hide_parameters=True, **pool)

        event.listen(engine, "do_execute", execute_past_variable_limit)

        @event.listens_for(engine, "connect")
        def prepare(driver: sqlite3.Connection, _: object) -> None:
            for pragma in ("journal_mode=WAL", "synchronous=FULL", f"cache_size=-{cache_kb}", _CHECKPOINTS):
                driver.execute(f"PRAGMA {pragma}")

        return engine
    try:
        # The server's keep-alives free the locks of a service host that vanished.
        options = "-c tcp_keepalives_idle=10 -c tcp_keepalives_interval=5 -c tcp_keepalives_count=3"
        settings = {"connect_timeout": 10, "client_encoding": "utf8", "options": options}
        return create_engine(url, connect_args=settings, pool_pre_ping=True, hide_parameters=True, **pool)
    except ImportError:
        raise GuacsError(needs_extra("PostgreSQL", "postgresql")) from None
