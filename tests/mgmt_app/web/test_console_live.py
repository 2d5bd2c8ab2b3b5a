"""The page of events and running jobs, while rights change and rows come and go."""

import pytest
from playwright.sync_api import expect

from guacs.protocol.events import Event
from tests.mgmt_app.web.consoles import COOKIES, Console
from tests.mgmt_app.web.lab import run, started
from tests.mgmt_app.web.reading import column, settled
from tests.support.site import guacs


@pytest.fixture
def console(page, site):
    token = site.add_caller("console", "--role", "Operator", "--user", "bob")
    with Console("--url", site.url, f"--token={token}") as running:
        page.context.add_cookies([COOKIES[running.url]])
        page.goto(f"{running.url}/live")
        expect(page.get_by_text("by pull point")).to_be_visible()
        yield running


def publish(site, *users):
    client, fields = site.client(), {"grid_id": None, "requested_time": 86_400.0}
    for user in users:
        ends = [Event.ended(run(f"{user[0]}{n}", n, user_name=user, **fields)) for n in range(10)]
        client.publish([*ends, started(f"{user[0]}-open", 1, user_name=user, **fields)])


def test_events_go_when_their_person_is_forgotten_or_ours_is_demoted(page, site, console):
    publish(site, "yolanda", "carol")
    expect(page.get_by_role("region", name="Running jobs")).to_contain_text("yolanda")
    expect(page.get_by_role("region", name="Events")).to_contain_text("yolanda")
    assert b"yolanda" in console.get("/jobs/requests").data

    guacs("forget", "yolanda", "--yes", "--site", site.folder)
    expect(page.get_by_text("were taken off")).to_be_visible()
    expect(page.locator("main")).not_to_contain_text("yolanda")
    assert b"yolanda" not in console.get("/jobs/requests").data

    publish(site, "dave")
    expect(page.get_by_role("region", name="Events")).to_contain_text("dave")
    guacs("caller", "change", "console", "--role", "Researcher", "--site", site.folder)
    expect(page.locator("main")).not_to_contain_text("dave")
    publish(site, "erin", "bob")
    expect(page.get_by_role("region", name="Events")).to_contain_text("b-open")
    assert set(column(page, "Events", "User")) == {"bob"}


def test_the_focus_moves_on_while_rows_come_and_go_and_filters_find_a_running_job(page, site, console):
    client = site.client()
    client.publish([started(name, 9 - place, user_name=name) for place, name in enumerate("abcd")])
    running = page.get_by_role("region", name="Running jobs")

    def focused():
        return page.evaluate(
            "[document.activeElement.closest('tr').cells[0].innerText, document.activeElement.innerText]"
        )

    running.get_by_role("link", name="b", exact=True).focus()
    page.keyboard.press("Tab")
    client.publish([started("e", 1)])
    expect(running.locator("tbody tr")).to_have_count(5)
    assert focused() == ["b", "node1"], "though the first row links to that host too"
    client.publish([Event.ended(run("b", 0, 8, user_name="b"))])
    expect(running.locator("tbody tr")).to_have_count(4)
    assert focused() == ["c", "c"]

    page.get_by_label("User").fill("d")
    page.get_by_role("button", name="Apply").click()
    page.wait_for_url("**/live?user=d")
    assert column(settled(page), "Running jobs", "Job") == column(page, "Events", "Job") == ["d"]
