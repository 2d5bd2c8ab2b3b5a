"""Which records are one run, in the store and in `guacs convert` alike."""

import random
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from guacs.protocol import identity
from guacs.protocol.errors import InvalidEvent
from guacs.protocol.events import Event, Reading, Receipt, Topic
from guacs.protocol.executions import Execution
from guacs.protocol.record import Record
from guacs.protocol.view import WHOLE_VIEW
from guacs.store.monitoring.executions import Jobs, Writer, store_executions
from publishers import merging
from tests.guacs.store.test_identity import finished, running
from tests.support.records import COMPLETE, at, ended, event
from tests.support.store import store

IN_UTC, IN_BERLIN = Reading(ZoneInfo("UTC")), Reading(ZoneInfo("Europe/Berlin"))
CASES = 80
_TIMES = ("submit_time", "eligible_time", "start_time", "end_time")


def shifted(minutes, job_id="1", **fields):
    return ended(job_id, **{name: getattr(COMPLETE, name) + timedelta(minutes=minutes) for name in _TIMES} | fields)


def test_runs_whose_clusters_differ_stay_apart_while_open_and_when_finished(database):
    store(database, *(event("JobStarted", start_time=at(0), cluster=name, queue=name) for name in ("a", "b")))
    store(database, event("JobCurrentStatus", cluster="b", memory=5))
    assert [(each.cluster, each.memory) for each in sorted(running(database), key=repr)] == [("a", None), ("b", 5)]
    store(database, event("JobCompleted", end_time=at(9), cluster="b"))
    assert [each.cluster for each in running(database)] == ["a"]
    store(database, event("JobCompleted", end_time=at(9), cluster="a"))
    assert [(each.cluster, each.queue) for each in finished(database)] == [("b", "b"), ("a", "a")]
    with pytest.raises(InvalidEvent, match="several clusters"):
        store(database, event("JobFailed", end_time=at(9)))


def test_a_run_stored_with_no_cluster_gains_it_with_other_corrections(database):
    store(database, event("JobStarted", 2, start_time=at(0)), ended(cluster=None, user_name="1001", processors=4))
    again = event("JobStarted", 2, start_time=at(0), cluster="alpha"), ended(), ended(cluster="beta")
    assert store(database, *again) == Receipt(added=1, corrected=1)
    assert finished(database) == [COMPLETE, COMPLETE._replace(cluster="beta")]
    assert [each.cluster for each in running(database)] == ["alpha"]


def test_each_cluster_s_run_has_its_own_steps_and_those_stored_with_no_cluster_are_not_doubled(database):
    def add(*steps):
        with database.write() as connection:
            entries = [
                Execution(job_id="1", source="cluster", execution_id="0", start_time=at(1), **step) for step in steps
            ]
            store_executions(connection, database, entries, Writer("publisher", None, WHOLE_VIEW))

    store(database, ended(cluster="a"), ended(cluster="b"))
    add({"exit_code": 3})
    add({"cluster": "a", "application": "one"}, {"cluster": "b", "application": "two"})
    with database.read() as connection:
        jobs = Jobs(connection, ["1"])
    steps = [[(step.application, step.exit_code) for step in jobs.contents(run)[1]] for run in finished(database)]
    assert steps == [[("one", 3)], [("two", None)]]


REQUEUED = {"status": "aborted", "end_reason": "requeued", "cluster": None}
DIFFERENT = {
    "begun again and ended in the same second": {"start_time": at(60), "wall_time": 0.0},
    "cancelled in the queue": {"start_time": None, "wall_time": None, "status": "aborted", "end_reason": "cancelled"},
    "another person on another cluster": {"start_time": at(5), "user_name": "bob"},
    "the same person on another cluster": {"start_time": at(5), "exec_host": "other1"},
}


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("case", DIFFERENT)
def test_different_runs_that_end_in_one_second_are_both_kept(database, case, order):
    events = [ended(**REQUEUED), ended(cluster=None, **DIFFERENT[case])][::order]
    assert [store(database, each) for each in events] == [Receipt(added=1)] * 2
    assert store(database, *events) == Receipt(unchanged=2)


def test_a_size_of_a_resized_job_that_was_stored_with_no_length_is_corrected(database):
    size = {"status": "aborted", "end_reason": None}
    instant = {"start_time": at(60), "wall_time": 0.0}
    store(database, ended(**size, **instant))
    assert store(database, ended(**size), ended(**size, **instant, processors=2)) == Receipt(added=1, corrected=1)
    assert sorted(each.wall_time for each in finished(database)) == [0, COMPLETE.wall_time]


def test_a_different_run_that_nothing_would_tell_apart_is_refused(database):
    store(database, ended(cluster=None))
    with pytest.raises(InvalidEvent, match="--source of its own"):
        store(database, ended(cluster=None, user_name="bob", exec_host="other1"))


