"""What the agent reads from a real tree of version 2 control groups, against the kernel's other accounts."""

import statistics
import time
from typing import NamedTuple

import pytest

from tests.guest.node import NAME, eventually

MIB = 1 << 20
SECONDS = 45
BUSY = "while :; do :; done"
JOBS = {
    "busy": BUSY,
    "hoarder": f"exec python3 -c \"import time; kept = b'x' * {300 * MIB}; time.sleep(900)\"",
    "writer": "dd if=/dev/zero of=cached bs=1M count=300 status=none; exec sleep 900",
    # Its work is done by orphans with no variables, each gone before the agent looks. Only the group knows of them.
    "orphans": "while :; do (env -i timeout 0.4 sh -c 'while :; do :; done' &); sleep 1; done",
}
# Seconds on a CPU from the scheduler and from the group, and the processes' own pages.
ACCOUNT = """
cd {group}
pids=$(find . -name cgroup.procs -exec cat {{}} +)
date +%s.%N
for pid in $pids; do cat /proc/$pid/task/*/schedstat || :; done | awk '{{ sum += $1 }} END {{ print sum / 1e9 }}'
awk '/^usage_usec/ {{ print $2 / 1e6 }}' cpu.stat
for pid in $pids; do cat /proc/$pid/smaps_rollup || :; done | awk '/^Pss:/ {{ sum += $2 }} END {{ print sum }}'
"""


class Compared(NamedTuple):
    """The agent's two figures for a job, then the kernel's three."""

    cores: float
    memory: float
    cores_of_processes: float
    cores_of_group: float
    memory_of_processes: float


def compare(node, groups):
    def accounts():
        return {job: [*map(float, node.guest.run(ACCOUNT.format(group=path)).split())] for job, path in groups.items()}

    eventually(lambda: all(node.own_use(job, "job_cpu") for job in groups))
    before = accounts()
    time.sleep(SECONDS)
    after = accounts()
    eventually(lambda: all(node.own_use(job, "job_cpu")[-1].last > after[job][0] for job in groups))
    found = {}
    for job in groups:
        (began, *earlier, _), (ended, *later, kilobytes) = before[job], after[job]
        ours = [
            statistics.mean(point.mean for point in node.own_use(job, metric) if began + 3 <= point.last <= ended)
            for metric in ("job_cpu", "job_memory")
        ]
        cores = [(now - then) / (ended - began) for then, now in zip(earlier, later, strict=True)]
        found[job] = Compared(*ours, *cores, kilobytes * 1024)
        print(job, found[job])
    return found


def test_slurms_jobs_are_attributed_as_the_kernel_accounts_them(node):
    ids = {name: node.submit(name, script, options="--mem 500") for name, script in JOBS.items()}
    node.guest.wait_until("test $(stat -c %s /home/alice/cached) = 314572800 && pgrep -u alice python3")
    groups = {job: node.guest.run(f"find /sys/fs/cgroup -name job_{job}").strip() for job in ids.values()}
    node.announce(*groups)
    node.install("guacs-agent.service", "Publisher", GUACS_HOST=NAME)
    found = compare(node, groups)
    cached = node.guest.run(f"cat {groups[ids['writer']]}/memory.current")
    node.stop("guacs-agent.service")
    node.guest.run("scancel --user alice")

    busy, hoarder, writer, orphans = (found[ids[name]] for name in JOBS)
    assert busy.cores == pytest.approx(busy.cores_of_processes, rel=0.05) and busy.cores > 0.2
    assert hoarder.memory == pytest.approx(hoarder.memory_of_processes, rel=0.05) and hoarder.memory > 300 * MIB
    assert hoarder.cores < 0.01
    assert writer.memory < 20 * MIB and int(cached) > 300 * MIB
    assert orphans.cores == pytest.approx(orphans.cores_of_group, rel=0.1)
    assert orphans.cores > 2 * orphans.cores_of_processes


def test_another_layout_is_attributed_and_a_groups_limits_bound_the_scheduler(node):
    quota, limit = 0.3, 700 * MIB
    node.guest.run(f"systemctl set-property --runtime batch.slice CPUQuota=100% MemoryMax={limit}")
    node.guest.run(f"systemd-run --slice batch --unit job-77 --uid bob -p CPUQuota={quota:.0%} sh -c '{BUSY}'")
    node.announce("77")
    options = r"--job-cgroup '/batch.slice/job-([0-9]+).service' --capacity --scheduler-cgroup /batch.slice"
    node.install(
        "guacs-agent.service",
        "Publisher",
        lambda text: text.replace("guacs agent ", f"guacs agent {options} --interval 10 "),
        GUACS_HOST=NAME,
    )
    job = compare(node, {"77": "/sys/fs/cgroup/batch.slice/job-77.service"})["77"]
    [bounds] = [each for each in node.client().capacities() if each.host == NAME]
    node.stop("guacs-agent.service")
    node.guest.run("systemctl stop job-77")

    assert job.cores == pytest.approx(job.cores_of_processes, rel=0.05)
    assert job.cores == pytest.approx(quota, rel=0.1)
    assert (bounds.total_cores, bounds.total_memory) == (1, limit)
