"""The cores and memory that processes other than the scheduler's want."""

import contextlib
import math
import os
import re
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import psutil

from publishers.agent.capacity.limits import Bounds, Limit
from publishers.agent.capacity.process_table import Process, ProcessTable, ThreadTimes

_INIT = 1
_MORE_THAN_LIBRARIES = 64 << 20
_NEVER_ASLEEP = 0.8
_SHARED_MEMORY = re.compile(rb"^RssShmem:\s*(\d+) kB", re.MULTILINE)


class Free(NamedTuple):
    cores: float
    memory: float


class _Demand(NamedTuple):
    pid: int
    cpus: frozenset[int]
    cores: float
    private_memory: int
    shared_memory: int


class OutsideLoad:
    """Each call of `free` covers the time since the call before, or since construction."""

    def __init__(self, scheduler_processes: Sequence[re.Pattern[str]] = ()) -> None:
        self._table = ProcessTable(scheduler_processes)
        self._time = time.monotonic()
        self._processes = self._table.scan()

    def free(self, bounds: Bounds) -> Free:
        now = time.monotonic()
        processes = self._table.scan()
        demands = list(self._demands(processes, now - self._time))
        self._processes, self._time = processes, now
        left = [_left_of(limit, bounds.cpus, demands) for limit in bounds.limits]
        return Free(max(0.0, min(each.cores for each in left)), max(0.0, min(each.memory for each in left)))

    def _demands(self, processes: Mapping[int, Process], elapsed: float) -> Iterator[_Demand]:
        counted = self._counted_before_they_ended(processes)
        for pid, process in processes.items():
            if process.is_schedulers or pid == os.getpid():
                continue
            before = process.among(self._processes)
            used = process.own_seconds - (before.own_seconds if before else 0)
            cores = max(used / elapsed, _wanted(process.threads, before.threads if before else {}, elapsed))
            if pid != _INIT:  # init also inherits the time of the scheduler's orphans
                reaped = process.children_seconds - (before.children_seconds if before else 0)
                cores += max(0.0, reaped - counted[pid]) / elapsed
            with contextlib.suppress(OSError):
                cpus = frozenset(os.sched_getaffinity(pid) if cores else ())
                yield _Demand(pid, cpus, cores, process.private_memory, _shared_memory(process))

    def _counted_before_they_ended(self, processes: Mapping[int, Process]) -> Mapping[int, float]:
        """A parent is credited with a child's whole life when it ends. Only an outsider's unseen part is news."""
        living = {pid for pid, process in processes.items() if process.among(self._processes)}
        counted: dict[int, float] = defaultdict(float)
        for pid in self._processes.keys() - living:
            ended = self._processes[pid]
            heirs = (each.pid for each in ended.ancestors(self._processes) if each.pid in living)
            counted[next(heirs, _INIT)] += (
                math.inf if ended.is_schedulers else ended.own_seconds + ended.children_seconds
            )
        return counted


def _wanted(threads: Mapping[str, ThreadTimes], earlier: Mapping[str, ThreadTimes], elapsed: float) -> float:
    """The cores that these threads would use if they never had to wait for one.

    What they do use would not serve: on an overloaded node the scheduler's jobs squeeze it to almost nothing.
    """
    cores = 0.0
    for thread, now in threads.items():
        before = earlier.get(thread, ThreadTimes())
        running, waiting = now.running - before.running, now.waiting - before.waiting
        if waiting > running > 0 and running + waiting > _NEVER_ASLEEP * elapsed:
            cores += 1
        elif running > 0:
            cores += running / max(running, elapsed - waiting)
    return cores


def _shared_memory(process: Process) -> int:
    """Mapped files are left out, since the kernel can take their pages back."""
    if process.mapped_memory < _MORE_THAN_LIBRARIES:
        return 0
    found = _SHARED_MEMORY.search(Path(f"/proc/{process.pid}/status").read_bytes())
    return int(found[1]) * 1024 if found else 0


def _left_of(limit: Limit, cpus: frozenset[int], demands: Sequence[_Demand]) -> Free:
    sharing = [demand for demand in demands if limit.members is None or demand.pid in limit.members]
    by_cpus: dict[frozenset[int], float] = defaultdict(float)
    for demand in sharing:
        by_cpus[demand.cpus] += demand.cores
    cores = sum(
        min(wanted, len(usable)) * len(usable & cpus) / len(usable) for usable, wanted in by_cpus.items() if usable
    )
    # Processes that share pages each report them, so the sums are held to what the whole machine has in use.
    machine = psutil.virtual_memory()
    shared = min(sum(demand.shared_memory for demand in sharing), machine.shared)
    memory = min(sum(demand.private_memory for demand in sharing) + shared, machine.total - machine.available)
    return Free(limit.cores - cores, limit.memory - memory)
