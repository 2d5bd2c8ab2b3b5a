"""`guacs forget` leaves the name nowhere, no log brings it back, and other people's records stay as they were."""

from contextlib import closing
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest

from guacs.access.audit import AuditLog
from guacs.access.callers.caller import Caller
from guacs.protocol.changes import Change
from guacs.protocol.errors import ServiceFault
from guacs.protocol.executions import Execution
from guacs.protocol.record import FIELDS
from guacs.protocol.view import WHOLE_VIEW
from guacs.store import database as database_module
from guacs.store.bank.tables import expired_usage
from guacs.store.copying import tables
from guacs.store.database import Database
from guacs.store.dialects import insert_rows
from guacs.store.history import changelog, erasure
from tests.operations.offline import OfflineSite
from tests.support.records import COMPLETE, at, ended, event

GRID_ID = "/C=BR/O=Grid/CN=Xisto Prado"
XISTO = {"user_name": "xisto", "grid_id": GRID_ID, "job_name": "thesis-of-xisto"}
NO_USER = {"user_name": None, "grid_id": None}


@pytest.fixture
def site(tmp_path, database_url):
    return OfflineSite(tmp_path / "site", database=database_url)


def forget(site, name="xisto"):
    return site.run("forget", name, "--yes")


def test_every_table_is_either_erased_or_known_to_name_nobody():
    """A new table goes into one of the two sets, and if it can name a person, into `erase` and the next test."""
    assert sorted([*erasure.ERASED_TABLES, *erasure.IMPERSONAL_TABLES]) == sorted(tables.metadata.tables)


def test_a_name_in_every_field_and_table_is_left_in_no_file(site):
    free = [f.attribute for f in FIELDS if f.kind.is_text and f.attribute not in ("source", "status", "end_reason")]
    fields = {**dict.fromkeys(free, "root.users.Xisto_1"), **XISTO}
    del fields["job_id"]
    fields["charge"] = Decimal("0.333333")
    start = {**fields, "start_time": at(0)}
    events = [
        ended("7.xisto-laptop", **fields),
        ended("corrected", **fields),
        ended("corrected", **fields, disk=1),
        event("JobStarted", "8.xisto-laptop", **start),
        event("JobCurrentStatus", "8.xisto-laptop", command="/home/xisto/step-2"),
    ]
    step = {"source": "cluster", "start_time": at(1), "application": "/home/xisto/a", "exec_host": "xisto-laptop"}
    steps = [Execution(job_id=job, execution_id="xisto-0", **step) for job in ("7.xisto-laptop", "8.xisto-laptop")]
    site.publish(*events, ended("deleted", **fields, source="gone"))
    site.run("history", "delete", "--source", "gone", "--user", "xisto", "--yes")
    site.add_executions(*steps, Execution(job_id="never heard of", execution_id="0", **step))
    site.add_caller("Xisto Prado", "--role", "Researcher", "--user", "xisto")
    site.run("project", "set", "climate", "--lead", "xisto")
    site.add_caller("by certificate", "--role", "University", "--subject", GRID_ID)
    site.subscribe("own", "Xisto Prado")
    site.subscribe("partner's", "partner", "g:UserName='xisto'")
    site.subscribe("made for them", "partner", f'g:GridId="{GRID_ID}"', "http://partner.example/xisto")
    site.log_request("Xisto Prado", "")
    site.log_request("partner", f"Where: g:Queue='root.users.xisto' or g:GridId='{GRID_ID}'")
    site.run("bank", "grant", fields["project_name"], "--core-hours", "1", "--since", "2026", "--until", "2027")
    site.run("bank", "close", "2026-03", "--yes")
    site.run("bank", "refund", "7.xisto-laptop", "--reason", "xisto asked")
    with site.database() as database, database.write() as connection:
        insert_rows(connection, expired_usage, [(fields["project_name"], "cluster", 0, 1, 1, "0", "0", "0")])
    assert set(site.places_naming("xisto")) >= erasure.ERASED_TABLES - {
        "sample_blocks",
        "pull_points",
        "source_writers",
    }

    assert "remove their caller" in site.run("forget", "xisto")
    assert "stays in" not in forget(site)
    assert site.places_naming("xisto") == site.places_naming("prado") == []
    anonymous = (site.records(), site.running())
    assert [len(runs) for runs in anonymous] == [2, 1]
    assert site.publish(events[0], *events[2:]).unchanged == 2
    site.add_executions(*steps)
    assert (site.records(), site.running()) == anonymous
    assert site.places_naming("xisto") == []
    with site.database() as database:
        assert changelog.epoch(database, WHOLE_VIEW), "a partner's copy must start again, since JobIds changed"


