"""The pages that are made of sums, against figures worked out by hand."""

import csv
import io
import json
import shlex
import socket
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from types import SimpleNamespace
from urllib.parse import urlencode

import pytest
import urllib3
from playwright.sync_api import expect

from guacs.protocol.keys import KEYS
from guacs.protocol.measures import MEASURES
from mgmt_app.demo.local_site import toml_table
from tests.mgmt_app.web.centre import ODD_QOS, SMALL_PROJECTS, TODAY, Document, fill, run
from tests.mgmt_app.web.consoles import Console, federation_file
from tests.mgmt_app.web.reading import column, drawn, settled, tile
from tests.support.release import Release
from tests.support.site import Site, guacs

APRIL = "since=2024-04&until=2024-05"
_SWF = """; UnixStartTime: 1000000000
1 0 5 3600 4 -1 -1 4 -1 -1 -1 1 1 1 1 -1 -1 -1
2 9 5 3600 4 -1 -1 4 -1 -1 -1 1 1 1 1 -1 -1 -1
3 9 5 3600 4 -1 -1 4 -1 -1 -1 2 1 1 1 -1 -1 -1
4 9 5 3600 4 -1 -1 4 -1 -1 0 3 1 1 1 -1 -1 -1
5 9 5 3600 4 -1 -1 4 -1 -1 1 3 1 1 1 -1 -1 -1
"""


@pytest.fixture(scope="module")
def centre(tmp_path_factory):
    """The views are `centre`; `open` and `closed`, with a partner that shows all or no projects; and `down`."""
    folder = tmp_path_factory.mktemp("centre")
    with ExitStack() as stack:
        home, partner, away = (Site(folder / name, name) for name in ("Centre", "Partner", "Away"))
        for site in (home, partner):
            settings = site.folder / "guacs.toml"
            settings.write_text(f'currency = "EUR"\n{settings.read_text()}')
            site.configure("[[tariffs.rates]]\nsince = 2020-01-01\ncore_hour = 0.5")
            stack.enter_context(site)
        fill(home)
        partner.client().publish([run("p1", "2024-04-05", 10, 4, "ana", "climate")])
        (folder / "trace.swf").write_text(_SWF)
        guacs("publish", "swf", folder / "trace.swf", "--state", folder / "state", env=partner.environment())
        away.url, own = f"http://127.0.0.1:{stack.enter_context(refusing_port())}/guacs", ("Centre", home, "Operator")
        views = {
            "centre": [own],
            "open": [own, ("Partner", partner, "Operator")],
            "closed": [own, ("Partner", partner, "Enterprise")],
            "down": [own, ("Partner", partner, "Operator"), ("Away", away, "Operator")],
        }
        files = {name: federation_file(folder / f"{name}.toml", name, sites) for name, sites in views.items()}
        console = stack.enter_context(Console(*(word for file in files.values() for word in ("--federation", file))))
        yield SimpleNamespace(
            site=home,
            partner=partner,
            files=files,
            url=console.url,
            get=console.get,
            read=lambda path: Document(console.get(path)),
        )


@contextmanager
def refusing_port():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        yield unused.getsockname()[1]


def saved(centre, path):
    response = centre.get(path)
    assert response.status == 200, response.data
    return list(csv.DictReader(io.StringIO(response.data.decode())))


def test_the_overview_sets_a_month_against_the_one_before(centre):
    april = centre.read(f"/?{APRIL}")
    assert april.tile("Core-hours") == ["1,500", "▲ 150% from 600"]
    assert april.tile("Utilisation") == ["20.8%", "▲ 12.8 points from 8.1%", "of 7,200 core-hours"]
    assert april.tile("Median wait")[:2] == ["10 min", "▼ 50% from 20 min"]
    assert april.tile("Active people") == ["3", "▲ 50% from 2"]
    assert "against 1 to 31 March 2024" in april.text
    assert april.column("Median wait by size in cores and queue", "5\N{EN DASH}8") == {"short": "", "long": "2 h"}


def test_what_a_figure_leaves_out_stands_beside_it_and_nowhere_else(centre):
    april = centre.read(f"/?{APRIL}")
    assert april.tile("Energy") == ["≥ 14 kWh", "▲ 133% from 6 kWh", "1 job not counted"]
    assert april.text.count("leaves out 1 run") == 1 and not april.root.xpath("//*[@id='missing']")


