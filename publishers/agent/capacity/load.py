"""The cores and memory that processes other than the scheduler's want."""

import contextlib
import math
import os
import re
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import psutil

from publishers.agent.capacity.limits import Bounds, Limit
from publishers.agent.capacity.owners import is_schedulers

_INIT = 1
_MORE_THAN_LIBRARIES = 64 << 20
_NEVER_ASLEEP = 0.8
_SHARED_MEMORY = re.compile(rb"^RssShmem:\s*(\d+) kB", re.MULTILINE)


class Free(NamedTuple):
    cores: float
    memory: float


class _ThreadTimes(NamedTuple):
    running: float = 0.0
    waiting: float = 0.0


@dataclass
class _Process:
    handle: psutil.Process
    name: str
    parent: int
    own_seconds: float
    children_seconds: float
    private_memory: int
    mapped_memory: int
    is_kernels: bool
    is_schedulers: bool = False
    threads: dict[str, _ThreadTimes] = field(default_factory=dict)


class _Demand(NamedTuple):
    pid: int
    cpus: frozenset[int]
    cores: float
    private_memory: int
    shared_memory: int


class OutsideLoad:
    """Each call of `free` covers the time since the call before, or since construction."""

    def __init__(self, scheduler_processes: Sequence[re.Pattern[str]] = ()) -> None:
        self._patterns = scheduler_processes
        self._processes: dict[int, _Process] = {}
        self._time = time.monotonic()
        self._processes = self._scan()

    def free(self, bounds: Bounds) -> Free:
        now = time.monotonic()
        processes = self._scan()
        demands = list(self._demands(processes, now - self._time))
        self._processes, self._time = processes, now
        left = [_left_of(limit, bounds.cpus, demands) for limit in bounds.limits]
        return Free(max(0.0, min(each.cores for each in left)), max(0.0, min(each.memory for each in left)))

    def _scan(self) -> dict[int, _Process]:
        processes = {}
        for pid in psutil.pids():
            with contextlib.suppress(psutil.Error):
                processes[pid] = self._read(psutil.Process(pid))
        for process in processes.values():
            process.is_schedulers |= any(each.is_schedulers for each in _ancestors(process, processes))
        return processes

    def _read(self, handle: psutil.Process) -> _Process:
        with handle.oneshot():
            times, memory = handle.cpu_times(), handle.memory_info()
            process = _Process(
                handle=handle,
                name=handle.name(),
                parent=handle.ppid(),
                own_seconds=times.user + times.system,
                children_seconds=times.children_user + times.children_system,
                private_memory=memory.rss - memory.shared,
                mapped_memory=memory.shared,
                is_kernels=memory.vms == 0 and handle.status() != psutil.STATUS_ZOMBIE,
            )
        before = self._earlier(process)
        if before and (before.is_schedulers or before.name == process.name):
            process.is_schedulers = before.is_schedulers
        else:
            process.is_schedulers = is_schedulers(handle, self._patterns)
        if before and before.own_seconds == process.own_seconds:
            process.threads = before.threads
        elif not (process.is_schedulers or process.is_kernels):
            process.threads = dict(_thread_times(handle.pid))
        return process

    def _earlier(self, process: _Process) -> _Process | None:
        before = self._processes.get(process.handle.pid)
        return before if before and before.handle == process.handle else None

    def _demands(self, processes: Mapping[int, _Process], elapsed: float) -> Iterator[_Demand]:
        counted = self._counted_before_they_ended(processes)
        for pid, process in processes.items():
            # The kernel's threads mostly do the jobs' own input and output.
            if process.is_schedulers or process.is_kernels or pid == os.getpid():
                continue
            before = self._earlier(process)
            used = process.own_seconds - (before.own_seconds if before else 0)
            cores = max(used / elapsed, _wanted(process.threads, before.threads if before else {}, elapsed))
            if pid != _INIT:  # init also inherits the time of the scheduler's orphans
                reaped = process.children_seconds - (before.children_seconds if before else 0)
                cores += max(0.0, reaped - counted[pid]) / elapsed
            with contextlib.suppress(OSError):
                cpus = frozenset(os.sched_getaffinity(pid) if cores else ())
                yield _Demand(pid, cpus, cores, process.private_memory, _shared_memory(process))

    def _counted_before_they_ended(self, processes: Mapping[int, _Process]) -> Mapping[int, float]:
        """A parent is credited with a child's whole life when it ends. Only an outsider's unseen part is news."""
        living = {pid for pid, process in processes.items() if self._earlier(process)}
        counted: dict[int, float] = defaultdict(float)
        for pid in self._processes.keys() - living:
            ended = self._processes[pid]
            heirs = (each.handle.pid for each in _ancestors(ended, self._processes) if each.handle.pid in living)
            counted[next(heirs, _INIT)] += (
                math.inf if ended.is_schedulers else ended.own_seconds + ended.children_seconds
            )
        return counted


def _ancestors(process: _Process, processes: Mapping[int, _Process]) -> Iterator[_Process]:
    seen = set()  # a scan is not atomic, so a reused id can make a circle
    while process.parent in processes and process.parent not in seen:
        seen.add(process.parent)
        process = processes[process.parent]
        yield process


def _thread_times(pid: int) -> Iterator[tuple[str, _ThreadTimes]]:
    with contextlib.suppress(OSError):
        for thread in Path(f"/proc/{pid}/task").iterdir():
            with contextlib.suppress(OSError):
                running, waiting, _ = (thread / "schedstat").read_bytes().split()
                yield thread.name, _ThreadTimes(int(running) / 1e9, int(waiting) / 1e9)


def _wanted(threads: Mapping[str, _ThreadTimes], earlier: Mapping[str, _ThreadTimes], elapsed: float) -> float:
    """The cores that these threads would use if they never had to wait for one.

    What they do use would not serve: on an overloaded node the scheduler's jobs squeeze it to almost nothing.
    """
    cores = 0.0
    for thread, now in threads.items():
        before = earlier.get(thread, _ThreadTimes())
        running, waiting = now.running - before.running, now.waiting - before.waiting
        if waiting > running > 0 and running + waiting > _NEVER_ASLEEP * elapsed:
            cores += 1
        elif running > 0:
            cores += running / max(running, elapsed - waiting)
    return cores


def _shared_memory(process: _Process) -> int:
    """Mapped files are left out, since the kernel can take their pages back."""
    if process.mapped_memory < _MORE_THAN_LIBRARIES:
        return 0
    found = _SHARED_MEMORY.search(Path(f"/proc/{process.handle.pid}/status").read_bytes())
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
