"""With a login, each person sees what their own token may."""

import socket

import pytest
import trustme
from playwright.sync_api import expect

from guacs.protocol.events import Event
from guacs.runtime.listening import Address
from mgmt_app.web.routes import ROUTES
from tests.mgmt_app.web.consoles import Console
from tests.mgmt_app.web.lab import run
from tests.mgmt_app.web.reading import column, rows, settled, tile
from tests.support.site import guacs


@pytest.fixture(scope="module")
def console(grid):
    with Console("--federation", grid.lab_view, "--login") as running:
        yield running


def researcher(site, name, user):
    return site.add_caller(name, "--role", "Researcher", "--user", user)


def login_cookies(page):
    return [cookie for cookie in page.context.cookies() if cookie["name"] == "guacs_session"]


def log_in(page, token):
    page.get_by_label("Token").fill(token)
    page.get_by_role("button", name="Log in").click()


def test_a_researcher_sees_just_their_own_jobs_at_the_home_site(page, grid, console):
    page.goto(f"{console.url}/jobs?status=failed")
    log_in(page, "not-a-token")
    expect(page.get_by_role("alert")).to_be_visible()
    log_in(page, token := researcher(grid.lab, "carol", "carol"))
    page.wait_for_url("**/jobs?status=failed")
    assert column(page, "Jobs", "User") == ["carol"] * 6

    page.get_by_role("link", name="Overview").click()
    expect(tile(page, "Jobs")).to_contain_text("24")
    expect(page.locator(".pointer")).to_contain_text("policy at Lab lets you see")
    assert page.goto(f"{console.url}/job?id=wide").status == 404
    [cookie] = login_cookies(page)
    assert (cookie["httpOnly"], cookie["sameSite"]) == (True, "Lax") and token not in cookie["value"]

    page.get_by_role("button", name="Log out").click()
    page.wait_for_url("**/login")
    assert console.get("/", Cookie=f"{cookie['name']}={cookie['value']}").status == 303


@pytest.mark.slow
def test_nothing_that_was_fetched_for_one_person_reaches_another(grid, console):
    operator, dave = grid.lab.token("Operator"), researcher(grid.lab, "dave", "dave")
    paths = ("/usage", "/jobs.csv", "/jobs/requests", "/jobs/idle", "/_parts/running", "/_parts/alerts", "/sites")

    def everything(token):
        responses = [console.get(path, Authorization=f"Bearer {token}") for path in paths]
        assert [(each.status, each.headers["Cache-Control"]) for each in responses] == [(200, "no-store")] * len(paths)
        return b"".join(each.data for each in responses).decode()

    theirs, own = everything(operator), everything(dave)
    for word in ("carol", "sleeper", "stuck"):
        assert word in theirs and word not in own
    assert "dave" in own and "&lt;i&gt;U" not in theirs


def test_without_a_login_no_address_gives_anything(console):
    for route in ROUTES:
        for headers in ({}, {"Cookie": "guacs_session=guess"}, {"Authorization": "Bearer guess"}):
            assert console.get(route.path, **headers).status == (303 if route.is_whole else 401), route.path


def test_a_token_that_the_site_withdraws_is_logged_out_at_once(page, grid, console):
    page.goto(f"{console.url}/alerts")
    log_in(page, researcher(grid.lab, "erin", "erin"))
    page.wait_for_url("**/alerts")
    page.goto("about:blank")  # the open page would go to the login by itself, and cut the next step short
    guacs("caller", "remove", "erin", "--site", grid.lab.folder)
    page.goto(f"{console.url}/jobs")
    expect(page.locator("h1")).to_have_text("Log in")


def test_logging_in_never_leads_elsewhere_and_another_sites_form_is_refused(page, grid, console):
    form = {"token": grid.lab.token("Operator")}
    sent = page.request.post(f"{console.url}/login?next=//example.invalid/", form=form, max_redirects=0)
    assert (sent.status, sent.headers["location"]) == (303, "/")
    for headers in ({"Origin": "http://example.invalid"}, {"Sec-Fetch-Site": "cross-site"}):
        assert page.request.post(f"{console.url}/login", form=form, headers=headers, max_redirects=0).status == 403
    assert page.request.post(f"{console.url}/login", form={"token": " "}).status == 400
    assert page.request.post(f"{console.url}/login", form={"token": "x" * 20_000}).status == 413


def test_over_tls_the_cookie_is_secure_and_live_events_are_the_persons_own(page, site, tmp_path):
    trustme.CA().issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem := tmp_path / "console.pem")
    with Console.of(site, "--login", "--tls-cert", pem) as console:
        assert console.url.startswith("https://")
        page.goto(f"{console.url}/live")
        log_in(page, researcher(site, "bob", "bob"))
        page.wait_for_url("**/live")
        assert [cookie["secure"] for cookie in login_cookies(page)] == [True]
        site.client().publish([Event.ended(run(f"of-{user}", 0, user_name=user)) for user in ("alice", "bob")])
        expect(page.get_by_role("region", name="Events")).to_contain_text("of-bob")
        assert column(page, "Events", "Job") == ["of-bob"]


def test_beyond_loopback_a_login_is_demanded_and_plain_http_refused(grid):
    assert Address("localhost", 0).is_loopback
    views = ("--federation", grid.lab_view)
    # On a port that is taken, so that nothing could listen even if a check were missing
    with socket.create_server(("127.0.0.1", 0)) as taken:
        anywhere = ("--host", "0.0.0.0", "--port", taken.getsockname()[1])
        assert "in clear" in guacs("console", *views, *anywhere, status=2).stderr
        refused = guacs("console", *views, *views, *anywhere, "--allow-plain-http", status=2)
    assert "with a login" in refused.stderr


@pytest.mark.slow
def test_a_person_sees_their_quotas(page, grid, console):
    page.goto(f"{console.url}/alerts")
    log_in(page, researcher(grid.lab, "with a quota", "erin"))
    page.wait_for_url("**/alerts")
    [quota] = rows(settled(page), "Quotas")
    assert (quota["Holder"], quota["Used"], quota["Limit"]) == ("project virology", "≥ 24", "125 jobs")
