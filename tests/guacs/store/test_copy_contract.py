"""What the columnar copy promises, in DuckDB and in Trino alike, and then what only Trino can meet.

Trino takes seconds for each answer, so the questions are few and rich. It runs for as long as this file's tests.
"""

import shutil
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import datetime, timedelta
from decimal import Decimal
from random import Random
from zoneinfo import ZoneInfo

import polars
import pytest
from sqlalchemy import func, insert, select

from guacs.bank import credits, granting
from guacs.bank.balances import Views, current_balances
from guacs.protocol.balances import CORE_HOURS
from guacs.protocol.errors import GuacsError, LimitExceeded, ServiceUnavailable
from guacs.protocol.events import Event
from guacs.protocol.measures import MEASURES
from guacs.protocol.view import WHOLE_VIEW
from guacs.query.evaluate import record_predicate
from guacs.site import Site as SiteFolder
from guacs.store import tables
from guacs.store.bank import amounts
from guacs.store.columns import feed, ranking
from guacs.store.columns.embedded import EmbeddedColumns
from guacs.store.columns.folders import COPIES
from guacs.store.columns.iceberg import shared, steps, table
from guacs.store.columns.iceberg.shared import TrinoColumns
from guacs.store.database import Database
from guacs.store.history import amendments, runs
from guacs.store.plans.scope import Scope
from tests.guacs.query import oracle
from tests.operations.offline import OfflineSite
from tests.support import reports
from tests.support.api import Api, records_in
from tests.support.histories import VIEWS, random_record
from tests.support.records import NOON, at, ended, event
from tests.support.site import Site, wait_for
from tests.support.store import store
from tests.support.trino import Trino

pytestmark = pytest.mark.timeout(900)  # a busy machine slows Trino tenfold

ON_TRINO = pytest.param("trino", marks=pytest.mark.slow)
only_on_trino = pytest.mark.parametrize("engine", [ON_TRINO], indirect=True)
UNITS = {"virology": "Science/Biology", "physics": "Science/Physics"}
DAY = 24 * 60


@pytest.fixture(scope="module")
def trino(postgresql):
    with Trino(postgresql) as server:
        yield server


@pytest.fixture(params=["duckdb", pytest.param("duckdb-postgresql", marks=pytest.mark.slow), ON_TRINO])
def engine(request):
    return request.param


@pytest.fixture
def address(engine, request):
    """The setting trino."""
    return request.getfixturevalue("trino").url if engine == "trino" else None


@pytest.fixture
def database_url(engine, request):
    if engine == "trino":
        return request.getfixturevalue("trino").empty_database()
    return "sqlite:///guacs.db" if engine == "duckdb" else request.getfixturevalue("postgresql").new_database()


@pytest.fixture
def columns(database, address, tmp_path):
    with closing(TrinoColumns(database, tmp_path, address) if address else EmbeddedColumns(database, tmp_path)) as copy:
        yield copy


def new_site(folder, database_url, address):
    site, settings = OfflineSite(folder, database=database_url), folder / "guacs.toml"
    text = settings.read_text().replace("# currency", f'trino = "{address}"\ncurrency' if address else "currency")
    settings.write_text(f"{text}\n[limits]\nquery_seconds = 600\n")
    return site


def cores(connection):
    """By user. It is the cheapest question that tells."""
    run = tables.history.c
    return dict(connection.execute(select(run.user_name, func.sum(run.processors)).group_by(run.user_name)).all())


def random_history(database, columns):
    """200 runs, a third of them corrected after the copy had taken them."""
    seeded = Random(1)
    records = [random_record(seeded, number) for number in range(200)]
    store(database, *map(Event.ended, records))
    columns.ask(feed.count_runs)
    assert store(database, *(Event.ended(each._replace(processors=7)) for each in records[::3])).corrected == 67
    return list(runs.records(database, Scope(WHOLE_VIEW)))