def test_there_is_no_comparison_with_a_time_before_the_records(centre):
    first = centre.read("/?since=2023&until=2023-07")
    assert first.tile("Active people") == ["2"] and "do not cover the period before" in first.text


def test_usage_is_stacked_under_the_installed_size(centre):
    by_unit = centre.read("/?since=2024&until=2025&stack=unit").table("Core-hours by day and unit")
    day = by_unit["15 Apr 2024"]
    assert (day["Science"], day["Installed"], day["Utilisation"]) == ("96", "240", "40.0%")
    assert by_unit["20 Apr 2024"]["Arts"] == "24"
    assert "No jobs match" in centre.read("/?since=2022&until=2023").text


def test_the_smaller_groups_are_drawn_as_their_exact_sum(centre):
    [june] = (
        centre.read("/usage?by=month&split=project&since=2023-06&until=2024")
        .table("Core-hours by month and project")
        .values()
    )
    assert june[f"small{SMALL_PROJECTS}"] == str(SMALL_PROJECTS)
    assert june[f"{SMALL_PROJECTS - 7} others"] == str(sum(range(SMALL_PROJECTS - 6)))


@pytest.mark.parametrize("key", [*KEYS, "site"])
def test_each_group_leads_to_just_its_jobs(centre, key):
    page = centre.read(
        f"/usage?view=open&by={key}&show=Jobs&sort=jobs&since=2024-04-12&until=2024-05&where=g:Processors>0"
    )
    [name] = page.root.xpath("//*[@id='groups']//h2/text()")
    counts = {link: int(text) for (_, text), link in page.links(name).items() if text.isdecimal() and "/jobs?" in link}
    counts = {link: count for link, count in counts.items() if str(count) in page.column(name, "Jobs").values()}
    assert counts or key in ("weekday", "hour-of-day")
    for link, count in counts.items():
        assert len(saved(centre, link.replace("/jobs", "/jobs.csv"))) == count, link


def test_a_name_with_both_quotes_leads_to_its_job(centre):
    link = centre.read("/usage?by=Qos").links("Usage by QoS")[ODD_QOS, ODD_QOS]
    assert [job["JobId"] for job in saved(centre, link.replace("/jobs", "/jobs.csv"))] == ["a2"]


@pytest.mark.slow
def test_every_measure_can_be_explored_across_sites(centre):
    shapes = ("by=month&split=host", "by=size&split=project", "by=user", "by=site&split=weekday")
    for place, measure in enumerate(MEASURES):
        view = ("open", "closed", "centre")[place % 3]
        page = centre.read(f"/usage?view={view}&{APRIL}&show={measure}&{shapes[place % 4]}")
        is_drawn = page.root.xpath("//figure | //div[contains(@class, 'heat')]")
        assert is_drawn or "Nothing to draw" in page.text, measure


def test_percentiles_are_given_site_by_site(centre):
    page = centre.read(f"/usage?view=open&{APRIL}&by=project&show=WaitP50")
    assert page.column("Usage by project", "Median wait")["climate"] == "1 h 5 min at Centre10 min at Partner"
    assert page.column("Median wait by project and site", "climate") == {"Centre": "1 h 5 min", "Partner": "10 min"}


def test_the_command_and_the_address_give_the_pages_figures(centre):
    filters = urlencode({"name": "kinetics", "unit": "Science", "where": "g:Processors > 2"})
    page = centre.read(f"/usage?by=project&show=CoreHours&{APRIL}&{filters}")
    assert page.column("Usage by project", "Core-hours") == {"climate": "800", "optics": "400", "Total": "1,200"}
    wanted = [{"ProjectName": "climate", "CoreHours": 800}, {"ProjectName": "optics", "CoreHours": 400}]

    command = shlex.split(page.root.get_element_by_id("command").text)
    printed = guacs(*command[1:], "--to", "json", env={"GUACS_TOKEN": centre.site.token("Operator")}).stdout
    assert list(map(json.loads, printed.splitlines())) == wanted
    [address] = page.root.find_class("address")
    reply = urllib3.request("GET", address.text, headers={"Authorization": f"Bearer {centre.site.token('Operator')}"})
    assert reply.json()["groups"] == wanted


