"""Logging in and out of the console, with a small issuer and no browser."""

import base64
import gc
import html
import re
import time
import weakref
from contextlib import closing
from types import SimpleNamespace
from urllib.parse import parse_qs, urlsplit

import pytest
import requests
from starlette.requests import Request

from mgmt_app.demo.local_site import toml_table
from mgmt_app.federation.settings import SiteEntry
from mgmt_app.federation.sites import Federation
from mgmt_app.web.access import cache_budget, login
from tests.mgmt_app.web import lab
from tests.mgmt_app.web.consoles import Console, federation_file
from tests.support.issuer import CLIENT, Issuer, new_key
from tests.support.site import Site, guacs, wait_for


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    folder = tmp_path_factory.mktemp("campus")
    site = Site(folder / "site", "Lab")
    with Issuer() as issuer:
        site.configure(issuer.table())
        with site:
            lab.fill(site.client())
            holders = [{"user": "carol"}, {"user": "dave"}, {"project": "virology"}, {"project": "secret"}]
            quotas = [toml_table("[[quota]]", **holder, jobs=500, since="2020-01-01") for holder in holders]

            view = federation_file(folder / "lab.toml", "Lab", [("Lab", site, "Operator")], *quotas)
            with Console("--federation", view, "--oidc-client", CLIENT, GUACS_OIDC_SECRET="s3 cret") as console:
                yield SimpleNamespace(site=site, issuer=issuer, console=console, url=console.url)


@pytest.fixture
def campus(shared):
    issuer = shared.issuer
    issuer.person, issuer.lifetime, issuer.id_claims, issuer.is_broken = "carol", 300, {}, False
    issuer.refresh_tokens.clear()
    return shared


def new_browser():
    browser = requests.Session()
    browser.trust_env = False
    return browser


def logged_in(campus):
    browser = new_browser()
    assert "Logged in as <b>carol</b>" in browser.get(f"{campus.url}/login/sso?next=/sites").text
    return browser


def way_back(browser, campus, target="/"):
    """The address to which the issuer sends the browser."""
    there = browser.get(f"{campus.url}/login/sso", params={"next": target}, allow_redirects=False).headers["Location"]
    return browser.get(there, allow_redirects=False).headers["Location"]


def test_a_login_leads_to_the_page_that_was_wanted_and_no_token_reaches_the_browser(campus):
    browser = new_browser()
    [link] = re.findall(r'href="(/login/sso[^"]*)"', browser.get(f"{campus.url}/jobs?status=failed").text)
    other_tab = way_back(browser, campus, "//example.invalid/")
    page = browser.get(campus.url + html.unescape(link))
    assert page.url == f"{campus.url}/jobs?status=failed" and "carol" in page.text and "dave" not in page.text
    assert browser.get(other_tab, allow_redirects=False).headers["Location"] == "/"
    assert browser.cookies.keys() == ["guacs_session"] and "eyJ" not in page.text + browser.cookies["guacs_session"]
    assert campus.issuer.authorization == f"Basic {base64.b64encode(b'console:s3+cret').decode()}"


def test_an_answer_counts_only_in_the_browser_and_the_login_that_asked(campus):
    mine, theirs = new_browser(), new_browser()
    own, stolen = way_back(mine, campus), way_back(theirs, campus)
    assert mine.get(stolen).status_code == mine.get(f"{campus.url}/login/callback").status_code == 400
    [code] = parse_qs(urlsplit(stolen).query)["code"]
    assert mine.get(re.sub(r"code=\w+", f"code={code}", own)).status_code == 403
    assert mine.get(way_back(mine, campus) + "&iss=https://sso.example.org").status_code == 400
    denied = mine.get(re.sub(r"code=\w+", "error=<b>access_denied", way_back(mine, campus)))
    assert denied.status_code == 403 and "&lt;b&gt;access_denied" in denied.text
    assert "guacs_session" not in mine.cookies


@pytest.mark.parametrize(
    "claims", [{"nonce": "old"}, {"nonce": None}, {"aud": "wiki"}, {"azp": "wiki"}, {"iss": "x"}, {"exp": 1}, "forged"]
)
def test_an_id_token_of_another_login_is_refused(campus, claims):
    forged = {"key": new_key(), "header": {"kid": campus.issuer.keys[0].kid}}
    campus.issuer.id_claims = forged if claims == "forged" else claims
    browser = new_browser()
    page = browser.get(f"{campus.url}/login/sso")
    assert page.status_code == 403 and "token is refused" in page.text and "guacs_session" not in browser.cookies


@pytest.mark.slow
def test_tokens_are_refreshed_until_the_issuer_ends_the_login_which_is_then_said(campus):
    campus.issuer.lifetime = 4
    browser = logged_in(campus)
    first = set(campus.issuer.refresh_tokens)
    wait_for(lambda: browser.get(f"{campus.url}/jobs.csv").ok and not first & set(campus.issuer.refresh_tokens))
    assert "carol" in browser.get(f"{campus.url}/jobs.csv").text
    campus.issuer.refresh_tokens.clear()
    wait_for(lambda: browser.get(f"{campus.url}/_parts/running").status_code == 401)
    assert "Your login has expired." in browser.get(f"{campus.url}/live").text
    assert "expired" not in new_browser().get(f"{campus.url}/live").text


def test_logging_out_revokes_the_refresh_token_and_goes_on_to_the_issuer(campus):
    browser = logged_in(campus)
    cookie = browser.cookies["guacs_session"]
    [onward] = re.findall(r'content="0; url=([^"]*)"', browser.post(f"{campus.url}/logout").text)
    assert onward.startswith(f"{campus.issuer.url}/end_session?") and "id_token_hint=eyJ" in onward
    assert "You have logged out." in browser.get(html.unescape(onward)).text
    assert not campus.issuer.refresh_tokens and campus.console.get("/", Cookie=f"guacs_session={cookie}").status == 303


