"""An administrator's commands, beside a running service, on both databases."""

import json
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest

from guacs.protocol.changes import Change
from guacs.protocol.errors import AccessDenied
from guacs.protocol.selection import Selection
from guacs.protocol.wire.soap import FINAL
from tests.support.records import COMPLETE, at, ended, event
from tests.support.site import Site, guacs, wait_for
from tests.support.soap import call

TARIFFS = """
[[tariffs.rates]]
since = 2026-01-01
core_hour = 0.10
gpu_hour = 1
exempt = ["node-failure"]

[[tariffs.rates]]
since = 2026-04-01
core_hour = 0.25

[[tariffs.rates]]
since = 2026-01-01
queue = "gold"
core_hour = 2
"""


@pytest.fixture
def unstarted(tmp_path, database_url):
    return Site(tmp_path / "site", timezone="America/Sao_Paulo", database=database_url)


@pytest.fixture
def site(unstarted):
    with unstarted:
        yield unstarted


def admin(site, *arguments, **options):
    return guacs(*arguments, "--site", site.folder, **options).output


def edit_settings(site, old, new):
    settings = site.folder / "guacs.toml"
    settings.write_text(settings.read_text().replace(old, new))


def charges(site):
    return {record.job_id: record.charge for record in site.client().records()}


def test_tariffs_price_by_start_time_and_only_a_command_reprices(unstarted):
    site = unstarted
    edit_settings(site, "# currency", "currency")
    site.configure(TARIFFS)
    april = datetime(2026, 4, 1, 3, tzinfo=UTC)  # midnight at the site
    unpriced = {
        "march": {"start_time": april - timedelta(seconds=1), "end_time": april + timedelta(seconds=3599)},
        "april": {"start_time": april, "end_time": april + timedelta(hours=1)},
        "gold": {"start_time": april, "end_time": april + timedelta(hours=1), "queue": "gold"},
        "exempt": {"end_reason": "node-failure"},
        "early": {"end_time": at(-200_000), "start_time": None},
        "unknown": {"wall_time": None},
    }
    events = [ended("logged"), *(ended(name, charge=None, **fields) for name, fields in unpriced.items())]
    expected = {"march": Decimal("1.4"), "april": 2, "gold": 9, "exempt": 0, "early": None, "unknown": None}
    expected["logged"] = COMPLETE.charge
    with site:
        site.client().publish(events)
        assert charges(site) == expected
        site.stop()
        edit_settings(site, "0.25", "0.50")
        assert site.start().client().publish(events).unchanged == len(events)
        assert "would reprice 1 record, from 2 to 3 EUR" in admin(site, "history", "reprice")
        assert charges(site) == expected
        admin(site, "history", "reprice", "--yes")
        assert charges(site) == {**expected, "april": 3}
        summary = site.client().summarize()
        assert (summary.currency, summary.groups[0].sums["Charge"].value) == ("EUR", COMPLETE.charge + Decimal("13.4"))


def test_a_sources_period_is_previewed_deleted_and_published_again(site):
    client = site.client()
    events = [
        ended(1),
        ended(2, end_time=at(60_000)),
        ended(3, source="other"),
        event("JobStarted", 4, start_time=at(0)),
    ]
    client.publish(events)
    before = (list(client.records()), client.summarize(["user", "day"]))
    command = ("history", "delete", "--source", "cluster", "--until", "2026-04")
    preview = "1 record, which ended from 2026-03-10 to 2026-03-10 (4.0 core-hours), and 1 open run"
    assert preview in admin(site, *command)
    assert len(charges(site)) == 3
    admin(site, *command, "--yes")
    assert (set(charges(site)), client.summarize().groups[0].jobs, client.running_jobs()) == ({"2", "3"}, 2, [])
    assert client.publish(events).added == 1
    assert (list(client.records()), client.summarize(["user", "day"])) == before
    assert "--source" in admin(site, "history", "delete", "--yes", status=2)


