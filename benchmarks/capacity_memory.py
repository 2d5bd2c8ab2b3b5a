"""Capacity feedback on a node that loses half its memory as well as a core: a NodeManager in a QEMU guest.

The guest is a quarter of the paper's node of eight cores and one disk. Each task reads its own block many times, so
it needs the page cache. There is room for two tasks' blocks while the node is dedicated, and for one under load.
"""

import contextlib
import statistics
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from benchmarks.capacity_cases import TASKS, Outcome, compare, feedback, figures_from_box, hand_over, timed
from benchmarks.figures import Figure
from tests.guest import image
from tests.guest.machine import DATA_DISK, HOST, Guest
from tests.guest.yarn import NODE_MANAGER_PORT, GuestCluster
from tests.mgmt_app.capacity.box import OUT
from tests.support.site import Site, wait_for

GUEST_MEGABYTES = 1024
CONTAINER_MEGABYTES = 192
DISK_RATE = 50_000_000  # a quarter of a fast spinning disk
INTERVAL = 4  # about one task's time, as in the paper


class Workload(NamedTuple):
    program: str
    passes: int
    block_megabytes: int


# Two of the mild blocks can still fit, if the kernel drops the daemons' files for them. Two of the harsh ones cannot.
WORKLOADS = {"mild": Workload("md5sum", 4, 128), "harsh": Workload("cat", 8, 160)}

_MAKE_BLOCKS = f"""
mkdir /data /run/job
mount -o noatime {DATA_DISK} /data
for block in $(seq {TASKS}); do dd if=/dev/zero of=/data/$block bs=1M count=$megabytes conv=fsync; done
"""
_FORGET_BLOCKS = "for block in /data/[0-9]*; do dd if=$block iflag=nocache count=0 status=none; done; rm -rf /run/job/*"
# A file in memory takes up what the system, the daemons and the kernel's reserve leave, but for the containers' own.
_FILL_THE_REST = f"""
{_FORGET_BLOCKS}
mount -o remount,size=100% /dev/shm
pages=$(awk '/pages free/ {{ sum += $3 }} $1 == "high" {{ sum -= $2 }} END {{ print sum }}' /proc/zoneinfo)
fallocate -l $((pages / 256 - {2 * CONTAINER_MEGABYTES}))M /dev/shm/rest
"""
_CLAIM_A_BLOCK = f"for block in $(seq {TASKS}); do mkdir /run/job/$block 2> /dev/null && break; done"
# Python itself has 4 MB.
_HOLD = f"import time; held = b'x' * ({CONTAINER_MEGABYTES - 4} << 20); open('/run/job/held', 'w'); time.sleep(3600)"


def measure(scale: float) -> Iterator[Figure]:
    if lacking := image.lacking():
        print(f"  skipped: {lacking}")
        return
    disks = image.build()
    for name in WORKLOADS:
        for figure in figures_from_box(__name__, scale, name, share=[disks]):
            yield replace(figure, name=f"{name}: {figure.name}")


def _measure_in_box(scale: float, workload: Workload) -> Iterator[Figure]:
    with (
        Site(OUT / "site") as site,
        Guest(OUT / "guest", GUEST_MEGABYTES, [NODE_MANAGER_PORT], DISK_RATE) as guest,
        GuestCluster(OUT / "yarn", guest, 2 * CONTAINER_MEGABYTES) as cluster,
    ):
        guest.run(f"megabytes={workload.block_megabytes}{_MAKE_BLOCKS}")
        service = f"--url http://{HOST}:{site.port}/guacs --token {site.token('Publisher')}"
        guest.run(
            f"systemd-run --unit agent guacs agent --capacity --no-node --no-jobs --interval {INTERVAL} {service}"
        )
        wait_for(site.client().capacities, 300)
        guest.run("sync; echo 3 > /proc/sys/vm/drop_caches")
        _run_case("A", workload, site, guest, cluster)  # warms up YARN, and caches just the files that it needs
        guest.run(_FILL_THE_REST)
        blocks_read: dict[str, list[float]] = defaultdict(list)

        def run_and_count(case: str) -> Outcome:
            before, outcome = _megabytes_read(guest), _run_case(case, workload, site, guest, cluster)
            blocks_read[case].append((_megabytes_read(guest) - before) / workload.block_megabytes)
            print(f"{blocks_read[case][-1]:.1f} blocks read")
            return outcome

        yield from compare(run_and_count, scale, at_most=0.7)
        for case, counts in blocks_read.items():
            yield Figure(f"{case} blocks read from disk", statistics.median(counts), "", TASKS, "each once")


def _megabytes_read(guest: Guest) -> float:
    sectors = int(guest.run(f"cat /sys/block/{DATA_DISK.removeprefix('/dev/')}/stat").split()[2])
    return sectors * 512 / (1 << 20)


def _run_case(case: str, workload: Workload, site: Site, guest: Guest, cluster: GuestCluster) -> Outcome:
    cores = "0,1" if case == "A" else "0"
    passes = f"taskset -c {cores} {workload.program} {'/data/$block ' * workload.passes} > /dev/null"
    guest.run(_FORGET_BLOCKS)
    guest.write("/run/task.sh", f"{_CLAIM_A_BLOCK}\n{timed(passes, '/run/job/times')}")
    # The agent keeps its memory in every case, and uses the CPU only where it informs YARN.
    guest.run(f"systemctl kill --signal {'CONT' if case in 'CD' else 'STOP'} agent")
    application = cluster.submit(f"case {case}", TASKS, CONTAINER_MEGABYTES, "sh /run/task.sh")
    with contextlib.ExitStack() as stack:
        if case != "A":
            stack.callback(guest.run, "systemctl stop holder spinner")
            guest.run(f'systemd-run --unit holder python3 -c "{_HOLD}"; until [ -e /run/job/held ]; do sleep 1; done')
        if case in "CD":
            time.sleep(INTERVAL)  # until the agent's readings are all of an idle node
            stack.enter_context(feedback(site, cluster, "--min-memory", f"{CONTAINER_MEGABYTES}M"))
        spin = "systemd-run --unit spinner taskset -c 1 sh -c 'while :; do :; done'"
        if case == "C":
            guest.run(spin)
            wait_for(lambda: cluster.size()[0] == 1)
        submitted = float(guest.run("date +%s.%N"))
        application.go()
        if case in "BD":
            # Any sooner, and the loop would act before YARN had handed out its second container.
            wait_for(lambda: cluster.nodes()[0]["usedVirtualCores"] == 2)
            guest.run(spin)
        assert application.exit_statuses(900) == [0] * TASKS
    return Outcome.of(submitted, guest.run("cat /run/job/times"))


if __name__ == "__main__":
    hand_over(_measure_in_box(float(sys.argv[1]), WORKLOADS[sys.argv[2]]))
