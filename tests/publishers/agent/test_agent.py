import os
import re
import signal
import subprocess
import sys
import time
from datetime import UTC, datetime
from pathlib import Path

import pytest

from guacs.protocol.correlation import Filters
from guacs.protocol.monitoring import Monitoring
from guacs.protocol.selection import Selection
from mgmt_app.analysis.levels import of_allocation
from publishers.agent.jobs.schedulers import job_of
from publishers.agent.meters.attribution import JobMeter
from publishers.agent.meters.processes import Process, Work, work_between
from publishers.agent.meters.ticks import Tick
from tests.support.cluster import recent
from tests.support.site import GUACS, wait_for

MB = 1_000_000
ANNOUNCE = "import os, sys, time; {}; print('pid', os.getpid(), flush=True)\n"
WORKLOADS = {
    "busy": ANNOUNCE.format("pass") + "while True: pass",
    "sleeper": ANNOUNCE.format("pass") + "time.sleep(600)",
    "hoarder": ANNOUNCE.format(f"kept = b'x' * {300 * MB}") + "time.sleep(600)",
}


def kernels_account(pid):
    """Nanoseconds on a CPU from the scheduler, and resident bytes. The agent reads neither file."""
    cpu = int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) / 1e9
    resident = re.search(r"^Rss: +(\d+) kB", Path(f"/proc/{pid}/smaps_rollup").read_text(), re.M)
    return cpu, int(resident[1]) * 1024


@pytest.mark.slow
def test_workloads_side_by_side_are_each_attributed_as_the_kernel_accounts_them(shared_site, start):
    environment, client = shared_site.environment() | {"GUACS_HOST": "side-by-side"}, shared_site.client()
    start(*GUACS, "agent", "--interval", 1, "--send-every", 1, env=environment)
    runs = {
        name: start(*GUACS, "run", "--name", name, "--", sys.executable, "-c", code, env=environment)
        for name, code in WORKLOADS.items()
    }
    pids = {
        name: wait_for(lambda run=run: re.search(r"pid (\d+)\n", run.log.read_text()))[1] for name, run in runs.items()
    }
    wait_for(lambda: len(recent(client, "side-by-side").get("cpu", ())) >= 2)

    def accounts_at(second):
        time.sleep(max(0, second - time.time()))
        return time.time(), {name: kernels_account(pid) for name, pid in pids.items()}

    first = int(time.time()) + 2
    (began, before), (ended, after) = accounts_at(first), accounts_at(last := first + 10)
    wait_for(lambda: recent(client, "side-by-side")["cpu"][-1].last > last + 1)

    found = Monitoring(client).correlate(Filters(selection=Selection(host="side-by-side"), points=10_000))
    assert {each.record.job_name for each in found} == set(WORKLOADS)
    for allocation in found:
        name = allocation.record.job_name
        own = {
            series.metric: [point.mean for point in series.points if first < point.last <= last]
            for series in allocation.nodes[0].series
        }
        cores, resident = (after[name][0] - before[name][0]) / (ended - began), after[name][1]
        attributed = [sum(own[metric]) / len(own[metric]) for metric in ("job_cpu", "job_memory")]
        print(f"{name}: attributed {attributed}, kernel {[cores, resident]}")
        assert attributed == [pytest.approx(cores, rel=0.1, abs=0.001), pytest.approx(resident, rel=0.1)]
        assert (cores > 0.01, resident > 300 * MB) == (name == "busy", name == "hoarder")
        assert not of_allocation(allocation).use_of("job_cpu").whole_node
        assert of_allocation(allocation).use_of("cpu").whole_node


def test_the_agent_sends_each_resource_and_a_sites_own_metrics(shared_site, start, tmp_path):
    (readings := tmp_path / "readings.txt").write_bytes(
        b"\xef\xbb\xbfinlet 21.5\r\n# a comment\r\nfan NaN\r\nrack.1 3\r\n"
    )
    os.utime(readings, (time.time(),) * 2)  # fresh, even where the file system has another clock
    options = ["--metrics-file", readings, "--metrics-command", "echo gpu.0 87", "--metrics-command", "exit 4"]
    agent = start(
        *GUACS, "agent", "--interval", 0.5, "--host", "own", "--per-core", *options, env=shared_site.environment()
    )
    wanted = {"cpu", "cpu.0", "cores", "memory", "swap", "network_in", "inlet", "rack.1", "gpu.0"}
    client = shared_site.client()
    sent = wait_for(lambda: (found := recent(client, "own")).keys() >= wanted and found)
    assert [sent[name][0].mean for name in ("inlet", "gpu.0", "cores")] == [21.5, 87, os.cpu_count()]
    assert 0 <= sent["cpu"][0].mean <= 100 and 0 < sent["memory"][0].mean < 100 and "fan" not in sent
    wait_for(lambda: "exit status 4" in agent.log.read_text())
    agent.terminate()
    assert agent.wait(60) == 0
    assert agent.log.read_text().count('readings.txt:3: fan "NaN" is not a number') == 1


