"""Batched ingest through a real service: into a large history on both databases, and with many subscribers."""

import multiprocessing
import os
import shutil
import socket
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
from benchmarks.histories import bare_sqlite, database_file, real_records
from guacs.protocol.events import Event
from guacs.protocol.wire.events_json import events_body, events_list
from guacs.protocol.wire.records import event_xml
from guacs.store.rows import to_row
from guacs.store.tables import history
from tests.support.postgresql import PostgreSQL
from tests.support.release import Release
from tests.support.site import Site, guacs, wait_for
from tests.support.soap import subscribe

_STORED, _ADDED, _BATCH = 1_000_000, 60_000, 500
_BATCHES_PER_TURN = 30
_SUBSCRIBERS, _DEAD = 100, 10


def measure(scale: float) -> Iterator[Figure]:
    """The service and the bare driver add the same new runs, each to its own copy of the history."""
    records = list(real_records(int(_ADDED * scale), first_repeat=1))
    batches = [[event_xml(Event.ended(each)) for each in batch] for batch in _batched(records)]
    bodies = [events_body(events_list(list(map(Event.ended, batch)))) for batch in _batched(records)]
    rows = list(_batched([(2**40 + key, *to_row(each), False, None, None) for key, each in enumerate(records)]))
    stored = database_file(int(_STORED * scale))
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        shutil.copyfile(stored, folder / "bare.db")
        with _site(folder / "sqlite", stored) as site, closing(bare_sqlite(folder / "bare.db")) as driver:
            os.sync()
            yield _in_turns("SQLite", site, bodies, driver, "?", rows)
        with PostgreSQL(durable=True) as server:
            site, url = _site(folder / "postgresql", stored), server.new_database()
            guacs("database", "move", url, "--site", site.folder)
            with psycopg.connect(url, autocommit=True) as driver:
                driver.execute("VACUUM ANALYZE")
                driver.execute(f"CREATE DATABASE bare TEMPLATE {driver.info.dbname}")
                driver.execute("CHECKPOINT")
            with site, psycopg.connect(url, dbname="bare") as driver:
                yield _in_turns("PostgreSQL", site, bodies, driver, "%s", rows)
        yield _against_release(folder, batches)
        yield from _with_subscribers(folder, batches[: len(batches) // 2])


def _batched(items: list[Any]) -> Iterator[list[Any]]:
    remaining = iter(items)
    while batch := list(islice(remaining, _BATCH)):
        yield batch


def _site(folder: Path, stored: Path) -> Site:
    site = Site(folder)
    shutil.copyfile(stored, folder / "guacs.db")
    return site


def _rate(site: Site, batches: list[list[str]]) -> float:
    client = site.client("Publisher")
    began = time.perf_counter()
    return sum(client.set_properties(batch).added for batch in batches) / (time.perf_counter() - began)


def _in_turns(name: str, site: Site, bodies: list[bytes], driver: Any, mark: str, rows: list[list[Any]]) -> Figure:
    """Batch by batch, so that both meet the same disk and the same load."""
    client, names = site.client("Publisher"), history.c.keys()
    insert = f"INSERT INTO history ({','.join(names)}) VALUES ({','.join([mark] * len(names))})"
    added, ours, bare = 0, 0.0, 0.0
    for body, same_rows in zip(bodies, rows, strict=True):
        began = time.perf_counter()
        added += client.post_events(body).added
        between = time.perf_counter()
        driver.cursor().executemany(insert, same_rows)
        driver.commit()
        ours, bare = ours + between - began, bare + time.perf_counter() - between
    return Figure(name, added / ours, "events a second", sum(map(len, rows)) / bare, "bare driver", at_least=0.5)


def _against_release(folder: Path, batches: list[list[str]]) -> Figure:
    """Into empty sites. Each turn ends with a sum, so the columnar copy's work falls within it."""
    (folder / "release").mkdir()
    release, old_folder = Release(folder / "release"), folder / "old"
    release.run("init", old_folder, "--name", "University A", "--timezone", "UTC")
    token = release.run("caller", "add", "admin", "--role", "Administrator", "--site", old_folder).strip()
    with Site(folder / "new") as new, Site(old_folder, exists=True, program=release.guacs) as old:
        seconds = {new.client(): 0.0, old.client(token=token): 0.0}
        for start in range(0, len(batches), _BATCHES_PER_TURN):
            for client in seconds:
                began = time.perf_counter()
                for batch in batches[start : start + _BATCHES_PER_TURN]:
                    client.set_properties(batch)
                jobs = client.summarize().groups[0].jobs
                seconds[client] += time.perf_counter() - began
                assert jobs == sum(map(len, batches[: start + _BATCHES_PER_TURN]))
    ours, theirs = (jobs / each for each in seconds.values())
    return Figure("With the columnar copy keeping up", ours, "events a second", theirs, "release 0.1.0", at_least=1)


def _with_subscribers(folder: Path, batches: list[list[str]]) -> Iterator[Figure]:
    """Every subscriber takes every event. Half of the dead ones hang, and half refuse the connection."""

    def rate_alone(name: str) -> float:
        with Site(folder / name) as site:
            return _rate(site, batches)

    before = rate_alone("before")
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
    alone = (before + rate_alone("after")) / 2
    yield Figure("with 100 subscribers, 10 dead", rate, "events a second", alone, "with none", at_least=0.5)
    each = sum(map(len, batches)) / (delivered - began)
    yield Figure("each live one gets", each, "events a second", rate, "ingest", at_least=1)
    yield Figure("the live ones have everything, after the last commit", delivered - ingested, "s")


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
