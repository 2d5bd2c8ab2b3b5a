"""A finding covers the whole selection, or says what it covers."""

import re
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from guacs.protocol.monitoring import Monitoring
from guacs.protocol.selection import Selection
from mgmt_app.web.pages.job import _correlated
from mgmt_app.web.routes import ROUTES
from tests.mgmt_app.web.consoles import COOKIES, Console
from tests.mgmt_app.web.reading import column, drawn, rows, settled, tile
from tests.support.cluster import at, job, steady
from tests.support.needs import shared
from tests.support.site import Site, guacs

GIB = 1 << 30
EIGHT = [f"w{number}" for number in range(8)]


def history():
    """The 600 runs of `sweep` are the latest, and hide the others from whoever reads only those."""
    held = {"processors": 1, "source": "old"}
    yield from (job(f"idle{n}", -9000 - 60 * n, -8000, "n0", cpu_time=0, **held) for n in range(70))
    yield job("slow", -9000, -7000, "slow-host", job_name="sweep")
    yield job("123.head", -900, -800, "node7", "bob")
    yield job("1234.head", -900, -700, "Node7.example.org", "bob")
    yield from (job(f"77_{task}", -900, -600, None, "bob") for task in range(2))
    yield job("55.head", -900, None, None, "bob")
    yield job("eight", 0, 600, " ".join(EIGHT), "carol", processors=8)
    # Its CpuTime misses the processes on other nodes, which its samples have.
    yield job("mpi", 0, 600, "m1", "carol", processors=1, cpu_time=0)
    killed = {"status": "failed", "end_reason": "memory", "submit_time": at(-9000), "requested_memory": 16 * GIB}
    yield job("killed", 0, 600, None, "carol", resident_memory=GIB, **killed)
    yield from (job(f"s{n}", 1000, 1100, f"n{n % 60}", job_name="sweep", cpu_time=100, **held) for n in range(600))


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Site(tmp_path_factory.mktemp("findings") / "site") as site, Console.of(site) as console:
        client = site.client()
        client.publish(history())
        samples = [each for n in EIGHT for each in steady(n, "job_cpu", int(n != "w7"), 0, 600, job_id="eight")]
        samples += steady("m1", "job_cpu", 1, 0, 600, job_id="mpi") + steady("node7", "cpu", 50, 0, 600)
        Monitoring(client).add_samples(samples)
        yield SimpleNamespace(url=console.url, get=console.get, client=client)


def test_idle_jobs_are_found_behind_any_number_of_later_ones_and_samples_have_the_last_word(page, cluster):
    page.goto(f"{cluster.url}/jobs/idle?source=old")
    expect(tile(page, "Idle jobs")).to_have_text("70")
    assert float(tile(page, "Idle core-hours").inner_text()) == pytest.approx(70 * (1000 + 30 * 69) / 3600, abs=0.1)
    expect(page.locator("#groups")).to_contain_text(
        "all 670 finished jobs. Samples were read for the latest 500 of 670 finished jobs."
    )
    listed = column(page, "Idle allocations", "Job")
    page.get_by_role("link", name="Next").click()
    page.wait_for_url("**page=2#groups")
    assert listed + column(page, "Idle allocations", "Job") == [f"idle{n}" for n in range(69, -1, -1)]

    page.goto(f"{cluster.url}/jobs/idle?user=carol")
    expect(page.locator("#groups")).to_contain_text("None found")
    assert column(page, "Unbalanced nodes", "Job") == ["eight"]


def test_a_comparison_has_every_run_and_every_host_with_the_slowest_first(page, cluster):
    page.goto(f"{cluster.url}/jobs/compare?name=sweep")
    expect(tile(page, "Runs compared")).to_have_text("601")
    expect(page.locator("figcaption")).to_contain_text("The latest 500 runs")
    first = rows(page, "Runs by host")
    assert [(row["Host"], row["Runs"]) for row in first[:2]] == [("slow-host", "1"), ("n0", "10")]
    page.get_by_role("link", name="Next").click()
    page.wait_for_url("**page=2#groups")
    assert len({row["Host"] for row in first + rows(page, "Runs by host")}) == 61