def test_a_new_partner_is_not_told_of_deleted_runs_or_old_values(site):
    client = site.client()
    client.publish([ended("kept"), ended("kept", queue="long"), ended(2, source="wrong"), ended(3, source="wrong")])
    client.publish([ended(2, source="wrong", queue="long")])
    admin(site, "history", "delete", "--source", "wrong", "--yes")
    assert client.changes().changes == [Change(None, COMPLETE._replace(job_id="kept", queue="long"))]
    request = "<wsnt:GetCurrentMessage><wsnt:Topic Dialect='%s'>g:JobCompleted</wsnt:Topic></wsnt:GetCurrentMessage>"
    current = call(site.url, site.token(), request % FINAL.topic_dialect)
    assert current.xpath("//rp:NewValues//g:JobId/text()") == ["kept"]


def test_a_run_that_never_ends_can_be_closed(site):
    starts = [event("JobStarted", "lost", start_time=at(0), source=source) for source in ("a", "b")]
    site.client().publish(starts)
    assert len(admin(site, "history", "running", "--to", "json").splitlines()) == 2
    assert "give --source" in admin(site, "history", "close", "lost", status=1)
    assert "before StartTime" in admin(site, "history", "close", "lost", "--source", "a", "--end", "2020", status=1)
    admin(site, "history", "close", "lost", "--source", "a", "--end", "2026-03-10 09:30", "--status", "failed")
    admin(site, "history", "close", "lost")
    site.client().publish(starts)
    assert [(each.status, each.wall_time) for each in site.client().records()] == [("failed", 1800), ("aborted", None)]
    assert site.client().running_jobs() == []


def test_an_administrator_shares_a_source(site):
    site.client("Publisher").publish([ended(1)])
    with pytest.raises(AccessDenied, match="--source"):
        site.client().publish([ended(2)])
    assert "did you mean cluster" in admin(site, "history", "share", "clustr", "administrator", status=1)
    admin(site, "history", "share", "cluster", "administrator")
    assert site.client().publish([ended(2)]).added == 1
    assert json.loads(admin(site, "history", "sources", "--to", "json"))["Callers"] == "administrator publisher"


def test_a_forgotten_person_is_nowhere_keeps_the_totals_and_stays_forgotten(site):
    person = {"user_name": "zulmira", "grid_id": "/CN=Zulmira", "command": "/home/zulmira/run", "job_name": "zulmira-1"}
    events = [
        ended("grouped", **person, project_name="zulmira"),
        ended("pooled", **{**person, "user_name": "pool1"}),
        ended("corrected", **person),
        ended("corrected", **person, queue="long"),
        ended("deleted", **person, source="gone"),
        event("JobStarted", "open", start_time=at(0), **person),
        event("JobCurrentStatus", "open", disk=1),
        ended("bystander"),
    ]
    client = site.client()
    client.publish(events)
    admin(site, "history", "delete", "--source", "gone", "--yes")
    list(client.records(Selection(user="zulmira")))
    wait_for(lambda: "zulmira" in admin(site, "audit"))
    totals = client.summarize(["month"])

    assert "would anonymise 3 records and 1 open run" in admin(site, "forget", "zulmira")
    assert len(list(client.records(Selection(user="zulmira", job="corrected")))) == 1
    wait_for(lambda: "corrected" in admin(site, "audit"))
    admin(site, "forget", "zulmira", "--yes")
    assert client.publish(events[:4] + events[5:]).added == 0

    assert client.summarize(["month"]) == totals
    assert list(client.records(Selection(job="bystander"))) == [COMPLETE._replace(job_id="bystander")]
    assert len(client.running_jobs()) == 1
    admin(site, "database", "backup", site.folder / "backup")
    for file in (*site.folder.glob("guacs.db*"), site.folder / "backup" / "guacs.db", site.log):
        assert b"zulmira" not in file.read_bytes().lower(), file
    assert "no run has" in admin(site, "forget", "zulmira", status=1)


def test_retention_removes_old_runs_from_history_sums_and_changes(site):
    now = datetime.now(UTC).replace(microsecond=0)
    old, recent = (ended(days, start_time=None, end_time=now - timedelta(days)) for days in (31, 29))
    cursor = site.client().changes().cursor
    site.client().publish([old, recent, ended(31, start_time=None, end_time=old.record.end_time, queue="long")])
    site.stop()
    site.configure("[retention]\nhistory_days = 30")
    client = site.start().client()
    wait_for(lambda: [change.new for change in client.changes(cursor).changes] == [recent.record])
    assert (set(charges(site)), client.summarize().groups[0].jobs) == ({"29"}, 1)
