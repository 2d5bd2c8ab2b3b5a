import signal
from contextlib import ExitStack, closing, suppress

import pytest

from guacs.protocol.capacity import NodeCapacity
from guacs.protocol.errors import AccessDenied, ServiceUnavailable
from tests.mgmt_app.capacity.box import Running
from tests.mgmt_app.capacity.zookeeper import ZooKeeper, needs_zookeeper
from tests.support.site import GUACS, wait_for

needs_zookeeper()

from kazoo.client import KazooClient  # noqa: E402

from guacs.runtime.zookeeper import CapacityBoard  # noqa: E402

NODE = NodeCapacity("nó/1", 3, 1 << 30, 8, 1 << 34)


@pytest.fixture
def zookeeper(tmp_path):
    with ZooKeeper(tmp_path) as running:
        yield running


@pytest.fixture
def board(zookeeper):
    with ExitStack() as boards:

        def connected(auth=None):
            opened = boards.enter_context(closing(CapacityBoard(zookeeper.address, auth)))
            wait_for(lambda: hosts(opened) is not None)
            return opened

        yield connected


def hosts(board):
    with suppress(ServiceUnavailable):
        return [capacity.host for capacity in board.read()[0]]


def test_a_watcher_is_woken_by_a_change_and_by_nothing_else(board):
    watcher, node = board(), board()
    node.publish(NODE)
    assert watcher.wait(30)
    wait_for(lambda: watcher.read() == ([NODE], []) and not watcher.wait(0.2))
    node.publish(NODE)
    assert not watcher.wait(0.5)
    node.publish(NodeCapacity(NODE.host, 1, 1))
    assert watcher.wait(30)
    assert watcher.read()[0][0].cores == 1

    successor = board()
    successor.publish(NODE)
    node.close()
    assert watcher.read() == ([NODE], [])


def test_the_agent_and_the_watcher_survive_lost_sessions(zookeeper, board, site, tmp_path):
    watcher = board()
    command = [
        *GUACS,
        "agent",
        "--capacity",
        "--interval",
        1,
        "--host",
        "n1",
        "--zookeeper",
        zookeeper.address,
    ]
    with Running(command, tmp_path / "agent.log", site.environment("Publisher")) as agent:
        wait_for(lambda: hosts(watcher) == ["n1"])

        agent.process.send_signal(signal.SIGSTOP)
        try:
            wait_for(lambda: hosts(watcher) == [])
        finally:
            agent.process.send_signal(signal.SIGCONT)
        assert watcher.wait(60)
        wait_for(lambda: hosts(watcher) == ["n1"])

        zookeeper.wipe()
        wait_for(lambda: hosts(watcher) is None)
        zookeeper.start()
        wait_for(lambda: hosts(watcher) == ["n1"])
    wait_for(lambda: hosts(watcher) == [])
    assert site.client().capacities() == []


def test_a_znode_that_cannot_be_understood_does_not_hide_the_others(zookeeper, board):
    watcher = board()
    watcher.publish(NODE)
    other = KazooClient(zookeeper.address)
    other.start(60)
    other.create("/guacs/capacity/empty")
    other.create("/guacs/capacity/newer", b'{"format": 2}')
    other.stop()
    other.close()
    capacities, problems = watcher.read()
    assert capacities == [NODE]
    empty, newer = sorted(problems)
    assert "/empty is ignored: it is not JSON" in empty
    assert "from a newer GUACS" in newer


def test_a_password_keeps_others_out(board):
    stranger = board()
    board("guacs:one").publish(NODE)
    assert hosts(board("guacs:one")) == [NODE.host]
    with pytest.raises(AccessDenied, match="GUACS_ZOOKEEPER_AUTH"):
        stranger.publish(NodeCapacity("other", 1, 1))
