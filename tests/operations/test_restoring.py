"""A restore brings back the accounts, and nothing that was revoked or forgotten since the backup."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from guacs.access.callers.tokens import digest
from guacs.store import restoring, revocations, subscriptions
from guacs.store.copying import tables
from tests.operations.keep_release import RELEASES
from tests.operations.offline import OfflineSite
from tests.support.records import at, ended, event
from tests.support.site import guacs


@pytest.fixture
def site(tmp_path, database_url):
    return OfflineSite(tmp_path / "site", database=database_url)


@pytest.fixture(params=["in place", "into another database", "after losing the database"])
def restore(request, site, tmp_path):
    def run(backup):
        options = ["--yes"]
        if request.param == "into another database":
            options = ["--database", "sqlite:///other.db"]
        elif request.param == "after losing the database":
            with site.database() as database, database.write() as connection:
                if not database.file:
                    connection.exec_driver_sql("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
            for file in site.folder.glob("guacs.db*"):
                file.unlink()
        assert "as in the backup" not in site.run("database", "restore", backup, *options)

    run.loses_the_database = request.param == "after losing the database"
    return run


def back_up(site, name="backup"):
    site.run("database", "backup", site.folder.parent / name)
    return site.folder.parent / name


def test_every_table_either_goes_back_in_time_or_is_kept():
    """A new table that holds a right, or a wish to be forgotten, belongs in `revocations`."""
    kept = [table.name for table in (*revocations.ACCESS_TABLES, *revocations.FORGETTING_TABLES)]
    assert sorted([*restoring.REWOUND_TABLES, *kept, "audit"]) == sorted(tables.metadata.tables)


def test_callers_tokens_roles_shares_and_subscriptions_stay_as_the_site_last_had_them(site, restore):
    for name in ("owner", "removed", "rotated", "demoted", "replaced"):
        site.add_caller(name, "--role", "Administrator")
        site.subscribe(name, name)
    site.publish(ended(1), caller="owner")
    site.run("history", "share", "cluster", "replaced")
    backup = back_up(site)
    site.publish(ended(2))
    with site.database() as database, database.write() as connection:
        subscriptions.remove(connection, ["owner"])
    for command in ("remove removed", "rotate rotated", "change demoted --role Enterprise", "remove replaced"):
        site.run("caller", *command.split())
    token = site.add_caller("replaced", "--role", "Publisher")
    callers = site.callers()

    restore(backup)
    assert [record.job_id for record in site.records()] == ["1"]
    assert site.callers() == callers
    assert callers["replaced"].token_digest == digest(token)
    assert set(site.subscriptions()) == {"rotated", "demoted"}
    assert json.loads(site.run("history", "sources", "--to", "json"))["Callers"] == "owner"


def test_a_forgotten_person_stays_forgotten_and_the_audit_log_keeps_its_entries(site, restore):
    person = {"user_name": "xisto", "grid_id": "/CN=Xisto", "job_name": "xisto-1", "queue": "root.users.xisto"}
    events = [ended(1, **person), event("JobStarted", 2, start_time=at(0), **person), ended("bystander")]
    site.publish(*events, ended("named later", **{**person, "user_name": None, "grid_id": None}))
    site.add_caller("xisto", "--role", "Researcher", "--user", "xisto")
    site.subscribe("s", "anonymous", "g:UserName='xisto'")
    site.log_request("partner", "UserName: xisto")
    backup = back_up(site)
    site.publish(ended("named later", **person))
    site.log_request("partner", "after the backup")
    site.run("forget", "xisto", "--yes")
    records, running, log = site.records(), site.running(), site.audit()

    restore(backup)
    site.publish(*events, ended("named later", **person))
    assert (site.records(), site.running()) == (records, running)
    assert site.places_naming("xisto") == []
    *earlier, last = site.audit()
    assert earlier[1:] == (log[1:2] if restore.loses_the_database else log[1:])
    assert (last.operation, last.request, last.records) == ("database restore", str(backup), 3)


def test_a_standby_follows_each_newer_backup(site, tmp_path):
    site.add_caller("leaver", "--role", "University")
    standby = OfflineSite(tmp_path / "standby", exists=True)
    elsewhere = ("--database", "sqlite:///guacs.db", "--yes")
    assert "as in the backup" in standby.run("database", "restore", back_up(site, "monday"), *elsewhere)
    site.subscribe("new", "leaver")
    site.log_request("leaver", "", time=2**32)
    standby.run("database", "restore", back_up(site, "tuesday"), "--yes")
    assert set(standby.subscriptions()) == {"new"}
    site.run("caller", "remove", "leaver")
    standby.run("database", "restore", back_up(site, "wednesday"), "--yes")
    assert standby.callers() == standby.subscriptions() == {}
    assert sorted(each for each in standby.audit() if each.operation != "database restore") == sorted(site.audit())


def test_a_damaged_file_of_revocations_stops_the_restore(site):
    site.add_caller("partner", "--role", "University")
    file = site.folder / revocations.FILE
    assert file.stat().st_mode & 0o077 == 0
    file.write_text(file.read_text()[:20])
    assert "move it away" in site.run("database", "restore", back_up(site), "--yes", status=1)


@pytest.fixture
def old_backup(tmp_path):
    """Made by release 0.1.0 from the site that it left in `releases`."""
    shutil.unpack_archive(RELEASES / "backups" / "0.1.0.zip", tmp_path / "old-backup")
    with closing(sqlite3.connect(tmp_path / "old-backup" / "guacs.db")) as database:
        assert database.execute("SELECT version_num FROM alembic_version").fetchall() == [("0003",)]
    return tmp_path / "old-backup"


def test_a_backup_of_revision_0003_restores_whole_and_stays_as_it_is(old_backup, tmp_path, database_url):
    before = (old_backup / "guacs.db").read_bytes()
    guacs("database", "restore", old_backup, "--site", tmp_path / "new", "--database", database_url)
    site = OfflineSite(tmp_path / "new", exists=True)
    with closing(sqlite3.connect(old_backup / "guacs.db")) as old, site.database() as new, new.read() as connection:
        for (name,) in old.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall():
            if name in tables.metadata.tables and name != "site":
                stored = old.execute(f"SELECT * FROM {name}")
                columns = [tables.metadata.tables[name].c[each[0]] for each in stored.description]
                restored = connection.execute(columns[0].table.select().with_only_columns(*columns)).all()
                assert set(stored) <= set(map(tuple, restored)), name
    assert len(site.records()) == 4
    assert (old_backup / "guacs.db").read_bytes() == before
    site.publish(ended("c", user_name=None, grid_id=None))
    assert [record.job_name for record in site.records() if record.job_id == "c"] == [None]


def test_a_site_of_revision_0003_keeps_what_it_revoked_after_its_backup(old_backup, tmp_path):
    shutil.unpack_archive(RELEASES / "0.1.0.zip", tmp_path)
    site = OfflineSite(Path(tmp_path, "site"), exists=True)
    site.run("caller", "remove", "administrator")
    site.run("forget", "alice", "--yes")
    site.run("database", "restore", old_backup, "--yes")
    assert (len(site.records()), site.callers(), site.places_naming("alice souza")) == (4, {}, [])


def test_leads_stay_as_the_site_last_had_them(site, restore):
    site.run("project", "set", "kept", "--unit", "Arts", "--lead", "ana bob")
    site.run("project", "set", "removed", "--lead", "ana")
    backup = back_up(site)
    site.run("project", "set", "kept", "--unit", "Law", "--lead", "bob")
    site.run("project", "remove", "removed")
    site.run("project", "set", "later", "--lead", "eve")

    restore(backup)
    assert site.run("project", "list", "--to", "csv").split()[1:] == ["kept,Arts,bob", "later,,eve", "removed,,"]