def test_other_people_keep_their_records_filters_and_audit_entries(site):
    others = [
        ended("student", project_name="ana", job_name="for-ana"),
        ended("namesake", user_name="ana.silva", grid_id=None, queue="root.users.ana_dot_silva"),
        ended("1", user_name="bob", grid_id=None, start_time=at(600), end_time=at(660)),
        ended("1", **NO_USER, source="other", cluster="beta"),
    ]
    site.publish(ended("1", user_name="ana", grid_id=None, project_name="ana", queue="analysis"), *others)
    site.subscribe("s", "partner", "g:UserName='ana' or g:UserName='ana.silva' or g:Queue='analysis'")
    site.log_request("partner", "UserName: ana.silva; Queue: banana; ProjectName: ana")
    assert "stays in: " in forget(site, "ana")
    assert site.publish(*others).unchanged == len(others)
    [theirs] = [record for record in site.records() if record not in [each.record for each in others]]
    assert (theirs.project_name, theirs.queue, len(site.records())) == (theirs.user_name, "analysis", 5)
    [(xpath, _)] = site.subscriptions()["s"].terms.filters
    assert xpath == "g:UserName='(forgotten)' or g:UserName='ana.silva' or g:Queue='analysis'"
    assert [(each.operation, each.request, each.records) for each in site.audit()] == [
        ("FindJobs", f"UserName: ana.silva; Queue: banana; ProjectName: {theirs.user_name}", 0),
        ("forget", theirs.user_name, 1),
    ]


def test_a_login_with_a_dot_leaves_its_yarn_queue_and_a_number_leaves_job_ids_alone(site):
    site.publish(ended(1, user_name="x.prado", grid_id=None, queue="root.users.x_dot_prado"))
    site.publish(ended("1001.server", user_name="1001", grid_id=None))
    forget(site, "x.prado")
    forget(site, "1001")
    assert site.places_naming("prado") == []
    assert [record.job_id for record in site.records()] == ["1", "1001.server"]


@pytest.mark.parametrize("deleted_first", [False, True])
def test_forgetting_a_grid_id_outlasts_the_log_without_its_mapping_and_spares_the_pool(site, deleted_first):
    pool = {"user_name": "pool7", "job_name": "thesis-of-xisto"}
    neighbour = ended(2, user_name="pool7", grid_id="/CN=Someone Else")
    site.publish(ended(1, **pool, grid_id=GRID_ID), neighbour)
    forget(site, GRID_ID)
    anonymous = site.records()
    if deleted_first:
        site.run("history", "delete", "--source", "cluster", "--yes")
    site.publish(ended(1, **pool, grid_id=None), neighbour)
    assert site.records() == anonymous
    assert anonymous[1] == neighbour.record
    assert site.places_naming("xisto") == []


