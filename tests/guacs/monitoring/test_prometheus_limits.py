"""A real Prometheus that holds made-up counters, where one query cannot cover a job or an answer is not whole."""

import json
import subprocess
import threading
import time
from contextlib import suppress
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import urllib3

from guacs.protocol.errors import ServiceUnavailable
from guacs.protocol.events import Event
from guacs.protocol.monitoring import Monitoring
from guacs.protocol.record import Record
from mgmt_app.analysis.levels import of_allocation, of_nodes
from tests.support.cluster import correlated
from tests.support.needs import programs
from tests.support.postgresql import free_port
from tests.support.site import Site, wait_for

pytestmark = pytest.mark.slow

NODES, SECONDS = [f"n{number}" for number in range(40)], 600
# Bytes a second. 300 leave by two cards under a bond called `data`, and 50 by an InfiniBand partition.
LINKS = {"eth0": 100, "eth1": 200, "data": 300, "data.20": 300, "br0": 300, "team0": 300, "veth9f": 70, "lo": 999}
LINKS |= {"ib0.8001": 50}


def counters(began):
    series = [("node_bonding_slaves", 'master="data"', 0)]
    series += [("node_network_receive_bytes_total", f'device="{name}"', rate) for name, rate in LINKS.items()]
    for mode, rate in (("idle", 0.25), ("user", 0.75)):
        series += [("node_cpu_seconds_total", f'cpu="{cpu}",mode="{mode}"', rate) for cpu in range(2)]
    for name, labels, rate in series:
        for node in NODES:
            for second in range(0, SECONDS + 1, 15):
                yield f'{name}{{instance="{node}:9100",{labels}}} {2 + rate * second} {began + second}\n'
    yield "# EOF\n"


@pytest.fixture
def site_with(start, tmp_path):
    """Gives a client of a site that has one job on all the nodes, and the job's period."""
    server, tool = programs("prometheus", "promtool")
    began, address, site = int(time.time()) - 86400, f"127.0.0.1:{free_port()}", Site(tmp_path / "site")
    (data := tmp_path / "counters").write_text("".join(counters(began)))
    subprocess.run([tool, "tsdb", "create-blocks-from", "openmetrics", data, tmp_path / "tsdb"], check=True)

    def is_ready():
        with suppress(urllib3.exceptions.HTTPError):
            return urllib3.request("GET", f"http://{address}/-/ready", retries=False).status == 200

    def site_with(settings, *options):
        (path := tmp_path / "prometheus.yml").write_text(json.dumps(settings))
        paths = [f"--config.file={path}", f"--storage.tsdb.path={tmp_path / 'tsdb'}"]
        start(server, *paths, f"--web.listen-address={address}", *options)
        wait_for(is_ready)
        site.configure(f'[samples.prometheus]\nurl = "http://{address}"\n')
        client, period = site.start().client(), [datetime.fromtimestamp(began + each, UTC) for each in (0, SECONDS)]
        run = Record(job_id="1", exec_host=" ".join(NODES), start_time=period[0], end_time=period[1], status="failed")
        client.publish([Event.ended(run)])
        return client, period

    yield site_with
    site.stop()


def test_a_job_and_a_site_past_the_limit_on_samples_are_read_whole_and_each_byte_counts_once(site_with):
    client, period = site_with({}, "--query.max-samples=500")
    allocation = correlated(client, "1")
    nodes = of_nodes(of_allocation(allocation))
    assert allocation.warnings == [] and len(nodes) == len(NODES)
    for node in nodes:
        used = {each.metric: (each.statistics.mean, each.coverage) for each in node.usage}
        assert used == {"cpu": pytest.approx((75, 1)), "cores": (2, 1), "network_in": pytest.approx((350, 1))}
    spans = {each.host: each.spans for each in Monitoring(client).hosts(*period)}
    assert spans == {node: [tuple(period)] for node in NODES}


class BrokenStore(BaseHTTPRequestHandler):
    def do_POST(self):
        self.send_error(500)


def test_an_answer_that_lacks_a_remote_store_s_part_does_not_pass_for_whole(site_with):
    with ThreadingHTTPServer(("127.0.0.1", 0), BrokenStore) as store:
        threading.Thread(target=store.serve_forever, daemon=True).start()
        remote = {"url": f"http://127.0.0.1:{store.server_port}/read", "read_recent": True}
        client, period = site_with({"remote_read": [remote]})
        allocation = correlated(client, "1")
        assert "answered only in part" in allocation.warnings[0] and allocation.nodes[0].series
        with pytest.raises(ServiceUnavailable, match="only in part"):
            Monitoring(client).hosts(*period)
        with pytest.raises(ServiceUnavailable, match="only in part"):
            Monitoring(client).host_series("n1", *period)
        store.shutdown()
