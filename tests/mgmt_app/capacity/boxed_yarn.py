"""The agent, the service, the loop and a real YARN. Run in order by test_real_nodes.py."""

import json
import socket
import time

import psutil
import pytest

from guacs.protocol.capacity import NodeCapacity
from tests.mgmt_app.capacity.box import MIB, OUT, Tasks, agent, busy_core, held_memory, loop, stays
from tests.mgmt_app.capacity.zookeeper import ZooKeeper
from tests.peers.yarn.peer import URL, Cluster
from tests.support.site import Site, guacs, wait_for

MEGABYTES = psutil.virtual_memory().total // MIB
CONFIGURED = (2, MEGABYTES)
# Room for the tests' own processes, and for the collector's step of 2%.
SPARE = 300 + MEGABYTES // 50
HALF = (MEGABYTES - SPARE) // 2 // 64 * 64
YARN = ("yarn", URL, "--yarn-user", "root", "--state", OUT / "state")


@pytest.fixture(scope="module")
def site():
    with Site(OUT / "site") as running:
        yield running


@pytest.fixture(scope="module")
def cluster():
    with Cluster(OUT / "yarn", *CONFIGURED) as running:
        yield running


def report(site, cores, megabytes):
    site.client("Publisher").publish_capacity(NodeCapacity(socket.gethostname(), cores, megabytes * MIB))


def once(site, *options, status=0):
    return guacs("capacity", *YARN, "--once", *options, env=site.environment("Capacity"), status=status)


def test_fewer_containers_start_under_outside_load_and_more_when_it_ends(site, cluster, tmp_path):
    tasks = Tasks(tmp_path / "tasks")
    with agent(site, 2), loop(site, *YARN) as feedback:
        application = cluster.submit("count, then=sum", 8, HALF, tasks.command).go()
        tasks.expect(2)

        with busy_core():
            wait_for(lambda: cluster.size()[0] == 1)
            running = tasks.running()
            stays(lambda: tasks.are_alive(running), 1.5)
            tasks.end_those_running()
            tasks.expect(1)
        tasks.expect(2)

        with held_memory(2 * SPARE):
            wait_for(lambda: cluster.size()[1] < 2 * HALF)
            tasks.end_those_running()
            tasks.expect(1)
            assert cluster.size()[0] == 2
        tasks.expect(2)

        tasks.end_all()
        assert application.exit_statuses() == [0] * 8
        assert "to 1 core and" in feedback.output()


def test_a_restarted_node_manager_is_corrected_and_can_be_restored(site, cluster):
    report(site, 1, 3000)
    with loop(site, *YARN, "--interval", 1):
        wait_for(lambda: cluster.size() == (1, 3000))
        assert "another guacs capacity" in once(site, "--restore", status=1).stderr
        cluster.node_manager.kill()
        cluster.node_manager.wait()
        cluster.start_node_manager()
        wait_for(lambda: cluster.size() == (1, 3000))
    assert f"to 2 cores and {MEGABYTES} MiB: restored" in once(site, "--restore").stdout
    assert cluster.size() == CONFIGURED


def test_the_same_works_through_zookeeper(site, cluster, tmp_path):
    with ZooKeeper(tmp_path) as zookeeper:
        transport = ("--zookeeper", zookeeper.address)
        with agent(site, 2, *transport), loop(site, *YARN, *transport, "--interval", 600), busy_core() as load:
            wait_for(lambda: cluster.size()[0] == 1)
            load.process.terminate()
            wait_for(lambda: cluster.size()[0] == 2)
    once(site, "--restore")


def test_a_dry_run_changes_nothing(site, cluster):
    report(site, 1, 2048)
    assert "would change from 2 cores" in once(site, "--dry-run").stdout
    assert cluster.size() == CONFIGURED


def test_floors_and_ceilings_hold(site, cluster):
    report(site, 0, 10)
    assert "held at the floor" in once(site).stdout
    assert cluster.size() == (1, 1024)
    report(site, 64, 4 * MEGABYTES)
    once(site)
    assert cluster.size() == CONFIGURED
    assert "held at the ceiling" in once(site, "--grow", "--max-cores", 6, "--max-memory", "1.5 GiB").stdout
    assert cluster.size() == (6, 1536)


def test_a_silent_node_gets_its_configured_size_back(site, cluster):
    report(site, 1, 2048)
    once(site)
    assert cluster.size() == (1, 2048)
    with loop(site, *YARN, "--interval", 0.5, "--silent-after", 2) as feedback:
        feedback.wait_to_say("no report for")
    assert cluster.size() == CONFIGURED


def test_the_publisher_reads_the_resource_managers_own_log(site, cluster, tmp_path):
    began = time.time()
    failing = cluster.submit("fails", 1, 128, "sleep 2; exit 3").go()
    assert failing.exit_statuses() == [3]
    wait_for(lambda: f"appId={failing.id}" in cluster.log.read_text())

    guacs("publish", "yarn", cluster.log.parent, "--state", tmp_path, env=site.environment("Publisher"))

    first, second = map(json.loads, guacs("query", "--to", "json", env=site.environment()).stdout.splitlines())
    assert (first["JobName"], first["Status"], first["UserName"]) == ("count, then=sum", "completed", "root")
    assert (second["JobId"], second["Status"], second["Queue"]) == (failing.id, "failed", "root.default")
    assert 2 <= second["WallTime"] <= time.time() - began
    assert site.client().running_jobs() == []


def test_a_resource_manager_that_refuses_or_is_away_gets_a_message(site, cluster):
    anonymous = guacs("capacity", "yarn", URL, "--restore", "--dry-run", env=site.environment("Capacity"), status=1)
    assert "HTTP 401" in anonymous.stderr
    assert "check --yarn-user" in anonymous.stderr
    cluster.resource_manager.kill()
    cluster.resource_manager.wait()
    assert f"cannot reach the ResourceManager at {URL} (Connection refused)" in once(site, status=1).stderr
