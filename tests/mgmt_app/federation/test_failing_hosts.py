"""The judgement of hosts, on simulated runs."""

import json
import random
from datetime import timedelta
from itertools import count

import pytest

from guacs.protocol.record import Record, parse_record
from mgmt_app.alerts.hosts import failing_hosts
from mgmt_app.demo.campaign import FAULT_LENGTH, FAULTY_HOST, STATIONS, Campaign
from tests.support.needs import shared
from tests.support.records import NOON, at
from tests.support.site import guacs


def flagged(records):
    return [alert.subject for alert in failing_hosts("A", records)]


@pytest.mark.parametrize("seed", range(4))
def test_the_campaigns_faulty_host_is_found_within_ten_failures_and_no_other_ever_is(seed):
    now = NOON + timedelta(hours=5 * seed)
    history, fault_begins = Campaign(now, seed).history(), now - FAULT_LENGTH

    def flagged_at(site, moment):
        runs = (job.record for job in history if job.site == site)
        return flagged(run for run in runs if moment - timedelta(days=7) <= run.end_time <= moment)

    failures = [
        run.end_time
        for _, run in history
        if run.exec_host == FAULTY_HOST and run.status == "failed" and run.end_time >= fault_begins
    ]
    assert any(flagged_at("University A", moment) == [FAULTY_HOST] for moment in failures[:10])
    for site in STATIONS:
        for days_ago in range(0, 32, 4):
            moment = now - timedelta(days=days_ago)
            is_faulty = site == "University A" and moment > fault_begins
            assert flagged_at(site, moment) == ([FAULTY_HOST] if is_faulty else [])


class Cluster:
    """Four hosts, on which five users' work has gone well for a while."""

    def __init__(self):
        self.runs, self._minutes = [], count()
        self.work(50)

    def run(self, host, user, status, name="sim"):
        minute = next(self._minutes)
        identity = {"job_id": str(minute), "job_name": f"{name}-{minute}", "user_name": user}
        self.runs.append(Record(**identity, exec_host=host, start_time=at(minute), end_time=at(minute), status=status))

    def work(self, rounds, hosts=("n1", "n2", "n3", "n4")):
        for number in range(rounds):
            for host in hosts:
                self.run(host, f"user{number % 5}", "completed")


@pytest.mark.parametrize("host", ["n1", "a-host-that-ran-nothing-else"])
@pytest.mark.parametrize("user", ["user0", "newcomer"])
def test_a_host_that_only_ran_one_users_broken_jobs_is_not_flagged(host, user):
    cluster = Cluster()
    for number in range(300):
        cluster.run(host, user, "failed", name=["sim", "prepare", "plot", "merge", "check"][number % 5])
        cluster.run("n2", "user1", "completed")
    assert flagged(cluster.runs) == []


def test_a_host_that_kills_everyones_jobs_at_once_is_flagged_before_any_peer_finishes():
    cluster = Cluster()
    for number in range(5):
        cluster.run("n3", f"user{number}", "failed")
    assert flagged(cluster.runs) == ["n3"]


def test_one_users_work_condemns_a_host_when_it_succeeds_elsewhere_and_a_repair_clears_it():
    cluster = Cluster()
    for _ in range(8):
        for host in ("n1", "n2", "n3"):
            cluster.run(host, "user0", "failed" if host == "n2" else "completed")
    [alert] = failing_hosts("A", cluster.runs)
    assert alert.subject == "n2"
    assert "8 of its 8 runs have failed" in alert.evidence and "failed in 0 of 15 runs" in alert.evidence
    cluster.work(20)
    assert flagged(cluster.runs) == []


def test_an_outage_of_the_whole_site_condemns_no_host():
    cluster = Cluster()
    for number in range(40):
        cluster.run(f"n{number % 4 + 1}", f"user{number % 5}", "failed")
        assert flagged(cluster.runs) == []


def test_the_partners_of_a_faulty_host_in_parallel_jobs_are_not_flagged():
    cluster = Cluster()
    for number in range(60):
        cluster.run("n1 n2" if number % 3 else "n1 n3", f"user{number % 5}", "failed")
        cluster.run("n3 n4", f"user{number % 5}", "completed")
    assert flagged(cluster.runs) == ["n1"]


def test_cancelled_jobs_are_no_evidence():
    cluster = Cluster()
    for number in range(50):
        cluster.run("n1", f"user{number % 5}", "aborted")
        cluster.work(1, hosts=["n2"])
    assert flagged(cluster.runs) == []


@pytest.mark.parametrize("hosts", [["n1"], ["n1", "n2"]])
@pytest.mark.parametrize("percent", [20, 47, 75, 95])
def test_work_that_fails_at_any_steady_rate_condemns_no_host_however_many_runs_it_has(hosts, percent):
    cluster, seeded = Cluster(), random.Random(percent)
    for number in range(3000):
        status = "failed" if seeded.randrange(100) < percent else "completed"
        cluster.run(hosts[number % len(hosts)], "newcomer", status)
    assert flagged(cluster.runs) == []


def test_no_host_is_blamed_in_a_real_log_where_half_of_one_users_jobs_fail():
    log = shared("logs/sacct/xdmod-phillips.log")
    lines = guacs("convert", "sacct", log, "--timezone", "UTC", "--to", "json").stdout.splitlines()
    runs = [parse_record((name, str(value)) for name, value in json.loads(line).items()) for line in lines]
    assert sum(run.status == "failed" and run.exec_host == "cpn-f13-42-02" for run in runs) > 1000
    assert flagged(runs) == []


def test_a_mended_host_clears_though_some_jobs_still_fail_there_as_anywhere():
    cluster = Cluster()
    for number in range(60):
        cluster.run("n3" if number % 2 else "n3.example.org", f"user{number % 5}", "failed")
        cluster.work(1, hosts=["n1"])
    assert flagged(cluster.runs) == ["n3.example.org"]
    for number in range(30):
        for host in ("n1", "n3"):
            cluster.run(host, f"user{number % 5}", "failed" if number % 15 == 14 else "completed")
    assert flagged(cluster.runs) == []
