"""A job that scrontab runs every ten minutes keeps one JobId. Work is counted in calls, not in time."""

import cProfile

import pytest

from guacs.protocol.executions import Execution
from guacs.store.history import amendments, erasure
from tests.operations.offline import OfflineSite
from tests.support.records import at, event

BATCH = 10


def calls(work):
    with cProfile.Profile() as profile:
        work()
    return sum(entry.callcount for entry in profile.getstats())


def work_for(runs, folder):
    site = OfflineSite(folder)
    times = [{"start_time": at(10 * run), "end_time": at(10 * run + 1)} for run in range(runs)]

    def publish():
        for first in range(0, runs, BATCH):
            some = times[first : first + BATCH]
            site.publish(*(event("JobCompleted", user_name="alice", wall_time=60.0, **each) for each in some))
            site.add_executions(*(Execution(job_id="1", source="cluster", execution_id="0", **each) for each in some))

    work = {"publish": calls(publish), "forget": calls(lambda: site.run("forget", "alice", "--yes"))}
    again = [event("JobCompleted", **each) for each in times]
    work["publish again"] = calls(lambda: site.publish(*again))
    assert [each.user_name.partition("-")[0] for each in site.records()] == ["forgotten"] * runs
    work["delete"] = calls(lambda: site.run("history", "delete", "--source", "cluster", "--yes"))
    assert site.records() == []
    return work


@pytest.mark.slow
def test_twice_the_runs_of_one_job_are_twice_the_work(tmp_path, monkeypatch):
    monkeypatch.setattr(amendments, "_PAGE", BATCH)
    monkeypatch.setattr(erasure, "_ROWS_PER_PAGE", BATCH)
    few, many = (work_for(runs, tmp_path / str(runs)) for runs in (150, 300))
    assert {name: many[name] / few[name] for name in few if many[name] > 2.2 * few[name]} == {}
