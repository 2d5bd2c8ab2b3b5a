"""Every page, in a real browser, against real services."""

import csv
import io
import json
import re
from collections import Counter
from datetime import datetime
from urllib.parse import urlencode
from zoneinfo import ZoneInfo

import pytest
from playwright.sync_api import expect

from guacs.protocol.record import FIELDS
from tests.mgmt_app.web.consoles import LOGS
from tests.mgmt_app.web.lab import HOSTILE_HOST, HOSTILE_NAME, HOSTILE_PROJECT, HOSTILE_USER, KINETICS_RUNS
from tests.mgmt_app.web.reading import column, drawn, rows, settled, tile
from tests.support.site import guacs

# Each page of the view `lab`, and the users' text that it must show
PAGES = {
    "/": "<i>U</i>",
    "/usage": HOSTILE_USER,
    "/usage?by=size&split=queue&show=WaitP50&site=Lab": HOSTILE_NAME,
    "/projects": HOSTILE_PROJECT,
    f"/project?{urlencode({'name': HOSTILE_PROJECT})}": HOSTILE_USER,
    "/report": HOSTILE_PROJECT,
    "/jobs": HOSTILE_NAME,
    f"/jobs/compare?{urlencode({'name': HOSTILE_NAME})}": HOSTILE_NAME,
    "/jobs/compare": HOSTILE_NAME,
    "/jobs/idle": HOSTILE_NAME,
    "/jobs/requests": "<i>U</i>",
    f"/job?{urlencode({'id': HOSTILE_NAME})}": HOSTILE_PROJECT,
    "/job?id=wide": HOSTILE_NAME,
    "/hosts": HOSTILE_HOST,
    f"/host?{urlencode({'name': HOSTILE_HOST})}": HOSTILE_HOST,
    "/live": HOSTILE_NAME,
    "/alerts": HOSTILE_HOST,
    "/sites": HOSTILE_NAME,
}
# Those that are not drawn, or that no scrolling of their table brings into view
UNREACHABLE_CELLS = """() => [...document.querySelectorAll("main thead th")].filter((cell) => {
    if (cell.closest("details:not([open])")) return false;
    cell.scrollIntoView({ inline: "end" });
    const { width, right } = cell.getBoundingClientRect();
    return !width || right > innerWidth;
}).map((cell) => cell.textContent)"""


def logged(name):
    lines = guacs("convert", name, LOGS / name, "--timezone", "America/Sao_Paulo", "--to", "json").stdout
    return [json.loads(line) for line in lines.splitlines()]


def figure(text):
    return float(re.sub(r"[^\d.]", "", text))


def test_the_overviews_totals_equal_the_logs(page, grid):
    logs = {"University": logged("globus"), "Company": logged("ourgrid")}
    page.goto(f"{grid.url}/?view=logs")

    # The captures' own notes: 15 accepted requests, and 20 replicas that ended.
    expect(tile(page, "Jobs")).to_have_text("35")
    failed = sum(job["Status"] == "failed" for jobs in logs.values() for job in jobs)
    expect(tile(page, "Failure rate")).to_have_text(f"{failed / 35:.1%}")
    by_site = {row["Site"]: row for row in rows(page, "Usage by site")}
    for (site, jobs), currency in zip(logs.items(), ("BRL", "USD"), strict=True):
        row = by_site[site]
        core_seconds = sum(job.get("WallTime", 0) * job.get("Processors", 0) for job in jobs)
        assert (row["Site"], row["Jobs"]) == (site, str(len(jobs)))
        assert figure(row["Core-hours"]) == pytest.approx(core_seconds / 3600, rel=0.05)
        assert (figure(row["Charge"]), row["Charge"][-3:]) == (pytest.approx(core_seconds, abs=0.01), currency)
        ends = [datetime.fromisoformat(job["EndTime"]).astimezone(ZoneInfo("America/Sao_Paulo")) for job in jobs]
        by_hour = Counter(end.hour for end in ends)
        assert drawn(page, "Jobs by hour of day")[site] == [by_hour.get(hour) for hour in range(24)]
    expect(tile(page, "Charge")).to_have_text(re.compile("BRL.*USD"))


@pytest.mark.parametrize("path", PAGES)
def test_a_page_shows_users_text_as_text_and_fits_a_narrow_screen(page, grid, path):
    page.set_viewport_size({"width": 360, "height": 740})
    assert page.goto(grid.url + path).status == 200

    expect(settled(page).locator("main")).to_contain_text(PAGES[path])
    assert page.evaluate("window.ran") is None
    expect(page.locator("main script, main img, main i:not([class]), .chart a")).to_have_count(0)
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert page.evaluate(UNREACHABLE_CELLS) == []
    expect(page.locator("figure:has(.chart):not(:has(tbody tr))")).to_have_count(0)


def test_a_chart_draws_markup_in_a_label_as_it_was_typed(page, grid):
    page.goto(grid.url)
    assert {HOSTILE_PROJECT, "<i>U</i>"} <= set(settled(page).locator(".node-label").all_text_contents())
    assert "<i>U</i>" in page.locator(".legendtext").all_text_contents()