def test_every_kind_of_change_and_of_text_reaches_it_and_a_backlog_is_never_answered_in_part(
    database, address, tmp_path, monkeypatch
):
    monkeypatch.setattr(feed, "RUNS_PER_PAGE", 50)
    monkeypatch.setattr(steps, "RUNS_PER_STEP", 250)
    odd = ["NULL", "o'brien", 'a,"b"', "two\nlines", "tab\tand\rreturn", "back\\slash", "ação 😀", "%(a)s :b ? {0}"]
    with closing(TrinoColumns(database, tmp_path, address) if address else EmbeddedColumns(database, tmp_path)) as copy:
        store(database, *map(ended, range(400)), ended("b", user_name="bob"))
        store(database, *(ended(f"n{n}", user_name=name, end_time=at(600)) for n, name in enumerate([*odd, None])))
        later = dict.fromkeys([*odd, None], 4)
        assert copy.ask(cores) == {"alice": 1600, "bob": 4, **later}
        for first in range(0, 400, 20):
            store(database, *(ended(job, processors=1) for job in range(first, first + 20)))
        amendments.delete_runs(database, Scope(WHOLE_VIEW, {"UserName": "bob"}), audit_entry=0)
        assert copy.ask(cores) == {"alice": 400, **later}
        amendments.expire(database, at(300))
        assert copy.ask(cores) == later
        named = select(func.count()).where(tables.history.c.user_name.in_(odd))
        assert copy.ask(lambda connection: connection.scalar(named)) == len(odd)


def test_sums_filters_and_downloads_are_of_the_view(database, columns, ask):
    records, lisbon = random_history(database, columns), ZoneInfo("Europe/Lisbon")
    with database.write() as connection:
        connection.execute(insert(tables.projects), [{"name": name, "unit": unit} for name, unit in UNITS.items()])
    since, until = datetime(2026, 2, 10, 7, tzinfo=lisbon), datetime(2026, 4, 1, tzinfo=lisbon)
    bob = VIEWS["pseudonyms"].pseudonym("UserName", "bob")
    for name, by, zone, scope, count_at in [
        ("mixed", ["UserName", "week"], lisbon, {"since": since, "until": until}, "run"),
        ("pseudonyms", ["unit", "hour-of-day"], ZoneInfo("Asia/Kathmandu"), {"equalities": {"UserName": bob}}, "run"),
        ("own rows", ["size", "length", "cluster"], lisbon, {"projects": tuple(UNITS)}, "end"),
    ]:
        chosen = Scope(VIEWS[name], **scope)
        shown = [cut for each in records if (cut := chosen.view.cut(each)) and chosen.holds(cut)]
        right = reports.report(shown, by, zone, chosen.since, chosen.until, at_end=count_at == "end", units=UNITS)
        assert len(right) > 10
        groups = ask(by, reports.MEASURES, chosen, zone=zone, count_at=count_at)
        assert not reports.differences(groups.values(), right), name
        file, count = columns.parquet(chosen, True, 15)
        with file:
            listed = list(runs.records(database, chosen, newest_first=True, limit=15))
            assert (count, records_in(file.read())) == (len(listed), listed)

    tests = [
        "not(g:Gpus div g:Gpus > 0) and not(g:Gpus div 0 - g:Gpus div 0 = 1)",
        "g:JobName = 4 or starts-with(g:EndTime, '2026-03') or g:ExitCode mod 2 < 0",
        "contains(concat(g:Queue, ' ', g:JobId), 'g 1') or string-length(g:JobName) = 4 or g:Charge * 1.5 < 0",
    ]
    root, where = oracle.document(records, VIEWS["mixed"]), " and ".join(f"({each})" for each in tests)
    [count] = oracle.expected(root, f"count(g:JobHistory[{where}])")
    assert count != 0
    scope = Scope(VIEWS["mixed"], predicates=(record_predicate(where, VIEWS["mixed"]),))
    assert ask([], [], scope)[()].jobs == count
    xpath = "sum(g:JobHistory[position() > 7]/g:Processors)"
    assert oracle.answered(database, xpath, VIEWS["mixed"], columns) == oracle.expected(root, xpath)


def test_it_finds_the_largest_runs_and_the_newest_of_a_rare_kind(database, columns, monkeypatch):
    random_history(database, columns)
    scope = Scope(VIEWS["mixed"], {"Status": "completed"})
    newest = list(runs.records(database, scope, newest_first=True))
    largest = sorted(newest, key=lambda run: (run.cpu_time is None, -(run.cpu_time or 0)))
    rule = MEASURES["CpuHours"].rule
    assert columns.ask(lambda copy: ranking.largest_runs(copy, scope, rule, 3, 20)) == largest[3:23] != []

    answers, ask = [], columns.ask
    monkeypatch.setattr(ranking, "ROWS_TRIED", 10)
    monkeypatch.setattr(columns, "ask", lambda question: answers.append(ask(question)) or answers[0])
    assert list(ranking.newest_runs(database, columns, scope, 2, 20)) == newest[2:22]
    assert len(answers[0]) == 20  # the rows stand in where the copy fails


