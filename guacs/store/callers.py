"""The callers that a site knows. Only a digest of each token is kept."""

import json
import secrets
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from typing import Any

from sqlalchemy import Column, Connection, Table, Text, delete, exists, insert, select, update

from guacs.store import subscriptions
from guacs.store.database import Database
from guacs.store.tables import TEXT, metadata, source_writers

# How long a service may go by the edition that it last read
LEASE_SECONDS = 0.05

_LISTS = ("roles", "notify", "subjects", "networks")

callers = Table(
    "callers",
    metadata,
    Column("name", TEXT, primary_key=True),
    Column("token_digest", TEXT),
    Column("login", TEXT),
    *(Column(name, Text, nullable=False) for name in _LISTS),
)

# One row, which every change of a caller or a lead replaces. A restore tells by it whether the backup or site is newer.
callers_edition = Table("callers_edition", metadata, Column("edition", TEXT, primary_key=True))


@dataclass(frozen=True)
class Registration:
    name: str
    roles: tuple[str, ...]
    token_digest: str | None = None
    login: str | None = None
    notify: tuple[str, ...] = ()
    subjects: tuple[str, ...] = ()
    networks: tuple[str, ...] = ()


def registrations(connection: Connection) -> dict[str, Registration]:
    rows = connection.execute(select(callers).order_by(callers.c.name)).mappings()
    return {row["name"]: _registration(row) for row in rows}


@contextmanager
def changing(database: Database) -> Iterator[Connection]:
    """A transaction that then outwaits every lease, so the change holds for the very next request in any process."""
    with database.write() as connection:
        yield connection
    time.sleep(LEASE_SECONDS)


def save(connection: Connection, registration: Registration) -> None:
    """Add a caller, or replace the one of that name."""
    values = asdict(registration)
    connection.execute(delete(callers).where(callers.c.name == registration.name))
    connection.execute(insert(callers).values(values | {name: json.dumps(values[name]) for name in _LISTS}))
    new_edition(connection)


def remove(connection: Connection, name: str) -> None:
    connection.execute(delete(callers).where(callers.c.name == name))
    subscriptions.remove_owner(connection, name)
    # A Source that it alone wrote to stays claimed, or any publisher could add to its history.
    other = source_writers.alias()
    is_shared = exists().where(other.c.source == source_writers.c.source, other.c.caller != name)
    connection.execute(delete(source_writers).where(source_writers.c.caller == name, is_shared))
    new_edition(connection)


def rename_writer(connection: Connection, name: str, new_name: str) -> None:
    connection.execute(update(source_writers).filter_by(caller=name).values(caller=new_name))


def edition(connection: Connection) -> str:
    return str(connection.scalar(select(callers_edition.c.edition)))


class EditionProbe:
    """Reads the edition while a request waits, so it keeps a bare connection: no pool, no transaction, no compiling."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._lock = threading.Lock()
        self._driver: Any = None

    def read(self) -> str:
        with self._lock:
            if self._driver is not None:
                with suppress(self._database.engine.dialect.loaded_dbapi.Error):
                    return str(self._driver.execute("SELECT edition FROM callers_edition").fetchall()[0][0])
            return self._read_and_connect()

    def close(self) -> None:
        with self._lock:
            self._disconnect()

    def _read_and_connect(self) -> str:
        self._disconnect()
        with self._database.read() as connection:
            found = edition(connection)
            pooled = self._database.engine.raw_connection()
            driver: Any = pooled.driver_connection
            pooled.detach()
            if self._database.file:
                driver.set_progress_handler(None, 0)
            else:
                driver.autocommit = True
            self._driver = driver
        return found

    def _disconnect(self) -> None:
        if self._driver is not None:
            self._driver.close()
            self._driver = None


def _registration(row: Any) -> Registration:
    return Registration(**{**row, **{name: tuple(json.loads(row[name])) for name in _LISTS}})


def new_edition(connection: Connection) -> None:
    moment = max(time.time_ns(), time_of_edition(edition(connection)) + 1)
    connection.execute(update(callers_edition).values(edition=f"{secrets.token_hex(8)}@{moment}"))


def time_of_edition(text: str) -> int:
    """Later editions have greater ones. It is 0 for an edition that does not say."""
    return int(text.partition("@")[2] or 0)