def test_usage_is_grouped_sorted_and_leads_to_its_jobs(page, grid):
    page.goto(f"{grid.url}/usage?site=Lab&sort=jobs")
    [bob] = [row for row in rows(page, "Usage by user") if row["User"] == "bob"]
    # 24 runs of 10 minutes that used 3 of their 4 cores, and one idle hour on 16
    assert (bob["Jobs"], bob["Core-hours"], bob["Mean wait"], bob["CPU efficiency"]) == ("25", "32", "2 min", "37.5%")
    assert column(page, "Usage by user", "Jobs") == ["25", "25", "24", "24", "24", "1", "123"]

    page.get_by_label("Group by").select_option("Queue")
    page.get_by_role("button", name="Show").click()
    page.get_by_role("link", name=HOSTILE_NAME).click()
    expect(page.locator("h1")).to_have_text("Jobs")
    expect(page.get_by_label("Queue", exact=True)).to_have_value(HOSTILE_NAME)
    assert column(page, "Jobs", "User") == [HOSTILE_USER]


def test_jobs_are_filtered_paged_and_downloaded(page, grid):
    page.goto(f"{grid.url}/jobs")
    page.get_by_label("Site").select_option("Lab")
    page.get_by_label("XPath").fill("g:JobName = 'kinetics' and g:Status != 'failed'")
    page.get_by_role("button", name="Apply").click()
    page.wait_for_url("**/jobs?site=Lab&where=*")
    wanted = [str(number) for number in range(KINETICS_RUNS) if number % 4 != 3]
    assert column(page, "Jobs", "Job") == wanted[:50]

    page.get_by_role("link", name="Next").click()
    page.wait_for_url("**page=2&after=*")
    assert column(page, "Jobs", "Job") == wanted[50:]
    expect(page.get_by_role("link", name="Next")).to_have_count(0)

    with page.expect_download() as download:
        page.get_by_role("link", name="Download CSV").click()
    assert download.value.suggested_filename == "jobs.csv"
    saved = list(csv.DictReader(io.StringIO(download.value.path().read_text())))
    assert [(row["Site"], row["JobId"]) for row in saved] == [("Lab", job_id) for job_id in reversed(wanted)]


def test_filters_stay_from_page_to_page_and_from_view_to_view(page, grid):
    page.goto(f"{grid.url}/jobs?site=Lab&user=bob&since=2020-01-01")
    page.get_by_role("link", name="sleeper").click()
    for name in ("Live", "Alerts", "Sites", "Hosts"):
        page.get_by_role("navigation", name="Pages").get_by_role("link", name=name).click()
        expect(page.locator("h1")).to_have_text(name)
        assert page.url.endswith("?site=Lab&since=2020-01-01&user=bob")
    page.get_by_role("navigation", name="Seen as").get_by_text("Logs").click()
    page.wait_for_url("**/hosts?view=logs&since=2020-01-01&user=bob")


def test_a_bad_xpath_is_explained_and_stays_in_the_form(page, grid):
    assert page.goto(f"{grid.url}/jobs?site=Lab&where=g:Staus='failed'").status == 400
    expect(page.get_by_role("alert")).to_have_text(re.compile(r"^\s*The XPath \(where=\) is wrong: .*g:Status\?\s*$"))
    expect(page.get_by_label("XPath")).to_have_value("g:Staus='failed'")


def test_runs_of_one_application_are_compared(page, grid):
    page.goto(f"{grid.url}/jobs/compare?site=Lab")
    page.get_by_role("link", name="kinetics").click()
    expect(tile(page, "Failure rate")).to_have_text("25.0%")
    assert {name: len(times) for name, times in drawn(page, "Run times").items()} == {"completed": 90, "failed": 30}
    by_host = {row["Host"]: (row["Failure rate"], row["Median"]) for row in rows(page, "Runs by host")}
    assert (by_host["node2"], by_host["node3"]) == (("0.0%", "10 min"), ("100.0%", "\N{EN DASH}"))


def test_an_unbalanced_job_leads_to_an_execution_and_to_one_node(page, grid):
    page.goto(f"{grid.url}/jobs/idle?site=Lab")
    assert column(page, "Idle allocations", "Job") == ["sleeper", HOSTILE_NAME]
    page.get_by_role("region", name="Unbalanced nodes").get_by_role("link", name="wide").click()
    expect(page.locator(".findings")).to_contain_text("Its nodes were unbalanced")
    assert column(page, "Nodes", "Mean CPU") == ["2 cores", "0.2 cores", "2.2 cores in total"]
    executions = {row["Execution"]: (row["Nodes"], row["Mean CPU"]) for row in rows(page, "Executions")}
    assert executions == {"mesh": ("2", "1.2 cores in total"), "solve": ("2", "3.2 cores in total")}

    page.get_by_role("link", name="solve").click()
    expect(page.get_by_role("heading", name="Nodes during execution solve")).to_be_visible()
    assert set(drawn(page, "Cores kept busy")["This job"]) == {3}
    page.locator("#nodes").get_by_role("link", name="node2").click()
    page.wait_for_url("**node=node2#nodes")
    assert set(drawn(page, "Cores kept busy")["This job"]) == {0.2}


