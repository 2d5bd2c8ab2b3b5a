"""A console shows records to the person who started it, or to a caller whom the site knows, and to nobody else."""

import pytest
import urllib3

from guacs.protocol.events import Event
from mgmt_app.demo.console import _page_leading_to
from mgmt_app.web.routes import ROUTES
from tests.mgmt_app.web.consoles import Console
from tests.mgmt_app.web.lab import run
from tests.support.site import Site, guacs, wait_for


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Strangers may read the history."""
    site = Site(tmp_path_factory.mktemp("open") / "site")
    (site.folder / "policies" / "default.role.xml").unlink()
    guacs("policy", "add-role", "Default", "--fields", "*", "--site", site.folder)
    with site:
        site.client().publish([Event.ended(run("j1", 0, user_name="alice"))])
        assert site.client(token="any-text").disclosure().permission()
        yield site


@pytest.fixture(scope="module")
def own(site):
    with Console.of(site) as console:
        yield console


@pytest.fixture(scope="module")
def shared(site):
    with Console.of(site, "--login") as console:
        yield console


def fetch(url, **headers):
    return urllib3.request("GET", url, headers=headers, retries=False, timeout=120)


def log_in(console, token):
    form = {"fields": {"token": token}, "encode_multipart": False}
    return urllib3.PoolManager().request("POST", f"{console.url}/login", retries=False, **form)


def test_without_its_key_a_loopback_console_gives_nothing(own):
    cookie = f"guacs_key_{own.url.rpartition(':')[2]}"
    for route in ROUTES:
        for headers in ({}, {"Accept": "text/html"}, {"Authorization": "Bearer é"}, {"Cookie": f"{cookie}="}):
            response = fetch(f"{own.url}{route.path}?key=guess", **headers)
            assert response.status == 401 and b"console is private" in response.data, route.path
            assert own.key.encode() not in response.data and "Set-Cookie" not in response.headers


def test_the_printed_address_leaves_a_cookie_and_no_page_repeats_the_key(own):
    response = fetch(f"{own.url}/jobs?key={own.key}&user=alice")
    assert response.status == 200 and b"j1" in response.data and own.key.encode() not in response.data
    assert b"alice" in fetch(f"{own.url}/jobs.csv", Cookie=response.headers["Set-Cookie"].partition(";")[0]).data


@pytest.mark.slow
def test_a_browser_is_led_in_with_no_key_on_its_command_line_or_in_its_address_bar(page, own, tmp_path):
    page.context.clear_cookies()
    start = _page_leading_to(f"{own.url}/jobs?key={own.key}", tmp_path)
    assert own.key not in start
    other = page.context.browser.new_page()  # the fixture's own allows no file
    other.goto(start)
    other.wait_for_url(f"{own.url}/jobs")
    assert "alice" in other.content()
    other.close()


def test_a_key_that_is_easy_to_guess_is_refused(site):
    result = guacs("console", "--port", 0, env={**site.environment(), "GUACS_CONSOLE_KEY": "abc"}, status=1)
    assert "GUACS_CONSOLE_KEY must be" in result.stderr


def test_any_text_does_not_log_in_where_strangers_have_a_grant(shared):
    response = log_in(shared, "any-text")
    assert response.status == 403 and "Set-Cookie" not in response.headers
    assert shared.get("/jobs.csv", Authorization="Bearer any-text").status == 401


@pytest.mark.parametrize("change", ["remove", "rotate"])
def test_a_withdrawn_token_is_logged_out_where_strangers_have_a_grant(site, shared, change):
    token = site.add_caller(change, "--role", "Operator")
    ways = [
        {"Cookie": log_in(shared, token).headers["Set-Cookie"].partition(";")[0]},
        {"Authorization": f"Bearer {token}"},
    ]
    assert [shared.get("/jobs.csv", **way).status for way in ways] == [200, 200]
    guacs("caller", change, change, "--site", site.folder)
    wait_for(lambda: site.client(token=token).disclosure().caller == "anonymous")
    assert [shared.get("/jobs.csv", **way).status for way in ways] == [401, 401]
