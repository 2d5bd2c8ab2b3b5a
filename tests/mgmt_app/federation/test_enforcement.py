"""`guacs quota check` and `guacs quota sync` with the bank's grants and running jobs."""

from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest

from mgmt_app.enforcement.limits_file import read_lines
from mgmt_app.federation.sites import Federation
from mgmt_app.quotas import quota_statuses
from tests.support.records import NOON, ended, event
from tests.support.site import guacs

SINCE = "since = 2000-01-01"


def grant(site, project, *amount, until="3000"):
    guacs("bank", "grant", project, *amount, "--since", "2000", "--until", until, "--site", site.folder)


def check(site, project, *options, status, token=None):
    at_site = ("--url", site.url, "--token", token or site.token("Operator"))
    return guacs("quota", "check", *at_site, "--project", project, *options, status=status).stdout


@pytest.fixture(scope="module")
def a(start_site):
    """Each project has used 4 core-hours and 1 GPU-hour. A job of `busy` has used 2 more, and may use another 18."""
    site, began = start_site("A", "EUR"), datetime.now(UTC) - timedelta(hours=1)
    site.client().publish(ended(name, project_name=name) for name in ("busy", "spent", "gpu", "money", "old", "credit"))
    running = {"start_time": began, "processors": 2, "requested_time": 36_000.0}
    site.client().publish([event("JobStarted", "open", project_name="busy", user_name="bob", **running)])
    grant(site, "busy", "--core-hours", 30)
    return site


def test_running_jobs_and_all_tasks_count_against_a_grant(a):
    assert "6 left" in check(a, "busy", "--core-hours", 5.9, status=0)
    assert "this job asks for 7" in check(a, "busy", "--core-hours", 1, "--tasks", 7, status=1)
    assert check(a, "ungranted", status=0) == "No quota applies.\n"


def test_a_new_grant_does_not_pay_an_overdraft(a):
    grant(a, "spent", "--core-hours", 1, until="2999")
    assert "Over quota" in check(a, "spent", status=1)
    guacs("bank", "grant", "spent", "--core-hours", 2, "--since", "2026-04", "--until", 3000, "--site", a.folder)
    assert "2 left" in check(a, "spent", "--core-hours", 2, status=0)


def test_spent_gpu_hours_stop_all_but_a_job_with_no_gpu_and_spent_money_stops_all_until_a_refund(a):
    grant(a, "gpu", "--gpu-hours", 1)
    grant(a, "money", "--money", 12)
    check(a, "gpu", status=1)
    check(a, "gpu", "--gpu-hours", 0, status=0)
    assert "12.35 of the 12 EUR" in check(a, "money", "--gpu-hours", 0, status=1)
    guacs("bank", "refund", "money", "--reason", "a bad node", "--site", a.folder)
    check(a, "money", status=0)


def test_a_project_is_not_set_free_by_the_end_of_its_last_grant(a):
    grant(a, "old", "--core-hours", 100, until="2001")
    assert "ended at 2001-01-01" in check(a, "old", status=1)
    assert '"old" ended at 2001-01-01' in guacs("balance", env=a.environment()).stderr
    grant(a, "old", "--gpu-hours", 100)
    check(a, "old", status=0)


def test_grants_that_are_withheld_never_count_as_room(a):
    guacs("project", "set", "busy", "--lead", "alice", "--site", a.folder)
    guacs("project", "set", "theirs", "--lead", "bob", "--site", a.folder)
    grant(a, "theirs", "--core-hours", 1, until="2001")
    lead = a.add_caller("lead", "--role", "Lead", "--user", "alice")
    check(a, "busy", token=lead, status=0)
    assert "may withhold" in check(a, "theirs", token=lead, status=1)
    assert a.client(token=lead).balances_and_lapsed()[1] == {}
    assert "no balances" in check(a, "busy", token=a.token("University"), status=1)


def test_a_quota_counts_what_its_holders_running_jobs_may_use_in_its_period(a, federation_file):
    soon = (datetime.now(UTC) + timedelta(hours=2)).isoformat(timespec="seconds")
    holders = ['project = "busy"', 'user = "bob"', 'user = "alice"', f'user = "bob"\nuntil = {soon}']
    path = federation_file(
        (a, "Operator"), more="".join(f"[[quota]]\n{h}\ncore_hours = 25\n{SINCE}\n" for h in holders)
    )
    with Federation.from_file(path) as federation:
        assert [float(each.reserved) for each in quota_statuses(federation)] == pytest.approx([18, 18, 0, 4], abs=0.5)
    said = guacs("quota", "check", "--federation", path, "--project", "busy", "--core-hours", 2, status=1).stdout
    assert [line.split(":")[0] for line in said.splitlines()] == ["Over quota", "Within quota"]


@pytest.mark.parametrize("limit", ["core_hours = 5", "cpu_hours = 5", 'charge = 5\ncurrency = "EUR"'])
def test_a_row_that_only_gives_money_back_locks_no_quota(a, federation_file, limit):
    credit = {"project_name": "credit", "end_time": NOON, "status": "completed", "charge": Decimal(-10)}
    a.client().publish([event("JobCompleted", "credit-1", **credit)])
    path = federation_file((a, "Operator"), more=f'[[quota]]\nproject = "credit"\n{limit}\n{SINCE}')
    guacs("quota", "check", "--federation", path, "--project", "credit")


def test_limits_keep_their_figures_and_age_while_a_site_is_away(a, stopped_site, federation_file, tmp_path):
    def sync(site, status, name="limits"):
        quotas = f'[[quota]]\nuser = "root"\njobs = 5\n{SINCE}\n[[quota]]\nuser = "root"\njobs = 0\nuntil = 2001-01-01'
        guacs("quota", "sync", tmp_path / name, "--federation", federation_file(site, more=quotas), status=status)
        return read_lines(tmp_path / name)

    known = sync((a, "Operator"), 0)
    assert [(line.uid, line.room) for line in known if line.uid] == [("0", "5")]
    assert [round(float(line.room)) for line in known if line.project == "busy"] == [6]
    assert sync(stopped_site, 1) == known
    never_known = sync(stopped_site, 1, "new")
    assert [(line.uid, line.project, line.checked) for line in never_known] == [("", "", "0"), ("0", "", "0")]


def test_sync_overwrites_no_other_file(a, tmp_path):
    (path := tmp_path / "job_submit.lua").write_text("-- mine\n")
    assert "not a file of limits" in guacs("quota", "sync", path, env=a.environment(), status=1).stderr
    assert path.read_text() == "-- mine\n"