def test_samples_outlast_an_absent_service_and_a_restart_of_the_agent(site, start, tmp_path):
    ticks, environment = tmp_path / "ticks", site.environment()
    command = [*GUACS, "agent", "--interval", 1, "--send-every", 0.5, "--host", "patient"]
    site.stop()
    first = start(*command, "--metrics-command", f"echo >> {ticks}; echo tick $(wc -l < {ticks})", env=environment)
    wait_for(lambda: "samples are kept" in first.log.read_text() and ticks.exists() and ticks.stat().st_size >= 3)
    first.send_signal(signal.SIGINT)
    assert first.wait(60) == 0
    second = start(*command, "--metrics-command", f"echo >> {ticks}; echo tock 1", env=environment)
    stopped_at = ticks.stat().st_size
    wait_for(lambda: "samples are kept" in second.log.read_text() and ticks.stat().st_size > stopped_at)
    away_until = time.time()
    client = site.start().client()
    sent = wait_for(lambda: (found := recent(client, "patient")).keys() >= {"tick", "tock"} and found)
    assert [point.mean for point in sent["tick"]][:2] == [1, 2]
    assert sent["tock"][0].last <= away_until + 1
    wait_for(lambda: not list(tmp_path.glob("state/**/*.waiting")))


def test_a_signal_that_lands_on_a_meters_thread_still_stops_the_agent():
    program = """
import signal, threading, time
from publishers.agent.agent import run_tasks

def meter(stop):
    time.sleep(0.2)
    signal.pthread_kill(threading.get_ident(), signal.SIGTERM)
    print("told to stop:", stop.wait(30))

run_tasks([meter])
"""
    ran = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=60)
    assert (ran.returncode, ran.stdout) == (0, "told to stop: True\n")


def test_an_agent_that_may_not_write_says_so_and_stops(shared_site, start):
    agent = start(*GUACS, "agent", "--interval", 1, env=shared_site.environment("Operator"))
    assert agent.wait(60) == 1
    assert "may not write NodeSamples" in agent.log.read_text()


@pytest.mark.parametrize(
    ("membership", "counter", "sizes"),
    [
        (
            "0::/system.slice/slurmstepd.scope/job_42/step_0/user/task_0",
            ("system.slice/slurmstepd.scope/job_42/cpu.stat", "usage_usec {}000000\nuser_usec 1\n"),
            ("system.slice/slurmstepd.scope/job_42/memory.stat", "anon 700\nfile 9000\nfile_mapped 77\n"),
        ),
        (
            "4:memory:/slurm/uid_7/job_42/step_0\n2:cpu,cpuacct:/slurm/uid_7/job_42/step_0\n0::/",
            ("cpu,cpuacct/slurm/uid_7/job_42/cpuacct.usage", "{}000000000\n"),
            ("memory/slurm/uid_7/job_42/memory.stat", "rss 1\ntotal_cache 9000\ntotal_rss 700\ntotal_mapped_file 77\n"),
        ),
    ],
    ids=["v2", "v1"],
)
def test_a_jobs_control_group_counts_rather_than_its_processes(tmp_path, membership, counter, sizes):
    def write(name, text):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)

    variables = {"10": "SLURM_JOB_ID=42\0SLURM_ARRAY_JOB_ID=40\0SLURM_ARRAY_TASK_ID=2", "11": "SLURM_JOB_ID=999"}
    for pid, environment in variables.items():
        write(f"proc/{pid}/stat", Path("/proc/self/stat").read_text())
        write(f"proc/{pid}/cgroup", membership)
        write(f"proc/{pid}/environ", environment)
    write(f"groups/{counter[0]}", counter[1].format(100))
    write(f"groups/{sizes[0]}", sizes[1])
    began = time.monotonic()
    meter = JobMeter("n1", proc=tmp_path / "proc", cgroups=tmp_path / "groups")
    write(f"groups/{counter[0]}", counter[1].format(102))
    time.sleep(0.4)
    values = {(each.job_id, each.metric): each.value for each in meter.read(Tick(datetime.now(UTC), 1))}
    assert values.keys() == {("40_2", "job_memory"), ("40_2", "job_cpu")}
    assert values["40_2", "job_memory"] == 777
    assert 1.99 / (time.monotonic() - began) <= values["40_2", "job_cpu"] <= 2 / 0.4


def test_the_work_of_processes_that_ended_counts_once():
    def process(parent, cpu, started=0):
        return Process(parent, started, Work(cpu), 0, 0, False)

    before = {10: process(1, 1), 11: process(10, 20), 12: process(11, 300), 20: process(1, 4000)}
    # 12 did 2 more and 11 did 3 more before they were waited for. 20 left the job, and its id is in new use.
    now = {10: process(1, 1 + 20 + 300 + 5), 20: process(10, 0.5, started=9)}
    assert work_between(before, now).cpu == 5.5


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({"SLURM_JOB_ID": "7", "GUACS_JOB_ID": "run-1"}, ("7", "slurm")),
        ({"LSB_JOBID": "7", "LSB_JOBINDEX": "0"}, ("7", "lsf")),
        ({"LSB_JOBID": "7", "LSB_JOBINDEX": "10"}, ("7_10", "lsf")),
        ({"JOB_ID": "7", "SGE_ROOT": "/sge", "SGE_TASK_ID": "undefined"}, ("7", "gridengine")),
        ({"JOB_ID": "7"}, None),
    ],
)
def test_a_job_is_named_as_its_log_names_it(variables, expected):
    assert job_of(variables) == expected
