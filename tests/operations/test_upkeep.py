"""What the service looks after by itself: its health, retention, and the size of the change log."""

import json
import resource
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest
import urllib3
from sqlalchemy import func, select, update

from guacs.delivery.cleanup import Cleanup
from guacs.operations.retention import Expiry
from guacs.protocol.errors import ServiceUnavailable
from guacs.protocol.executions import Execution
from guacs.protocol.subscriptions import Position, Subscription, Terms
from guacs.protocol.view import WHOLE_VIEW
from guacs.site import Site as SiteFolder
from guacs.store import health, subscriptions
from guacs.store.database import Database
from guacs.store.history import changelog
from guacs.store.history.amendments import open_runs_of
from guacs.store.monitoring.executions import Writer, store_executions
from guacs.store.monitoring.tables import executions
from guacs.store.tables import changes, open_runs, site
from tests.support.records import at, ended, event
from tests.support.site import Site, guacs, wait_for
from tests.support.store import store


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux, to limit another process's files")
def test_healthz_fails_while_the_disk_has_no_room_for_a_batch_and_recovers_unasked(site):
    def status():
        return urllib3.request("GET", site.url.replace("/guacs", "/healthz"), retries=False).status

    client = site.client()
    assert status() == 200
    room = (site.folder / "guacs.db-wal").stat().st_size + 500_000
    resource.prlimit(site.process.pid, resource.RLIMIT_FSIZE, (room, resource.RLIM_INFINITY))
    with pytest.raises(ServiceUnavailable):
        client.publish(ended(number, job_name="x" * 50_000) for number in range(40))
    assert [status(), status()] == [503, 503]
    resource.prlimit(site.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    assert status() == 200


def test_health_fails_while_another_process_keeps_writers_out(database, monkeypatch):
    monkeypatch.setattr(health, "_WAIT_SECONDS", 0.2)
    probe, other = health.WriteProbe(database), Database(database.url)
    with other.write(), pytest.raises(ServiceUnavailable, match="waited"):
        probe.check()
    other.close()
    monkeypatch.setattr(health, "_WAIT_SECONDS", 60)
    probe.check()


def test_health_fails_while_the_database_is_read_only(database):
    def set_read_only(value):
        with database._writer.begin() as connection:
            setting = "PRAGMA query_only" if database.file else "SET default_transaction_read_only"
            connection.exec_driver_sql(f"{setting} = {value}")

    probe = health.WriteProbe(database)
    set_read_only("on")
    with pytest.raises(ServiceUnavailable, match=r"read-?only"):
        probe.check()
    set_read_only("off")
    wait_for(lambda: probe.check() is None)


def test_retention_expires_open_runs_unless_they_still_report(tmp_path, database_url):
    Site(tmp_path, database=database_url).configure("[retention]\nhistory_days = 30")
    now = datetime.now(UTC).replace(microsecond=0)
    ages = {"lost": 31, "silent": 40, "reporting": 40, "recent": 29}
    starts = {job: now - timedelta(days) for job, days in ages.items()}
    with SiteFolder(tmp_path) as folder:
        database = folder.database
        store(database, *(event("JobStarted", job, start_time=time) for job, time in starts.items()))
        store(database, *(event("JobCurrentStatus", job, disk=1) for job in ("silent", "reporting")))
        steps = [
            Execution(job_id=job, source="cluster", execution_id="0", start_time=time)
            for job, time in {**starts, "never told": starts["lost"]}.items()
        ]
        with database.write() as connection:
            store_executions(connection, database, steps, Writer("agent", None, WHOLE_VIEW))
            connection.execute(update(open_runs).filter_by(job_id="silent").values(updated=1))
        Expiry(folder).run_if_due()
        with database.read() as connection:
            assert [start.job_id for start in open_runs_of(connection)] == ["reporting", "recent"]
            assert set(connection.scalars(select(executions.c.job_id))) == {"reporting", "recent"}


def tidied_log(database, topics):
    """The log after two hours in which a subscriber to these topics took nothing."""
    with database.write() as connection:
        subscriptions.add(connection, Subscription("s", "partner", Terms("http://dead", "", topics), Position(0)))
        connection.execute(update(changes).values(time=changes.c.time - 7200))
    Cleanup(database, None, SimpleNamespace(seconds=72 * 3600)).run()
    entries = changelog.to_notify(database, 0).entries
    return [(entry.topic, entry.whole_new.job_id, entry.whole_new.disk) for entry in entries]


def report(database):
    store(database, *(event("JobStarted", job, start_time=at(0)) for job in "ab"))
    store(database, *(event("JobCurrentStatus", job, disk=disk) for disk in range(1, 20) for job in "ab"))
    store(database, event("JobFailed", "a", end_time=at(5)))


def test_a_dead_consumer_keeps_only_the_latest_status_of_each_run(database):
    report(database)
    assert tidied_log(database, []) == [
        *(("JobStarted", job, None) for job in "ab"),
        *(("JobCurrentStatus", job, 19) for job in "ab"),
        ("JobFailed", "a", None),
    ]


def test_a_dead_consumer_keeps_nothing_of_other_topics_even_across_a_restores_leap_of_ids(database):
    report(database)
    with database.write() as connection:
        connection.execute(update(site).values(last_change=10**15))
    store(database, event("JobCurrentStatus", "b", disk=99))
    assert tidied_log(database, ["JobFailed"]) == [("JobFailed", "a", None)]


def test_a_consumer_that_is_briefly_away_gets_every_status(database):
    report(database)
    Cleanup(database, None, SimpleNamespace(seconds=72 * 3600)).run()
    with database.read() as connection:
        assert connection.scalar(select(func.count()).where(changes.c.topic == "JobCurrentStatus")) == 38


def test_commands_that_change_things_are_audited_and_previews_are_not(tmp_path, database_url):
    Site(tmp_path, database=database_url).configure("[[tariffs.rates]]\nsince = 2026-01-01\ncore_hour = 1")
    settings = tmp_path / "guacs.toml"
    settings.write_text(settings.read_text().replace("# currency", "currency"))
    with SiteFolder(tmp_path) as folder:
        events = [ended(1, charge=None), ended(2), event("JobStarted", 3, start_time=at(0))]
        store(folder.database, *events, caller="first")
    commands = {
        "caller add b --role Publisher": ("b; roles: Publisher", 0),
        "caller change b --role Operator": ("b; roles: Operator", 0),
        "caller rotate b": ("b", 0),
        "history share cluster b": ("Source: cluster; caller: b", 0),
        "caller remove b": ("b", 0),
        "policy add-role Guest --fields JobId,EndTime": ("Guest", 0),
        "history reprice": None,
        "history reprice --yes": ("", 1),
        "history close 3": ("JobId: 3; Source: cluster", 1),
        "history delete --source cluster": None,
        "history delete --source cluster --yes": ("Source: cluster", 3),
    }
    for command in commands:
        guacs(*command.split(), "--site", tmp_path)
    logged = map(json.loads, guacs("audit", "--site", tmp_path, "--to", "json").stdout.splitlines())
    for entry, command in zip(logged, filter(commands.get, commands), strict=True):
        request, records = commands[command]
        assert (entry["Operation"].split(), entry["Records"]) == (command.split()[:2], records)
        assert all(part in (entry.get("Request") or "") for part in request.split("; "))
        assert entry["Caller"].startswith("local:")