def test_a_requeued_job_that_starts_again_at_once_stays_open(database):
    store(database, event("JobStarted", start_time=at(60)), ended(**REQUEUED))
    store(database, ended(2, **REQUEUED), event("JobStarted", 2, start_time=at(60)))
    assert len(running(database)) == 2


@pytest.mark.parametrize("reading", [None, IN_BERLIN])
def test_a_job_that_repeats_itself_every_hour_is_no_copy(database, reading):
    assert [store(database, shifted(60 * hour), reading=reading).added for hour in range(4)] == [1] * 4


@pytest.mark.parametrize("first", [None, IN_UTC], ids=["stored before zones were noted", "stored with its zone"])
def test_a_copy_under_another_zone_is_refused(database, first):
    store(database, ended(), reading=first)
    with pytest.raises(InvalidEvent, match="--timezone"):
        store(database, shifted(-180), reading=Reading(ZoneInfo("Europe/Moscow")))


def test_a_caller_learns_nothing_of_another_s_source_and_changes_nothing_in_it(database):
    store(database, ended(source="alpha"), event("JobStarted", 2, source="alpha", start_time=at(0)), caller="first")
    copies = ended(source="Alpha", queue="long"), event("JobStarted", 2, source="Alpha", start_time=at(0))
    assert store(database, *copies, caller="second", reading=IN_UTC) == Receipt(added=1)
    assert finished(database)[0] == COMPLETE._replace(source="alpha")
    with pytest.raises(InvalidEvent, match='under the Source "alpha"'):
        store(database, ended(source="ALPHA"), caller="first")


def test_the_work_for_each_run_of_one_job_does_not_grow_with_their_number(database, monkeypatch):
    compared, rule = [], identity.are_different_jobs
    monkeypatch.setattr(identity, "are_different_jobs", lambda *pair: compared.append(1) or rule(*pair))
    assert store(database, *(shifted(60 * hour) for hour in range(400)), reading=IN_UTC).added == 400
    assert 0 < len(compared) <= 400 * 5
    compared.clear()
    assert store(database, *(ended(job) for job in range(2, 50)), reading=IN_UTC).added == 48
    assert compared == []


def random_events(chance, prefix):
    """Few values for everything, so that events often meet. The clocks of Berlin go back among them."""
    first = datetime(2025, 10, 25, 23, 30, tzinfo=UTC)
    events = []
    for _ in range(chance.randint(2, 14)):
        start = first + timedelta(
            minutes=chance.choice([0, 0, 30, 60, 90, 120, 3000]), seconds=chance.choice([0, 0, 1])
        )
        wall = chance.choice([0, 1800, 3600])
        record = Record(
            job_id=prefix + chance.choice("112"),
            source=chance.choice(["a", "a", "a", "A", "b"]),
            cluster=chance.choice([None, None, "x", "y"]),
            user_name=chance.choice([None, "alice", "alice", "bob"]),
            exec_host=chance.choice([None, "n1", "n1", "n2"]),
            queue=chance.choice([None, None, "short", "long"]),
            submit_time=chance.choice([None, None, first, start]),
            start_time=start,
        )
        status, reason = chance.choice([("completed", None), ("aborted", "requeued"), ("aborted", "cancelled")])
        end = record._replace(end_time=start + timedelta(seconds=wall), status=status, end_reason=reason)
        end = chance.choice([end._replace(wall_time=float(wall)), end._replace(start_time=None), end])
        events.append(chance.choice([Event(Topic.STARTED, record), Event.ended(end), Event.ended(end)]))
    return events


def send_past_refusals(database, events, reading):
    """As a publisher does. Returns how many were refused."""
    try:
        store(database, *events, caller="publisher", reading=reading)
    except InvalidEvent as refusal:
        return 1 + send_past_refusals(database, events[: refusal.index] + events[refusal.index + 1 :], reading)
    return 0


@pytest.mark.parametrize("reading", [None, IN_BERLIN, Reading(IN_UTC.zone, rough_times=True)])
def test_the_store_and_convert_agree_on_any_order_of_events(database, reading, monkeypatch):
    monkeypatch.setattr(merging, "_ITEMS_IN_MEMORY", 50)
    chance, refused, rejected = random.Random(13), 0, []
    logs = [random_events(chance, f"{case}-") for case in range(CASES)]
    with ExitStack() as files:
        converter = merging.History(files, reading)
        for log in logs:
            for each in log:
                converter.add(each, each.record, ("log", 0))
            while log:
                size = chance.choice([1, 3, 20])
                refused += send_past_refusals(database, log[:size], reading)
                log = log[size:]
        converted = list(converter.records(lambda _, cause: rejected.append(cause)))
    assert sorted(converted, key=repr) == sorted(finished(database), key=repr)
    assert (len(rejected), converter.unfinished) == (refused, len(running(database)))
    assert refused > 0
