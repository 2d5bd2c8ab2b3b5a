"""Backups, restores, moves and upgrades."""

import sqlite3
import threading
from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from guacs.protocol.errors import ServiceFault
from guacs.store import copying
from tests.support.records import at, ended, event
from tests.support.site import Site, guacs, wait_for
from tests.support.soap import Consumer, subscribe


@pytest.mark.filterwarnings("ignore:.*expression-based index")
def test_the_migrations_build_the_tables_that_the_code_declares(database):
    with database.read() as connection:
        assert compare_metadata(MigrationContext.configure(connection), copying.tables.metadata) == []


@pytest.mark.slow
def test_a_backup_taken_under_load_is_one_moment_and_restores(tmp_path, database_url):
    def keep_publishing():
        while not done.is_set():
            client.publish(ended(f"{len(batches)}.{number}") for number in range(50))
            batches.append(None)

    done, batches, backup = threading.Event(), [], tmp_path / "backup"
    with Site(tmp_path / "site", database=database_url) as site, Consumer() as consumer:
        client = site.client()
        subscribe(site, site.add_caller("p", "--role", "University", "--notify", consumer.url), consumer.url)
        publisher = threading.Thread(target=keep_publishing)
        publisher.start()
        wait_for(lambda: len(batches) > 2)
        guacs("database", "backup", backup, "--site", site.folder)
        done.set()
        publisher.join()
        client.publish([ended("lost")])
        ids_before = {each.id for each in consumer.wait_for_job("lost")}
        cursor = client.changes().cursor
        restore = ("database", "restore", backup, "--site", site.folder)
        assert "service is running" in guacs(*restore, "--yes", status=1).stderr
        site.stop()
        assert "--yes" in guacs(*restore, status=1).stderr
        guacs(*restore, "--yes")
        site.start()
        kept = [record.job_id for record in client.records()]
        assert len(kept) >= 150
        assert len(kept) % 50 == 0
        assert client.summarize().groups[0].jobs == len(kept)
        client.publish([ended("after")])
        assert consumer.wait_for_job("after")[-1].id not in ids_before
        with pytest.raises(ServiceFault, match="restored"):
            client.changes(cursor)


def test_a_backup_restores_into_a_new_folder_and_overwrites_nothing(site, tmp_path):
    site.client().publish([ended()])
    guacs("database", "backup", tmp_path / "backup", "--site", site.folder)
    assert "exists" in guacs("database", "backup", tmp_path / "backup", "--site", site.folder, status=1).stderr
    site.stop()
    site.folder = tmp_path / "elsewhere"
    guacs("database", "restore", tmp_path / "backup", "--site", site.folder)
    assert list(site.start().client().records()) == [ended().record]


def test_one_command_moves_a_site_to_postgresql(site, postgresql):
    url = postgresql.new_database()
    with Consumer() as consumer:
        consumer.status = 503
        subscribe(site, site.add_caller("p", "--role", "University", "--notify", consumer.url), consumer.url)
        client = site.client()
        client.publish([ended("a"), event("JobStarted", "b", start_time=at(0), user_name="bob")])
        before = (list(client.records()), client.summarize(["host", "day"]), client.running_jobs(), client.changes())
        assert "service is running" in guacs("database", "move", url, "--site", site.folder, status=1).stderr
        site.stop()
        guacs("database", "move", url, "--site", site.folder)
        (site.folder / "guacs.db").unlink()
        consumer.status = 202
        site.start()
        assert (list(client.records()), client.summarize(["host", "day"]), client.running_jobs()) == before[:3]
        client.publish([event("JobFailed", "b", end_time=at(1)), ended("c")])
        assert [change.new.user_name for change in client.changes(before[3].cursor).changes] == ["bob", "alice"]
        assert [each.value.job_id for each in consumer.wait_for_job("c")] == list("abbc")
        wait_for(lambda: guacs("audit", "--site", site.folder).stdout.count("GetChanges") == 2)


def test_a_newer_database_is_refused_and_left_alone(tmp_path):
    Site(tmp_path)
    with closing(sqlite3.connect(tmp_path / "guacs.db")) as database, database:
        database.execute("UPDATE alembic_version SET version_num = '9999'")
    before = (tmp_path / "guacs.db").read_bytes()
    assert "from a newer GUACS" in guacs("database", "upgrade", "--site", tmp_path, status=1).stderr
    assert (tmp_path / "guacs.db").read_bytes() == before
