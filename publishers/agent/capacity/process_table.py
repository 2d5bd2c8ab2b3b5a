"""Every process of the node, read several times an interval. With psutil that took a twentieth of a core."""

import contextlib
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from publishers.agent.capacity.owners import is_schedulers

_TICKS_PER_SECOND = os.sysconf("SC_CLK_TCK")
_PAGE_BYTES = os.sysconf("SC_PAGE_SIZE")
# Places in /proc/PID/stat, counted from the field after the name
_PARENT, _FLAGS, _CPU_TIMES, _START = 1, 6, slice(11, 15), 19
_KERNEL_THREAD = 0x200000
_PAGE_OF_TEXT = 4096


class ThreadTimes(NamedTuple):
    running: float = 0.0
    waiting: float = 0.0


@dataclass
class Process:
    """The scheduler's own have neither memory nor threads here."""

    pid: int
    started: int  # tells it from an earlier process with its id
    stat: bytes
    name: bytes
    parent: int
    own_seconds: float
    children_seconds: float
    is_schedulers: bool = False
    private_memory: int = 0
    mapped_memory: int = 0
    threads: dict[str, ThreadTimes] = field(default_factory=dict)

    def among(self, processes: Mapping[int, "Process"]) -> "Process | None":
        other = processes.get(self.pid)
        return other if other and other.started == self.started else None

    def ancestors(self, processes: Mapping[int, "Process"]) -> Iterator["Process"]:
        process, seen = self, set()  # a scan is not atomic, so a reused id can make a circle
        while process.parent in processes and process.parent not in seen:
            seen.add(process.parent)
            process = processes[process.parent]
            yield process


class ProcessTable:
    """Leaves out the kernel's threads, which mostly do the jobs' own input and output."""

    def __init__(self, scheduler_processes: Sequence[re.Pattern[str]]) -> None:
        self._patterns = scheduler_processes
        self._processes: dict[int, Process] = {}
        self._kernels: set[tuple[int, int]] = set()

    def scan(self) -> dict[int, Process]:
        with os.scandir("/proc") as entries:
            # A reused process id gets a new inode.
            listed = {(int(entry.name), entry.inode()) for entry in entries if entry.name.isdecimal()}
        self._kernels &= listed
        processes = {}
        for pid, inode in listed - self._kernels:
            with contextlib.suppress(OSError):
                if process := self._read(pid):
                    processes[pid] = process
                else:
                    self._kernels.add((pid, inode))
        for process in processes.values():
            process.is_schedulers |= any(each.is_schedulers for each in process.ancestors(processes))
        self._processes = processes
        return processes

    def _read(self, pid: int) -> Process | None:
        stat = _bytes_of(f"/proc/{pid}/stat")
        if (unchanged := self._processes.get(pid)) and unchanged.stat == stat:
            return unchanged
        name, _, rest = stat.rpartition(b")")
        fields = rest.split()
        if int(fields[_FLAGS]) & _KERNEL_THREAD:
            return None
        times = [int(each) / _TICKS_PER_SECOND for each in fields[_CPU_TIMES]]
        process = Process(pid, int(fields[_START]), stat, name, int(fields[_PARENT]), sum(times[:2]), sum(times[2:]))
        before = process.among(self._processes)
        if before and (before.is_schedulers or before.name == name):
            process.is_schedulers = before.is_schedulers
        else:
            process.is_schedulers = is_schedulers(pid, self._patterns)
        if not process.is_schedulers:
            resident, mapped = (int(each) * _PAGE_BYTES for each in _bytes_of(f"/proc/{pid}/statm").split()[1:3])
            process.private_memory, process.mapped_memory = resident - mapped, mapped
            if before and before.own_seconds == process.own_seconds:
                process.threads = before.threads
            else:
                process.threads = dict(_thread_times(pid))
        return process


def _thread_times(pid: int) -> Iterator[tuple[str, ThreadTimes]]:
    for thread in os.listdir(f"/proc/{pid}/task"):  # noqa: PTH208
        with contextlib.suppress(OSError):
            running, waiting, _ = _bytes_of(f"/proc/{pid}/task/{thread}/schedstat").split()
            yield thread, ThreadTimes(int(running) / 1e9, int(waiting) / 1e9)


def _bytes_of(path: str) -> bytes:
    """Raises OSError once the process has gone."""
    file = os.open(path, os.O_RDONLY)
    try:
        return os.read(file, _PAGE_OF_TEXT)
    finally:
        os.close(file)