def test_a_month_is_billed_from_it_as_from_the_rows(database, columns):
    random_history(database, columns)
    most = {"charge": Decimal("-999999999999.999999"), "end_time": at(-20 * DAY), "start_time": at(-21 * DAY)}
    store(database, *(ended(f"credit{job}", **most, submit_time=None, eligible_time=None) for job in range(10)))
    span = int(at(-25 * DAY).timestamp()), int(at(5 * DAY).timestamp())
    with database.read() as rows:
        right = amounts.usage_in_rows(rows, database, span)
    assert len(right) > 3 and min(each.charge for each in right.values()) < -(2**63)
    assert columns.ask(lambda copy: amounts.usage_in_copy(copy, span)) == right


def test_hosts_machines_open_runs_and_the_largest_values(database, ask):
    money, began = Decimal("999999999999.999999"), NOON - timedelta(days=500, seconds=7)
    long = {"start_time": began, "submit_time": None, "eligible_time": None, "end_time": at(-DAY)}
    large = [ended(job, **long, charge=money, energy=2**63 - 1, cluster="beta") for job in range(10)]
    day = {"start_time": at(-DAY / 2), "end_time": at(-60), "wall_time": 11 * 3600.0}
    running = {"start_time": at(-120), "processors": 2, "cluster": "alpha"}
    starts = [event("JobStarted", "live", **running), event("JobStarted", "stale", **running, requested_time=60.0)]
    store(database, *large, ended("today", **day), *starts)
    with database.write() as connection:
        connection.execute(insert(tables.installations), {"cluster": "alpha", "since": "", "cores": 8, "hepscore": "3"})

    hours = ask(["hour", "host"], ["Charge"], Scope(WHOLE_VIEW, cluster="beta"))
    assert len(hours) == 2 * (499 * 24 + 2)  # more parts of one run than Trino puts in a sequence
    assert sum(each.sums["Charge"].value for each in hours.values()) == 10 * money
    assert ask([], ["Charge"])[()].sums["Charge"].value == 10 * money + Decimal("12.345678")

    today = Scope(WHOLE_VIEW, since=at(-DAY / 2), until=at(DAY / 2))
    sums = ask([], ["Utilisation", "HepscoreHours", "RunningJobs", "StaleJobs"], today, now=NOON)[()].sums
    assert [each.value for each in sums.values()] == [Decimal(44 + 4) / (8 * 12), 3 * 44, 1, 1]
    assert amendments.expire_open_runs(database, NOON) == 2
    assert ask([], ["RunningJobs"], now=NOON)[()].sums["RunningJobs"].value == 0


def test_balances_count_open_runs_and_not_refunds_and_outlast_retention(database_url, address, tmp_path):
    new_site(tmp_path, database_url, address)
    with SiteFolder(tmp_path) as site:
        database = site.database
        copy = TrinoColumns(database, tmp_path, address) if address else EmbeddedColumns(database, tmp_path)
        start = {"start_time": at(DAY - 60), "requested_time": 3 * 3600.0, "processors": 5, "project_name": "virology"}
        second = {"start_time": at(600), "end_time": at(660)}
        store(database, ended(1), ended(2, **second), ended(3, **second), event("JobStarted", 4, **start))
        granting.give(site, "virology", CORE_HOURS, Decimal(100), (at(30), at(9 * DAY)), None)
        credits.refund(site, "3", "a bad node")
        assert amendments.expire(database, at(300)) == 1
        with closing(copy):
            [balance] = current_balances(site, copy, None, Views(*[WHOLE_VIEW] * 3), (), int(at(DAY).timestamp()))
    assert (balance.used, balance.reserved, balance.left) == (2 + 4 + 5, 10, 79)


