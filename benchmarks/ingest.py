"""Batched ingest through a real service: into a large history on both databases, and with many subscribers."""

import multiprocessing
import shutil
import socket
import sqlite3
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing
from itertools import islice
from pathlib import Path
from typing import Any

import psycopg

from benchmarks.figures import Figure
from benchmarks.histories import database_file, real_records
from guacs.protocol.events import Event
from guacs.protocol.record_xml import event_xml
from guacs.store.rows import to_row
from tests.support.postgresql import PostgreSQL
from tests.support.site import Site, guacs, wait_for
from tests.support.soap import subscribe

_STORED, _ADDED, _BATCH = 1_000_000, 60_000, 500
_SUBSCRIBERS, _DEAD = 100, 10


def measure(scale: float) -> Iterator[Figure]:
    events = [Event.ended(each._replace(source="new")) for each in real_records(int(_ADDED * scale))]
    batches = [[event_xml(each) for each in batch] for batch in _batched(events)]
    # The bare driver adds the same rows under yet another Source.
    rows = [(2**40 + key, *to_row(each.record._replace(source="bare")), False) for key, each in enumerate(events)]
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        with _site(folder / "sqlite", scale) as site:
            rate = _rate(site, batches)
        with closing(sqlite3.connect(site.folder / "guacs.db")) as driver:
            driver.execute("PRAGMA synchronous=FULL")
            yield Figure("SQLite", rate, "events a second", _bare_rate(driver, "?", rows), "bare driver", at_least=0.5)
        with PostgreSQL(durable=True) as server:
            site, url = _site(folder / "postgresql", scale), server.new_database()
            guacs("database", "move", url, "--site", site.folder)
            with psycopg.connect(url, autocommit=True) as driver:
                driver.execute("VACUUM ANALYZE")
                driver.execute("CHECKPOINT")
            with site:
                rate = _rate(site, batches)
            with psycopg.connect(url) as driver:
                bare = _bare_rate(driver, "%s", rows)
            yield Figure("PostgreSQL", rate, "events a second", bare, "bare driver", at_least=0.5)
        yield from _with_subscribers(folder, batches[: len(batches) // 2])


def _batched(items: list[Any]) -> Iterator[list[Any]]:
    remaining = iter(items)
    while batch := list(islice(remaining, _BATCH)):
        yield batch


def _site(folder: Path, scale: float) -> Site:
    site = Site(folder)
    shutil.copyfile(database_file(int(_STORED * scale)), folder / "guacs.db")
    return site


def _rate(site: Site, batches: list[list[str]]) -> float:
    client = site.client("Publisher")
    began = time.perf_counter()
    return sum(client.set_properties(batch).added for batch in batches) / (time.perf_counter() - began)


def _bare_rate(driver: Any, mark: str, rows: list[tuple[Any, ...]]) -> float:
    insert = f"INSERT INTO history VALUES ({','.join([mark] * len(rows[0]))})"
    began = time.perf_counter()
    for batch in _batched(rows):
        driver.cursor().executemany(insert, batch)
        driver.commit()
    return len(rows) / (time.perf_counter() - began)


def _with_subscribers(folder: Path, batches: list[list[str]]) -> Iterator[Figure]:
    """Every subscriber takes every event. Half of the dead ones hang, and half refuse the connection."""
    with Site(folder / "alone") as site:
        alone = _rate(site, batches)
    with ExitStack() as stack:
        live, hanging = (stack.enter_context(socket.create_server(("127.0.0.1", 0), backlog=200)) for _ in range(2))
        refusing = stack.enter_context(socket.socket())
        refusing.bind(("127.0.0.1", 0))
        received = multiprocessing.Value("q", 0)
        consumer = multiprocessing.get_context("fork").Process(target=_consume, args=(live, received))
        consumer.start()
        stack.callback(consumer.kill)
        site = stack.enter_context(Site(folder / "watched"))
        urls = [f"http://127.0.0.1:{each.getsockname()[1]}" for each in (live, hanging, refusing)]
        token = site.add_caller("partner", "--role", "University", *(f"--notify={url}" for url in urls))
        for url in urls[:1] * (_SUBSCRIBERS - _DEAD) + urls[1:] * (_DEAD // 2):
            subscribe(site, token, url)
        began, rate = time.perf_counter(), _rate(site, batches)
        ingested = time.perf_counter()
        messages = sum(map(len, batches)) * (_SUBSCRIBERS - _DEAD)
        wait_for(lambda: received.value >= messages, 600)
        delivered = time.perf_counter()
    yield Figure("with 100 subscribers, 10 dead", rate, "events a second", alone, "with none", at_least=0.5)
    yield Figure("the live ones have everything, after the last commit", delivered - ingested, "s")
    yield Figure("delivery", messages / (delivered - began), "messages a second")


def _consume(listener: socket.socket, received: Any) -> None:
    """It only counts, so that the figure is the service's."""

    def serve(connection: socket.socket) -> None:
        with connection, connection.makefile("rb") as stream:
            while head := list(iter(lambda: stream.readline().strip(), b"")):
                length = next(int(line.partition(b":")[2]) for line in head if line.startswith(b"Content-Length"))
                first, _, last = stream.read(length).partition(b"</a:MessageID>")[0].rpartition(b":")[2].partition(b"-")
                connection.sendall(b"HTTP/1.1 202 Accepted\r\nContent-Length: 0\r\n\r\n")
                with received.get_lock():
                    received.value += int(last) - int(first) + 1

    while True:
        threading.Thread(target=serve, args=(listener.accept()[0],), daemon=True).start()