def test_projects_are_lower_bounds_where_a_site_withholds_the_project(centre):
    page = centre.read(f"/usage?view=closed&by=project&{APRIL}")
    assert page.column("Usage by project", "Jobs") == {
        **{"climate": "≥ 2", "optics": "≥ 1", "corpus": "≥ 1"},
        **{"(no name)": "1", "Total": "5"},
    }
    assert page.column("Usage by project", "Charge")["climate"] == "≥ 500.00 EUR"
    [climate] = [row for row in saved(centre, f"/usage.csv?view=closed&by=project&{APRIL}") if row["Jobs"] == "2"]
    assert (climate["ProjectName"], climate["Charge"], climate["Currency"]) == ("climate", "500", "EUR")
    assert {"Jobs", "CoreHours", "Charge"} <= set(climate["LowerBounds"].split(", "))
    assert "Partner withholds ProjectName" in climate["Notes"]

    whole = saved(centre, f"/usage.csv?view=open&by=project&{APRIL}")[0]
    assert (whole["ProjectName"], whole["Jobs"], whole["LowerBounds"], whole["Notes"]) == ("climate", "3", "", "")


def test_a_log_with_no_outcomes_has_no_failure_rate(centre):
    trace = "view=open&site=Partner&until=2002"
    assert centre.read(f"/?{trace}&user=1").tile("Failure rate") == ["\N{EN DASH}", "not in the records"]
    assert centre.read(f"/?{trace}").tile("Failure rate") == ["50.0%", "≥ 1 failed", "3 jobs not counted"]
    assert saved(centre, f"/usage.csv?{trace}&user=1")[0]["Failed"] == ""


def test_a_stopped_site_is_not_counted_among_the_sites_and_the_download_explains(centre):
    page = centre.read(f"/?view=down&{APRIL}")
    assert page.tile("Jobs")[::2] == ["≥ 5", "at 2 sites of 3"]
    [menu] = page.root.xpath("//details[summary='Download CSV']")
    assert "would lack Away" in menu.text_content()
    assert [centre.get(link.get("href")).status for link in menu.iter("a")] == [200, 200]
    assert "at Centre and Partner" in centre.read("/report?view=down&year=2024").text
    printed = guacs("report", "--to", "html", "--federation", centre.files["down"], status=1).stdout
    assert "at Centre, Partner." in printed


def test_a_projects_page_has_its_members_waste_and_statements(centre):
    page = centre.read(f"/project?name=climate&{APRIL}")
    assert "Projects / Science / Earth" in page.text and "no current grant" in page.text
    assert page.column("Members", "Core-hours") == {"ana": "800", "bob": "200"}
    assert page.tile("Idle core-hours") == ["350", "CPU efficiency is 65.0%"]
    assert page.tile("Core-hours of failed jobs") == ["200", "20.0% of all"]
    assert [job["JobId"] for job in saved(centre, page.links("Members")["bob", "1"].replace("jobs", "jobs.csv"))] == [
        "a2"
    ]
    statement = centre.read("/statement?name=climate&month=2024-04").text
    assert "500.00 EUR" in statement and "Preview" not in statement


def test_a_grant_burns_down_to_its_balance_whatever_the_filters(centre):
    page = centre.read(f"/project?name=granted&{APRIL}")
    [grant] = page.table("Grants").values()
    assert (grant["Grant"], grant["Used"], grant["Left"]) == ("1,000 core-hours", "300", "700 70.0% left")
    left = page.column("Burn-down, core-hours", "Left")
    assert [left[f"{TODAY - timedelta(days=days):%F} 00:00"] for days in (10, 9, 8, 4, 2)] == (
        ["1,000", "1,000", "900", "800", "700"]
    )
    months = centre.read("/_parts/statements?name=granted").column("Statements", "Amount")
    assert sum(float(each.split()[0]) for each in months.values() if "EUR" in each) == 150


def test_a_unit_adds_up_its_projects(centre):
    page = centre.read("/unit?name=Science&since=2024")
    assert page.tile("Core-hours")[0] == "2,100"
    assert page.column("Usage by project", "Core-hours") == {"climate": "1,400", "optics": "400", "granted": "300"}
    assert page.column("Usage by project", "Grants")["granted"] == "70.0% left"
    assert "Earth1,400 core-hours, 66.7%" in page.text
    assert "Science2,100 core-hours" in centre.read("/projects?since=2024").text


