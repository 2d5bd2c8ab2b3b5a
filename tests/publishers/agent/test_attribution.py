"""Whose a process is, and what counts once."""

import os
import re
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from publishers.agent.jobs.schedulers import job_of
from publishers.agent.meters import node
from publishers.agent.meters.attribution import JobMeter
from publishers.agent.meters.ticks import Tick
from tests.support.needs import programs
from tests.support.rig import run_in_box

MB = 1_000_000
# As Slurm 22.05 sets them in both parts
HETEROGENEOUS = {"SLURM_JOB_ID": "123", "SLURM_JOB_ID_HET_GROUP_0": "123", "SLURM_JOB_ID_HET_GROUP_1": "124"}
HETEROGENEOUS |= {"SLURM_JOB_NODELIST_HET_GROUP_0": "n01", "SLURM_JOB_NODELIST_HET_GROUP_1": "n[01-03]"}
ARRAY_TASK = {"SLURM_JOB_ID": "42", "SLURM_ARRAY_JOB_ID": "40", "SLURM_ARRAY_TASK_ID": "2"}


def write(path, text=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def memory_by_job(meter):
    return {each.job_id: each.value for each in meter.read(Tick(datetime.now(UTC), 1)) if each.metric == "job_memory"}


@pytest.mark.parametrize(
    ("group", "daemon", "variables", "expected"),
    [
        ("system.slice/slurmstepd.scope/sEKNKTV3WPV500", "42.batch", {"SLURM_JOB_ID": "999"}, "42"),
        ("system.slice/slurmstepd.scope/sEKNKTV3WPV500", "42.0 stepmgr", ARRAY_TASK, "40_2"),
        ("system.slice/slurmstepd.scope/sEKNKTV3WPV500", None, {"SLURM_JOB_ID": "42"}, "42"),
        ("hpc.slice/hpc-batch.slice/n1_slurmstepd.scope/sEKNKTV3WPV500", "124.0", HETEROGENEOUS, "123+1"),
        ("slurm.slice/slurmstepd.scope/job_123", "123.batch", HETEROGENEOUS, "123+0"),
        ("slurm/uid_7/job_124", None, HETEROGENEOUS, "123+1"),
        ("user.slice/user-7.slice/user@7.service/slurmstepd.scope/job_42", None, {}, None),
    ],
)
def test_a_control_group_counts_under_the_id_that_the_logs_use(tmp_path, group, daemon, variables, expected):
    environment = "\0".join(f"{name}={value}" for name, value in variables.items())
    processes = {10: ("user/task_0", "slurmstepd: [666.0]", environment)}
    if daemon:
        processes[11] = ("slurm", f"slurmstepd: [{daemon}]", "")
    for pid, (leaf, title, environ) in processes.items():
        files = {"stat": Path("/proc/self/stat").read_text(), "cgroup": f"0::/{group}/step_0/{leaf}\n"}
        for name, text in (files | {"cmdline": title, "environ": environ}).items():
            write(tmp_path / "proc" / str(pid) / name, text)
    write(tmp_path / "groups" / group / "memory.stat", "anon 777\n")
    meter = JobMeter("n1", proc=tmp_path / "proc", cgroups=tmp_path / "groups")
    assert memory_by_job(meter) == ({expected: 777} if expected else {})


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        (HETEROGENEOUS | {"SLURMD_NODENAME": "n02"}, "123+1"),
        (HETEROGENEOUS, "123+0"),
        (HETEROGENEOUS | {"SLURM_JOB_ID": "200", "SLURMD_NODENAME": "n02"}, "200"),  # it was submitted from that job
        ({"SLURM_JOB_ID": "124", "SLURM_HET_JOB_ID": "123", "SLURM_HET_JOB_OFFSET": "1"}, "123+1"),  # a prolog
    ],
)
def test_variables_alone_name_a_heterogeneous_job_s_part(variables, expected):
    assert job_of(variables) == (expected, "slurm")


@pytest.mark.slow
def test_real_slurm_s_heterogeneous_parts_are_told_apart_whatever_their_variables_claim(tmp_path):
    programs("slurmctld", "slurmd", "munged")
    run_in_box("heterogeneous.sh", tmp_path)
    logged = re.findall(r"HetJobId=(\d+) HetJobOffset=(\d+)", (tmp_path / "jobcomp.log").read_text())
    assert sorted(map("+".join, logged)) == ["1+0", "1+1"]
    assert (tmp_path / "measured").read_text().split() == ["1+0", "1+1"]
    assert sorted((tmp_path / "own").read_text().split()) == ["1+0", "1+1"]


def test_memory_that_a_job_s_processes_share_counts_once(tmp_path):
    code = f"import os; kept = b'x' * {100 * MB}; os.fork(); os.fork(); os.write(1, b'.'); os.read(0, 1)"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code], env=os.environ | {"PBS_JOBID": "7.shared"}, **pipes) as job:
        assert job.stdout.read(4) == b"...."
        assert 100 * MB < memory_by_job(JobMeter("n1"))["7.shared"] < 150 * MB


@pytest.mark.parametrize(
    ("links", "expected"),
    [
        ("eno1/device eno2/device uplink/lower_eno1 vid20/lower_uplink guests/bridge p1/iflink lo/iflink", 2),
        ("eth0/device enP1s1/device enP1s1/master/device", 1),
        ("eth0/iflink storage/lower_eth0 docker0/bridge veth1a/iflink tun0/iflink lo/iflink", 1),
    ],
    ids=["a bond, a VLAN, a bridge and a veth", "a card within a card", "a container"],
)
def test_traffic_counts_only_where_it_leaves_the_node(tmp_path, monkeypatch, links, expected):
    for entry in links.split():
        write(tmp_path / entry)
    counters = {each.name: SimpleNamespace(bytes_recv=0, bytes_sent=0) for each in tmp_path.iterdir()}
    monkeypatch.setattr(node, "_LINKS", tmp_path)
    monkeypatch.setattr(psutil, "net_io_counters", lambda **_: counters)
    monkeypatch.setattr(node, "time", SimpleNamespace(monotonic=iter([0, 1]).__next__))
    meter = node.NodeMeter("n1", per_core=False)
    counters = dict.fromkeys(counters, SimpleNamespace(bytes_recv=100, bytes_sent=7))
    values = {each.metric: each.value for each in meter.read(Tick(datetime.now(UTC), 1))}
    assert (values["network_in"], values["network_out"]) == (100 * expected, 7 * expected)
