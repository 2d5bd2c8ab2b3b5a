"""The console beside sites that speak TLS in other time zones, a real agent, and a real mail program."""

import email
import email.policy
import re
import sys
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
import trustme
from playwright.sync_api import expect

from guacs.protocol.client import Client
from guacs.protocol.events import Event
from mgmt_app.demo.local_site import toml_table
from tests.mgmt_app.web.consoles import COOKIES, Console, federation_file
from tests.mgmt_app.web.lab import NOW, run
from tests.mgmt_app.web.reading import column, drawn, rows, settled
from tests.support.needs import programs
from tests.support.records import ended
from tests.support.site import Site, guacs, start_guacs, wait_for


def test_a_federation_over_tls_counts_each_sites_own_days_and_shows_the_home_sites_clock(page, tmp_path):
    authority, end = trustme.CA(), datetime(2026, 3, 31, 20, tzinfo=UTC)
    authority.cert_pem.write_to_path(ca := tmp_path / "ca.pem")
    trustme.CA().cert_pem.write_to_path(other_ca := tmp_path / "other.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem := tmp_path / "site.pem")
    with ExitStack() as stack:
        sites = {}
        for name, zone in (("Brazil", "America/Sao_Paulo"), ("Japan", "Asia/Tokyo")):
            site = sites[name] = stack.push(Site(tmp_path / name, name, zone))
            site.start("--tls-cert", pem, "--tls-key", pem)
            assert site.url.startswith("https://")
            with Client(site.url, site.token(), ca=ca) as client:
                client.publish([ended(name, start_time=end - timedelta(hours=1), end_time=end)])
        entries = [(name, site, "Operator", {"ca": str(ca)}) for name, site in sites.items()]
        doubted = [entries[0], ("Japan", sites["Japan"], "Operator", {"ca": str(other_ca)})]
        views = [
            federation_file(tmp_path / f"{n}.toml", n, each) for n, each in (("Grid", entries), ("Doubt", doubted))
        ]
        console = stack.enter_context(Console("--federation", views[0], "--federation", views[1]))
        page.context.add_cookies([COOKIES[console.url]])

        page.goto(f"{console.url}/jobs")
        ends = [(row["Site"], row["Ended"]) for row in rows(page, "Jobs")]
        assert ends == [("Brazil", "2026-03-31 17:00:00"), ("Japan", "2026-03-31 17:00:00")]
        expect(page.locator("footer")).to_contain_text("America/Sao_Paulo")
        page.get_by_role("link", name="Japan").click()
        expect(page.locator(".facts").first).to_contain_text("2026-03-31 17:00:00")

        page.goto(f"{console.url}/hosts?step=month")
        assert drawn(page, "Hosts that ran jobs") == {"Brazil": [2, None], "Japan": [None, 2]}
        expect(page.locator("main")).to_contain_text("Brazil in America/Sao_Paulo and Japan in Asia/Tokyo")
        page.goto(f"{console.url}/jobs?since=2026-04")
        assert column(page, "Jobs", "Job") == ["Japan"]

        page.goto(f"{console.url}/live")
        expect(page.get_by_text("Japan: by pull point")).to_be_visible()
        with Client(sites["Japan"].url, sites["Japan"].token(), ca=ca) as client:
            client.publish([Event.ended(run("news", 0))])
        expect(page.get_by_role("region", name="Events")).to_contain_text("news")

        page.goto(f"{console.url}/jobs?view=doubt")
        expect(page.get_by_role("alert")).to_contain_text("cannot trust")
        assert column(page, "Jobs", "Job") == ["Brazil"]


@pytest.mark.skipif(sys.platform != "linux", reason="the agent attributes use to jobs only on Linux")
def test_a_real_agent_feeds_the_charts_of_a_job_and_of_its_node(page, site, tmp_path):
    environment, log = site.environment("Publisher"), tmp_path / "log"
    sampling = ["--interval", "1", "--send-every", "1", "--state", tmp_path / "state"]
    agent = start_guacs(["agent", "--host", "node7.example.org", *sampling], log, environment)
    # It holds 200 MiB, and works until it is told to stop.
    script = "import os, sys\nheld = b'x' * (200 << 20)\nwhile not os.path.exists(sys.argv[1]): pass"
    command = [sys.executable, "-c", script, stop := tmp_path / "stop"]
    job = start_guacs(["run", "--host", "node7", "--name", "spin", "--", *command], log, environment)
    try:
        with Console.of(site) as console:
            page.context.add_cookies([COOKIES[console.url]])
            page.goto(f"{console.url}/live")
            page.get_by_role("region", name="Running jobs").locator("tbody th a").click()
            page.wait_for_url("**/job?*")

            def is_charted():
                page.reload()
                titles = page.locator("figcaption h2").all_inner_texts()
                memory = drawn(page, "Memory") if "Cores kept busy" in titles else {}
                [own] = [row for row in rows(page, "Memory") if row["Series"] == "This job"] if memory else [None]
                return own and re.fullmatch(r"2\d\d(\.\d+)? MiB", own["Latest"])

            wait_for(is_charted, what="the job's memory in its chart")
            assert 0 < max(filter(None, drawn(page, "Cores kept busy")["This job"])) < 1.5
            page.get_by_role("link", name="node7", exact=True).first.click()
            expect(page.locator("h1")).to_have_text("Host node7")
            assert 0 < max(filter(None, drawn(page, "CPU of the whole node")["In use"])) <= 100
    finally:
        stop.touch()
        agent.terminate()
        assert (job.wait(60), agent.wait(60)) == (0, 0), log.read_text()


def test_a_mailed_alert_reads_as_on_the_page_and_leads_to_its_sources_jobs(page, tmp_path):
    [mail] = programs("s-nail")
    zone, mailbox = ZoneInfo("Asia/Kolkata"), tmp_path / "mailbox"
    with Site(tmp_path / "site", "Pune", zone.key) as site:
        # The latest 500 runs end a minute apart, and before them was a pause of 14.5 hours.
        ages = [*range(3000, 3600), 3599 + 870, 3599 + 900]
        quiet = (run(age, age, source="-s $(batch)") for age in ages)
        site.client().publish(map(Event.ended, [*quiet, run("other", 1)]))
        # This transport appends to a file, and sends nothing.
        command = [mail, "-:/", "-S", f"mta=test://{mailbox}", "-s", "{title}", "operators@site.example"]
        settings = toml_table("[alerts]", command=command, state="fired.json")
        view = federation_file(tmp_path / "view.toml", "View", [("Pune", site, "Operator")], settings)
        for _ in range(2):
            guacs("alerts", "--federation", view)
        with Console("--federation", view) as console:
            page.context.add_cookies([COOKIES[console.url]])
            page.goto(f"{console.url}/alerts")
            [title], [evidence] = (settled(page).locator(f".findings {tag}").all_inner_texts() for tag in ("h3", "p"))
            page.get_by_role("link", name=title).click()
            expect(page.get_by_label("Source")).to_have_value("-s $(batch)")
            assert column(page, "Jobs", "Job")[0] == "3000"

    last = (NOW - timedelta(minutes=3000)).astimezone(zone)
    assert evidence.startswith(f"Its last event was at {last:%Y-%m-%d %H:%M} IST")
    assert evidence.endswith("In the 25.0 h up to its last job, the longest pause between the ends of jobs was 14.5 h.")
    assert mailbox.read_text().count("\nSubject:") == 1
    message = email.message_from_bytes(mailbox.read_bytes(), policy=email.policy.default)
    assert (message["To"], message["Subject"]) == ("operators@site.example", title)
    assert evidence.split(", ")[0] in message.get_content() and "was 14.5 h." in message.get_content()
