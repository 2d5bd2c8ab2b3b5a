"""`guacs demo` and `guacs explore`, run as a user runs them."""

import gzip
import json
import os
import re
import signal
import socket
import subprocess
import tomllib
from collections import Counter
from contextlib import contextmanager
from datetime import timedelta
from zoneinfo import ZoneInfo

import psutil
import pytest
import urllib3

from guacs.protocol.client import Client
from guacs.protocol.correlation import Filters
from guacs.protocol.monitoring import Monitoring
from guacs.protocol.selection import Selection
from mgmt_app.demo.campaign import FAULTY_HOST, Campaign
from mgmt_app.federation.sites import Federation
from tests.support.needs import CHECKOUT
from tests.support.records import NOON
from tests.support.site import GUACS, guacs, wait_for


class Run:
    """A command with a temporary folder of its own, by which its processes can be told from all others."""

    def __init__(self, folder, arguments):
        self.temporary, self._log = folder / "tmp", folder / "output"
        self.temporary.mkdir()
        # A user's own settings must not reach the parts.
        environment = {**os.environ, "TMPDIR": str(self.temporary), "GUACS_FEDERATION": str(folder / "absent.toml")}
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                [*GUACS, *arguments], env=environment, stdout=log, stderr=log, start_new_session=True, cwd=folder
            )

    @property
    def output(self):
        return self._log.read_text()

    def console(self):
        def announced():
            assert self.process.poll() is None, self.output
            return re.search(r"The console is at (\S+)", self.output)

        return wait_for(announced, 240)[1]

    def parts(self):
        return [
            each
            for each in psutil.process_iter(["environ", "cmdline"])
            if (each.info["environ"] or {}).get("TMPDIR") == str(self.temporary) and each.pid != self.process.pid
        ]

    def ends_leaving_nothing(self, status):
        assert self.process.wait(240) == status, self.output
        assert (self.parts(), list(self.temporary.iterdir())) == ([], [])
        assert "Traceback" not in self.output


@contextmanager
def running(folder, *arguments):
    run = Run(folder, arguments)
    try:
        yield run
    finally:
        run.process.terminate()
        run.process.wait(60)


@pytest.mark.slow
def test_the_tour_shows_a_notification_and_three_answers(tmp_path):
    with running(tmp_path, "demo", "--tour") as tour:
        tour.ends_leaving_nothing(0)
    assert "JobFailed  7.2.1.grid.example.org" in tour.output
    assert re.search("As University: 19 fields +As Enterprise: 9 fields", tour.output)
    assert re.search("UserName +alice +withheld", tour.output)
    assert re.search("CpuTime +not in the log +not in the log", tour.output)
    assert tour.output.count("withheld") == 19 - 9
    assert "As a stranger: refused" in tour.output


@pytest.mark.slow
def test_the_demo_shows_the_campaign_live_until_ctrl_c(tmp_path):
    with running(tmp_path, "demo", "--port", "0") as demo:
        page = urllib3.request("GET", demo.console(), timeout=120).data.decode()
        assert "simulated" in demo.output and "simulated" in page
        [university], [company] = (
            list(demo.temporary.glob(f"*/{name}.toml")) for name in ("university-a", "company-b")
        )

        with Federation.from_file(university) as federation:
            jobs = {job for job in federation.all_jobs().value if not job.record.job_id.startswith("sim-")}
            assert Counter(job.site for job in jobs) == {"University A": 15, "Company B": 12, "Company C": 8}
            assert set(federation.summarize().value.overall.charges) == {"BRL", "USD"}
            home = federation.home.client
            [latest] = home.records(Selection(name="virus-dynamics", status="completed"), newest_first=True, limit=1)
            [allocation] = Monitoring(home).correlate(Filters(selection=Selection(job=latest.job_id)))
            assert allocation.nodes[0].series
            assert len(allocation.executions) == 3
            wait_for(lambda: federation.summarize().value.overall.jobs > 20_000 + 35, 120, "a new job to end")
            units = federation.summarize(["unit"], measures=["Utilisation"]).value
            assert 0.3 < units.overall.sums["Utilisation"].value < 0.9 and len(units.groups) > 4
            assert {each.project for each in home.balances()} == {"viral-kinetics", "climate", "genomics"}
            assert home.statement(f"{latest.end_time - timedelta(days=32):%Y-%m}").closed

        origin, _, key = demo.console().partition("/?key=")
        own = urllib3.request("GET", f"{origin}/me?view=alice-a-projects-lead-simulated&key={key}", timeout=120)
        assert b"Your projects' grants" in own.data

        lines = guacs("alerts", "--all", "--to", "json", "--federation", university).stdout.splitlines()
        found = {(each["Kind"], each["Subject"]) for each in map(json.loads, lines)}
        assert {each for each in found if each[0] != "long-job"} == {
            ("failing-host", FAULTY_HOST),
            ("quota", "project viral-kinetics"),
            ("stale-jobs", "ourgrid"),  # the replica 9.1.1 hung, and the capture has no end for it
        }
        assert any(kind == "long-job" and subject.startswith("sim-") for kind, subject in found)
        assert "University A withholds WallTime" in guacs("report", "--federation", company).stderr

        os.killpg(demo.process.pid, signal.SIGINT)
        demo.ends_leaving_nothing(0)


