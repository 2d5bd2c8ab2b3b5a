"""What events do to the history, on both databases."""

from decimal import Decimal

import pytest

from guacs.protocol.errors import AccessDenied, InvalidEvent
from guacs.protocol.events import Receipt
from guacs.protocol.view import WHOLE_VIEW
from guacs.store.history import changelog, runs, sources
from guacs.store.history.running import running_jobs
from guacs.store.plans.scope import Scope
from tests.support.records import COMPLETE, at, ended, event
from tests.support.store import store


@pytest.fixture(params=["one request", "a request each"])
def send(request, database):
    """The rules hold within a batch and across batches alike."""

    def together(*events):
        store(database, *events)

    def apart(*events):
        for each in events:
            store(database, each)

    return together if request.param == "one request" else apart


def finished(database):
    return list(runs.records(database, Scope(WHOLE_VIEW)))


def running(database):
    return [job.record for job in running_jobs(database, WHOLE_VIEW, WHOLE_VIEW)]


def notified(database):
    return changelog.to_notify(database, 0).entries


def test_every_field_comes_back_as_it_went_in(database):
    assert store(database, ended()) == Receipt(added=1)
    assert finished(database) == [COMPLETE]


def test_an_end_takes_what_it_lacks_from_the_start_and_nothing_from_progress(database, send):
    send(
        event("JobStarted", start_time=at(0), user_name="alice", queue="short"),
        event("JobCurrentStatus", memory=100),
        event("JobFailed", end_time=at(5), queue="long"),
    )
    [record] = finished(database)
    assert (record.user_name, record.queue, record.status, record.memory) == ("alice", "long", "failed", None)
    assert running(database) == []
    assert [entry.whole_new.user_name for entry in notified(database)] == ["alice"] * 3


def test_the_same_events_again_change_nothing_and_notify_nobody(database, send):
    events = [event("JobStarted", start_time=at(0)), event("JobCurrentStatus", disk=1), ended()]
    send(*events, *events)
    assert len(finished(database)) == 1
    assert running(database) == []
    assert len(notified(database)) == 3


def test_a_correction_keeps_the_other_fields_and_the_log_keeps_both_values(database, send):
    send(ended(), event("JobFailed", end_time=COMPLETE.end_time, exit_code=3))
    corrected = COMPLETE._replace(status="failed", exit_code=3)
    assert finished(database) == [corrected]
    assert [(each.whole_old, each.whole_new) for each in notified(database)] == [
        (None, COMPLETE),
        (COMPLETE, corrected),
    ]


def test_a_log_that_tells_one_run_in_two_ways_changes_nothing_when_sent_again(database):
    log = [ended(), ended(queue="long")]
    assert store(database, *log) == Receipt(added=1, corrected=1)
    assert store(database, *log) == Receipt(unchanged=2)
    assert len(notified(database)) == 2


def test_a_late_start_fills_the_earliest_run_that_ended_after_it(database, send):
    ends = [event("JobAborted", end_time=at(minute), queue="kept") for minute in (5, 20, 40)]
    send(*ends, event("JobStarted", start_time=at(10), queue="ignored", user_name="alice"))
    assert [(r.start_time, r.user_name, r.queue) for r in finished(database)] == [
        (None, None, "kept"),
        (at(10), "alice", "kept"),
        (None, None, "kept"),
    ]
    assert running(database) == []


def test_a_late_start_with_another_start_time_fills_nothing(database, send):
    send(event("JobCompleted", start_time=at(1), end_time=at(5)), event("JobStarted", start_time=at(0), queue="q"))
    assert finished(database)[0].queue is None
    assert running(database) == []


def test_a_start_replaces_only_an_older_open_run(database, send):
    send(*(event("JobStarted", start_time=at(minute)) for minute in (1, 9, 5)))
    assert [record.start_time for record in running(database)] == [at(9)]


def test_an_old_end_leaves_a_newer_run_open(database, send):
    send(event("JobStarted", start_time=at(10), user_name="alice"), event("JobAborted", end_time=at(5)))
    assert finished(database)[0].user_name is None
    assert len(running(database)) == 1


def test_progress_never_opens_a_run(database, send):
    send(event("JobCurrentStatus", memory=1))
    assert running(database) == notified(database) == []


def test_requeued_runs_and_other_sources_stay_apart(database, send):
    send(ended(), ended(end_time=at(100)), ended(source="other"))
    assert len(finished(database)) == 3


def test_a_source_belongs_to_its_first_caller_until_it_is_shared(database):
    store(database, ended(1), caller="first")
    with pytest.raises(AccessDenied, match="--source"):
        store(database, ended(2, source="free"), ended(3), caller="second")
    with database.write() as connection:
        assert sources.writers(connection) == {"cluster": ["first"]}
        sources.share(connection, "cluster", "second")
    assert store(database, ended(3), caller="second").added == 1


def test_a_batch_with_one_impossible_run_stores_nothing(database):
    with pytest.raises(InvalidEvent, match="index 1"):
        store(database, ended(1), ended(2, wall_time=1e11, processors=10**9))
    assert finished(database) == []


def test_a_tariff_fills_charge_and_follows_only_corrections_of_usage(database):
    def tariff(rate):
        return lambda record: Decimal(rate * record.processors)

    store(database, ended(1, charge=None), ended(2), price=tariff(1))
    store(database, ended(1, charge=None, job_name="renamed"), price=tariff(2))
    assert [record.charge for record in finished(database)] == [4, COMPLETE.charge]
    store(database, ended(1, charge=None, processors=8), ended(2, charge=None, processors=8), price=tariff(2))
    assert [record.charge for record in finished(database)] == [16, COMPLETE.charge]


def test_a_long_history_is_read_whole_and_in_order_in_both_directions(database):
    store(database, *(ended(number % 1200, end_time=at(60 + number % 7)) for number in range(2500)))
    keys = [(record.end_time, record.job_id) for record in finished(database)]
    assert keys == sorted(set(keys))
    assert len(keys) == 2500
    backwards = runs.records(database, Scope(WHOLE_VIEW), newest_first=True, offset=5, limit=2100)
    assert [(record.end_time, record.job_id) for record in backwards] == keys[::-1][5:2105]


def test_the_page_that_is_handed_to_senders_is_what_the_change_log_has(database):
    requests = [
        [event("JobStarted", start_time=at(0), user_name="alice"), event("JobCurrentStatus", cpu_time=0.25)],
        [event("JobStarted", start_time=at(0), queue="short"), event("JobFailed", end_time=at(5), wall_time=300)],
        [ended(2, charge=None), ended(2, charge=None, processors=8), ended(3)],
        [ended(3), ended(3, gpus=2), ended(3), ended(4)],
    ]
    for events in requests:
        pages = []
        store(database, *events, price=lambda record: Decimal("1.50"), on_logged=pages.append)
        [handed] = pages
        read = changelog.to_notify(database, handed.after)
        assert handed.last == read.last
        assert [each._replace(time=0) for each in handed.entries] == [each._replace(time=0) for each in read.entries]