def test_a_log_that_names_no_user_brings_nothing_back(site):
    named = {"job_name": "thesis-of-xisto", "command": "/home/xisto/run"}
    site.publish(ended(1, **XISTO, qos=None), event("JobStarted", 2, **XISTO, start_time=at(0)))
    forget(site)
    site.publish(ended("backfilled", **XISTO))
    site.publish(*(ended(job, **NO_USER, **named, qos="xisto-long") for job in (1, "backfilled")))
    site.publish(event("JobStarted", 1, **named, start_time=at(0)), event("JobCurrentStatus", 2, **named))
    assert site.places_naming("xisto") == []
    site.publish(event("JobFailed", 2, **named, end_time=at(5)))
    assert site.places_naming("xisto") == []
    assert len({record.user_name for record in site.records()}) == 1
    site.publish(event("JobFailed", 2, job_name="someone else's", end_time=at(60_000)))
    assert site.records()[-1].job_name == "someone else's"


def test_a_run_that_gets_its_user_only_after_they_were_forgotten_loses_its_name(site):
    site.publish(ended(1, **XISTO), ended(2, **NO_USER, job_name="thesis-of-xisto"))
    site.publish(event("JobStarted", 3, job_name="thesis-of-xisto", start_time=at(0)))
    forget(site)
    site.publish(ended(2, **XISTO), ended(3, **XISTO))
    assert [record.job_name for record in site.records()] == [None] * 3
    assert [table for table in site.places_naming("xisto") if table in tables.metadata.tables] == []


def test_a_partners_copy_gets_a_replacement_or_starts_again_if_its_rows_may_hide_the_run(site):
    site.run("policy", "add-role", "Home", "--fields", "*", "--rows", "GridId starts-with /C=BR")
    site.publish(ended(1, **XISTO))
    with site:
        whole, by_rows = site.client(), site.client("Home")
        pages = [whole.changes(), by_rows.changes()]
        assert [len(page.changes) for page in pages] == [1, 1]
        forget(site)
        assert whole.changes(pages[0].cursor).changes == [Change(None, *site.records())]
        with pytest.raises(ServiceFault, match="drop your copy"):
            by_rows.changes(pages[1].cursor)
        assert by_rows.changes().changes == []


def test_a_later_run_of_the_login_is_named(site):
    site.publish(ended(1, **XISTO))
    forget(site)
    later = datetime.now(UTC).replace(microsecond=0) + timedelta(days=2)
    run = ended(1, **XISTO, start_time=max(later, at(9000)), end_time=max(later, at(9000)))
    site.publish(run)
    assert site.records()[-1] == run.record


def test_a_person_whose_runs_were_all_deleted_can_still_be_forgotten(site):
    site.publish(ended(1, **XISTO))
    site.run("history", "delete", "--source", "cluster", "--yes")
    forget(site)
    site.publish(ended(1, **NO_USER, job_name="thesis-of-xisto"))
    assert site.places_naming("xisto") == []


def test_an_audit_entry_that_was_still_in_memory_is_written_without_the_name(site, monkeypatch):
    monkeypatch.setattr("guacs.access.audit._GATHER_SECONDS", 600)
    site.publish(ended(1, **XISTO))
    with site.database() as database, closing(AuditLog(database)) as log:
        log.record(Caller(), "FindJobs", "UserName: xisto")
        forget(site)
    assert len(site.audit()) == 2
    assert site.places_naming("xisto") == []


def test_a_reader_that_keeps_the_old_pages_is_an_error_and_a_second_try_clears_them(site, monkeypatch):
    monkeypatch.setattr(database_module, "_LOCK_WAIT_SECONDS", 0.3)
    site.publish(ended(1, **XISTO))
    with site.database() as database, closing(Database(database.url)) as other:
        with other.read() as connection:
            changelog.head(connection)
            assert "run this command again" in site.run("forget", "xisto", "--yes", status=1)
        assert "no run has" in site.run("forget", "xisto", "--yes", status=1)
        assert site.places_naming("xisto") == []


def test_the_database_that_a_move_left_behind_forgets_too(tmp_path, postgresql):
    site = OfflineSite(tmp_path)
    site.publish(ended(1, **XISTO))
    site.run("database", "move", postgresql.new_database())
    forget(site)
    assert site.places_naming("xisto") == []
    assert site.records()[0].wall_time == COMPLETE.wall_time