def test_a_user_who_asks_for_too_much_time_gets_a_suggestion(page, grid):
    page.goto(f"{grid.url}/jobs/requests")
    [carol] = [row for row in rows(page, "Requests far above need") if row["User"] == "carol"]
    assert (carol["Requested"], carol["Longest run"], carol["Suggested request"]) == ("2 h", "10 min", "15 min")


def test_hosts_count_those_that_only_report_and_chart_their_capacity(page, grid):
    page.goto(f"{grid.url}/hosts?site=Lab&step=month")
    hosts = {row["Host"]: row for row in rows(page, "Hosts")}
    assert set(hosts) == {"node0", "node1", "node2", "node3", HOSTILE_HOST, "spare"}
    assert (hosts["node3"]["Busy hours"], hosts["node3"]["Failure rate"]) == ("5", "100.0%")
    assert max(drawn(page, "Hosts that ran jobs")["Lab"]) >= 4 and max(drawn(page, "agent reported")["Lab"]) == 3
    assert hosts["spare"]["Jobs"] == "0"

    page.get_by_role("link", name="node1", exact=True).click()
    expect(page.locator("h1")).to_have_text("Host node1")
    for title in ("Capacity: cores", "Capacity: memory"):
        lines = {name: set(values) for name, values in drawn(page, title).items()}
        assert lines == {"Configured": {8, None}, "Free": {5, None}, "Granted": {4, None}}, "a gap breaks each line"


def test_running_jobs_show_when_they_should_end(page, grid):
    page.goto(f"{grid.url}/live?site=Lab")
    ends = {row["Job"]: row["Expected end"] for row in rows(settled(page), "Running jobs")}
    assert ends["stuck"] == "overdue" and re.fullmatch(r"in \d.*", ends["fresh"])


def test_alerts_show_their_evidence_and_quotas_their_use(page, grid):
    page.goto(grid.url)
    page.get_by_role("link", name="more alerts").click()
    expect(page.get_by_role("link", name=re.compile('"stuck" .* far longer'))).to_be_visible()
    [quota] = rows(settled(page), "Quotas")
    assert (quota["Used"], quota["Limit"], quota["State"]) == ("124", "125 jobs", "nearly spent")
    page.get_by_role("link", name=re.compile('"node3" .* fails far more')).click()
    expect(page.locator(".notice")).to_contain_text("runs have failed")


def test_another_view_says_what_is_withheld_from_it(page, grid):
    page.goto(f"{grid.url}/usage")
    page.get_by_role("navigation", name="Seen as").get_by_text("Partner").click()
    expect(page.locator("#groups")).to_contain_text("Lab withholds WallTime")
    assert "≥" in column(page, "Usage by user", "Core-hours")[-1]

    page.get_by_role("link", name="Sites").click()
    expect(page.locator("h1")).to_have_text("Sites")
    assert Counter(column(page, "Fields disclosed", "Lab")) == {"shown": 9, "withheld": len(FIELDS) - 9}
    assert [(row["Source"], row["Jobs"]) for row in rows(page, "Sources at Company")] == [("ourgrid", "20")]

    page.goto(f"{grid.url}/job?view=partner&site=Lab&id=wide")
    expect(page.locator("#missing")).to_contain_text("Lab withholds its nodes' samples")
    assert "node1" not in page.content()


def test_the_keyboard_alone_filters_jobs_and_opens_one(page, grid):
    def tab_to(text):
        for _ in range(60):
            page.keyboard.press("Tab")
            if page.evaluate("(document.activeElement.labels?.[0] ?? document.activeElement).innerText") == text:
                assert page.evaluate("getComputedStyle(document.activeElement).outlineStyle") != "none"
                return
        pytest.fail(f"Tab never reaches {text}")

    page.goto(f"{grid.url}/sites")
    tab_to("Jobs")
    page.keyboard.press("Enter")
    page.wait_for_url("**/jobs")
    tab_to("Skip to the content")
    page.keyboard.press("Enter")
    tab_to("Job name")
    page.keyboard.type("weather\n")
    page.wait_for_url("**/jobs?name=weather")
    tab_to("wide")
    page.keyboard.press("Enter")
    page.wait_for_url("**/job?*")
    settled(page)
    tab_to("Show as a table")
    page.keyboard.press("Enter")
    expect(page.get_by_role("region", name="Cores kept busy")).to_be_visible()


def test_on_a_phone_only_the_filters_that_are_set_show_until_the_others_are_asked_for(page, grid):
    page.set_viewport_size({"width": 360, "height": 740})
    page.goto(f"{grid.url}/jobs?user=bob")
    expect(page.locator(".filters label:visible")).to_have_text(["User"])
    page.get_by_role("button", name="More filters").click()
    page.get_by_label("Job name").fill("editor")
    page.keyboard.press("Enter")
    page.wait_for_url("**/jobs?user=bob&name=editor")
