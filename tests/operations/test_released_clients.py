"""The last release's own code, out of git's history, talks to this one in both directions."""

import json
import os
import subprocess
from datetime import UTC, datetime, timedelta

import pytest

from guacs.protocol.capacity import NodeCapacity
from guacs.protocol.correlation import Filters
from guacs.protocol.events import Event, Topic
from guacs.protocol.feed import Feed
from guacs.protocol.monitoring import Monitoring
from guacs.protocol.record import Record
from guacs.protocol.samples import Sample
from guacs.protocol.selection import Selection
from tests.publishers.logs import jobcomp
from tests.support.records import COMPLETE, ended
from tests.support.release import Release
from tests.support.site import Site, guacs, wait_for

pytestmark = pytest.mark.slow

PARTNERS = ("University", "Enterprise")
OPENING = """
import json, os
from guacs.protocol import client, feed, record
site = client.Client(os.environ["GUACS_URL"], os.environ["GUACS_TOKEN"])
"""
COPIER = """
changed = [each.new.job_id for each in site.changes().changes]
print(json.dumps([len(record.FIELDS), changed, "CpuTime" in site.disclosure().permission().fields]))
"""
LISTENER = """
with feed.Feed(site) as news:
    print("subscribed", flush=True)
    print(news.receive(120)[0].value.job_id, *(each.record.job_id for each in site.running_jobs()))
"""


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    return Release(tmp_path_factory.mktemp("release"))


@pytest.fixture(params=["new policies", "released policies"])
def upgraded(request, release, tmp_path):
    """Our service, on a site that either release made."""
    if is_old := request.param == "released policies":
        release.run("init", tmp_path / "site", "--name", "University A", "--timezone", "UTC")
    with Site(tmp_path / "site", exists=is_old) as running:
        running.client().publish([ended("a"), ended("b", status="failed")])
        yield running


@pytest.mark.parametrize("role", PARTNERS)
def test_a_released_partner_reads_sums_and_copies(release, upgraded, role):
    environment = upgraded.environment(role)
    assert [row["JobId"] for row in release.rows("query", environment=environment)] == ["a", "b"]
    [failed] = release.rows("query", "//g:JobHistory[g:Status='failed']", environment=environment)
    assert (failed["JobId"], failed["CpuTime"]) == ("b", 7000.5)
    [month] = release.rows("report", "--by", "month", environment=environment)
    assert (month["Jobs"], month["Failed"], month["Charge"]) == (2, 1, 24.691356)
    assert month["CpuHours"] == pytest.approx(2 * 7000.5 / 3600, abs=1e-3)
    assert month.get("CoreHours") == (8 if role == "University" else None)
    copied = subprocess.check_output([*release.python, "-c", OPENING + COPIER], env=environment)
    assert json.loads(copied) == [28, ["a", "b"], True]


def test_a_released_university_watches(release, upgraded):
    environment = upgraded.environment("University")
    piped = {"env": environment, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with (
        subprocess.Popen([*release.guacs, "watch", "--to", "json"], **piped) as watch,
        subprocess.Popen([*release.python, "-c", OPENING + LISTENER], **piped) as program,
    ):
        try:
            assert watch.stdout.readline().startswith("Subscribed")
            assert program.stdout.readline() == "subscribed\n"
            upgraded.client().publish([Event(Topic.STARTED, COMPLETE._replace(job_id="c", end_time=None, status=None))])
            assert json.loads(watch.stdout.readline())["JobId"] == "c"
            assert program.stdout.read() == "c c\n"
        finally:
            watch.kill()
            program.kill()


def test_a_released_publisher_and_agent_report(release, upgraded, tmp_path):
    environment, client = upgraded.environment("Publisher"), upgraded.client()
    (log := tmp_path / "jobcomp.log").write_text(jobcomp(1, 2))
    release.run("publish", "slurm", log, "--timezone", "UTC", "--source", "old", environment=environment)
    assert [each.job_id for each in client.records(Selection(source="old"))] == ["1", "2"]

    now, hour = datetime.now(UTC), timedelta(hours=1)
    options = ("--host", "old-node", "--interval", "1", "--send-every", "1", "--no-jobs")
    with subprocess.Popen([*release.guacs, "agent", *options], env=environment) as agent:
        try:
            wait_for(lambda: Monitoring(client).host_series("old-node", now - hour, now + hour), what="samples")
        finally:
            agent.kill()


def test_our_publisher_and_clients_work_with_a_released_service(release, tmp_path, caplog):
    folder = tmp_path / "site"
    release.run("init", folder, "--name", "University A", "--timezone", "UTC")
    token = release.run("caller", "add", "admin", "--role", "Administrator", "--site", folder).strip()
    with Site(folder, exists=True, program=release.guacs) as site, Feed(client := site.client(token=token)) as feed:
        environment = {**os.environ, "GUACS_URL": site.url, "GUACS_TOKEN": token}
        assert client.publish([ended("a")]).added == 1
        assert "does not know Billing, Cluster, EligibleTime" in caplog.text
        stored = Record(*COMPLETE[:28])._replace(job_id="a")
        assert [each.value for each in feed.receive(60)] == [stored] == list(client.records())
        assert [each.new for each in client.changes().changes] == [stored]
        assert "Cluster" not in client.disclosure().permission().fields

        (log := tmp_path / "jobcomp.log").write_text(jobcomp(1, 2))
        guacs("publish", "slurm", log, "--timezone", "UTC", "--state", tmp_path / "state", env=environment)
        assert len(guacs("query", "--to", "json", env=environment).stdout.splitlines()) == 3
        assert json.loads(guacs("report", "--to", "json", env=environment).stdout)["Jobs"] == 3
        old = guacs("report", "--by", "year", "--show", "Jobs,WaitP50,CoreHours", "--total", env=environment)
        assert old.stdout.splitlines()[-1].split()[:3] == ["Total", "3", "-"]
        assert "counts each run wholly when it ends" in old.stderr and "does not give WaitP50" in old.stderr
        assert 'does not know "week"' in guacs("report", "--by", "week", env=environment, status=1).stderr
        repeated = guacs("report", "--job", "1", "--job", "2", env=environment, status=1)
        assert "does not know a repeated filter" in repeated.stderr

        client.publish_capacity(NodeCapacity("node1", 4, 1 << 30))
        assert [each.cores for each in client.capacities()] == [4]
        assert Monitoring(client).add_samples([Sample("node1", datetime.now(UTC), "cpu", 5)]).added == 1
        assert [each.record for each in Monitoring(client).correlate(Filters(selection=Selection(job="a")))] == [stored]
