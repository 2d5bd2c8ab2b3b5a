"""A job that both a scheduler's log and its prolog and epilog report."""

from datetime import timedelta

import pytest

from guacs.protocol.events import Event
from guacs.protocol.record import Record
from publishers.agent.jobs.allocations import end_event, start_event
from tests.guacs.store.test_identity import finished, running
from tests.support.records import at
from tests.support.store import store

JOB = Record(source="cluster", job_id="1", user_name="alice", exec_host="n1", processors=4)


def after(seconds):
    return at(1) + timedelta(seconds=seconds)


def logged(start, end, status="failed", reason="timeout"):
    times = {"submit_time": at(0), "start_time": after(start), "end_time": after(end), "wall_time": end - start}
    return Event.ended(JOB._replace(status=status, end_reason=reason, **times))


def by_prolog(start, end):
    began = start_event(JOB._replace(start_time=after(start)))
    return [began, end_event(JOB._replace(end_time=after(end)), began.record)]


@pytest.mark.parametrize("seconds", [0, 3600])
@pytest.mark.parametrize("place", [0, 1, 2])
def test_it_counts_once_with_the_log_s_times_and_outcome(database, place, seconds):
    events, log = by_prolog(1, seconds + 2), logged(0, seconds)
    events.insert(place, log)
    for each in events:
        store(database, each)
    assert finished(database) == [log.record]
    assert running(database) == []


@pytest.mark.parametrize("seconds", [0, 3600])
def test_it_counts_once_where_the_prolog_ran_in_the_same_second(database, seconds):
    store(database, logged(0, seconds), *by_prolog(0, seconds + 1))
    assert len(finished(database)) == 1


def test_the_next_run_of_a_requeued_job_is_another(database):
    store(database, logged(0, 10, "aborted", "requeued"), *by_prolog(11, 20))
    assert [run.wall_time for run in finished(database)] == [10, 9]
