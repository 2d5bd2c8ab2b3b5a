"""What bounds a scheduler on this node: the machine, and each control group above it that sets a limit."""

import contextlib
import math
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import psutil

from guacs.protocol.errors import InvalidValue

_MOUNT = Path("/sys/fs/cgroup")
_OWN_GROUPS = Path("/proc/self/cgroup")
_CONTROLLERS = ("", "cpu", "memory", "cpuset")  # version 2, then version 1's hierarchies


@dataclass(frozen=True)
class Limit:
    """`members` are the processes that share it. None means every process."""

    cores: float
    memory: float
    members: frozenset[int] | None = None


@dataclass(frozen=True)
class Bounds:
    cpus: frozenset[int]
    limits: tuple[Limit, ...]

    @property
    def cores(self) -> int:
        return max(1, round(min(limit.cores for limit in self.limits)))

    @property
    def memory(self) -> int:
        return int(min(limit.memory for limit in self.limits))


class Limits:
    """Read afresh each time, since a limit can be changed on a running node. With no `cgroup`, this process's own."""

    def __init__(self, cgroup: Path | None = None, mount: Path = _MOUNT, own_groups: Path = _OWN_GROUPS) -> None:
        self._named = cgroup is not None
        groups = dict.fromkeys(_CONTROLLERS, _within(cgroup, mount)) if cgroup else _groups_of(own_groups)
        # A container may see only its own part of the tree, as the root. Absent folders just set no limit.
        self._folders = [
            mount / controller / level for controller, group in groups.items() for level in (group, *group.parents)
        ]
        if cgroup and not any((mount / controller / group).is_dir() for controller, group in groups.items()):
            raise InvalidValue(
                f"there is no control group {cgroup} under {mount}; see /proc/PID/cgroup of the scheduler"
            )

    def read(self) -> Bounds:
        cpus = self._cpus()
        machine = Limit(len(cpus), psutil.virtual_memory().total)
        limits = [machine]
        for folder in self._folders:
            cores, memory = _quota(folder), _memory_limit(folder)
            if cores < machine.cores or memory < machine.memory:
                limits.append(Limit(cores, memory, frozenset(_members(folder))))
        return Bounds(cpus, tuple(limits))

    def _cpus(self) -> frozenset[int]:
        if self._named:
            for folder in self._folders:
                if listed := _text(folder / "cpuset.cpus.effective") or _text(folder / "cpuset.effective_cpus"):
                    spans = (span.split("-") for span in listed.split(","))
                    return frozenset(cpu for span in spans for cpu in range(int(span[0]), int(span[-1]) + 1))
        return frozenset(os.sched_getaffinity(0))


def _within(cgroup: Path, mount: Path) -> Path:
    return cgroup.relative_to(mount if cgroup.is_relative_to(mount) else cgroup.anchor)


def _groups_of(listing: Path) -> dict[str, Path]:
    groups: dict[str, Path] = {}
    for line in _text(listing).splitlines():
        _, controllers, group = line.split(":", 2)
        groups |= {name: Path(group.lstrip("/")) for name in controllers.split(",") if name in _CONTROLLERS}
    return groups


def _quota(folder: Path) -> float:
    quota, _, period = _text(folder / "cpu.max").partition(" ")
    if not quota:
        quota, period = _text(folder / "cpu.cfs_quota_us"), _text(folder / "cpu.cfs_period_us")
    return int(quota) / int(period) if quota.isdigit() and period.isdigit() else math.inf


def _memory_limit(folder: Path) -> float:
    texts = (_text(folder / name) for name in ("memory.max", "memory.high", "memory.limit_in_bytes"))
    return min((int(text) for text in texts if text.isdigit()), default=math.inf)


def _members(folder: Path) -> Iterator[int]:
    for group, _, _ in os.walk(folder):
        yield from map(int, _text(Path(group, "cgroup.procs")).split())


def _text(file: Path) -> str:
    with contextlib.suppress(OSError):
        return file.read_text().strip()
    return ""