@pytest.mark.slow
def test_a_demo_that_is_stopped_half_way_leaves_nothing(tmp_path):
    with running(tmp_path, "demo", "--port", "0") as demo:
        wait_for(lambda: any("serve" in (each.info["cmdline"] or ()) for each in demo.parts()))
        demo.process.terminate()
        demo.ends_leaving_nothing(0)


@pytest.mark.slow
def test_a_demo_that_is_killed_outright_soon_leaves_nothing(tmp_path):
    with running(tmp_path, "demo", "--port", "0") as demo:
        wait_for(lambda: any("serve" in (each.info["cmdline"] or ()) for each in demo.parts()))
        demo.process.kill()
        wait_for(lambda: not demo.parts())
        demo.ends_leaving_nothing(-signal.SIGKILL)


def test_a_port_that_is_taken_is_refused_before_anything_starts(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = guacs("demo", "--port", taken.getsockname()[1], status=1)
    assert "choose another with --port" in result.stderr and "Starting" not in result.stderr


@pytest.mark.slow
def test_explore_goes_from_a_log_to_the_console_and_ends_with_it(tmp_path):
    logs = CHECKOUT / "examples" / "logs" / "globus"
    with running(tmp_path, "explore", "globus", logs, "--timezone", "America/Sao_Paulo", "--port", "0") as explore:
        assert urllib3.request("GET", explore.console(), timeout=120).status == 200
        origin, _, key = explore.console().partition("/?key=")
        assert urllib3.request("GET", f"{origin}/jobs.csv", timeout=120).status == 401
        [view] = explore.temporary.glob("*/site.toml")
        assert view.parent.stat().st_mode & 0o077 == 0
        [site] = tomllib.loads(view.read_text())["site"]
        assert "unknown caller" in guacs("query", "--url", site["url"], status=1).stderr
        command_lines = str([each.info["cmdline"] for each in explore.parts()])
        assert key not in command_lines and site["token"] not in command_lines
        assert json.loads(guacs("report", "--to", "json", "--federation", view).stdout)["Jobs"] == 15
        [console] = [each for each in explore.parts() if "console" in each.info["cmdline"]]
        console.kill()
        explore.ends_leaving_nothing(1)
    assert "`guacs console` ended" in explore.output


@pytest.mark.slow
@pytest.mark.parametrize(("options", "share"), [([], 0.5), (["--cores", "16"], 0.25)])
def test_explore_knows_the_clusters_size(tmp_path, options, share):
    trace = "; UnixStartTime: 1000000000\n; MaxProcs: 8\n1 0 0 36000 4 -1 -1 4 -1 -1 1 1 1 1 1 -1 -1 -1\n"
    (tmp_path / "logs").mkdir()
    (tmp_path / "logs/trace.swf.gz").write_bytes(gzip.compress(trace.encode()))
    with running(tmp_path, "explore", "swf", "logs", *options, "--port", "0", "--no-browser") as explore:
        explore.console()
        [view] = explore.temporary.glob("*/site.toml")
        [site] = tomllib.loads(view.read_text())["site"]
        with Client(site["url"], site["token"]) as client:
            [whole] = client.summarize(measures=["Utilisation"]).groups
    assert float(whole.sums["Utilisation"].value) == pytest.approx(share)


@pytest.mark.slow
def test_explore_says_when_there_is_nothing_to_explore(tmp_path):
    (tmp_path / "notes.txt").write_text("not a log\n")
    with running(tmp_path, "explore", "swf", "notes.txt", "--port", "0") as explore:
        explore.ends_leaving_nothing(1)
    assert "notes.txt" in explore.output and "nothing to explore" in explore.output
    assert "did you mean slurm?" in guacs("explore", "slrum", tmp_path, status=2).stderr


@pytest.fixture(scope="module")
def history():
    return Campaign(NOON, 1).history()


def test_the_campaign_is_seeded_and_labelled(history):
    assert history == Campaign(NOON, 1).history()
    assert len({run.job_id for _, run in history}) == 16_000
    assert all(run.source.startswith("simulated-") for _, run in history)
    stations = {(site, host) for site, run in history for host in run.exec_host.split()}
    assert set(Counter(site for site, _ in stations).values()) == {3}
    assert timedelta(days=31) < NOON - history[0].record.end_time <= timedelta(days=32)
    assert history[-1].record.end_time <= NOON


def test_the_campaign_is_busy_at_night_and_at_noon(history):
    jobs = Counter(run.end_time.astimezone(ZoneInfo("America/Sao_Paulo")).hour for _, run in history)
    assert min(jobs[2], jobs[12]) > 4 * max(jobs[9], jobs[16])
