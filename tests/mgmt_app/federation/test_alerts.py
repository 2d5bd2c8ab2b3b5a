"""Alerts on a real site, sent to a real webhook and a real command."""

import json
import signal
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import pytest

from mgmt_app.alerts.alert import Alert, Kind
from mgmt_app.alerts.fired import FiredAlerts
from mgmt_app.alerts.monitor import Monitor
from mgmt_app.alerts.recent import RecentRuns
from mgmt_app.federation.answers import Answer, Cause, Gap
from mgmt_app.federation.sites import Federation
from tests.support.records import ended, event
from tests.support.site import GUACS, guacs, wait_for

NOW = datetime.now(UTC).replace(microsecond=0)
ODD_HOST = "<!here>$(touch${IFS}marker);'`"
RECORDER = "import json, os, sys; print(json.dumps([sys.argv[2], sys.stdin.read(), os.environ['GUACS_ALERT_SUBJECT']]),"
RECORDER += " file=open(sys.argv[1], 'a'))"


def run(job_id, minutes_ago, **fields):
    """Ten minutes on six cores: one core-hour."""
    end = NOW - timedelta(minutes=minutes_ago)
    times = {"start_time": end - timedelta(minutes=10), "end_time": end, "submit_time": None, "wall_time": 600}
    return ended(job_id, **{**times, "processors": 6, "exec_host": "good", **fields})


def fault(host, rounds=range(10)):
    pairs = ((run(f"{host}{n}", 20 - n, exec_host=host, status="failed"), run(f"ok{host}{n}", 20 - n)) for n in rounds)
    return [each for pair in pairs for each in pair]


def started(job_id, minutes_ago):
    start = NOW - timedelta(minutes=minutes_ago)
    return event("JobStarted", job_id, start_time=start, job_name="kinetics", user_name="alice")


@pytest.fixture(scope="module")
def troubled(start_site):
    site = start_site("University A")
    hourly = [run(f"h{n}", 60 * (9 + n), source="hourly", project_name="other") for n in range(72)]
    weekly = [run(f"w{n}", 24 * 60 * (5 + 7 * n), source="weekly", project_name="other") for n in range(4)]
    usual = [run(n, 30 + n) for n in range(72)]
    site.client().publish([*hourly, *weekly, *usual, *fault(ODD_HOST), started("hung", 300), started("young", -60)])
    return site


@pytest.fixture
def webhook():
    class Hook(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if server.status == 200:
                server.received.append(body)
            self.send_response(server.status)
            self.end_headers()

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Hook) as server:
        server.received, server.status, server.url = [], 200, f"http://127.0.0.1:{server.server_port}/secret"
        Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield server
        server.shutdown()


QUOTA = '[[quota]]\nproject = "virology"\ncore_hours = 100\nsince = 2000-01-01\n'


def alerts(path, *options, status=0):
    result = guacs("alerts", "--federation", path, "--to", "json", *options, status=status)
    return [json.loads(line) for line in result.stdout.splitlines()], result.stderr


def test_each_of_the_four_alerts_shows_its_evidence(troubled, federation_file):
    found, _ = alerts(federation_file((troubled, "Operator"), more=QUOTA), "--all")
    assert [(each["Kind"], each["Subject"]) for each in found] == [
        ("failing-host", ODD_HOST),
        ("long-job", "hung"),
        ("silent-source", "hourly"),
        ("quota", "project virology"),
    ]
    host, job, source, quota = (each["Evidence"] for each in found)
    assert "10 of its 10 runs have failed" in host
    assert "typically take 10 min" in job
    assert "longest pause between the ends of jobs was 60 min" in source
    assert "92 of 100 core-hours (92%)" in quota


def test_the_settings_move_the_thresholds(troubled, federation_file):
    settings = '[alerts]\nquota_percent = 95\nsilent_hours = 8\nretired_sources = ["hourly"]'
    found, _ = alerts(federation_file((troubled, "Operator"), more=QUOTA + settings), "--all")
    assert [each["Subject"] for each in found] == [ODD_HOST, "hung", "weekly"]


def test_what_cannot_be_checked_is_said(troubled, stopped_site, federation_file):
    found, said = alerts(federation_file((troubled, "Enterprise"), stopped_site), "--all", status=1)
    assert found == []
    assert "withholds ExecHost" in said and "withholds its running jobs" in said and "Company C is down" in said


def test_a_site_that_withholds_source_is_judged_as_a_whole(troubled, federation_file):
    with Federation.from_file(federation_file((troubled, "University"))) as federation:
        today, next_month = (Monitor(federation).check(NOW + timedelta(days=days)).value for days in (0, 30))
    assert not [alert for alert in today if alert.kind is Kind.SILENT_SOURCE]
    assert [alert.subject for alert in next_month if alert.kind is Kind.SILENT_SOURCE] == ["University A"]


def test_an_alert_fires_once_by_each_channel_and_its_text_stays_text(troubled, federation_file, webhook, tmp_path):
    mailbox = tmp_path / "mailbox"
    command = json.dumps([sys.executable, "-c", RECORDER, str(mailbox), "{title}"])
    settings = f'[alerts]\nstate = "fired.json"\nwebhook = "{webhook.url}"\ncommand = {command}'
    path = federation_file((troubled, "Operator"), more=QUOTA + settings)

    webhook.status = 503
    printed, said = alerts(path, status=1)
    assert len(printed) == 4 and "HTTP status 503" in said and "secret" not in said
    webhook.status = 200
    for _ in range(2):
        assert alerts(path) == ([], "Alerts: 0 new, 4 fired before and still holding; --all lists them.\n")

    assert [each["Title"] for each in webhook.received] == [each["Title"] for each in printed]
    assert webhook.received[0]["Subject"] == ODD_HOST and "<!here>" not in webhook.received[0]["text"]
    (title, body, subject), *others = map(json.loads, mailbox.read_text().splitlines())
    assert (title, subject, len(others)) == (printed[0]["Title"], ODD_HOST, 3)
    assert printed[0]["Evidence"] in body