def test_while_the_issuer_is_away_logins_go_on_tokens_work_and_one_can_log_out(campus):
    browser, other = logged_in(campus), new_browser()
    campus.issuer.is_broken = True
    assert browser.get(f"{campus.url}/jobs.csv").ok
    refused = other.get(f"{campus.url}/login/sso")
    assert refused.status_code == 503 and "Single sign-on does not work now" in refused.text
    assert (
        "Logged in as" in other.post(f"{campus.url}/login?next=/sites", {"token": campus.site.token("Operator")}).text
    )
    assert "may go on until you close the browser" in browser.post(f"{campus.url}/logout").text
    assert browser.get(f"{campus.url}/jobs.csv").status_code == 401


def test_a_program_shows_an_access_token_and_never_logs_its_owner_out(campus):
    browser, token = logged_in(campus), campus.issuer.token

    def status(text):
        return campus.console.get("/jobs.csv", Authorization=f"Bearer {text}").status

    assert {status(token("carol")) for _ in range(6)} == {200} and browser.get(f"{campus.url}/jobs.csv").ok
    assert {status(token(key=new_key())), status(token(exp=time.time() - 1)), status(token(aud="wiki"))} == {401}


def test_a_person_sees_the_quotas_of_those_whose_jobs_they_may_see(campus):
    def holders(token):
        part = campus.console.get("/_parts/quotas", Authorization=f"Bearer {token}").data.decode()
        return re.findall(r'<th scope="row"[^>]*>([^<]*)</th>\s*<td[^>]*>([^<]*)<', part)

    everything = [("user carol", "24"), ("user dave", "24"), ("project virology", "124"), ("project secret", "0")]
    assert holders(campus.site.token("Operator")) == everything
    assert holders(campus.issuer.token("carol")) == [("user carol", "≥ 24"), ("project virology", "≥ 24")]
    assert holders(campus.issuer.token("nobody")) == holders(campus.site.token("Publisher")) == []
    assert not any("user" in holder for holder, _ in holders(campus.site.token("Enterprise")))


def test_a_quota_that_spans_other_sites_is_a_lower_bound(campus, site, tmp_path):
    sites = [("Lab", campus.site, "Operator"), ("Elsewhere", site, "Operator")]
    quotas = [
        toml_table("[[quota]]", user="dave", jobs=500, period="year", **more) for more in ({}, {"sites": ["Elsewhere"]})
    ]
    with Console("--federation", federation_file(tmp_path / "two.toml", "Two", sites, *quotas), "--login") as console:
        part = console.get("/_parts/quotas", Authorization=f"Bearer {campus.site.token('Operator')}").data.decode()
    assert part.count("user dave") == 1 and "≥ " in part and "Elsewhere was not asked" in part


@pytest.mark.slow
def test_one_is_told_why_a_login_ended_and_can_log_out_while_the_site_is_stopped(site):
    with Console("--url", site.url, "--oidc-client", CLIENT) as console:
        browser, form = new_browser(), {"token": site.add_caller("bob", "--role", "Operator")}
        assert "needs an [[access.oidc]] table" in browser.get(f"{console.url}/login/sso").text
        assert "University A" in browser.post(f"{console.url}/login?next=/jobs", form).text
        guacs("caller", "change", "bob", "--role", "Enterprise", "--site", site.folder)
        assert "Your rights at University A have changed" in browser.get(console.url).text
        browser.post(f"{console.url}/login?next=/sites", form)
        cookie = browser.cookies["guacs_session"]
        site.stop()
        page = browser.get(console.url)
        assert page.status_code == 503 and 'action="/logout"' in page.text
        assert "You have logged out." in browser.post(f"{console.url}/logout").text
        assert console.get("/", Cookie=f"guacs_session={cookie}").status == 303


@pytest.fixture
def logins(campus):
    with Federation.of_one_site(SiteEntry("Lab", campus.site.url)) as sites, closing(login.Logins(sites)) as opened:
        yield opened


def request_of(logins, token):
    """From a browser that has logged in."""
    cookie = logins.log_in(token, Request({"type": "http", "headers": []}))
    return Request({"type": "http", "headers": [(b"cookie", f"guacs_session={cookie}".encode())]})


def test_a_login_expires_after_8_hours_and_says_so(campus, logins, monkeypatch):
    request = request_of(logins, campus.site.token("Operator"))
    monkeypatch.setattr(login, "time", SimpleNamespace(monotonic=lambda: time.monotonic() + hours * 3600))
    hours = 7.5
    assert logins.context_of(request).person == "operator" and logins.why_ended(request) is None
    hours = 8
    with pytest.raises(login.NotLoggedIn):
        logins.context_of(request)
    assert logins.why_ended(request) == "your login has expired"


def test_past_the_budget_the_longest_unused_login_gives_up_its_runs_and_goes_on(campus, logins, monkeypatch):
    monkeypatch.setattr(cache_budget, "BUDGET", 500)  # two who see all of the lab's runs
    ann, ben = (request_of(logins, campus.issuer.token(name, groups=["hpc-staff"])) for name in ("ann", "ben"))
    bens, anns = (weakref.ref(logins.context_of(each)) for each in (ben, ann))
    alerts, feeds = bens().alerts().value, bens().feeds
    request_of(logins, campus.issuer.token("cy", groups=["hpc-staff"]))
    gc.collect()
    assert bens() is None and logins.context_of(ann) is anns()
    again = logins.context_of(ben)
    assert (again.person, again.feeds, len(again.alerts().value)) == ("ben", feeds, len(alerts))
