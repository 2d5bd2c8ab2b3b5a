"""What each release stored opens whole in this one."""

import json
import shutil
from datetime import UTC
from pathlib import Path

import pytest

from guacs.protocol.correlation import Filters
from guacs.protocol.events import Event
from guacs.protocol.monitoring import Monitoring
from guacs.protocol.record import Record
from guacs.protocol.selection import Selection
from guacs.protocol.wire.notifications import read_notifications
from tests.operations.keep_release import PREDICT, PUBLISH, RELEASES, books
from tests.publishers.logs import append, jobcomp
from tests.support import reports
from tests.support.needs import lightgbm
from tests.support.records import COMPLETE, at, event
from tests.support.site import Site, guacs
from tests.support.soap import call

FIELDS_OF_THE_FIRST_RELEASE = 28
MAKING_OF_THE_FIRST_RELEASE = "2026-12-25T18:02:28Z"


@pytest.fixture(params=sorted(RELEASES.glob("*.zip")), ids=lambda path: path.stem)
def release(request):
    return request.param


@pytest.fixture
def facts(release, tmp_path, monkeypatch):
    shutil.unpack_archive(release, tmp_path)
    monkeypatch.chdir(tmp_path)
    return json.loads(Path("facts.json").read_text())


def test_a_site_and_its_publisher_carry_on(facts):
    with Site(Path("site"), exists=True) as site:
        client = site.client(token=facts["token"])
        stored = Record(*COMPLETE[: facts.get("fields", FIELDS_OF_THE_FIRST_RELEASE)])
        assert list(client.records(Selection(job="a"))) == [stored._replace(job_id="a", queue="long")]
        groups = client.summarize(["hour"], Selection(timezone="UTC"), measures=reports.MEASURES).groups
        assert sum(each.jobs for each in groups) == 4
        assert not reports.differences(groups, reports.report(list(client.records()), ["hour"], UTC))
        assert [each.cores for each in client.capacities()] == [4]
        [allocation] = Monitoring(client).correlate(Filters(selection=Selection(job="a")))
        assert [each.execution_id for each in allocation.executions] == ["0"]
        assert [point.mean for point in allocation.nodes[0].series[0].points] == [1, 2, 3]
        waiting = call(f"{site.url}/pullpoints/{facts['pull_point']}", facts["token"], "<wsnt:GetMessages/>")
        assert [each.sequence for each in read_notifications(waiting.body)] == list(range(1, 8))

        again = Event.ended(stored._replace(job_id="c", user_name="gone", grid_id=None))
        client.publish([again, event("JobFailed", "b", end_time=at(1))])
        append(Path("jobcomp.log"), jobcomp(3))
        assert "1 record" in guacs(*PUBLISH, "--url", site.url, "--token", facts["token"]).stderr
        added = [change.new for change in client.changes(facts["cursor"]).changes]
        assert [record.job_id for record in added] == ["b", "3"]
        assert added[0].queue == "q"
    guacs("policy", "test", "site")


@pytest.fixture(params=["site", "backup"])
def site_or_backup(request, facts, release):
    if request.param == "backup":
        shutil.rmtree("site")
        shutil.unpack_archive(RELEASES / "backups" / release.name, "backup")
        guacs("database", "restore", "backup", "--site", "site")


@pytest.mark.usefixtures("site_or_backup")
def test_its_clusters_projects_and_bank_are_as_they_were(facts):
    with Site(Path("site"), exists=True) as site:
        now = books(site, facts["token"])
    if "books" in facts:
        for rows, before in zip(now, facts["books"], strict=True):
            assert before
            assert [{name: row[name] for name in old} for row, old in zip(rows, before, strict=True)] == before
    else:
        assert (now[0], now[2], now[-1]) == ([], [], [])  # no cluster, entry or grant


@pytest.mark.usefixtures("site_or_backup")
def test_publishing_its_log_again_adds_no_record(facts):
    with Site(Path("site"), exists=True) as site:
        client, access = site.client(token=facts["token"]), ("--url", site.url, "--token", facts["token"])
        before = [record[:FIELDS_OF_THE_FIRST_RELEASE] for record in client.records()]
        assert len(before) == 4
        guacs(*PUBLISH, *access)
        assert "2 records (0 new" in guacs(*PUBLISH, "--state", "fresh", *access).stderr
        elsewhere = guacs(*PUBLISH, "--state", "other", "--timezone", "Europe/Berlin", *access, status=1)
        assert elsewhere.stderr.count("is already stored") == 2
        assert [record[:FIELDS_OF_THE_FIRST_RELEASE] for record in client.records()] == before
        assert {record.cluster for record in client.records(Selection(source="slurm"))} == {"example"}


def test_a_model_forecasts_as_it_did(facts):
    lightgbm()
    assert json.loads(facts["forecast"])["Method"] == "guacs"
    # The hour and weekday at which a job arrives are among the model's features.
    arrival = facts.get("arrival", MAKING_OF_THE_FIRST_RELEASE)
    assert guacs(*PREDICT, "--field", f"SubmitTime={arrival}", "--to", "json").stdout == facts["forecast"]
