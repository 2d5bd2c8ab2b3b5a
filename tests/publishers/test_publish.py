"""`guacs publish` against a running service."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from guacs.protocol.selection import Selection
from tests.publishers.logs import EXAMPLES, ZONE, append, converted, jobcomp, start_publisher, stored
from tests.support.site import guacs, wait_for


class Publishing:
    def __init__(self, site, folder):
        self.source = folder.name
        self.log, self.state, self.output = folder / "jobcomp.log", folder / "state", folder / "output" / "log"
        self.output.parent.mkdir()
        self.environment = {**site.environment("Publisher"), "XDG_STATE_HOME": str(folder / "home"), "TZ": "UTC"}
        self.client = site.client()
        self.processes = []

    def once(self, *arguments, status=0):
        return guacs("publish", *arguments, "--source", self.source, env=self.environment, status=status).stderr

    def start(self, *arguments):
        self.processes.append(start_publisher(*arguments, environment=self.environment, log=self.output))
        return self.processes[-1]

    def follow(self, *arguments):
        return self.start(*(arguments or ("slurm", self.log)), "--follow", "--source", self.source)

    def jobs(self):
        return sorted(int(each.job_id) for each in self.client.records(Selection(source=self.source)))

    def running(self):
        return [job.record for job in self.client.running_jobs() if job.record.source == self.source]

    def wait_to_hear(self, words):
        wait_for(lambda: words in self.output.read_text(), what=words)


@pytest.fixture
def publishing(site, tmp_path):
    publishing = Publishing(site, tmp_path)
    yield publishing
    for process in publishing.processes:
        process.kill()
        process.wait()


@pytest.mark.parametrize(("format_name", "count"), [("globus", 15), ("ourgrid", 20)])
def test_the_service_stores_what_convert_prints_and_a_repeat_changes_nothing(publishing, format_name, count):
    log = (format_name, EXAMPLES / format_name, "--timezone", ZONE)
    assert f"{count} records ({count} new, 0 corrected)" in publishing.once(*log)
    cursor = publishing.client.changes().cursor
    assert f"{count} records (0 new, 0 corrected)" in publishing.once(*log)
    assert not publishing.client.changes(cursor).changes
    assert stored(publishing.client, publishing.source) == converted(*log, "--source", publishing.source)[0]
    assert len(publishing.running()) == (format_name == "ourgrid")
    assert not (publishing.state.parent / "home").exists()


def test_with_a_state_folder_only_what_is_new_is_sent(publishing):
    arguments = ("slurm", publishing.log, "--state", publishing.state)
    append(publishing.log, jobcomp(1, 2) + jobcomp(3)[:90])
    assert "left for the next run" in publishing.once(*arguments)
    append(publishing.log, jobcomp(3)[90:])
    assert "1 record (1 new, 0 corrected), 0 ignored, 0 rejected" in publishing.once(*arguments)
    assert publishing.jobs() == [1, 2, 3]


def test_bad_lines_and_refused_events_are_kept_once_and_can_be_mended_and_retried(publishing):
    long_name = "u" * 300
    bad_time = jobcomp(2).replace("EndTime=2026", "EndTime=xx26")
    append(publishing.log, jobcomp(1) + bad_time + jobcomp(3, 4, user=long_name) + jobcomp(5))
    for _ in range(2):
        errors = publishing.once("slurm", publishing.log, status=1)
    (kept,) = (publishing.state.parent / "home").rglob("rejected.log")
    assert f"{publishing.log}:4: the service refused it: UserName" in errors
    assert f"kept in {kept}" in errors
    assert "2 records (0 new, 0 corrected), 0 ignored, 3 rejected" in errors
    assert [json.loads(line)["line"] for line in kept.read_text().splitlines()] == [2, 3, 4]
    assert publishing.jobs() == [1, 5]

    kept.write_text(kept.read_text().replace("xx26", "2026"))
    assert "2 rejected" in publishing.once("slurm", publishing.log, "--retry-rejected", status=1)
    kept.write_text(kept.read_text().replace(long_name, "bob"))
    publishing.once("slurm", "--state", kept.parent, "--retry-rejected")
    assert publishing.jobs() == [1, 2, 3, 4, 5]
    assert not kept.exists()


def test_more_events_than_one_request_may_carry_all_arrive(publishing):
    append(publishing.log, "JobID|NodeList|State|Start|End\n1_[1-10500]|n1|COMPLETED|1772323200|1772323209\n")
    assert "10500 records (10500 new" in publishing.once("sacct", publishing.log, "--no-notify")


def test_a_caller_that_may_not_write_is_told_and_no_position_is_saved(site, publishing):
    append(publishing.log, jobcomp(1))
    arguments = ("slurm", publishing.log, "--state", publishing.state)
    assert "Error: " in publishing.once(*arguments, "--token", site.token("University"), status=1)
    assert "1 new" in publishing.once(*arguments)


def test_a_follower_outlasts_the_service_and_stops_cleanly(site, publishing):
    follower = publishing.follow()
    publishing.wait_to_hear("does not exist yet")
    append(publishing.log, jobcomp(1))
    wait_for(lambda: publishing.jobs() == [1])
    second = ("slurm", publishing.log, "--follow")
    assert "another publisher is using" in publishing.once(*second, status=1)

    site.kill()
    try:
        append(publishing.log, jobcomp(2))
        publishing.wait_to_hear("waiting for the service")
        assert "gave up after 0.2 seconds" in publishing.once("slurm", publishing.log, "--wait", "0.2", status=1)
        follower.terminate()
        assert follower.wait(30) == 0
        publishing.output.write_text("")
        follower = publishing.follow()
        publishing.wait_to_hear("waiting for the service")
    finally:
        site.start()
    publishing.wait_to_hear("the service is back")
    follower.terminate()
    assert follower.wait(30) == 0
    assert publishing.jobs() == [1, 2]
    assert "new, 0 corrected), 0 ignored, 0 rejected" in publishing.output.read_text()


def test_a_run_that_is_open_gets_its_current_status_even_after_a_restart(publishing, tmp_path):
    log = tmp_path / "slurmctld.log"
    began = datetime.now(UTC) - timedelta(minutes=5)
    append(log, f"[{began:%FT%T}.254] sched: Allocate JobId=6 NodeList=node01 #CPUs=1 Partition=batch\n")
    publishing.once("slurm", log, "--state", publishing.state, "--timezone", "UTC")
    assert [record.wall_time for record in publishing.running()] == [None]
    publishing.follow("slurm", log, "--state", publishing.state, "--status-interval", "0.2")
    first = wait_for(lambda: publishing.running()[0].wall_time)
    assert first >= 300
    wait_for(lambda: publishing.running()[0].wall_time > first)


def test_one_configuration_runs_several_logs(site, publishing, tmp_path):
    (tmp_path / "token").write_text(publishing.environment.pop("GUACS_TOKEN") + "\n")
    del publishing.environment["GUACS_URL"]
    entries = "".join(
        f"[[log]]\nname = '{name}'\nformat = 'slurm'\npaths = '{name}.log'\nsource = '{publishing.source}'\n"
        for name in ("east", "west")
    )
    (tmp_path / "all.toml").write_text(f"url = '{site.url}'\ntoken_file = 'token'\nstate = 'state'\n{entries}")
    process = publishing.start("--config", tmp_path / "all.toml", "--follow")
    append(tmp_path / "east.log", jobcomp(1))
    append(tmp_path / "west.log", jobcomp(2, 3))
    wait_for(lambda: publishing.jobs() == [1, 2, 3])
    process.terminate()
    assert process.wait(30) == 0
    assert "east: 1 record (" in publishing.output.read_text()
    assert "west: 2 records (" in publishing.output.read_text()
    assert sorted(path.parent.name for path in publishing.state.glob("*/state.json")) == ["east", "west"]


@pytest.mark.parametrize(
    ("saved", "message"),
    [
        ('{"version": 2}', "newer release"),
        ('{"version": 1, "format": "pbs"}', "belongs to a pbs publisher"),
        ('{"vers', "is damaged"),
    ],
)
def test_state_that_is_not_ours_is_refused(publishing, saved, message):
    publishing.state.mkdir()
    (publishing.state / "state.json").write_text(saved)
    assert message in publishing.once("slurm", publishing.log, "--state", publishing.state, status=1)


def test_changes_that_raise_no_event_are_still_found(publishing, tmp_path):
    """Writing through a link in another folder tells the followed folder nothing, as on a network file system."""
    append(publishing.log, jobcomp(1))
    (tmp_path / "output" / "link").hardlink_to(publishing.log)
    publishing.follow()
    for job in (2, 3):
        wait_for(lambda job=job: publishing.jobs() == list(range(1, job)))
        append(tmp_path / "output" / "link", jobcomp(job))
    wait_for(lambda: publishing.jobs() == [1, 2, 3])
