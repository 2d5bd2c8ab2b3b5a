"""What is particular to the copy in DuckDB: its files and its memory. test_copy_contract.py has the rest."""

import stat
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import duckdb
import pytest

from guacs.protocol.errors import LimitExceeded
from guacs.store.columns import feed, folders
from guacs.store.columns.duckdb_file import DuckDbFile
from guacs.store.columns.embedded import EmbeddedColumns
from guacs.store.history import rewrites
from tests.support.records import ended
from tests.support.store import store


@pytest.fixture
def hours(ask):
    def by_user(**options):
        groups = ask(["UserName"], ["CoreHours"], **options)
        return {user: group.sums["CoreHours"].value for (user,), group in groups.items()}

    return by_user


def files(folder):
    return [path for path in (folder / folders.COPIES).rglob("*") if path.is_file()]


def test_the_next_process_takes_it_over_and_a_second_has_its_own(database, columns, hours, tmp_path):
    store(database, ended(1))
    hours()
    columns.close()
    [first] = (tmp_path / folders.COPIES).iterdir()
    store(database, ended(2))
    assert hours() == {"alice": 8}
    assert list((tmp_path / folders.COPIES).iterdir()) == [first]
    second = EmbeddedColumns(database, tmp_path)
    assert hours(copy=second) == {"alice": 8}
    assert len(list((tmp_path / folders.COPIES).iterdir())) == 2
    second.close()


@pytest.mark.parametrize("damage", ["removed", "emptied", "cut", "overwritten"])
def test_a_damaged_copy_is_built_again(database, columns, hours, tmp_path, damage):
    store(database, *map(ended, range(100)))
    hours()
    columns.close()
    [file] = files(tmp_path)
    content = file.read_bytes()
    if damage == "removed":
        file.unlink()
    else:
        file.write_bytes(content[: 0 if damage == "emptied" else 12_288 if damage == "overwritten" else 20_000])
        if damage == "overwritten":
            file.write_bytes(file.read_bytes() + b"x" * (len(content) - 12_288))
    assert hours() == {"alice": 400}


def test_one_that_is_removed_under_a_running_service_is_built_again(database, hours, tmp_path):
    store(database, ended(1))
    hours()
    folders.remove_all(tmp_path)
    store(database, ended(2))
    assert hours() == {"alice": 8}
    assert files(tmp_path)


def test_one_that_duckdb_fails_to_write_is_built_again(database, hours, monkeypatch):
    store(database, ended(1))
    hours()

    def fail_once(*_):
        monkeypatch.undo()
        raise duckdb.IOException("No space left on device")

    monkeypatch.setattr(DuckDbFile, "add_runs", fail_once)
    store(database, ended(2))
    assert hours() == {"alice": 8}


def test_a_sum_or_a_write_that_others_leave_no_memory_waits_for_them(database, columns, hours, tmp_path, monkeypatch):
    store(database, ended(1))
    hours()
    before, holding, refused = list((tmp_path / folders.COPIES).iterdir()), threading.Event(), threading.Event()

    def hog(_):
        holding.set()
        assert refused.wait(60)
        holding.clear()

    def needing_memory(action):
        def attempt(*arguments):
            if holding.is_set():
                refused.set()
                raise duckdb.OutOfMemoryException("could not allocate")
            return action(*arguments)

        return attempt

    monkeypatch.setattr(DuckDbFile, "add_runs", needing_memory(DuckDbFile.add_runs))
    with ThreadPoolExecutor() as pool:
        for events in ([], [ended(2)]):
            refused.clear()
            other = pool.submit(columns.ask, hog)
            assert holding.wait(60)
            store(database, *events)
            assert columns.ask(needing_memory(feed.count_runs)) == 1 + len(events)
            other.result()
    assert list((tmp_path / folders.COPIES).iterdir()) == before


def test_a_sum_that_does_not_fit_alone_is_refused(database, tmp_path):
    statement = "SELECT quantile_cont(range, 0.5) FROM range(20000000)"
    with closing(EmbeddedColumns(database, tmp_path, 32)) as small, pytest.raises(LimitExceeded, match="32 MB"):
        small.ask(lambda connection: connection.exec_driver_sql(statement).all())


def test_one_that_was_away_while_its_part_of_the_log_was_pruned_is_built_again(database, columns, hours, monkeypatch):
    store(database, ended(1))
    hours()
    columns.close()
    store(database, ended(1, processors=1))
    monkeypatch.setattr(rewrites, "_KEPT_SECONDS", -10)
    with database.write() as connection:
        rewrites.prune(connection)
    assert hours() == {"alice": 1}


def test_its_files_are_private_and_it_reaches_no_others(database, columns, hours, tmp_path):
    store(database, ended(1))
    hours()
    assert {stat.S_IMODE(each.parent.stat().st_mode) for each in files(tmp_path)} == {0o700}
    assert [stat.S_IMODE(each.stat().st_mode) for each in files(tmp_path) if each.suffix == ".duckdb"] == [0o600]
    (outside := tmp_path / "outside.csv").write_text("a\n1\n")
    for statement in (f"SELECT * FROM read_csv('{outside}')", "SET enable_external_access = true"):
        with pytest.raises(duckdb.Error, match=r"disabled by configuration|locked"):
            columns.ask(lambda connection, sql=statement: connection.exec_driver_sql(sql).all())
    setting = "SELECT current_setting('autoinstall_known_extensions'), current_setting('autoload_known_extensions')"
    assert columns.ask(lambda connection: tuple(connection.exec_driver_sql(setting).one())) == (False, False)