def test_a_job_says_first_why_it_failed_and_one_idle_node_of_eight_unbalances_it(page, cluster):
    page.goto(f"{cluster.url}/job?id=killed")
    expect(page.locator("h2", has_text="Why")).to_have_text("Why it failed")
    ending, memory, *_ = page.locator(".findings p").all_inner_texts()
    assert ending.startswith("It ran out of memory") and memory.endswith("Ask for more.")
    page.goto(f"{cluster.url}/job?id=eight")
    expect(page.locator(".findings")).to_contain_text("Its nodes were unbalanced")


def test_a_node_is_one_host_under_its_short_and_its_full_name(page, cluster):
    page.goto(f"{cluster.url}/hosts?until={at(0).isoformat().replace('+00:00', 'Z')}&user=bob")
    assert [(row["Host"], row["Jobs"]) for row in rows(page, "Hosts")] == [("Node7.example.org", "2")]
    assert set(drawn(page, "Hosts that ran jobs")["University A"]) == {1}
    page.goto(f"{cluster.url}/hosts?sort=name")
    expect(page.locator("#groups h2")).to_have_text("71 hosts")
    assert rows(page, "Hosts")[0]["Agent heard"].endswith("ago")
    page.goto(f"{cluster.url}/host?name=node7")
    assert column(page, "Jobs", "Job") == ["1234.head", "123.head"]


def test_a_job_is_found_by_its_number(cluster):
    def listed(typed):
        return re.findall(r'href="/job\?[^"]*">([^<]*)<', cluster.get(f"/jobs?job={typed}").data.decode())

    assert [listed(typed) for typed in ("123", "77", "55", "12")] == [["123.head"], ["77_1", "77_0"], ["55.head"], []]
    assert b"<h1>Job 123.head</h1>" in cluster.get("/job?id=123").data
    assert b"begins the ids of several jobs" in cluster.get("/job?id=77").data
    assert cluster.get("/jobs.csv?job=123").data.count(b".head") == 1


def test_no_row_repeats_or_is_skipped_while_jobs_arrive(page, site):
    client = site.client()
    client.publish(job(f"a{n:03}", 0, 100 + n // 120) for n in range(160))
    with Console.of(site) as console:
        page.context.add_cookies([COOKIES[console.url]])
        page.goto(f"{console.url}/jobs")
        seen = column(page, "Jobs", "Job")
        for number in (2, 3, 4):
            client.publish([job(f"newer{number}", 0, 200), job(f"same-second{number}", 0, 100)])
            page.get_by_role("link", name="Next").click()
            page.wait_for_url(f"**page={number}&after=*")
            seen += column(page, "Jobs", "Job")
    assert seen == [f"a{n:03}" for n in range(159, -1, -1)]


def test_every_page_works_on_a_real_log_whose_idle_jobs_are_all_found(page, site):
    log = shared("logs/pbs/gratia-unl-torque-20110908")
    guacs("publish", "pbs", log, "--timezone", "UTC", "--no-notify", env=site.environment())
    [run] = site.client().records(limit=1)
    subjects = {"/job": f"?id={run.job_id.partition('.')[0]}", "/host": f"?name={run.exec_host.split()[0]}"}
    subjects |= {"/project": f"?name={run.project_name}", "/unit": "?name=Science", "/statement": "?month=2011-09"}
    with Console.of(site) as console:
        page.context.add_cookies([COOKIES[console.url]])
        for route in (route for route in ROUTES if route.is_whole):
            assert page.goto(console.url + route.path + subjects.get(route.path, "")).status == 200, route.path
            expect(settled(page).get_by_role("alert")).to_have_count(0)
        page.goto(f"{console.url}/jobs/idle")
        expect(tile(page, "Idle jobs")).to_have_text("397")
    assert len(guacs("analyze", "--idle", "--to", "json", env=site.environment()).stdout.splitlines()) == 397


def test_a_job_with_more_points_than_one_reply_takes_gets_coarser_charts(cluster, monkeypatch):
    asked, correlate = [], Monitoring.correlate

    def with_a_limit(monitoring, filters):
        asked.append(filters.points)
        if filters.points > 20:
            list(cluster.client.records(largest="CoreHours"))  # which the service refuses as past a limit
        return correlate(monitoring, filters)

    monkeypatch.setattr(Monitoring, "correlate", with_a_limit)
    [found] = _correlated(SimpleNamespace(client=cluster.client), Selection(job="eight"), running=False)
    assert (asked, len(found.nodes)) == ([200, 20], 8)