@pytest.mark.slow
def test_a_signal_during_a_delivery_does_not_make_the_alert_fire_again(troubled, federation_file, tmp_path):
    mailbox = tmp_path / "mailbox"
    script = 'echo "$GUACS_ALERT_KIND" >> "$0"; [ "$GUACS_ALERT_KIND" != failing-host ] || kill -TERM "$PPID"'
    settings = f'[alerts]\nstate = "fired.json"\ncommand = {json.dumps(["sh", "-c", script, str(mailbox)])}'
    command = [*GUACS, "alerts", "--federation", federation_file((troubled, "Operator"), more=settings)]
    subprocess.run([*command, "--follow"], check=True, timeout=120)
    assert mailbox.read_text().split() == ["failing-host"]
    subprocess.run(command, check=True, timeout=120)
    assert mailbox.read_text().split() == ["failing-host", "long-job", "silent-source"]


def test_a_state_file_from_a_newer_release_is_refused_and_kept(troubled, federation_file, tmp_path):
    state = tmp_path / "fired.json"
    state.write_text('{"version": 2}')
    assert "newer release" in alerts(federation_file((troubled, "Operator")), "--state", state, status=1)[1]
    assert state.read_text() == '{"version": 2}'


def test_an_alert_can_fire_again_only_after_it_was_seen_to_be_clear(stopped_site, federation_file, tmp_path):
    alert = Alert(Kind.FAILING_HOST, "Company C", "n1", "title", "evidence")
    down, clear = Answer([], (Gap("Company C", Cause.DOWN, "down"),)), Answer([])
    with Federation.from_file(federation_file(stopped_site)) as grid, FiredAlerts(tmp_path / "fired", grid) as ledger:
        ledger.note_sent(alert, "webhook")
        for hours, checked in ((0, down), (50, down), (51, clear), (52, Answer([alert])), (60, clear), (65, clear)):
            ledger.forget_cleared(checked, NOW + timedelta(hours=hours))
            assert ledger.has_sent(alert, "webhook")
        ledger.forget_cleared(clear, NOW + timedelta(hours=66))
        assert not ledger.has_sent(alert, "webhook")


@pytest.mark.slow
def test_following_finds_a_host_without_waiting_for_the_interval(site, federation_file, tmp_path):
    publisher, out = site.client(), tmp_path / "out"
    publisher.publish([*(run(n, 30 + n) for n in range(50)), started("hung", 300)])
    path = federation_file(("A", site.url, site.token("Operator")), more='[alerts]\nstate = "fired.json"')
    with out.open("w") as stdout:
        command = [*GUACS, "alerts", "--federation", path, "--follow", "--interval", "3600"]
        process = subprocess.Popen(command, stdout=stdout)
    try:
        wait_for(lambda: '"hung"' in out.read_text())
        assert "another `guacs alerts`" in alerts(path, status=1)[1]
        publisher.publish(fault("bad"))
        wait_for(lambda: 'Host "bad"' in out.read_text())
        process.send_signal(signal.SIGTERM)
        assert process.wait(60) == 0
    finally:
        process.kill()
    assert (out.read_text().count('"hung"'), alerts(path)[0]) == (1, [])


def test_the_recent_runs_stay_true_through_late_runs_and_corrections(site):
    publisher = site.client()
    publisher.publish(run(n, 30 + n) for n in range(10))
    recent = RecentRuns(publisher)
    for news in ([], [run("newest", 0)], [run("same second", 0)], [run("late", 500)], [run(7, 37, status="failed")]):
        publisher.publish(news)
        assert recent.refresh() and not recent.refresh()
        assert recent.runs == list(publisher.records())


@pytest.mark.slow
def test_a_failing_host_is_found_behind_ten_thousand_later_runs(site, federation_file, monkeypatch):
    site.client().publish(fault("rare"))
    site.client().publish(run(n, 5, job_name="other") for n in range(10_000))
    with Federation.from_file(federation_file(("A", site.url, site.token("Operator")))) as federation:
        found = (monitor := Monitor(federation)).check().value
        assert [each.subject for each in found if each.kind is Kind.FAILING_HOST] == ["rare"]
        site.client().publish(run(f"mended{n}", 0, exec_host="rare") for n in range(20))
        assert not [each for each in monitor.check().value if each.kind is Kind.FAILING_HOST]
        monkeypatch.setattr("mgmt_app.alerts.monitor._SHARE_OF_TIMEOUT", 0)
        assert "judged on its latest 10,000 runs only" in Monitor(federation).check().gaps[0].message


def test_the_hosts_of_very_wide_runs_are_not_kept_and_the_check_says_so(site, federation_file):
    hosts = " ".join(f"rack-a-compute-node{n:05}" for n in range(20_000))
    site.client().publish(run(n, 5, exec_host=hosts, num_nodes=None, status="failed") for n in range(4))
    recent = RecentRuns(site.client())
    assert recent.refresh() and {(run.exec_host, run.num_nodes) for run in recent.runs} == {(None, 20_000)}
    assert "not judged by runs on over 256" in alerts(federation_file(("A", site.url, site.token())), "--all")[1]
