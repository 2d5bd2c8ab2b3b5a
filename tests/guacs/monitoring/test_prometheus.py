import json
import os
import time
from datetime import UTC, datetime

import psutil
import pytest
import urllib3

from guacs.protocol.events import Event
from guacs.protocol.monitoring import Monitoring
from guacs.protocol.record import Record
from guacs.protocol.samples import Sample
from mgmt_app.analysis.levels import of_allocation, of_nodes
from tests.support.cluster import correlated
from tests.support.needs import programs
from tests.support.postgresql import free_port
from tests.support.site import Site, wait_for

SETTINGS = """
[samples.prometheus]
url = "{url}"
scrape_seconds = 1

[[samples.prometheus.queries]]
metric = "total"
promql = "node_memory_MemTotal_bytes{{$hosts}}"

[[samples.prometheus.queries]]
metric = "nan"
promql = "node_memory_MemTotal_bytes{{$hosts}} * 0 / 0"
"""


def moment(second):
    return datetime.fromtimestamp(int(second), UTC)


def scrapes(url):
    try:
        answer = urllib3.request("GET", f"{url}/api/v1/query", fields={"query": "node_time_seconds[5m]"}, retries=False)
        return [when for when, _ in answer.json()["data"]["result"][0]["values"]]
    except (urllib3.exceptions.HTTPError, ValueError, LookupError):
        return []


@pytest.mark.slow
def test_a_real_prometheus_with_node_exporter_is_read_at_query_time(start, tmp_path):
    server, exporter = programs("prometheus", "prometheus-node-exporter")
    target, address = f"127.0.0.1:{free_port()}", f"127.0.0.1:{free_port()}"
    collectors = [
        f"--collector.{name}" for name in ("disable-defaults", "cpu", "meminfo", "netdev", "diskstats", "time")
    ]
    start(exporter, f"--web.listen-address={target}", *collectors)
    targets = [{"targets": [target], "labels": {"instance": "pnode.example.org:9100"}}]
    scraping = {"job_name": "node", "scrape_interval": "1s", "static_configs": targets}
    (settings := tmp_path / "prometheus.yml").write_text(json.dumps({"scrape_configs": [scraping]}))
    options = [f"--config.file={settings}", f"--storage.tsdb.path={tmp_path / 'tsdb'}"]
    prometheus = start(server, *options, f"--web.listen-address={address}")
    site = Site(tmp_path / "site")
    site.configure(SETTINGS.format(url=f"http://{address}"))
    with site:
        times = wait_for(lambda: len(found := scrapes(f"http://{address}")) >= 7 and found, 120)
        began, ended = moment(times[0]), moment(times[-1])
        client = site.client()
        run = Record(job_id="1", exec_host='pnode pnod a".*|(b', start_time=began, end_time=ended, status="completed")
        earlier = run._replace(job_id="2", start_time=moment(times[0] - 600))
        client.publish([Event.ended(run), Event.ended(earlier)])
        Monitoring(client).add_samples([Sample("pnode", ended, "job_cpu", 0.5, 3, "1")])

        allocation = correlated(client, "1")
        node, *strangers = of_nodes(of_allocation(allocation))
        used = {each.metric: each.statistics.mean for each in node.usage}
        assert allocation.warnings == [] and not any(each.usage for each in strangers)
        assert used.keys() >= {"job_cpu", "cpu", "iowait", "memory", "network_in"} and "nan" not in used
        assert (used["cores"], used["total"]) == (os.cpu_count(), psutil.virtual_memory().total)
        assert 0 < used["cpu"] <= 100 and used["memory"] == pytest.approx(100 * used["memory_used"] / used["total"])
        assert node.use_of("memory").coverage > 0.5 and abs(allocation.nodes[0].skew) <= 1
        assert of_nodes(of_allocation(correlated(client, "2")))[0].use_of("memory").coverage < 0.2
        assert "pnode.example.org" in [each.host for each in Monitoring(client).hosts(began, moment(time.time()))]

        prometheus.terminate()
        prometheus.wait(60)
        without = correlated(client, "1")
        assert "Prometheus server could not be read" in without.warnings[0]
        assert [each.metric for each in without.nodes[0].series] == ["job_cpu"]
