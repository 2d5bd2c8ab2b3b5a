"""Seeded faults under load. No acknowledged record is lost or doubled, and no notification is lost."""

import copy
import random
import resource
import threading
import time

import pytest
import urllib3

from guacs.protocol.errors import ServiceUnavailable
from guacs.protocol.wire.notifications import read_notifications
from tests.support.postgresql import PostgreSQL
from tests.support.records import ended
from tests.support.site import Site, wait_for
from tests.support.soap import Consumer, subscribe, validated


class Load:
    """Publishers that retry, as real ones do, on whichever service answers."""

    def __init__(self, sites, publishers=3):
        self.acknowledged = []
        self._clients = [site.client() for site in sites]
        self._done = threading.Event()
        self._threads = [threading.Thread(target=self._publish, args=(number,)) for number in range(publishers)]

    def __enter__(self):
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_):
        self._done.set()
        for thread in self._threads:
            thread.join()

    def wait_for_more(self, records):
        target = len(self.acknowledged) + records
        wait_for(lambda: len(self.acknowledged) >= target)

    def _publish(self, publisher):
        seeded, sent = random.Random(publisher), 0
        while not self._done.wait(0.02):
            batch = [f"{publisher}.{sent + number}" for number in range(seeded.randint(1, 5))]
            sent += len(batch)
            deadline = time.monotonic() + 90
            while time.monotonic() < deadline:
                try:
                    seeded.choice(self._clients).publish(map(ended, batch))
                except ServiceUnavailable:
                    time.sleep(0.05)
                else:
                    self.acknowledged += batch
                    break


@pytest.fixture
def consumer():
    with Consumer() as listening:
        yield listening


def listen(site, consumer):
    subscribe(site, site.add_caller("partner", "--role", "University", "--notify", consumer.url), consumer.url)


def assert_nothing_lost_or_doubled(site, acknowledged, consumer):
    client = site.client()
    client.publish([ended("last")])
    stored = [change.new.job_id for change in client.changes(limit=10_000).changes]
    assert sorted(stored) == sorted([*acknowledged, "last"]) == sorted(each.job_id for each in client.records())
    assert client.summarize().groups[0].jobs == len(stored)
    first_of_each = {each.id: (each.sequence, each.value.job_id) for each in consumer.wait_for_job("last")}
    assert list(first_of_each.values()) == list(enumerate(stored, 1))


def twin_of(site):
    site.token()
    twin = copy.copy(site)
    twin.log, twin.process, twin.port = site.folder / "twin.log", None, 0
    return twin


@pytest.mark.slow
def test_two_processes_share_one_database_and_send_each_message_once(tmp_path, database_url, consumer):
    with Site(tmp_path, database=database_url) as first, twin_of(first) as second:
        listen(second, consumer)
        with Load([first, second]) as load:
            load.wait_for_more(300)
        assert_nothing_lost_or_doubled(first, load.acknowledged, consumer)
        assert len(consumer.notifications) == len(load.acknowledged) + 1


@pytest.mark.slow
def test_either_of_two_processes_can_be_killed_under_load(tmp_path, database_url, consumer):
    seeded = random.Random(4)
    with Site(tmp_path, database=database_url) as first, twin_of(first) as second:
        listen(first, consumer)
        with Load([first, second]) as load:
            for victim in (first, second, first):
                load.wait_for_more(seeded.randint(20, 80))
                victim.kill()
                load.wait_for_more(20)
                consumer.wait_for_post_about(load.acknowledged[-1])  # the survivor has taken over
                victim.start()
        assert_nothing_lost_or_doubled(second, load.acknowledged, consumer)


@pytest.mark.slow
def test_postgresql_can_crash_and_come_back_under_load(tmp_path, consumer):
    seeded = random.Random(5)
    with PostgreSQL() as server, Site(tmp_path, database=server.new_database()) as site:
        listen(site, consumer)
        with Load([site]) as load:
            for _ in range(2):
                load.wait_for_more(seeded.randint(30, 90))
                server.stop()
                assert health(site) == 503
                server.start()
            load.wait_for_more(30)
        assert health(site) == 200
        assert_nothing_lost_or_doubled(site, load.acknowledged, consumer)


def health(site):
    return urllib3.request("GET", site.url.replace("/guacs", "/healthz"), retries=False).status


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux, to limit another process's files")
def test_a_disk_with_no_room_refuses_writes_serves_reads_and_recovers(site, consumer):
    listen(site, consumer)
    client, acknowledged = site.client(), []
    room = (site.folder / "guacs.db-wal").stat().st_size + 1_000_000
    resource.prlimit(site.process.pid, resource.RLIMIT_FSIZE, (room, resource.RLIM_INFINITY))
    with pytest.raises(ServiceUnavailable, match="database cannot be used"):
        for number in range(1000):
            batch = [f"{number}.{each}" for each in range(20)]
            client.publish(map(ended, batch))
            acknowledged += batch
    assert acknowledged
    assert client.summarize().groups[0].jobs == len(acknowledged)
    resource.prlimit(site.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    assert client.publish(map(ended, batch)).added == len(batch)
    assert_nothing_lost_or_doubled(site, acknowledged + batch, consumer)


@pytest.mark.slow
def test_a_consumer_that_hangs_is_timed_out_and_loses_nothing(tmp_path, consumer):
    site = Site(tmp_path)
    site.configure("[notifications]\ntimeout_seconds = 0.3")
    with site:
        listen(site, consumer)
        with Load([site]) as load:
            load.wait_for_more(20)
            consumer.awake.clear()
            attempts = consumer.attempts
            wait_for(lambda: consumer.attempts >= attempts + 3)
        consumer.awake.set()
        site.client().publish([ended("last")])
        wait_for(lambda: len({each.id for each in consumer.notifications}) == len(load.acknowledged) + 1)
        for _, body in consumer.posts:
            numbers = [each.sequence for each in read_notifications(validated(body))]
            assert numbers == list(range(numbers[0], numbers[-1] + 1))
