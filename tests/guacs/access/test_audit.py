"""The audit log."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from guacs.access.audit import AuditLog
from guacs.access.callers.caller import Caller
from guacs.protocol.errors import AccessDenied
from guacs.protocol.feed import Feed
from guacs.store import audit
from tests.guacs.access.editing import NINE
from tests.support.records import ended
from tests.support.site import guacs, wait_for


def test_reads_refusals_and_notifications_are_recorded_and_can_be_queried(site):
    def logged(*options):
        printed = guacs("audit", "--site", site.folder, "--to", "json", *options).stdout
        return [json.loads(line) for line in printed.splitlines()]

    with Feed(site.client("University"), ["JobCompleted"]) as feed:
        site.client("Publisher").publish([ended(1), ended(2), ended(3)])
        assert len(feed.receive(60)) == 3
    list(site.client("Enterprise").query("//g:JobHistory[g:JobId != '2']"))
    with pytest.raises(AccessDenied):
        list(site.client(token="mistyped").records())

    [refusal] = wait_for(lambda: logged("--refused"))
    assert (refusal["Caller"], refusal["Address"], refusal["Records"]) == ("anonymous", "127.0.0.1", 0)
    assert "the token was not recognised" in refusal["Refusal"]
    [read] = logged("--caller", "enterprise")
    assert (read["Operation"], read["Records"], set(read["Fields"].split())) == ("QueryResourceProperties", 2, NINE)
    assert "g:JobId != '2'" in read["Request"]
    assert [(each["Caller"], each["Records"]) for each in logged("--field", "username")] == [("university", 3)]
    assert logged("--limit", 2) == [read, refusal]
    assert logged("--limit", 1, "--allowed") == [read]
    assert logged("--since", "2020") == logged()
    assert logged("--until", "2020") == []


def stored(database):
    return list(audit.entries(database, audit.Filter()))


def test_any_text_can_be_recorded_and_closing_writes_what_waits(database):
    log = AuditLog(database)
    log.record(Caller(), "FindJobs", "a\0b\ud800" + "x" * 100_000)
    for number in range(2500):
        log.record(Caller(), "FindJobs", str(number))
    log.close()
    first, *others = stored(database)
    assert first.request.startswith("a b?x")
    assert len(first.request) < 2100
    assert [entry.request for entry in others] == [str(number) for number in range(2500)]


def test_entries_wait_while_the_table_cannot_be_written_and_a_loss_is_itself_recorded(database):
    def rename(old, new):
        with database.write() as connection:
            connection.exec_driver_sql(f"ALTER TABLE {old} RENAME TO {new}")

    log = AuditLog(database)
    rename("audit", "away")
    for _ in range(20_003):
        log.record(Caller(), "FindJobs", "")
    log.flush()
    rename("away", "audit")
    log.close()
    *kept, gap = stored(database)
    assert len(kept) == 20_000
    assert gap.request.startswith("3 entries were lost")


def test_old_entries_expire(database):
    now = datetime.now(UTC)

    def entry(days, request):
        return audit.Entry(int((now - timedelta(days)).timestamp()), "b", None, "FindJobs", request, None, 0, "")

    with database.write() as connection:
        audit.append(connection, [entry(9, "old"), entry(1, "recent"), entry(0, "today")])
        assert audit.expire(connection, now - timedelta(5)) == 1
    assert [each.request for each in stored(database)] == ["recent", "today"]
