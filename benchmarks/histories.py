"""Sites that hold any number of records from the real traces. A smaller history is the start of a larger one."""

import hashlib
import os
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import timedelta
from itertools import count, islice
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir

import click

from benchmarks.figures import SHARED
from guacs.protocol.events import Event
from guacs.protocol.record import FIELDS, Record
from guacs.store import schema, tables
from guacs.store.database import Database
from guacs.store.history.ingest import store_events
from publishers.formats.swf import trace_records
from tests.support.site import Site, wait_for

_CACHE = Path(gettempdir()) / f"guacs-histories-{os.getuid()}"
_FILE = "guacs.db"
_BATCH = 10_000
# Longer than all of the traces together span, so that no repeat overlaps another
SHIFT = timedelta(days=20 * 365.25)
TIMES = [field.attribute for field in FIELDS if field.kind.name == "time"]


def real_records(size: int, first_repeat: int = 0) -> Iterator[Record]:
    """Each trace is a Source. When the traces run out they begin again, twenty years later."""
    traces = sorted((SHARED / "traces").glob("*.swf.gz"))
    if not traces:
        raise click.ClickException(f"this benchmark needs the job traces in {SHARED / 'traces'}")
    endless = (
        _moved(record, trace.name.partition(".swf")[0], repeat * SHIFT)
        for repeat in count(first_repeat)
        for trace in traces
        for record in trace_records(trace)
    )
    return islice(endless, size)


def _moved(record: Record, source: str, shift: timedelta) -> Record:
    times = {name: time + shift for name in TIMES if shift and (time := getattr(record, name))}
    return record._replace(source=source, **times)


def database_file(size: int, times: int = 1) -> Path:
    """A SQLite database in UTC, built once and kept in the temporary folder. Copy it before changing it.

    It holds those records so many `times`, each twenty years after the last.
    """
    migrations = sorted(Path(schema.__file__).with_name("migrations").glob("versions/*.py"))
    version = hashlib.sha256(b"".join(path.read_bytes() for path in migrations)).hexdigest()[:12]
    kept = _CACHE / f"{size * times}-{times}-{version}.db"
    if not kept.exists():
        click.echo(f"  building {size * times:,} records in {kept}", err=True)
        _CACHE.mkdir(mode=0o700, exist_ok=True)
        with TemporaryDirectory(dir=_CACHE) as folder:
            if times == 1:
                _fill(Path(folder), size)
            else:
                _multiply(shutil.copyfile(database_file(size), Path(folder) / _FILE), times)
            (Path(folder) / _FILE).replace(kept)
    return kept


def _fill(folder: Path, size: int) -> None:
    events = map(Event.ended, real_records(size))
    with closing(Database.open(f"sqlite:///{_FILE}", folder, create=True)) as database:
        while batch := list(islice(events, _BATCH)):
            with database.write() as connection:
                store_events(connection, database, batch, None, notify=False)


def _multiply(path: Path, times: int) -> None:
    """In SQL, which is many times quicker than ingest."""
    with closing(sqlite3.connect(path)) as driver:
        driver.executescript("PRAGMA journal_mode=OFF; PRAGMA synchronous=OFF; PRAGMA cache_size=-200000")
        [(last,)] = driver.execute("SELECT last_change FROM site")
        steps = {"id": last, **dict.fromkeys(TIMES, int(SHIFT.total_seconds()))}
        for table in (tables.history, tables.changes):
            values = (f"{name} + ?1 * {steps[name]}" if name in steps else name for name in table.c.keys())  # noqa: SIM118
            names, rows = ", ".join(table.c.keys()), f"SELECT {', '.join(values)} FROM {table.name} WHERE id <= {last}"
            driver.executemany(f"INSERT INTO {table.name} ({names}) {rows}", zip(range(1, times)))
        driver.execute("UPDATE site SET last_change = ?", [last * times])
        driver.commit()
        driver.execute("PRAGMA journal_mode=WAL")


def bare_sqlite(path: Path) -> sqlite3.Connection:
    """The driver alone, as durable as the service."""
    driver = sqlite3.connect(path)
    driver.executescript("PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL")
    return driver


@contextmanager
def site_with(size: int, times: int = 1) -> Iterator[Site]:
    """A running service with its own copy of a history of that many records."""
    with TemporaryDirectory() as folder:
        site = Site(Path(folder) / "site")
        shutil.copyfile(database_file(size, times), site.folder / _FILE)
        with site:
            wait_for(lambda: "the columnar copy is up to date" in site.log.read_text(), 3600)
            yield site
