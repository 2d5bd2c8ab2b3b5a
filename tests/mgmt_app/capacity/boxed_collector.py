"""The collector's readings of real processes. Run by test_real_nodes.py."""

import contextlib
import os
import re
import shutil
import signal
import subprocess
import time
from statistics import median

import psutil
import pytest

from publishers.agent.capacity.limits import Bounds, Limit
from publishers.agent.capacity.load import Free, OutsideLoad
from tests.mgmt_app.capacity.box import MIB, OUT, Running, busy_core, held_memory, holding, pinned, two_cpus

MEMORY = psutil.virtual_memory().total
FIRST, SECOND = two_cpus()
MACHINE = Limit(2, MEMORY)
SPIN = "while :; do :; done"


def readings(load, count=5, bounds=None):
    for _ in range(count):
        time.sleep(0.3)
        yield load.free(bounds or Bounds(frozenset(two_cpus()), (MACHINE,)))


def free(*patterns, bounds=None):
    seen = list(readings(OutsideLoad([re.compile(each) for each in patterns]), bounds=bounds))
    return Free(median(each.cores for each in seen), median(each.memory for each in seen))


@contextlib.contextmanager
def family(command, environment=None):
    process = subprocess.Popen(command, env=environment, start_new_session=True)
    try:
        yield process
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@pytest.fixture
def slurmstepd(tmp_path):
    """A shell by the name of Slurm's step daemon. boxed_slurm.py has the real one."""
    return shutil.copy("/bin/sh", tmp_path / "slurmstepd")


def test_a_busy_process_takes_one_core_even_when_jobs_squeeze_it(slurmstepd):
    jobs = pinned(two_cpus(), slurmstepd, "-c", f"for job in 1 2 3 4; do sh -c '{SPIN}' & done; wait")
    with family(jobs):
        assert free().cores > 1.8
        with busy_core():
            assert free().cores == pytest.approx(1, abs=0.3)


def test_processes_that_share_one_core_take_only_that_one():
    with busy_core([FIRST]), busy_core([FIRST]), busy_core([FIRST]):
        assert free().cores == pytest.approx(1, abs=0.2)
        assert free(bounds=Bounds(frozenset([SECOND]), (Limit(1, MEMORY),))).cores > 0.8


def test_processes_too_brief_to_be_seen_are_counted():
    with family(["sh", "-c", "while :; do sh -c 'n=0; while [ $n -lt 3000 ]; do n=$((n+1)); done'; done"]) as shell:
        load, parent = OutsideLoad(), psutil.Process(shell.pid)
        before, began = sum(parent.cpu_times()[:4]), time.monotonic()
        (reading,) = readings(load, 1)
        used = (sum(parent.cpu_times()[:4]) - before) / (time.monotonic() - began)
    assert 2 - reading.cores >= used / 2 > 0


def test_a_job_that_ends_is_not_charged_to_its_outside_parent(slurmstepd):
    with family(["sh", "-c", f"timeout 2 {slurmstepd} -c '{SPIN}'; sleep 60"]):
        assert min(each.cores for each in readings(OutsideLoad(), 10)) > 1.6


@pytest.mark.parametrize("mark", [{"CONTAINER_ID": "container_1_0001_01_000002"}, {"SLURMD_NODENAME": "node01"}])
def test_a_job_that_has_left_its_parent_is_still_the_schedulers(mark):
    with family(["sh", "-c", f"({SPIN}) &"], os.environ | mark):
        assert free().cores > 1.8


def test_memory_counts_unless_a_pattern_gives_it_to_the_scheduler():
    with held_memory(300):
        assert (free("held = ").memory - free().memory) / MIB == pytest.approx(300, abs=30)


def test_shared_memory_counts():
    sharing = "import mmap, time; m = mmap.mmap(-1, 200 << 20); m[::4096] = bytes(51200); print('full', flush=True)"
    with Running([*holding(0)[:2], f"{sharing}; time.sleep(60)"], OUT / "memory.log") as holder:
        holder.wait_to_say("full")
        assert (MEMORY - free().memory) / MIB == pytest.approx(210, abs=30)


def test_only_the_members_of_a_control_group_use_up_its_limit():
    with Running(holding(200), OUT / "member.log") as member, held_memory(300):
        member.wait_to_say("full")
        group = Limit(2, 1000 * MIB, frozenset([member.process.pid]))
        assert free(bounds=Bounds(frozenset(two_cpus()), (MACHINE, group))).memory / MIB == pytest.approx(800, abs=20)
