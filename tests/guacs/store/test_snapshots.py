"""A long read is one moment, and holds nothing up while its reader dawdles."""

import errno
import json
import subprocess
import threading
import tracemalloc

import pytest

from guacs.protocol.errors import ServiceUnavailable
from guacs.protocol.view import WHOLE_VIEW
from guacs.store import audit, snapshots
from guacs.store.history import amendments
from guacs.store.history import runs as history
from guacs.store.plans.scope import Scope
from tests.support.records import at, ended
from tests.support.site import GUACS, guacs, wait_for
from tests.support.store import store

EVERYTHING = Scope(WHOLE_VIEW)


@pytest.fixture(autouse=True)
def short_pages(monkeypatch):
    for module in (snapshots, history, audit):
        monkeypatch.setattr(module, "ROWS_PER_PAGE", 10)


def fill(database, count=55, minutes=60, **fields):
    events = [ended(number, end_time=at(minutes + number), **fields) for number in range(count)]
    store(database, *events)
    return [each.record for each in events]


@pytest.mark.parametrize("threads", [8, 0])
@pytest.mark.parametrize("newest_first", [False, True])
def test_records_replaced_during_a_read_are_read_as_they_were(database, monkeypatch, newest_first, threads):
    monkeypatch.setattr(snapshots, "_background", threading.BoundedSemaphore(threads))
    old = fill(database)
    reading = history.records(database, EVERYTHING, newest_first=newest_first)
    first = next(reading)
    amendments.delete_runs(database, EVERYTHING, audit_entry=0)
    fill(database, minutes=180)
    assert [first, *reading] == (old[::-1] if newest_first else old)


def test_the_audit_log_is_read_as_it_was(database):
    with database.write() as connection:
        audit.append(connection, [audit.Entry(1, "b", None, "FindJobs", str(n), None, 0, "") for n in range(30)])
    reading = audit.entries(database, audit.Filter())
    next(reading)
    with database.write() as connection:
        audit.expire(connection, at(0))
    assert [entry.request for entry in reading] == [str(n) for n in range(1, 30)]


def test_a_stalled_reader_holds_no_transaction_and_little_memory(database):
    fill(database, 300, job_name="x" * 60_000)
    tracemalloc.start()
    reading = history.records(database, EVERYTHING)
    next(reading)
    wait_for(lambda: database.engine.pool.checkedout() == 0)
    assert sum(1 for _ in reading) == 299
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 300 * 60_000 / 3


def test_a_full_temporary_folder_fails_the_read_and_does_not_shorten_it(database, monkeypatch):
    def no_room(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    fill(database)
    monkeypatch.setattr(snapshots.zlib, "compress", no_room)
    with pytest.raises(ServiceUnavailable, match=r"No space left.*TMPDIR"):
        list(history.records(database, EVERYTHING))


@pytest.mark.slow
def test_an_export_that_waits_for_its_reader_prints_the_records_of_its_start(site):
    def publish(minutes):
        for half in (range(3000), range(3000, 6000)):
            site.client().publish(ended(number, end_time=at(minutes), job_name="n" * 3000) for number in half)

    publish(60)
    with subprocess.Popen([*GUACS, "query", "--to", "json"], env=site.environment(), stdout=subprocess.PIPE) as export:
        first = json.loads(export.stdout.readline())
        guacs("history", "delete", "--source", "cluster", "--yes", "--site", site.folder)
        publish(180)
        ends = [json.loads(line)["EndTime"] for line in export.stdout]
    assert (export.returncode, ends) == (0, [first["EndTime"]] * 5999)
