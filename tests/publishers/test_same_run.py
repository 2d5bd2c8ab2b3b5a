"""A run is stored once however it is told, from the log to the site."""

import itertools
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from guacs.protocol.selection import Selection
from tests.publishers.logs import EXAMPLES, ZONE, append, converted, jobcomp, start_publisher, stored
from tests.support.records import at, event
from tests.support.site import Site, guacs, wait_for

_numbers = itertools.count()


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with Site(tmp_path_factory.mktemp("site") / "site") as running:
        yield running


class Caller:
    """One of its own for each test, so that the tests share a site and none of its runs."""

    def __init__(self, site, folder):
        self.site, self.folder, self.source = site, folder, f"alpha{next(_numbers)}"
        self.token = site.add_caller(self.source, "--role", "Publisher")
        self.environment = site.environment() | {"GUACS_TOKEN": self.token}

    def publish(self, name, *arguments, status=0):
        state = self.folder / f"state{next(_numbers)}"
        return guacs("publish", name, *arguments, "--state", state, env=self.environment, status=status).stderr

    def file(self, name, text):
        (self.folder / name).write_text(text)
        return self.folder / name

    def stored(self, source=None):
        return stored(self.site.client(), source or self.source)


@pytest.fixture
def caller(site, tmp_path):
    return Caller(site, tmp_path)


def test_one_log_under_another_zone_or_source_is_refused_and_its_other_jobs_are_kept(caller):
    log, alpha = caller.file("jobcomp.log", jobcomp(*range(1, 11))), caller.source
    caller.publish("slurm", log, "--timezone", "UTC", "--source", alpha)
    before = caller.stored()
    said = caller.publish("slurm", log, "--timezone", "Europe/Berlin", "--source", alpha, status=1)
    assert said.count("is already stored, as read in the time zone UTC") == 10
    for source, zone in ((alpha.title(), "UTC"), (f"{alpha}-again", "UTC"), (alpha.upper(), "Asia/Tokyo")):
        said = caller.publish("slurm", log, "--timezone", zone, "--source", source, status=1)
        assert said.count(f'already stored under the Source "{alpha}"') == 10
        assert caller.stored(source) == []
    assert caller.stored() == before and len(before) == 10
    log.write_text(jobcomp(11, 3, 12))
    caller.publish("slurm", log, "--timezone", "UTC", "--source", alpha.title(), status=1)
    assert [each["JobId"] for each in caller.stored(alpha.title())] == ["11", "12"]


def test_a_follower_carries_on_past_a_refusal(caller):
    log, other = caller.file("jobcomp.log", jobcomp(1, 2)), caller.source.title()
    caller.publish("slurm", log, "--timezone", "UTC", "--source", caller.source)
    arguments = "slurm", log, "--timezone", "UTC", "--source", other, "--follow", "--state", caller.folder / "followed"
    follower = start_publisher(*arguments, environment=caller.environment, log=caller.folder / "said")
    try:
        wait_for(lambda: (caller.folder / "said").read_text().count("already stored") == 2)
        append(log, jobcomp(3))
        assert [each["JobId"] for each in wait_for(lambda: caller.stored(other))] == ["3"]
    finally:
        follower.terminate()
        follower.wait(60)


def test_two_clusters_under_the_default_source_keep_their_jobs_whether_or_not_they_are_named(caller):
    for jobs, names in ((range(101, 111), ("tarn", "fell")), (range(201, 211), ("unknown", "unknown"))):
        first = jobcomp(*jobs).replace("Cluster=example", f"Cluster={names[0]}")
        second = jobcomp(*jobs, user="bob").replace("Cluster=example", f"Cluster={names[1]}")
        second = second.replace("node01", "other01").replace("StartTime=2026-03-01T00:00", "StartTime=2026-03-01T00:01")
        for text in (first, second, first, second):
            caller.publish("slurm", caller.file("jobcomp.log", text), "--timezone", "UTC")
    assert sorted(each["UserName"] for each in caller.stored("slurm")) == ["alice"] * 20 + ["bob"] * 20


@pytest.mark.parametrize("order", [1, -1], ids=["jobcomp first", "sacct first"])
def test_jobcomp_and_sacct_tell_the_same_runs_in_the_repeated_autumn_hour(caller, order):
    def clock(minutes):
        time = datetime(2025, 10, 25, 23, tzinfo=UTC) + timedelta(minutes=minutes)
        return f"{time.astimezone(ZoneInfo('Europe/Berlin')):%FT%T}"

    lines, rows, lengths = "", "JobID|User|State|Start|End|Elapsed|AllocCPUS\n", [30, 130, 140, 150, 200]
    for job, minutes in enumerate(lengths, 1):
        start, end = clock(job), clock(job + minutes)
        line = jobcomp(0).replace("JobId=0", f"JobId={job}").replace("EndTime=2026-03-01T00:00:00", f"EndTime={end}")
        lines += line.replace("2026-03-01T00:00:00", start)
        rows += f"{job}|alice|COMPLETED|{start}|{end}|{minutes // 60:02}:{minutes % 60:02}:00|1\n"
    logs = [("slurm", caller.file("jobcomp.log", lines)), ("sacct", caller.file("sacct.psv", rows))][::order]
    for log in logs * 2:
        caller.publish(*log, "--timezone", "Europe/Berlin", "--source", caller.source)
    assert [each["WallTime"] / 60 for each in caller.stored()] == lengths


@pytest.mark.parametrize("start", [at(0), at(0) + timedelta(seconds=1), None])
@pytest.mark.parametrize("options", [[], ["--end", "2026-03-10T12:00:00"], ["--end", "2026-03-10T14:00"]])
def test_the_real_end_takes_the_place_of_one_made_by_hand(caller, options, start):
    client, source = caller.site.client(token=caller.token), caller.source
    client.publish([event("JobStarted", source=source, start_time=at(0), user_name="alice")])
    guacs("history", "close", "1", "--source", source, "--site", caller.site.folder, *options)
    client.publish([event("JobCompleted", source=source, start_time=start, end_time=at(60))])
    [record] = caller.site.client().records(Selection(source=source))
    assert (record.end_time, record.status, record.user_name, record.wall_time) == (at(60), "completed", "alice", None)
    [total] = caller.site.client().summarize([], Selection(source=source)).groups
    assert (total.jobs, total.sums["Aborted"].value) == (1, 0)


GLOBUS = EXAMPLES / "globus"
SEG, GATEKEEPER, AUDIT = (GLOBUS / name for name in ("globus-fork.log", "globus-gatekeeper.log", "gram-audit"))
MANAGERS = sorted(GLOBUS.glob("gram_*.log"))
SOME_LOGS = {
    "no SEG": [GATEKEEPER, AUDIT, *MANAGERS],
    "no job manager": [GATEKEEPER, AUDIT, SEG],
    "audit alone": [AUDIT],
    "SEG and gatekeeper": [GATEKEEPER, SEG],
}


@pytest.mark.parametrize("order", [1, -1], ids=["all first", "all last"])
@pytest.mark.parametrize("some", SOME_LOGS)
def test_globus_jobs_end_up_as_all_their_logs_tell_them(caller, some, order):
    options = "--timezone", ZONE, "--source", caller.source
    for paths in [[GLOBUS], SOME_LOGS[some]][::order]:
        caller.publish("globus", *paths, *options)
    assert caller.stored() == converted("globus", GLOBUS, *options)[0]
    assert not [job for job in caller.site.client().running_jobs() if job.record.source == caller.source]
