"""`guacs report` on two real sites, with figures that can be worked out by hand."""

import json
from datetime import UTC, datetime, timedelta

import lxml.html
import pytest

from guacs.protocol.selection import Selection
from mgmt_app.alerts.alert import Kind
from mgmt_app.alerts.monitor import Monitor
from mgmt_app.federation.answers import Cause
from mgmt_app.federation.sites import Federation
from mgmt_app.quotas import quota_statuses
from tests.support.records import ended, event
from tests.support.site import guacs

TWO_DAYS = Selection(since=datetime(2026, 3, 31, tzinfo=UTC), until=datetime(2026, 4, 2, tzinfo=UTC))


def run(number, start, hours, user, cores, wait=0, **fields):
    start, seconds = datetime.fromisoformat(f"2026-{start}+00:00"), hours * 3600.0
    times = {"start_time": start, "end_time": start + timedelta(hours=hours), "wall_time": seconds, "cpu_time": seconds}
    waits = dict.fromkeys(["submit_time", "eligible_time"], start - timedelta(seconds=wait))
    return ended(number, user_name=user, processors=cores, **{"grid_id": None, **times, **waits, **fields})


@pytest.fixture(scope="module")
def a(start_site):
    site = start_site("A", "EUR")
    guacs("cluster", "set", "alpha", "--cores", "10", "--site", site.folder)
    site.client().publish(
        [
            run(1, "03-31T18:00", 12, "alice", 4, wait=10, grid_id="/CN=Alice"),
            run(2, "04-01T00:00", 6, "bob", 1, wait=20, queue="long"),
            run(3, "04-01T00:00", 3, "carol", 2, wait=90, queue="gpu", project_name="optics"),
        ]
    )
    return site


@pytest.fixture(scope="module")
def b(start_site):
    site = start_site("B", "EUR")
    guacs("cluster", "set", "alpha", "--cores", "30", "--site", site.folder)
    site.client().publish([run(1, "04-01T06:00", 6, "grid7", 10, wait=1000, grid_id="/CN=Alice")])
    return site


@pytest.fixture
def both(a, b, federation_file):
    return federation_file((a, "Operator"), (b, "Operator"))


def report(site, options, *more):
    where = ("--federation", site) if not hasattr(site, "url") else ("--url", site.url, "--token", site.token())
    result = guacs("report", "--to", "json", *options.split(), *more, *where)
    assert not result.stderr
    return [json.loads(line) for line in result.stdout.splitlines()]


def test_usage_counts_when_it_ran_or_else_at_its_end(a):
    assert report(a, "--by month --show Jobs,CoreHours") == [
        {"month": "2026-03", "Jobs": 0, "CoreHours": 24},
        {"month": "2026-04", "Jobs": 3, "CoreHours": 36},
    ]
    assert report(a, "--by month --show CoreHours --count-at end") == [{"month": "2026-04", "CoreHours": 60}]


def test_the_total_under_the_top_is_of_everything(a):
    assert report(a, "--by user --show CoreHours,WaitP50,Users --sort WaitMean --top 1 --total") == [
        {"UserName": "carol", "CoreHours": 6, "WaitP50": 90, "Users": 1},
        {"UserName": "Total", "CoreHours": 60, "WaitP50": 20, "Users": 3},
    ]


def test_repeated_filters_mean_any_and_classes_keep_their_order(a):
    where = ("--where", "g:Processors = 1", "--where", "g:Processors = 4")
    rows = report(a, "--by length --show Jobs --queue long --queue gpu --queue short --cluster alpha", *where)
    assert rows == [{"length": "6-24 h", "Jobs": 2}]
    assert [row["weekday"] for row in report(a, "--by weekday")] == ["Tuesday", "Wednesday"]


@pytest.mark.parametrize(
    ("option", "value", "advice"),
    [("--show", "Utilisaton", "Utilisation?"), ("--sort", "WaitP95", "did you mean WaitP"), ("--user", "", "empty")],
)
def test_a_wrong_word_is_refused(option, value, advice):
    assert advice in guacs("report", option, value, "--url", "http://127.0.0.1:1/guacs", status=2).stderr


def test_people_count_once_ratios_come_from_their_parts_and_percentiles_by_site(both):
    assert report(both, "--show Users,Projects,WaitMean,CpuEfficiency,WaitP50") == [
        {"Users": 3, "Projects": 2, "WaitMean": pytest.approx(280, abs=0.01), "CpuEfficiency": 0.225}
        | {"WaitP50 (A)": 20, "WaitP50 (B)": 1000}
    ]
    assert report(both, "--by site --show Users,WaitP50 --total") == [
        {"site": "A", "Users": 3, "WaitP50": 20},
        {"site": "B", "Users": 1, "WaitP50": 1000},
        {"site": "Total", "Users": 3},
    ]


def test_utilisation_is_over_every_sites_cores_or_else_absent(both):
    with Federation.from_file(both) as federation:
        by_project, by_day = (federation.summarize([key], TWO_DAYS, ["Utilisation"]) for key in ("project", "day"))
    shares = {each.keys[0]: each.sums["Utilisation"].value for each in (*by_project.value.groups, *by_day.value.groups)}
    assert shares.pop("2026-03-31") is None
    assert {key: float(share) for key, share in shares.items()} == {
        "optics": 6 / (40 * 48),
        "virology": 114 / (40 * 48),
        "2026-04-01": 96 / (40 * 24),
    }
    assert float(by_day.value.overall.sums["Utilisation"].value) == 120 / (40 * 48)
    assert [(gap.site, gap.cause) for gap in by_day.gaps if gap.sums] == [("B", Cause.IDLE)]


def test_the_page_has_the_chosen_measures_and_says_that_it_is_cut(both):
    options = ("--by", "user", "--show", "CoreHours,WaitP50", "--top", "1", "--total")
    page = lxml.html.fromstring(guacs("report", "--to", "html", "--federation", both, *options).stdout)
    rows = [[cell.text_content().strip() for cell in row][:4] for row in page.find(".//table").iter("tr")]
    assert rows == [
        ["user", "Core-hours", "WaitP50 (A)", "WaitP50 (B)"],
        ["/CN=Alice", "108.0", "10.0", "1,000.0"],
        ["Total", "120.0", "20.0", "1,000.0"],
    ]
    assert "The first 1 by CoreHours, of 3." in page.text_content()


def test_a_quota_counts_the_part_of_a_run_that_ends_after_its_period(a, federation_file):
    path = federation_file((a, "Operator"), more='[[quota]]\nuser = "alice"\ncore_hours = 99\nperiod = "month"')
    with Federation.from_file(path) as federation:
        [march] = quota_statuses(federation, now=datetime(2026, 3, 31, 23, tzinfo=UTC))
    assert (march.used, march.is_certain) == (24, True)


def test_a_running_job_counts_in_a_quota_and_a_stale_one_is_an_alert(site, federation_file):
    def started(job, hours_ago):
        start = datetime.now(UTC) - timedelta(hours=hours_ago)
        return event("JobStarted", job, user_name="alice", start_time=start, processors=2, requested_time=36_000.0)

    site.client().publish([started(1, 5), started(2, 100)])
    quota = '[[quota]]\nuser = "alice"\ncore_hours = 99\nsince = 2000-01-01'
    with Federation.from_file(federation_file(("A", site.url, site.token()), more=quota)) as federation:
        [status], alerts = quota_statuses(federation), Monitor(federation).check().value
    assert 9.99 < status.used < 11
    [stale] = [alert for alert in alerts if alert.kind is Kind.STALE_JOBS]
    assert stale.subject == "cluster" and "1 open run," in stale.evidence
