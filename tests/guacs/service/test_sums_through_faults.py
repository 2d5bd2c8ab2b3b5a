"""A running service's sums equal its records, whatever has happened to it or to its columnar copy."""

import os
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from random import Random
from zoneinfo import ZoneInfo

import pytest

from guacs.protocol.errors import GuacsError
from guacs.protocol.events import Event
from guacs.store.columns.folders import COPIES
from tests.operations.offline import OfflineSite
from tests.support import reports
from tests.support.histories import random_record
from tests.support.records import at, ended, event
from tests.support.site import Site, wait_for


@pytest.fixture
def site(tmp_path, database_url):
    return OfflineSite(tmp_path / "site", database=database_url)


def hours(client):
    groups = client.summarize(["UserName"], measures=["CoreHours"]).groups
    return {each.keys[0]: each.sums["CoreHours"].value for each in groups}


def check_sums(client):
    """Returns the number of records."""
    records, by = list(client.records()), ["month", "UserName"]
    groups = client.summarize(by, measures=reports.MEASURES, count_at="end").groups
    assert not reports.differences(groups, reports.report(records, by, ZoneInfo("UTC"), at_end=True))
    return len(records)


@pytest.mark.slow
def test_after_kill_9_at_random_moments(site):
    random, acknowledged = Random(9), {}

    def write_and_sum(client, random):
        """Each sum makes the copy take a step, so that many a kill comes in the middle of one."""
        with suppress(GuacsError):
            while True:
                new = [random_record(random, f"job{random.getrandbits(48)}") for _ in range(10)]
                earlier = random.sample(list(acknowledged.values()), min(5, len(acknowledged)))
                corrected = [each._replace(processors=random.randrange(1, 99)) for each in earlier]
                client.publish(map(Event.ended, new + corrected))
                acknowledged.update((each.job_id, each) for each in new)
                hours(client)

    site.publish(*map(ended, range(200)))
    with site, ThreadPoolExecutor() as pool:
        for turn in range(6):
            writing = pool.submit(write_and_sum, site.client(), Random(turn))
            wait_for(lambda: acknowledged)
            time.sleep(random.uniform(0, 0.8))
            site.kill()
            writing.result()
            if turn == 2:
                shutil.rmtree(site.folder / COPIES, ignore_errors=True)
            site.start()
            if turn % 2:  # otherwise the next kill may find it still building or catching up
                assert check_sums(site.client()) >= 200 + len(acknowledged)


def test_after_the_copy_is_deleted_under_the_service(site):
    with site:
        client = site.client()
        client.publish([ended(1)])
        assert hours(client) == {"alice": 4}
        shutil.rmtree(site.folder / COPIES)
        client.publish([ended(2)])
        assert hours(client) == {"alice": 8}
        assert list((site.folder / COPIES).glob("*/copy.duckdb"))


@pytest.mark.slow
def test_after_each_restore_of_a_history_that_differs_only_by_a_correction(site, tmp_path):
    site.publish(ended(1), ended(2, user_name="bob"))
    site.run("database", "backup", tmp_path / "backup")
    for cores in (8, 16, None):
        with site:
            assert hours(site.client()) == {"alice": 4, "bob": 4}
            if not cores:
                break
            site.client().publish([ended(1, processors=cores)])
            assert hours(site.client()) == {"alice": cores, "bob": 4}
        site.run("database", "restore", tmp_path / "backup", "--yes")


@pytest.mark.slow
def test_each_of_two_processes_has_what_the_other_acknowledged(tmp_path, postgresql):
    first, second = OfflineSite(tmp_path, database=postgresql.new_database()), Site(tmp_path, exists=True)
    second.log = tmp_path / "second.log"
    with first, second:
        clients = [first.client(), second.client(token=first.token())]
        for count in range(1, 11):
            clients[0].publish([ended(count), ended("changing", user_name="bob", processors=count)])
            clients.reverse()
            assert hours(clients[0]) == {"alice": 4 * count, "bob": count}
        assert len(list((tmp_path / COPIES).iterdir())) == 2
        first.run("history", "delete", "--source", "cluster", "--user", "alice", "--yes")
        alias = first.run("forget", "bob", "--yes").partition("belong to ")[2].partition(".")[0]
        assert hours(clients[0]) == hours(clients[1]) == {alias: 10}


def test_writes_go_on_while_the_copy_is_stuck_and_a_sum_waits_for_all_of_them(site):
    with site:
        assert hours(site.client()) == {}
    site.publish(*map(ended, range(1000)))
    # As a disk that has stalled: the page of runs does not fit in a pipe that nobody reads.
    [folder] = (site.folder / COPIES).iterdir()
    os.mkfifo(folder / "page")
    with site, ThreadPoolExecutor() as pool, (folder / "page").open("rb") as page:
        assert site.client().publish([ended("before")]).added == 1
        asking = pool.submit(hours, site.client())
        assert site.client().publish([ended("before", disk=1)]).corrected == 1
        assert not asking.done()
        (folder / "page").unlink()
        page.read()
        assert asking.result() == {"alice": 4004}


@pytest.mark.parametrize("is_running", [False, True], ids=["stopped", "running"])
def test_after_forget_no_file_has_the_name(site, is_running):
    def copies_naming():
        return [place for place in site.places_naming("xisto") if f"/{COPIES}/" in place]

    theirs = {"user_name": "xisto", "grid_id": None}
    with site:
        client = site.client()
        client.publish([ended(1, **theirs), ended(2), event("JobStarted", 3, **theirs, start_time=at(0))])
        client.summarize(measures=["RunningJobs"])
        assert copies_naming()
        if not is_running:
            site.stop()
        site.run("forget", "xisto", "--yes")
        assert site.places_naming("xisto") == []
        after = hours(client if is_running else site.start().client())
        assert sorted(name.partition("-")[0] for name in after) == ["alice", "forgotten"]
        assert set(after.values()) == {4}
    assert site.places_naming("xisto") == []
