"""A publisher sends again what a restore took from the site, and no more. Its only role is Publisher."""

import json
import shutil
import sys
import time
from datetime import UTC, datetime

import pytest

from guacs.protocol.events import Event, Topic
from guacs.protocol.record import Record
from publishers.formats.base import Format, Lines
from publishers.send.earlier_states import EarlierStates
from tests.publishers.logs import append, jobcomp, start_publisher
from tests.support.site import Site, guacs, wait_for

pytestmark = pytest.mark.slow


class Story:
    def __init__(self, site, folder):
        self.site, self.folder = site, folder
        self.log, self.state = folder / "logs" / "jobcomp.log", folder / "state"
        self.log.parent.mkdir()
        self.options = ["--state", self.state, "--timezone", "UTC", "--source", "alpha"]
        self.environment, self.client = site.environment("Publisher"), site.client()

    def publish(self, *jobs):
        append(self.log, jobcomp(*jobs))
        return guacs("publish", "slurm", self.log, *self.options, env=self.environment).stderr

    def back_up(self, name="backup"):
        guacs("database", "backup", self.folder / name, "--site", self.site.folder)

    def restore(self, name="backup"):
        self.site.stop()
        guacs("database", "restore", self.folder / name, "--site", self.site.folder, "--yes")
        self.site.start()

    def jobs(self):
        return sorted(int(each.job_id) for each in self.client.records())


@pytest.fixture
def story(site, tmp_path):
    return Story(site, tmp_path)


@pytest.mark.parametrize("later", [[], [11, 12]])
def test_a_follower_goes_back_whether_or_not_more_is_logged(story, later):
    append(story.log, jobcomp(*range(1, 6)))
    arguments = ("slurm", story.log, *story.options, "--follow")
    follower = start_publisher(*arguments, environment=story.environment, log=story.folder / "output")
    try:
        wait_for(lambda: len(story.jobs()) == 5)
        story.back_up()
        append(story.log, jobcomp(*range(6, 11)))
        wait_for(lambda: len(story.jobs()) == 10)
        story.restore()
        append(story.log, jobcomp(*later))
        wait_for(lambda: story.jobs() == [*range(1, 11), *later])
        append(story.log, jobcomp(13))
        wait_for(lambda: 13 in story.jobs())
    finally:
        follower.terminate()
        assert follower.wait(60) == 0
    assert (story.folder / "output").read_text().count("was restored") == 1


def test_a_later_run_goes_back_through_a_rotation_and_revives_nothing_deleted(database_url, tmp_path):
    with Site(tmp_path / "site", database=database_url) as site:
        story = Story(site, tmp_path)
        story.publish(1, 2)
        guacs("history", "delete", "--source", "alpha", "--job", "1", "--yes", "--site", site.folder)
        story.back_up()
        story.publish(3)
        story.log.rename(f"{story.log}.1")
        story.publish(4)
        story.restore()
        assert "2 records (2 new" in story.publish()
        assert story.jobs() == [2, 3, 4]
        assert "restored" not in story.publish()


def test_restores_back_and_forth_while_stopped(story):
    story.publish(1)
    story.back_up("first")
    story.publish(2)
    story.back_up("second")
    story.restore("second")
    assert "restored" not in story.publish()  # nothing of ours was lost
    story.restore("first")
    story.client.publish([Event(Topic.COMPLETED, Record(job_id="9", source="b", end_time=datetime.now(UTC)))])
    story.back_up("third")
    story.restore("second")
    story.publish(3)
    story.restore("third")
    story.publish()
    assert story.jobs() == [1, 2, 3, 9]


def test_a_state_from_the_first_release_goes_back_too(story):
    story.back_up()
    story.publish(1, 2)
    saved = json.loads((story.state / "state.json").read_text())
    shutil.rmtree(story.state / "earlier")
    first = ("version", "format", "positions", "first_seen", "polled_until", "format_state", "open_runs")
    (story.state / "state.json").write_text(json.dumps({name: saved[name] for name in first}))
    assert "0 records" in story.publish()
    story.restore()
    story.publish()
    assert story.jobs() == [1, 2]


def test_another_site_gets_everything(story, tmp_path):
    story.publish(1, 2)
    with Site(tmp_path / "other") as other:
        story.environment = other.environment("Publisher")
        assert "2 records (2 new" in story.publish()


@pytest.mark.parametrize("backup_first", [True, False])
def test_polling_goes_back(story, monkeypatch, backup_first):
    ends = {}

    def command(since, until):
        lines = [f"{job} {end}" for job, end in ends.items() if since.timestamp() <= end <= until.timestamp()]
        return [sys.executable, "-c", "import sys; print(*sys.argv[1:], sep='\\n')", *lines]

    class Polled(Format):
        scheduler = "polled"

        @Lines(command=command)
        def output(self, line, file):
            job, end = line.split()
            return [Event(Topic.COMPLETED, Record(job_id=job, end_time=datetime.fromtimestamp(int(end), UTC)))]

    def poll(days_ago):
        with monkeypatch.context() as patch:
            patch.setattr("publishers.log.format_named", lambda _: Polled)
            patch.setattr(time, "time", lambda: now - days_ago * 86_400)
            ends[len(ends) + 1] = int(time.time()) - 7200
            guacs("publish", "polled", *story.options, env=story.environment)

    now = time.time()
    for step in [story.back_up, lambda: poll(6)][:: 1 if backup_first else -1]:
        step()
    poll(4)
    poll(2)
    story.restore()
    poll(0)
    assert story.jobs() == [1, 2, 3, 4]


def test_few_earlier_states_are_kept_and_one_is_near_any_backup(tmp_path, monkeypatch):
    (file := tmp_path / "state.json").touch()
    states = EarlierStates(tmp_path / "earlier")
    for moment in range(1, 2001):
        monkeypatch.setattr(time, "time_ns", lambda moment=moment: moment)
        states.add(file)
    ages = [2000 - int(each.stem) for each in states.newest_first()]
    assert len(ages) < 30
    assert all(any(backup <= age <= 2 * backup for age in ages) for backup in range(2000))
