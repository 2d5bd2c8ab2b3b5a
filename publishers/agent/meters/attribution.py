"""Each job's own use of a shared node: from its control group where it has one, else from its processes."""

import os
import re
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import TypeVar

from guacs.protocol.samples import Sample
from publishers.agent.jobs.schedulers import Job, job_of, plain_slurm_id, slurm_id
from publishers.agent.meters.processes import (
    Process,
    ResidentTogether,
    group_cpu,
    group_memory,
    read_environment,
    read_groups,
    read_process,
    step_job,
    step_job_above,
    work_between,
)
from publishers.agent.meters.ticks import Tick

# Version 1, or version 2 under any slice but a user's own. From Slurm 26.05 a job's folder is named by its SLUID.
SLURM_GROUPS = re.compile(
    r"^/(?:slurm[^/]*|(?:(?!user@)[^/]+/)*?[^/]*slurmstepd\.scope)/(?:uid_\d+/)?(?:job_)?"
    r"((?<=job_)\d+|s[0-9A-Z]{13})(?=/|$)"
)
_SLUID = re.compile(r"s[0-9A-Z]{13}").fullmatch
_STEP_DAEMONS_GROUP = re.compile(r"/step_[^/]+/slurm").fullmatch
_LOOKS = 2  # a process that was first seen between its fork and its exec does not show its job yet
_MIN_MEASURE = 0.3
_CLOCK_GRAIN = 0.05

Number = TypeVar("Number", int, float)


@dataclass
class _Membership:
    inode: int  # a reused process id gets a new one
    looks: int
    job: Job | None
    groups: list[Path] = field(default_factory=list)
    # Where Slurm's daemons name the job, by a plain id or a SLUID, what leads from that to its id in the logs
    variables: dict[str, str] | None = None
    daemon_of: str | None = None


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
        self._logged_ids: dict[str, str] = {}
        self._resident: dict[Job, ResidentTogether] = {}
        self._time, self._readings = _uptime(), self._read_jobs()

    def read(self, tick: Tick) -> list[Sample]:
        now, readings, samples = _uptime(), self._read_jobs(), []
        for job, reading in readings.items():
            source = self._source if job.scheduler else None
            for metric, value in self._values(job, reading, now).items():
                samples.append(Sample(self._host, tick.time, metric, value, tick.interval, job.id, source))
        self._time, self._readings = now, readings
        self._resident = {job: each for job, each in self._resident.items() if job in readings}
        return samples

    def _values(self, job: Job, reading: _Reading, now: float) -> dict[str, float]:
        before, processes = self._readings.get(job), reading.processes
        if (memory := _first(group_memory, reading.groups)) is None:
            together = self._resident.setdefault(job, ResidentTogether(self._proc))
            memory = together.of({pid: each.resident for pid, each in processes.items()})
        values = {"job_memory": float(memory)}
        since = self._time if before else min(each.started for each in processes.values())
        if (seconds := now - since) < _MIN_MEASURE or since < self._time - _CLOCK_GRAIN:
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
        self._name_slurm_jobs()
        readings: defaultdict[Job, _Reading] = defaultdict(_Reading)
        for pid, member in self._members.items():
            if member.job and (process := read_process(self._proc / str(pid))):
                job = member.job._replace(id=self._logged_ids.get(member.job.id, member.job.id))
                if _SLUID(job.id):
                    continue
                readings[job].processes[pid] = process
                readings[job].groups.update(member.groups)
        for reading in readings.values():
            reading.group_cpu = _first(group_cpu, reading.groups)
        return dict(readings)

    def _name_slurm_jobs(self) -> None:
        """Slurm's daemons use a plain id or a SLUID, where the logs may say 40_2 or 123+1."""
        members: defaultdict[str, list[_Membership]] = defaultdict(list)
        for member in self._members.values():
            if member.job and member.variables is not None:
                members[member.job.id].append(member)
        earlier, self._logged_ids = self._logged_ids, {}
        for name, inside in members.items():
            variables = [member.variables for member in inside if member.variables]
            told = (name,) if not _SLUID(name) else (member.daemon_of for member in inside)
            if not (plain_id := next(filter(None, chain(told, map(plain_slurm_id, variables))), None)):
                self._logged_ids[name] = earlier.get(name, name)
                continue
            # The first that fits stays, so that a job keeps its name when its processes change.
            known = [earlier[name]] if earlier.get(name, name) != name else []
            claimed = chain(known, (slurm_id(each, plain_id) for each in variables))
            self._logged_ids[name] = next((each for each in claimed if not each.isdigit()), plain_id)

    def _look(self, pid: int, inode: int, looks: int) -> _Membership:
        folder = self._proc / str(pid)
        environment = read_environment(folder)
        variables = {name: value for name, value in environment.items() if name.startswith("SLURM")}
        found = [
            (controllers, match) for controllers, path in read_groups(folder) if (match := self._pattern.match(path))
        ]
        if found:
            groups = [self._cgroups / controllers / match[0].lstrip("/") for controllers, match in found]
            match = found[0][1]
            daemon_of = step_job(folder) if _STEP_DAEMONS_GROUP(match.string, match.end()) else None
            return _Membership(inode, looks, Job(match[1], "slurm"), groups, variables, daemon_of)
        process = read_process(folder, with_disk=False)
        if process and (plain_id := step_job_above(self._proc, process.parent)):
            return _Membership(inode, looks, Job(plain_id, "slurm"), [], variables)
        job = job_of(environment)
        if job is None and process and process.parent in self._members:
            job = self._members[process.parent].job  # it cleared its variables
        return _Membership(inode, looks, job)


def _first(read: Callable[[Path], Number | None], groups: Iterable[Path]) -> Number | None:
    return next((value for group in sorted(groups) if (value := read(group)) is not None), None)


def _uptime() -> float:
    return time.clock_gettime(time.CLOCK_BOOTTIME)
