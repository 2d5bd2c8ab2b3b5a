"""Single sign-on in Chromium against a real Keycloak, and once behind a real nginx with TLS."""

import html
import io
import json
import re
import socket
import subprocess
import time
from collections import Counter
from contextlib import ExitStack, closing, contextmanager
from types import SimpleNamespace

import polars
import pytest
import trustme
import urllib3
from playwright.sync_api import expect

from guacs.protocol.events import Event
from guacs.runtime.oidc import Token
from guacs.service.api.routes import ENDPOINTS
from mgmt_app.federation.settings import SiteEntry
from mgmt_app.federation.sites import Federation
from mgmt_app.web.access.login import Logins
from mgmt_app.web.app import application
from tests.mgmt_app.web import lab
from tests.mgmt_app.web.consoles import Console
from tests.mgmt_app.web.reading import column
from tests.support.issuer import access_table, encoded
from tests.support.keycloak import Keycloak, free_port
from tests.support.needs import CHECKOUT, programs
from tests.support.site import Site, guacs, wait_for

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]

# Other people, and the jobs, project, unit and host that are theirs alone. Not alice, whom our examples name.
OTHERS = {"bob", "dave", "erin", "sleeper", "stuck", "weather", "mesher", "covert", "Occult", "vault"}
BY_NAME = ["/job?id=wide", "/jobs?user=bob", "/jobs.csv?user=bob", "/host?name=node1", "/api/forecast?JobName=weather"]


@pytest.fixture(scope="module")
def campus(tmp_path_factory):
    folder = tmp_path_factory.mktemp("keycloak")
    with ExitStack() as stack:
        keycloak = stack.enter_context(Keycloak(folder / "keycloak", {"carol": [], "sam": ["hpc-staff"]}))
        site = Site(folder / "site", "Lab")
        site.configure(access_table(keycloak.url))
        lab.fill(stack.enter_context(site).client())
        theirs = lab.run("theirs", 1, user_name="dave", grid_id=None, project_name="covert", exec_host="vault")
        site.client().publish([Event.ended(theirs)])
        for project, unit in (("covert", "Occult"), ("virology", "Biology")):
            guacs("project", "set", project, "--unit", unit, "--site", site.folder)
            period = ("--since", "2020-01-01", "--until", f"{lab.NOW.year + 2}-01-01")
            guacs("bank", "grant", project, "--core-hours", 1000, *period, "--site", site.folder)
        console = stack.enter_context(Console("--url", site.url, "--oidc-client", "console"))
        keycloak.wait()
        keycloak.allow_console(console.url)
        yield SimpleNamespace(keycloak=keycloak, site=site, url=console.url, get=console.get)


def log_in(page, url, user):
    page.goto(url)
    page.get_by_role("link", name="Log in with single sign-on").click()
    page.locator("#username").fill(user)
    page.locator("#password").fill(user)
    page.locator("#kc-login").click()
    page.wait_for_url(url)
    expect(page.locator(".person")).to_contain_text(user)


def api(campus, token, path, method="GET"):
    url = f"{campus.site.url.removesuffix('/guacs')}/api/v1{re.sub('{.*}', f'{lab.NOW:%Y-%m}', path)}"
    return urllib3.request(method, url, headers={"Authorization": f"Bearer {token}"}, retries=False, timeout=120)


def console_routes(site):
    with Federation.of_one_site(SiteEntry("Lab", site.url)) as federation, closing(Logins(federation)) as logins:
        routes = application(logins, "", "").routes
    return [each for each in routes if not each.path.startswith(("/login", "/logout", "/_static", "/{path"))]


def others_in(text):
    return set(re.findall(r"\w+", text)) & OTHERS


def console_reply(page, campus, address):
    reply = page.request.get(campus.url + address, max_redirects=0)
    assert reply.status in (200, 303, 400, 403, 404) and not reply.headers.get("location", "").startswith("/login")
    return reply.status, reply.text()


def tour(page, campus):
    """Replies by address: of each route, and of the first links to it, with those that name others preferred."""
    routes, replies, followed = console_routes(campus.site), {}, Counter()
    waiting = [each.path for each in routes if not each.param_convertors] + BY_NAME
    for address in waiting:
        replies[address] = console_reply(page, campus, address)
        for link in map(html.unescape, re.findall(r'(?:href|data-part)="(/[^"#]*)', replies[address][1])):
            route = next((each.path for each in routes if each.path_regex.match(link.partition("?")[0])), None)
            if route and link not in waiting and followed[kind := (route, bool(others_in(link)))] <= kind[1]:
                followed[kind] += 1
                waiting.append(link)
    answered = [address.partition("?")[0] for address, (status, _) in replies.items() if status == 200]
    unseen = [each.path for each in routes if not any(map(each.path_regex.match, answered))]
    assert not unseen, f"give {unseen} something to show, or an address in BY_NAME"
    return replies


def api_replies(campus, user):
    token, replies = campus.keycloak.tokens(user)["access_token"], {}
    for path in (each.path for each in ENDPOINTS if each.method == "GET"):
        for query in ("", "?user=bob", "?by=user,unit", "?project=covert"):
            reply = api(campus, token, path + query)
            assert reply.status in ((200, 400, 403) if query else (200, 403)), path + query
            is_parquet = reply.data.startswith(b"PAR1")
            text = polars.read_parquet(io.BytesIO(reply.data)).write_csv() if is_parquet else reply.data.decode()
            replies[f"/api/v1{path}{query}"] = reply.status, text
    return replies


def others_shown(replies):
    """A reply may repeat what it was asked."""
    found = {address: others_in(text) - others_in(address) for address, (_, text) in replies.items()}
    return {address: words for address, words in found.items() if words}