def test_a_sum_is_of_one_moment_and_has_every_write_before_it(database, columns, address):
    store(database, ended("a", processors=100_000), ended("b", processors=100_000, user_name="bob"))
    moved, done = [0], threading.Event()

    def move_cores():
        while not done.wait(0.02 if address else 0):
            count = moved[0] + 1
            pair = ended("a", processors=100_000 - count), ended("b", processors=100_000 + count, user_name="bob")
            store(database, *pair, ended(count, processors=1, user_name="eve"))
            moved[0] = count

    def twice(connection):
        first, seen = cores(connection), moved[0]
        wait_for(lambda: moved[0] > seen)
        with ThreadPoolExecutor() as other:
            assert other.submit(columns.ask, cores).result() != first
        return first, cores(connection)

    with ThreadPoolExecutor() as pool:
        writer = pool.submit(move_cores)
        try:
            for _ in range(2 if address else 20):
                before, (found, again) = moved[0], columns.ask(twice)
                assert found == again
                assert 100_000 - found["alice"] == found["bob"] - 100_000 == found.get("eve", 0) >= before
        finally:
            done.set()
        writer.result()


@pytest.mark.slow
def test_two_processes_through_a_forget_and_a_restore(database_url, address, tmp_path, request):
    def hours(client):
        groups = client.summarize(["UserName"], measures=["CoreHours"]).groups
        return {each.keys[0].partition("-")[0]: each.sums["CoreHours"].value for each in groups}

    def stored():
        return {each for each in warehouse.rglob("*") if each.is_file()}

    first, second = new_site(tmp_path / "site", database_url, address), Site(tmp_path / "site", exists=True)
    second.log, theirs = tmp_path / "second.log", {"user_name": "xisto", "grid_id": None}
    warehouse = request.getfixturevalue("trino").warehouse if address else first.folder / COPIES
    first.publish(ended(1), ended(2, **theirs), event("JobStarted", 3, **theirs, start_time=at(0)))
    first.run("database", "backup", tmp_path / "backup")
    with first, second, ThreadPoolExecutor() as pool:
        clients = [first.client(), second.client(token=first.token())]
        assert clients[1].summarize(measures=["RunningJobs"]).groups[0].jobs == 2
        clients[0].publish([ended(4), ended(2, **theirs, processors=1)])
        assert list(pool.map(hours, clients)) == [{"alice": 8, "xisto": 1}] * 2
        assert Api(first).frame()["UserName"].to_list() == ["alice", "xisto", "alice"]
        assert (before := stored())
        first.run("forget", "xisto", "--yes")
        assert not before & stored()
        assert list(pool.map(hours, clients)) == [{"alice": 8, "forgotten": 1}] * 2
        assert first.places_naming("xisto") == []
        rows = [polars.read_parquet(each).rows() for each in stored() if each.suffix == ".parquet"]
        assert ("forgotten" in str(rows), "xisto" in str(rows)) == (bool(address), False)
    first.run("database", "restore", tmp_path / "backup", "--yes")
    with first:
        assert hours(first.client()) == {"alice": 4, "forgotten": 4}


@only_on_trino
def test_both_nodes_work_and_a_step_counts_once_whoever_takes_it(database, columns, trino, monkeypatch):
    store(database, ended(1))
    taken, take = [], table.Table.take

    def also_by_a_killed_process(*arguments):
        taken.append(arguments)
        with ThreadPoolExecutor() as pool:
            rival = pool.submit(take, *arguments)
            try:
                take(*arguments)
            finally:
                rival.exception()

    monkeypatch.setattr(table.Table, "take", also_by_a_killed_process)
    store(database, event("JobStarted", 2, start_time=at(0)))
    assert columns.ask(cores, with_open_runs=True) == {"alice": 4}
    take(*taken[0])
    assert trino.run(f"SELECT count(*) FROM {taken[0][0].name}") == [[3]]  # a run, an open one and a mark
    assert trino.run("SELECT count(DISTINCT node_id) FROM system.runtime.tasks") == [[2]]


@only_on_trino
def test_a_correction_far_from_where_a_step_looks_is_not_lost(database, columns, monkeypatch):
    monkeypatch.setattr(steps, "_RECENT_IDS", 1)
    monkeypatch.setattr(steps, "_STRETCH", 1)
    store(database, *map(ended, range(50)))
    columns.ask(cores)
    store(database, ended(10, processors=1))
    take = table.Table.take

    def after_another_correction(*arguments):
        store(database, ended(30, processors=2), ended(49, processors=3))
        take(*arguments)

    monkeypatch.setattr(table.Table, "take", after_another_correction)
    assert columns.ask(cores) == {"alice": 47 * 4 + 1 + 2 + 3}


