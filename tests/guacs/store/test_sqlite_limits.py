"""Before 3.32, SQLite takes 999 values in a statement."""

import sqlite3
from contextlib import closing
from decimal import Decimal

import pytest
from sqlalchemy import event as hooks

from guacs.protocol.errors import GuacsError
from guacs.protocol.view import WHOLE_VIEW
from guacs.store import audit
from guacs.store.copying import copy_tables
from guacs.store.database import Database
from guacs.store.history import amendments
from guacs.store.history import runs as history
from guacs.store.plans.conditions import OneOf
from guacs.store.plans.scope import Scope
from tests.support.records import at, ended, event
from tests.support.store import store

JOBS = range(1100)


def limited(folder):
    folder.mkdir()
    database = Database.open("sqlite:///guacs.db", folder, create=True)
    database.close()
    for engine in (database.engine, database._writer):
        hooks.listen(engine, "connect", lambda driver, _: driver.setlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER, 999))
    return closing(database)


@pytest.fixture
def database(tmp_path):
    with limited(tmp_path / "site") as opened:
        yield opened


def entry(database):
    with database.write() as connection:
        return audit.record_command(connection, "history")


def job_ids(database, *predicates):
    return {record.job_id for record in history.records(database, Scope(WHOLE_VIEW, predicates=predicates))}


def test_runs_are_stored_corrected_repriced_copied_expired_and_deleted_by_the_thousand(database, tmp_path):
    def ends(**fields):
        return [ended(job, source=f"source {job}", charge=None, **fields) for job in JOBS]

    store(database, *(event("JobStarted", job, start_time=at(0), source=f"source {job}") for job in JOBS), caller="a")
    assert store(database, *ends(), caller="a").added == len(JOBS)
    assert store(database, *ends(end_time=at(61), wall_time=3660.0), caller="a").corrected == len(JOBS)
    assert amendments.reprice(database, Scope(WHOLE_VIEW), lambda _: Decimal(1), entry(database)).after == len(JOBS)
    with limited(tmp_path / "copy") as copy:
        with database.read() as reading, copy.write() as writing:
            assert copy_tables(reading, writing) == len(JOBS)
        assert amendments.delete_runs(copy, Scope(WHOLE_VIEW), entry(copy)) == len(JOBS)
    assert amendments.expire(database, at(100)) == len(JOBS)
    assert job_ids(database) == set()


def test_a_query_may_have_any_number_of_values_and_they_stay_text(database):
    odd = ["it's?", "') OR 1 --", "é"]
    store(database, *map(ended, [*odd, "7", "left out"]))
    assert job_ids(database, OneOf("JobId", (*odd, *map(str, JOBS)))) == {*odd, "7"}


def test_an_older_sqlite_is_refused_by_name(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 7, 17))
    monkeypatch.setattr(sqlite3, "sqlite_version", "3.7.17")
    with pytest.raises(GuacsError, match=r"needs SQLite 3\.26 or later .* has 3\.7\.17"):
        Database.open("sqlite:///guacs.db", tmp_path, create=True)
