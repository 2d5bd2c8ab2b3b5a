"""The loop with a real service, and a stand-in ResourceManager that can be made to misbehave."""

import json
import threading
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from guacs.protocol.capacity import NodeCapacity
from guacs.protocol.errors import AccessDenied
from guacs.protocol.monitoring import Monitoring
from tests.mgmt_app.capacity.box import MIB, loop
from tests.support.site import guacs, wait_for


class Replies(BaseHTTPRequestHandler):
    """In the shapes that YARN 3.4 gives."""

    def do_GET(self):
        nodes = [
            {"id": f"{host}:8041", "nodeHostName": host, "totalResource": size}
            for host, size in self.server.sizes.items()
        ]
        one = [node for node in nodes if node["id"] in self.path]
        self.reply(200, {"node": one[0]} if one else {"nodes": {"node": nodes}})

    def do_POST(self):
        asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        host = self.path.split("/")[5].partition(":")[0]
        if host in self.server.refused:
            self.reply(403, {"RemoteException": {"message": "Only admins can carry out this operation."}})
        else:
            self.server.sizes[host] = asked["resource"]
            self.reply(200, asked["resource"])

    def reply(self, status, document):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(document).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def yarn(tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Replies) as server:
        server.sizes = {host: {"memory": 8192, "vCores": 8} for host in ("a", "b")}
        server.refused = set()
        server.arguments = ("yarn", f"http://127.0.0.1:{server.server_port}/cluster/", "--state", tmp_path / "state")
        threading.Thread(target=server.serve_forever).start()
        yield server
        server.shutdown()


def report(site, host, cores):
    site.client("Publisher").publish_capacity(NodeCapacity(host, cores, 4096 * MIB))


def test_a_notification_is_acted_on_and_charted(site, yarn, tmp_path):
    with loop(site, *yarn.arguments, "--interval", 3600, log=tmp_path / "log") as feedback:
        feedback.wait_to_say("b:8041 has not reported yet")
        report(site, "a", 3)
        feedback.wait_to_say(
            "a:8041 changed from 8 cores and 8192 MiB to 3 cores and 4096 MiB: 3 cores and 4096 MiB free"
        )
    assert yarn.sizes == {"a": {"memory": 4096, "vCores": 3}, "b": {"memory": 8192, "vCores": 8}}
    assert feedback.process.returncode == 0
    now, hour = datetime.now(UTC), timedelta(hours=1)
    charted = Monitoring(site.client("Operator")).host_series("a", now - hour, now + hour)
    assert {series.metric: series.points[-1].mean for series in charted} == {
        "capacity.configured_cores": 8,
        "capacity.free_cores": 3,
        "capacity.granted_cores": 3,
        "capacity.configured_memory": 8192 * MIB,
        "capacity.free_memory": 4096 * MIB,
        "capacity.granted_memory": 4096 * MIB,
    }
    with pytest.raises(AccessDenied):
        list(site.client("Capacity").records())


def test_refusals_and_outages_are_told_once_and_outlasted(site, yarn, tmp_path):
    yarn.refused.add("a")
    report(site, "a", 1)
    report(site, "b", 2)
    with loop(site, *yarn.arguments, "--interval", 0.2, log=tmp_path / "log") as feedback:
        feedback.wait_to_say("b:8041 changed")
        site.stop()
        feedback.wait_to_say("trying again", times=2)
        site.start()
        report(site, "b", 5)
        wait_for(lambda: yarn.sizes["b"]["vCores"] == 5)
        yarn.refused.clear()
        feedback.wait_to_say("working again")
    assert yarn.sizes["a"]["vCores"] == 1
    assert feedback.output().count("HTTP 403: Only admins can carry out this operation.); check --yarn-user") == 1


def test_what_a_caller_may_not_do_is_explained(site, yarn):
    report(site, "a", 3)
    command = ("capacity", *yarn.arguments, "--once")
    assert "NodeCapacity" in guacs(*command, env=site.environment("Publisher"), status=1).stderr
    assert "samples for the charts were not recorded" in guacs(*command, env=site.environment("Operator")).stderr
    assert yarn.sizes["a"]["vCores"] == 3


def test_a_node_with_gpus_is_left_alone(site, yarn):
    yarn.sizes["a"]["resourceInformations"] = {"resourceInformation": [{"name": "yarn.io/gpu", "value": 2}]}
    report(site, "a", 3)
    result = guacs("capacity", *yarn.arguments, "--once", env=site.environment("Capacity"), status=1)
    assert "would drop its yarn.io/gpu" in result.stderr
    assert yarn.sizes["a"]["vCores"] == 8


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--min-memory", "1024"], "with its unit, such as 512M or 4G"),
        (["--min-cores", "4", "--max-cores", "2"], "--min-cores is above --max-cores"),
        (["--max-memory", "512M"], "--min-memory is above --max-memory"),
    ],
)
def test_bounds_that_make_no_sense_are_wrong_usage(yarn, options, message):
    assert message in guacs("capacity", *yarn.arguments, "--restore", *options, status=2).stderr