def test_the_yearly_report_is_one_file(centre):
    report = centre.read("/report?year=2024")
    assert report.tile("Core-hours") == ["2,100", "▲ 99% from 1,055"]
    assert report.tile("Utilisation")[::2] == ["2.4%", "of 87,840 core-hours"]
    assert report.column("By month", "Core-hours") == {"Mar 2024": "600", "Apr 2024": "1,500"}
    assert report.column("By unit", "Charge")["Science/Earth"] == "700.00 EUR"
    assert not report.root.xpath("//script | //link | //*[@src or @href]")
    assert "The 25 largest of 46" in centre.read("/report?year=2023").text
    assert "No job ran" in centre.read("/report?year=1999").text


@pytest.mark.slow
def test_a_bar_leads_to_its_period_and_then_to_its_jobs(centre, page):
    def click_bar(title, place):
        bars = settled(page).locator("figure").filter(has_text=title).locator(".barlayer .trace").first
        bars.locator(".point").nth(place).click(force=True)

    page.goto(f"{centre.url}/?since=2024-03-02&until=2025")
    assert drawn(page, "Core-hours by day")["Installed"][:2] == [240, 240]
    click_bar("Core-hours by day", 0)
    page.wait_for_url("**/?since=2024-03-02&until=2024-03-03")
    expect(tile(page, "Core-hours")).to_have_text("96")

    page.goto(f"{centre.url}/usage?by=month&split=project&since=2024&until=2025")
    click_bar("Core-hours by month and project", 1)
    page.wait_for_url("**/jobs?*")
    assert column(page, "Jobs", "Job") == ["a2", "a1"]


@pytest.mark.slow
def test_a_lead_who_logs_in_lands_on_their_own_usage_and_projects(centre, page):
    token = centre.site.add_caller("Ana", "--role", "Researcher", "--role", "Lead", "--user", "ana")
    with Console("--url", centre.site.url, "--login") as console:
        page.goto(console.url)
        page.get_by_label("Token").fill(token)
        page.keyboard.press("Enter")
        expect(page.locator("h1")).to_have_text("My usage")
        expect(tile(page, "Core-hours")).to_have_text("1,220")
        assert column(page, "Your projects", "Core-hours") == ["1,420", "300"]
        page.get_by_role("region", name="Grants").get_by_role("link", name="granted").click()
        assert drawn(page, "Burn-down")["Left"][-1] == 700
        expect(page.get_by_role("region", name="Statements")).to_contain_text("preview")

        page.get_by_role("link", name="Overview").click()
        expect(page.locator(".pointer")).to_contain_text("the jobs that policy at Centre lets you see")
        for path in ("projects", "report?year=2024", "usage?by=project", "unit?name=Science"):
            assert "optics" not in page.goto(f"{console.url}/{path}").text()


@pytest.mark.parametrize("order", [1, -1])
def test_a_log_with_no_outcomes_neither_hides_nor_undoes_a_known_one(centre, order):
    known, unknown = {"status": "failed", "end_reason": None}, {"end_reason": "unrecorded", "exit_code": None}
    for outcome in [known, unknown][::order]:
        centre.partner.client().publish([run(f"twice{order}", "2010-01-01", 1, 1, f"u{order}", "p", **outcome)])
    page = centre.read(f"/?view=open&site=Partner&user=u{order}")
    assert page.tile("Failure rate") == ["100.0%", "1 failed"]


@pytest.mark.slow
def test_a_partner_on_the_last_release_stays_in_the_figures(centre, tmp_path):
    release = Release(tmp_path)
    release.run("init", str(tmp_path / "old"), "--name", "Old", "--timezone", "UTC")
    with Site(tmp_path / "old", exists=True, program=release.guacs) as old:
        token = release.run("caller", "add", "us", "--role", "Administrator", "--site", str(old.folder)).strip()
        old.client(token=token).publish([run("o1", "2024-04-05", 10, 4, "ana", "climate")])
        entry = toml_table("[[site]]", name="Old", url=old.url, token=token)
        view = federation_file(tmp_path / "view.toml", "View", [("Centre", centre.site, "Operator")], entry)
        with Console("--federation", view) as console:
            for path, used in (
                (f"/?{APRIL}", "1,540"),
                (f"/project?name=climate&{APRIL}", "1,040"),
                ("/report?year=2024", "2,140"),
            ):
                page = Document(console.get(path))
                assert page.tile("Core-hours")[0] == used and not page.root.xpath("//*[@role='alert']"), path
