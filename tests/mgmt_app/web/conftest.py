from contextlib import ExitStack
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright

from mgmt_app.demo.local_site import toml_table
from tests.mgmt_app.web import lab
from tests.mgmt_app.web.consoles import COOKIES, LOGS, Console, chromium, federation_file
from tests.support.site import Site, guacs

_PATIENCE_MILLISECONDS = 60_000


@pytest.fixture(scope="session")
def grid(tmp_path_factory):
    """Three sites that no test changes, and a console with the views `lab` and `logs`."""
    folder = tmp_path_factory.mktemp("grid")
    with ExitStack() as stack:

        def opened(name, currency):
            site = Site(folder / name, name, "America/Sao_Paulo")
            settings = site.folder / "guacs.toml"
            settings.write_text(f'currency = "{currency}"\n{settings.read_text()}')
            site.configure("[[tariffs.rates]]\nsince = 2020-01-01\ncore_hour = 3600")
            return stack.enter_context(site)

        university, company, cluster = opened("University", "BRL"), opened("Company", "USD"), opened("Lab", "EUR")
        for site, name in ((university, "globus"), (company, "ourgrid")):
            options = ("--url", site.url, f"--token={site.token('Publisher')}", "--state", folder / name)
            guacs("publish", name, LOGS / name, "--timezone", "America/Sao_Paulo", *options)
        lab.fill(cluster.client())
        quota = toml_table("[[quota]]", project="virology", jobs=125, since="2020-01-01", sites=["Lab"])
        views = [
            federation_file(
                folder / "lab.toml",
                "Lab",
                [("Lab", cluster, "Operator"), ("<i>U</i>", university, "University")],
                quota,
            ),
            federation_file(
                folder / "logs.toml",
                "Logs",
                [("University", university, "Operator"), ("Company", company, "University")],
            ),
            federation_file(
                folder / "partner.toml", "Partner", [("Company", company, "Operator"), ("Lab", cluster, "Enterprise")]
            ),
        ]
        console = stack.enter_context(Console(*(word for view in views for word in ("--federation", view))))
        yield SimpleNamespace(url=console.url, key=console.key, get=console.get, lab=cluster, lab_view=views[0])


@pytest.fixture(scope="module")
def browser():
    """Only for a module, since Playwright keeps an event loop running that other tests would trip over."""
    expect.set_options(timeout=_PATIENCE_MILLISECONDS)
    with sync_playwright() as playwright:
        yield chromium(playwright)


@pytest.fixture
def page(browser):
    """It fails the test on any error in the browser's console, or any request that leaves loopback."""
    troubles = []

    def on_message(message):
        # A page that says what went wrong also has a status that says so, and the browser logs that.
        is_own_status = "Failed to load resource" in message.text and "/_static/" not in message.location["url"]
        if message.type in ("error", "warning") and not is_own_status:
            troubles.append(message.text)

    def on_request(request):
        if urlsplit(request.url).scheme != "data" and urlsplit(request.url).hostname != "127.0.0.1":
            troubles.append(request.url)

    context = browser.new_context(viewport={"width": 1280, "height": 900}, ignore_https_errors=True)
    context.set_default_timeout(_PATIENCE_MILLISECONDS)
    context.add_cookies(list(COOKIES.values()))
    context.on("console", on_message)
    context.on("weberror", lambda error: troubles.append(str(error.error)))
    context.on("request", on_request)
    context.on("response", lambda response: response.status == 500 and troubles.append(response.url))
    yield context.new_page()
    context.close()
    assert not troubles
