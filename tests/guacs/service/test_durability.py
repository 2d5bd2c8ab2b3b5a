"""Notifications outlive crashes, dead consumers and long waits."""

import sqlite3
from contextlib import closing

import pytest

from guacs.protocol.wire.notifications import read_notifications
from tests.support.records import at, ended, event
from tests.support.site import Site, wait_for
from tests.support.soap import Consumer, call, subscribe


def subscriber(site, *consumers):
    return site.add_caller("partner", "--role", "University", *(f"--notify={each.url}" for each in consumers))


def test_subscriptions_and_undelivered_messages_survive_kill_9(tmp_path, database_url, consumer):
    with Site(tmp_path, database=database_url) as site:
        token = subscriber(site, consumer)
        subscribe(site, token, consumer.url)
        point = call(site.url, token, "<wsnt:CreatePullPoint/>").xpath("string(//wsa:Address)")
        subscribe(site, token, point)
        site.client().publish([ended("a")])
        consumer.wait_for_job("a")
        consumer.status = 503
        site.client().publish([event("JobStarted", "b", start_time=at(0)), ended("b"), ended("c")])
        site.kill()
        consumer.status = 202
        site.start().client().publish([ended("d")])
        once = {each.id: (each.sequence, each.value.job_id) for each in consumer.wait_for_job("d")}
        assert list(once.values()) == list(enumerate("abbcd", 1))
        pulled = read_notifications(call(point, token, "<wsnt:GetMessages/>").body)
        assert [(each.sequence, each.value.job_id) for each in pulled] == list(once.values())


def test_a_clean_stop_repeats_nothing(site, consumer):
    subscribe(site, subscriber(site, consumer), consumer.url)
    site.client().publish([ended("a")])
    consumer.wait_for_job("a")
    process = site.process
    site.stop()
    assert process.returncode == 0
    site.start().client().publish([ended("b")])
    assert [each.value.job_id for each in consumer.wait_for_job("b")] == ["a", "b"]


@pytest.mark.slow
def test_a_hanging_and_a_refusing_consumer_delay_nobody_and_then_catch_up(tmp_path, consumer):
    site = Site(tmp_path)
    site.configure("[notifications]\ntimeout_seconds = 3600")
    with site, Consumer() as hanging, Consumer() as refusing:
        hanging.awake.clear()
        refusing.status = 500
        token = subscriber(site, consumer, hanging, refusing)
        for each in [hanging] * 40 + [refusing, consumer]:
            subscribe(site, token, each.url)
        client = site.client()
        for number in range(50):
            client.publish([ended(number)])
        assert len(consumer.wait_for_job(49)) == 50
        assert hanging.posts == refusing.posts == []
        assert refusing.attempts < 12  # it is tried on a schedule, not at each event
        refusing.status = 200
        assert [each.sequence for each in refusing.wait_for_job(49)] == list(range(1, 51))
        hanging.awake.set()
        wait_for(lambda: sum(body.count(b"<g:JobId>") for _, body in list(hanging.posts)) == 40 * 50)


def age_the_log(site, hours):
    with closing(sqlite3.connect(site.folder / "guacs.db", timeout=60)) as database, database:
        database.execute("UPDATE changes SET time = time - ?", [hours * 3600])


@pytest.mark.parametrize(("hours", "expected"), [(71, [(1, False), (2, False), (3, False)]), (73, [(3, True)])])
def test_a_subscriber_that_passes_the_backlogs_bound_can_tell(site, consumer, hours, expected):
    token = subscriber(site, consumer)
    point = call(site.url, token, "<wsnt:CreatePullPoint/>").xpath("string(//wsa:Address)")
    subscribe(site, token, point)
    subscribe(site, token, consumer.url)
    consumer.status = 503
    site.client().publish([event("JobStarted", "old", start_time=at(0)), ended("old")])
    site.stop()
    age_the_log(site, hours)
    consumer.status = 202
    site.start().client().publish([ended("new")])
    pulled = read_notifications(call(point, token, "<wsnt:GetMessages/>").body)
    for received in (consumer.wait_for_job("new"), pulled):
        assert [(each.sequence, each.after_gap) for each in received] == expected


def test_delivered_starts_leave_the_log_and_finished_runs_stay(site):
    def topics():
        with closing(sqlite3.connect(site.folder / "guacs.db")) as database:
            return [topic for (topic,) in database.execute("SELECT topic FROM changes")]

    site.client().publish([event("JobStarted", start_time=at(0)), event("JobCurrentStatus", disk=1), ended()])
    site.stop()
    assert len(topics()) == 3
    age_the_log(site, 2)
    site.start()
    wait_for(lambda: topics() == ["JobCompleted"])
