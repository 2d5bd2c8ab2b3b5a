"""The console while jobs fail, and sites stop and start again."""

import socket
from datetime import UTC, datetime

import pytest
from playwright.sync_api import expect

from guacs.protocol.events import Event
from mgmt_app.demo.local_site import toml_table, write_federation
from tests.mgmt_app.web.consoles import COOKIES, Console, federation_file
from tests.mgmt_app.web.lab import HOSTILE_NAME, run, started
from tests.mgmt_app.web.reading import column, drawn, settled, tile
from tests.support.records import ended


def failure(job_id):
    return Event.ended(run(job_id, 0, status="failed", job_name=HOSTILE_NAME))


def events(page):
    return page.get_by_role("region", name="Events")


@pytest.mark.parametrize(("may_call_back", "way"), [(True, "push"), (False, "pull point")])
def test_a_new_failure_appears_without_a_reload_and_after_a_restart(page, site, tmp_path, may_call_back, way):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        listen = f"http://127.0.0.1:{probe.getsockname()[1]}"
    token = site.add_caller("console", "--role", "Operator", *(["--notify", listen] if may_call_back else []))
    entry = toml_table("[[site]]", name="Home", url=site.url, token=token, listen=listen)
    with Console("--federation", write_federation(tmp_path / "view.toml", "View", entry)) as console:
        page.context.add_cookies([COOKIES[console.url]])
        page.goto(f"{console.url}/live")
        page.evaluate("window.sameDocument = true")
        expect(page.get_by_text(f"Home: by {way}")).to_be_visible()
        site.client().publish([failure("first"), started("going", 1)])
        expect(events(page).locator("tr", has_text="first")).to_contain_text([HOSTILE_NAME])
        events(page).get_by_role("link", name="first").focus()

        site.stop()
        expect(page.get_by_text("Home: not connected")).to_be_visible()
        site.start().client().publish([failure("second")])
        expect(events(page).locator("tr", has_text="second")).to_contain_text("failed")
        expect(page.get_by_role("region", name="Running jobs")).to_contain_text("going")
        assert column(page, "Events", "Job") == ["second", "going", "first"]
        expect(page.get_by_text("Home was cut off from")).to_contain_text("they came late")
        expect(events(page).get_by_role("link", name="first")).to_be_focused()
        assert page.evaluate("[window.sameDocument, window.ran]") == [True, None]
    expect(page.get_by_text("the console does not answer").first).to_be_visible()


def test_a_stopped_site_is_flagged_on_every_page_and_totals_say_that_they_are_partial(page, grid, site, tmp_path):
    site.client().publish([ended()])
    view = federation_file(tmp_path / "view.toml", "View", [("Lab", grid.lab, "Operator"), ("Away", site, "Operator")])
    with Console("--federation", view) as console:
        page.context.add_cookies([COOKIES[console.url]])
        page.goto(f"{console.url}/sites")
        expect(page.locator(".site .badge")).to_have_text(["up", "up"])
        site.stop()
        page.reload()
        expect(page.locator(".site .badge")).to_have_text(["up", "down"])

        page.goto(console.url)
        expect(tile(page, "Jobs")).to_have_text("≥ 123")
        for path in ("", "usage", "jobs", "jobs/compare", "jobs/idle", "jobs/requests", "hosts", "live", "alerts"):
            assert page.goto(f"{console.url}/{path}", wait_until="domcontentloaded").status == 200
            expect(page.get_by_role("alert").first).to_contain_text("Away is down")
            expect(page.get_by_role("link", name="Download CSV")).to_have_count(0)
        assert console.get("/jobs.csv").status == 503
        assert console.get("/jobs.csv?site=Lab").status == 200

        assert page.goto(f"{console.url}/?site=Away").status == 503
        expect(page.get_by_role("alert")).to_contain_text("No site gave an answer")
        expect(page.locator(".tile")).to_have_count(0)


def test_an_empty_site_says_so_and_a_history_of_long_ago_shows_at_once(page, site):
    with Console.of(site) as console:
        page.context.add_cookies([COOKIES[console.url]])
        for path in ("", "usage", "jobs", "jobs/compare", "jobs/idle", "jobs/requests", "hosts", "live", "alerts"):
            assert page.goto(f"{console.url}/{path}").status == 200
            expect(settled(page).locator(".empty").first).to_be_visible()

        ends = [datetime(2005, month, 20, 7, tzinfo=UTC) for month in (9, 11, 11, 12)]
        site.client().publish([ended(number, start_time=None, end_time=end) for number, end in enumerate(ends)])
        page.goto(console.url)
        assert [each for each in drawn(page, "Core-hours by day")["virology"] if each] == [4, 8, 4]
        assert drawn(page, "Jobs by hour of day")["Jobs"][7] == 4
        page.goto(f"{console.url}/jobs")
        page.get_by_role("link", name="30 days").click()
        page.wait_for_url("**/jobs?since=2005-11-21&until=2005-12-21")
        assert column(page, "Jobs", "Job") == ["3"]
        page.goto(f"{console.url}/hosts")
        assert drawn(page, "Hosts that ran jobs") == {"University A": [2]}

        site.client().publish([ended("later", start_time=None, end_time=datetime(2008, 1, 1, 7, tzinfo=UTC))])
        page.goto(f"{console.url}/usage?by=year")
        assert drawn(page, "Core-hours by year") == {"Core-hours": [16, None, None, 4]}
