"""What Linux says of a process and of a control group. psutil would cost several times as much at each tick."""

import os
import re
import time
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

_TICKS_PER_SECOND = os.sysconf("SC_CLK_TCK")
_PAGE_BYTES = os.sysconf("SC_PAGE_SIZE")
# Places in /proc/PID/stat, counted from the field after the name
_PARENT, _CPU_TIMES, _START, _VIRTUAL, _RESIDENT = 1, slice(11, 15), 19, 20, 21
_STEP_DAEMON = re.compile(r"slurmstepd: \[(\d+)\.").match
_ROOTS_STEP_DAEMON = re.compile(r"Name:\tslurmstepd\n.*?^Uid:\t0\t", re.MULTILINE | re.DOTALL).match
_PARENT_LINE = re.compile(r"^PPid:\t(\d+)", re.MULTILINE).search
_MAX_ANCESTORS = 100
_PAUSE_PER_SECOND_OF_READING = 100


class Work(NamedTuple):
    """Counters: CPU seconds, and bytes from and to disks."""

    cpu: float = 0
    read: float = 0
    written: float = 0

    def plus(self, other: "Work", times: int = 1) -> "Work":
        return Work(*(ours + times * theirs for ours, theirs in zip(self, other, strict=True)))


class Process(NamedTuple):
    """`work` includes the children that it has waited for. `started` is in seconds since boot."""

    parent: int
    started: float
    work: Work
    resident: int
    virtual: int
    shows_disk: bool


def read_process(folder: Path, *, with_disk: bool = True) -> Process | None:
    """None once it is gone."""
    if not (fields := _text(folder / "stat").rpartition(")")[2].split()):
        return None
    disk = _pairs(folder / "io") if with_disk else {}
    cpu = sum(map(int, fields[_CPU_TIMES])) / _TICKS_PER_SECOND
    work = Work(cpu, disk.get("read_bytes:", 0), disk.get("write_bytes:", 0))
    sizes = int(fields[_RESIDENT]) * _PAGE_BYTES, int(fields[_VIRTUAL])
    return Process(int(fields[_PARENT]), int(fields[_START]) / _TICKS_PER_SECOND, work, *sizes, bool(disk))


def read_environment(folder: Path) -> dict[str, str]:
    return dict(entry.split("=", 1) for entry in _text(folder / "environ").split("\0") if "=" in entry)


def read_groups(folder: Path) -> list[tuple[str, str]]:
    """Each hierarchy's controllers, which are empty for cgroup v2, with the process's group there."""
    lines = (line.split(":", 2) for line in _text(folder / "cgroup").splitlines())
    return [(controllers, path) for _, controllers, path in lines]


def step_job(folder: Path) -> str | None:
    """The plain id of the job that a slurmstepd serves, from its title. Any process can take such a title."""
    title = _STEP_DAEMON(_text(folder / "cmdline"))
    return title[1] if title else None


def step_job_above(proc: Path, pid: int) -> str | None:
    """The plain id of the job whose slurmstepd, run by root, is this process or an ancestor."""
    for _ in range(_MAX_ANCESTORS):
        status = _text(proc / str(pid) / "status")
        if _ROOTS_STEP_DAEMON(status):
            return step_job(proc / str(pid))
        if not (parent := _PARENT_LINE(status)) or (pid := int(parent[1])) <= 1:
            break
    return None


class ResidentTogether:
    """The resident memory of some processes, with what they share counted once.

    The kernel walks a process's pages to tell what it shares. For large ones that is slow, so the last proportion is
    used until a hundred times as long has passed.
    """

    def __init__(self, proc: Path = Path("/proc")) -> None:
        self._proc, self._proportion, self._due = proc, 1.0, 0.0

    def of(self, resident: Mapping[int, int]) -> int:
        """`resident` has each process's own figure, by its id."""
        if len(resident) > 1 and time.monotonic() >= self._due:
            began = time.thread_time()
            sizes = [_kilobytes(self._proc / str(pid) / "smaps_rollup") for pid in resident]
            apart = sum(each.get("Rss", 0) for each in sizes)
            # Shares are also split with outsiders, as of libraries, but the whole is no less than any one process.
            together = max(sum(each.get("Pss", 0) for each in sizes), *(each.get("Rss", 0) for each in sizes))
            self._proportion = together / apart if apart else 1
            self._due = time.monotonic() + _PAUSE_PER_SECOND_OF_READING * (time.thread_time() - began)
        return max([round(self._proportion * sum(resident.values())), *resident.values()])


def group_cpu(folder: Path) -> float | None:
    if (microseconds := _pairs(folder / "cpu.stat").get("usage_usec")) is not None:
        return microseconds / 1e6
    return int(text) / 1e9 if (text := _text(folder / "cpuacct.usage")) else None


def group_memory(folder: Path) -> int | None:
    """What is resident, without the page cache that the kernel can take back."""
    sizes = _pairs(folder / "memory.stat")
    for private, mapped in (("anon", "file_mapped"), ("total_rss", "total_mapped_file")):
        if private in sizes:
            return sizes[private] + sizes.get(mapped, 0)
    return None


def work_between(before: Mapping[int, Process], now: Mapping[int, Process]) -> Work:
    """What a set of processes did. One that ended has passed its counters to the parent that waited for it."""

    def is_alive(pid: int) -> bool:
        return pid in now and now[pid].started == before[pid].started

    done = Work()
    for process in now.values():
        done = done.plus(process.work)
    for pid, process in before.items():
        heir, seen = pid, set()
        while heir in before and not is_alive(heir) and heir not in seen:
            seen.add(heir)
            heir = before[heir].parent
        if heir in before:
            done = done.plus(process.work, -1)
    return Work(*(max(0, each) for each in done))


def _pairs(path: Path) -> dict[str, int]:
    words = _text(path).split()
    return dict(zip(words[::2], map(int, words[1::2]), strict=False))


def _kilobytes(path: Path) -> dict[str, int]:
    return {name: int(size) for name, size in re.findall(r"^(\w+): +(\d+) kB", _text(path), re.MULTILINE)}


def _text(path: Path) -> str:
    """Empty for what has gone, or belongs to another user."""
    try:
        return path.read_bytes().decode(errors="replace")
    except OSError:
        return ""
