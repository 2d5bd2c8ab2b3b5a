"""Control groups, as folders laid out like the kernel's."""

import os
from pathlib import Path

import psutil
import pytest

from guacs.protocol.errors import InvalidValue
from publishers.agent.capacity.limits import Limits

MIB = 1 << 20


@pytest.fixture
def bounds(tmp_path):
    def read(own_groups, files, cgroup=None):
        for name, text in (files | {"own": own_groups}).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")
        return Limits(cgroup, tmp_path, tmp_path / "own").read()

    return read


def test_with_no_limit_the_total_is_the_machines(bounds):
    found = bounds("0::/a", {"a/cpu.max": "max 100000", "a/memory.max": "max"})
    assert (found.cores, found.memory) == (len(os.sched_getaffinity(0)), psutil.virtual_memory().total)


def test_the_tightest_ancestor_binds_in_version_2(bounds):
    files = {"a/cpu.max": "100000 100000", "a/memory.max": 512 * MIB, "a/b/memory.high": 900 * MIB}
    found = bounds("0::/a/b", files | {"a/b/cgroup.procs": "7\n8", "a/c/cgroup.procs": "9"})
    assert (found.cores, found.memory) == (1, 512 * MIB)
    assert [limit.members for limit in found.limits] == [None, {7, 8}, {7, 8, 9}]


def test_a_version_1_container_sees_its_own_group_as_the_root(bounds):
    files = {"cpu/cpu.cfs_quota_us": 50000, "cpu/cpu.cfs_period_us": 100000, "memory/memory.limit_in_bytes": 256 * MIB}
    found = bounds("4:memory:/docker/3f\n2:cpu,cpuacct:/docker/3f\n1:name=systemd:/docker/3f", files)
    assert (found.cores, found.memory) == (1, 256 * MIB)


@pytest.mark.parametrize("name", ["/hadoop.slice", "hadoop.slice", "{mount}/hadoop.slice"])
def test_the_schedulers_group_can_be_named(bounds, tmp_path, name):
    files = {"hadoop.slice/cpuset.cpus.effective": "0-2,5", "hadoop.slice/memory.max": 512 * MIB}
    found = bounds("0::/agent", files | {"agent/memory.max": 64 * MIB}, Path(name.format(mount=tmp_path)))
    assert (found.cpus, found.cores, found.memory) == ({0, 1, 2, 5}, 4, 512 * MIB)


def test_a_misspelt_group_is_refused(bounds):
    with pytest.raises(InvalidValue, match="there is no control group /hadop"):
        bounds("0::/", {}, Path("/hadop"))