def test_on_every_route_a_mapped_group_sees_all_and_a_researcher_only_their_own_jobs(page, campus):
    log_in(page, f"{campus.url}/jobs", "sam")
    pages = tour(page, campus)
    shown = others_shown(pages | api_replies(campus, "sam"))
    assert set().union(*shown.values()) == OTHERS
    assert {"/jobs", "/job?id=wide", "/_parts/running", "/api/v1/jobs.parquet", "/api/v1/balances"} <= shown.keys()
    assert len(pages["/jobs.csv"][1].splitlines()) == 1 + len(list(campus.site.client().records()))

    page.context.clear_cookies()
    log_in(page, f"{campus.url}/jobs", "carol")
    assert column(page, "Jobs", "User") == ["carol"] * 24
    replies = {address: console_reply(page, campus, address) for address in pages} | api_replies(campus, "carol")
    assert others_shown(replies) == {}
    assert all("carol" in replies[each][1] for each in ("/jobs.csv", "/api/v1/jobs", "/api/v1/jobs.parquet"))
    assert [each["Jobs"] for each in json.loads(replies["/api/v1/usage"][1])["groups"]] == [24]
    assert not re.search("carol|sam", guacs("caller", "list", "--site", campus.site.folder).stdout)


def test_forged_expired_and_misdirected_tokens_get_401(campus):
    tokens = campus.keycloak.tokens
    good, expired = tokens("carol")["access_token"], tokens("carol", "brief")["access_token"]
    head, _, signature = good.split(".")
    promoted = encoded(Token.read(good).claims | {"groups": ["/hpc-staff"]})
    # This client is named as the audience is, so only their kind tells its other tokens from an access token.
    others = [tokens("carol", "guacs")[kind] for kind in ("id_token", "refresh_token")]
    forged = [f"{head}.{promoted}.{signature}", f"{encoded({'alg': 'none'})}.{promoted}."]
    wait_for(lambda: time.time() > Token.read(expired).claims["exp"])
    assert api(campus, good, "/jobs").status == campus.get("/jobs.csv", Authorization=f"Bearer {good}").status == 200
    for token in (*forged, expired, tokens("carol", "wiki")["access_token"], *others):
        assert {api(campus, token, each.path, each.method).status for each in ENDPOINTS} == {401}
        assert campus.get("/jobs.csv", Authorization=f"Bearer {token}").status == 401


def test_a_login_outlasts_its_token_and_a_new_key_until_keycloak_ends_it(page, campus, request):
    keycloak = campus.keycloak
    keycloak.change_client("console", attributes={"access.token.lifespan": "10"})
    request.addfinalizer(lambda: keycloak.change_client("console", attributes={"access.token.lifespan": "300"}))
    log_in(page, f"{campus.url}/live", "carol")
    expired = time.time() + 10
    old = Token.read(keycloak.tokens("carol")["access_token"]).header["kid"]
    key = {"name": "new", "providerId": "rsa-generated", "providerType": "org.keycloak.keys.KeyProvider"}
    keycloak.administer("POST", "/components", key | {"config": {"priority": ["1000"]}})
    assert Token.read(keycloak.tokens("carol")["access_token"]).header["kid"] != old
    page.wait_for_timeout(max(0, expired - time.time()) * 1000)
    campus.site.client().publish([lab.started(f"of-{user}", 0, user_name=user) for user in ("bob", "carol")])
    expect(page.get_by_role("region", name="Events")).to_contain_text("of-carol")
    assert column(page, "Events", "Job") == ["of-carol"]

    [carol] = keycloak.administer("GET", "/users?username=carol")
    keycloak.administer("POST", f"/users/{carol['id']}/logout")
    expect(page.get_by_text("Your login has expired.")).to_be_visible()


@contextmanager
def nginx(folder, console):
    """With the server block of docs/sso.md."""
    [program], port = programs("nginx"), free_port()
    trustme.CA().issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem := folder / "console.pem")
    server = re.search(r"```nginx\n(.*?)```", (CHECKOUT / "docs" / "sso.md").read_text(), re.DOTALL)[1]
    server = re.sub(r"/etc/ssl/[\w./]+", str(pem), server).replace("listen 443", f"listen 127.0.0.1:{port}")
    assert f"listen 127.0.0.1:{port}" in server and server.count("listen") == 1
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    http = "".join(f"{kind}_temp_path {folder};" for kind in kinds) + server.replace(
        "http://127.0.0.1:8090", console.url
    )
    settings = folder / "nginx.conf"
    settings.write_text(
        f"daemon off; master_process off; pid {folder}/pid; events {{}} http {{access_log off; {http}}}"
    )

    def is_up():
        assert process.poll() is None
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen([program, "-e", "stderr", "-c", settings]) as process:
        try:
            wait_for(is_up)
            yield f"https://127.0.0.1:{port}"
        finally:
            process.terminate()


def test_behind_nginx_with_tls_one_logs_in_and_out_of_keycloak_too(page, campus, tmp_path):
    options = ("--url", campus.site.url, "--oidc-client", "proxied")
    with Console(*options, GUACS_OIDC_SECRET="s3cret") as console, nginx(tmp_path, console) as url:
        campus.keycloak.allow_console(url, "proxied")
        log_in(page, f"{url}/jobs?status=failed", "carol")
        assert column(page, "Jobs", "User") == ["carol"] * 6
        [cookie] = [each for each in page.context.cookies() if each["name"] == "guacs_session"]
        assert cookie["secure"] and cookie["httpOnly"]

        page.get_by_role("button", name="Log out").click()
        expect(page.get_by_text("You have logged out.", exact=True)).to_be_visible()
        assert page.url == f"{url}/login" and console.get("/", Cookie=f"guacs_session={cookie['value']}").status == 303
        log_in(page, f"{url}/jobs", "sam")  # Keycloak asks again