@only_on_trino
def test_tidying_removes_deleted_runs_from_the_files_and_lost_files_are_made_again(
    database, columns, trino, monkeypatch, tmp_path
):
    store(database, ended(1), ended(2, user_name="bob"))
    columns.ask(cores)
    amendments.delete_runs(database, Scope(WHOLE_VIEW, {"UserName": "bob"}), audit_entry=0)
    monkeypatch.setattr(shared, "_TIDY_SECONDS", 0)
    monkeypatch.setattr(table, "_KEPT", "0s")
    with closing(TrinoColumns(database, tmp_path, trino.url)) as idle:
        idle.ask(cores)
        before = trino.run("SHOW TABLES")
        wait_for(columns.follow, 600)
        assert idle.ask(cores) == {"alice": 4}  # though the snapshot that it knew has expired
    assert trino.run("SHOW TABLES") == before
    rows = str([polars.read_parquet(each).rows() for each in trino.warehouse.rglob("*.parquet")])
    assert ("alice" in rows, "bob" in rows) == (True, False)
    for each in list(trino.warehouse.rglob("*.parquet")):
        each.unlink()
    assert columns.ask(cores) == {"alice": 4}
    shutil.rmtree(trino.warehouse / "copy")
    assert columns.ask(cores) == {"alice": 4}


@only_on_trino
def test_a_long_sum_is_stopped_and_another_site_leaves_the_table_alone(database, columns, trino, postgresql, tmp_path):
    columns.ask(cores)
    ours = trino.run("SHOW TABLES")
    with (
        closing(Database.open(postgresql.new_database(), tmp_path, create=True)) as other,
        closing(TrinoColumns(other, tmp_path, trino.url)) as mistaken,
        pytest.raises(ServiceUnavailable, match="guacs_rows reads another database"),
    ):
        mistaken.ask(cores)
    assert trino.run("SHOW TABLES") == ours

    database.read_seconds = 1
    endless = ", ".join(f"UNNEST(sequence(1, 9999)) AS {name}({name})" for name in "abc")
    with pytest.raises(LimitExceeded, match="limit of 1 s"):
        columns.ask(lambda copy: copy.exec_driver_sql(f"SELECT max(a + b + c) FROM {endless}").all())
    wait_for(lambda: trino.run("SELECT count(*) FROM system.runtime.queries WHERE state = 'RUNNING'") <= [[1]])


def test_while_trino_is_away_sums_fail_clearly_and_the_rest_goes_on(postgresql, tmp_path):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"http://guacs@127.0.0.1:{deaf.getsockname()[1]}/guacs/copy"
        with new_site(tmp_path, postgresql.new_database(), address) as site:
            client = site.client()
            assert client.publish([ended(1), ended(2, user_name="xisto", grid_id=None)]).added == 2
            with pytest.raises(ServiceUnavailable, match=r"Trino.* cannot be reached"):
                client.summarize()
            assert len(list(client.records())) == len(Api(site).frame()) == 2
            assert len(client.statement("2026-03").lines) == 2
            assert "Trino's files may still hold the name" in site.run("forget", "xisto", "--yes", status=1)
            assert "Trino's files may still hold the name" in site.run("forget", "xisto", "--yes", status=1)
            assert client.publish([ended(3)]).added == 1


def test_a_wrong_setting_is_refused_without_repeating_its_password(postgresql, tmp_path):
    for url, address, cause in [
        ("sqlite:///guacs.db", "http://guacs@127.0.0.1:1/guacs/copy", "needs a site on PostgreSQL"),
        (on_postgresql := postgresql.new_database(), "https://guacs:secret@127.0.0.1:1/guacs", "CATALOG/SCHEMA"),
        (on_postgresql, "http://guacs:secret@127.0.0.1:1/guacs/copy", "needs https"),
    ]:
        with closing(Database.open(url, tmp_path, create=True)) as database:
            with pytest.raises(GuacsError, match=cause) as refusal:
                TrinoColumns(database, tmp_path, address)
            assert "secret" not in str(refusal.value)
