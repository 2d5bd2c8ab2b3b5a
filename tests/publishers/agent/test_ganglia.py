import os
import socket
from pathlib import Path

import psutil
import pytest

from publishers.agent.meters.ganglia import GangliaMeter
from tests.support.cluster import at, recent
from tests.support.needs import programs
from tests.support.postgresql import free_port
from tests.support.site import GUACS, wait_for

CAPTURES = Path(__file__).with_name("captures")
GMOND = """
globals {{ daemonize = no  setuid = no  send_metadata_interval = 1  override_hostname = "gnode" }}
cluster {{ name = "lab" }}
udp_send_channel {{ host = 127.0.0.1  port = {udp}  bind = 127.0.0.1 }}
udp_recv_channel {{ bind = 127.0.0.1  port = {udp} }}
tcp_accept_channel {{ bind = 127.0.0.1  port = {tcp} }}
modules {{
  module {{ name = "core_metrics" }}
  module {{ name = "cpu_module"  path = "{modules}/modcpu.so" }}
  module {{ name = "mem_module"  path = "{modules}/modmem.so" }}
  module {{ name = "load_module"  path = "{modules}/modload.so" }}
}}
collection_group {{ collect_every = 1  time_threshold = 1
{metrics}
}}
"""
METRICS = [
    "heartbeat",
    "cpu_num",
    "cpu_idle",
    "cpu_wio",
    "mem_total",
    "mem_buffers",
    "mem_cached",
    "mem_free",
    "load_one",
]


def captured(name):
    with (CAPTURES / name).open("rb") as stream:
        return {each.metric: each for each in GangliaMeter(("127.0.0.1", 0), ["load_one"]).samples_in(stream, at(0))}


def test_ganglias_metrics_become_ours_at_the_time_that_their_age_gives():
    samples = captured("gmond-3.7.2-t0.xml")
    assert samples["cpu"][:5] == ("node01", at(-19), "cpu", 81.0, 90)
    assert samples["memory_used"].value == (24_681_188 - 22_006_728 - 16_636 - 1_433_068) * 1024
    assert (samples["load_one"].value, samples["network_in"].time) == (5.61, at(-59))
    assert captured("gmetad-3.7.2.xml").keys() == samples.keys()
    assert captured("gmetad-3.7.2-summary.xml") == {}


@pytest.mark.slow
def test_the_agent_feeds_from_a_real_gmond_that_starts_after_it(shared_site, start, tmp_path):
    [gmond] = programs("gmond")
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.bind(("127.0.0.1", 0))
        udp, tcp = probe.getsockname()[1], free_port()
    modules = next(Path("/usr/lib").glob("*/ganglia"), "/usr/lib64/ganglia")
    metrics = "\n".join(f'metric {{ name = "{name}" }}' for name in METRICS)
    (settings := tmp_path / "gmond.conf").write_text(GMOND.format(udp=udp, tcp=tcp, metrics=metrics, modules=modules))
    options = ["--ganglia", f"127.0.0.1:{tcp}", "--ganglia-metric", "load_one", "--interval", 1, "--send-every", 1]
    agent = start(*GUACS, "agent", *options, env=shared_site.environment())
    wait_for(lambda: "cannot read Ganglia" in agent.log.read_text())
    start(gmond, "--conf", settings, "--foreground")
    client = shared_site.client()
    sent = wait_for(lambda: (found := recent(client, "gnode")).keys() >= {"cores", "memory", "load_one"} and found)
    assert sent["cores"][0].mean == os.cpu_count() and 0 <= sent["cpu"][0].mean <= 100
    total = psutil.virtual_memory().total
    assert 100 * sent["memory_used"][0].mean / total == pytest.approx(sent["memory"][0].mean, abs=0.1)
