"""Each job's own use of a shared node: from its control group where it has one, else from its processes."""

import os
import re
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from guacs.protocol.samples import Sample
from publishers.agent.processes import (
    Process,
    group_cpu,
    group_memory,
    read_environment,
    read_groups,
    read_process,
    work_between,
)
from publishers.agent.schedulers import Job, job_of
from publishers.agent.ticks import Tick

SLURM_GROUPS = re.compile(r"^/(?:slurm[^/]*|system\.slice/[^/]*slurmstepd\.scope)/(?:uid_\d+/)?job_(\d+)(?=/|$)")
_LOOKS = 2  # a process that was first seen between its fork and its exec does not show its job yet
_SHORTEST_MEASURE = 0.3
_CLOCK_GRAIN = 0.05

Number = TypeVar("Number", int, float)


@dataclass
class _Membership:
    inode: int  # a reused process id gets a new one
    looks: int
    job: Job | None
    groups: list[Path] = field(default_factory=list)


@dataclass
class _Reading:
    processes: dict[int, Process] = field(default_factory=dict)
    groups: set[Path] = field(default_factory=set)
    group_cpu: float | None = None


class JobMeter:
    """`groups` matches a control group's path up to a job's folder, and captures the job's id."""

    def __init__(
        self,
        host: str,
        source: str | None = None,
        groups: re.Pattern[str] = SLURM_GROUPS,
        proc: Path = Path("/proc"),
        cgroups: Path = Path("/sys/fs/cgroup"),
    ) -> None:
        self._host, self._source, self._pattern = host, source, groups
        self._proc, self._cgroups = proc, cgroups
        self._members: dict[int, _Membership] = {}
        self._array_tasks: dict[str, str] = {}
        self._time, self._readings = _uptime(), self._read_jobs()

    def read(self, tick: Tick) -> list[Sample]:
        now, readings, samples = _uptime(), self._read_jobs(), []
        for job, reading in readings.items():
            source = self._source if job.scheduler else None
            for metric, value in self._values(self._readings.get(job), reading, now).items():
                samples.append(Sample(self._host, tick.time, metric, value, tick.interval, job.id, source))
        self._time, self._readings = now, readings
        return samples

    def _values(self, before: _Reading | None, reading: _Reading, now: float) -> dict[str, float]:
        processes = reading.processes
        memory = _first(group_memory, reading.groups)
        values = {"job_memory": float(sum(each.resident for each in processes.values()) if memory is None else memory)}
        since = self._time if before else min(each.started for each in processes.values())
        if (seconds := now - since) < _SHORTEST_MEASURE or since < self._time - _CLOCK_GRAIN:
            return values
        # A process that was recognised late brings work from before this interval.
        late = {pid: each for pid, each in processes.items() if before and each.started < since - _CLOCK_GRAIN}
        work = work_between(late | (before.processes if before else {}), processes)
        cpu = work.cpu
        if reading.group_cpu is not None and before and before.group_cpu is not None:
            cpu = max(0, reading.group_cpu - before.group_cpu)
        values["job_cpu"] = round(cpu / seconds, 3)
        if any(each.shows_disk for each in processes.values()):
            values |= {"job_disk_read": round(work.read / seconds), "job_disk_write": round(work.written / seconds)}
        return values

    def _read_jobs(self) -> dict[Job, _Reading]:
        with os.scandir(self._proc) as entries:
            inodes = {int(entry.name): entry.inode() for entry in entries if entry.name.isdecimal()}
        earlier, self._members = self._members, {}
        for pid, inode in sorted(inodes.items()):
            member = earlier.get(pid)
            if member is None or member.inode != inode:
                member = self._look(pid, inode, 1)
            elif member.looks < _LOOKS:
                member = again if (again := self._look(pid, inode, _LOOKS)).job or not member.job else member
            self._members[pid] = member
        readings: defaultdict[Job, _Reading] = defaultdict(_Reading)
        for pid, member in self._members.items():
            if member.job and (process := read_process(self._proc / str(pid))):
                job = member.job._replace(id=self._array_tasks.get(member.job.id, member.job.id))
                readings[job].processes[pid] = process
                readings[job].groups.update(member.groups)
        for reading in readings.values():
            reading.group_cpu = _first(group_cpu, reading.groups)
        live = {job.id for job in readings}
        self._array_tasks = {raw: task for raw, task in self._array_tasks.items() if task in live}
        return dict(readings)

    def _look(self, pid: int, inode: int, looks: int) -> _Membership:
        folder = self._proc / str(pid)
        environment = read_environment(folder)
        job = job_of(environment)
        found = [
            (controllers, match) for controllers, path in read_groups(folder) if (match := self._pattern.match(path))
        ]
        if found:
            job_id = found[0][1][1]
            # Slurm names a group after the raw id, which for an array task is not the id that users see.
            if job and environment.get("SLURM_JOB_ID") == job_id:
                self._array_tasks[job_id] = job.id
            groups = [self._cgroups / controllers / match[0].lstrip("/") for controllers, match in found]
            return _Membership(inode, looks, Job(job_id, "slurm"), groups)
        if job is None and (process := read_process(folder, with_disk=False)) and process.parent in self._members:
            job = self._members[process.parent].job  # it cleared its variables
        return _Membership(inode, looks, job)


def _first(read: Callable[[Path], Number | None], groups: Iterable[Path]) -> Number | None:
    return next((value for group in sorted(groups) if (value := read(group)) is not None), None)


def _uptime() -> float:
    return time.clock_gettime(time.CLOCK_BOOTTIME)
