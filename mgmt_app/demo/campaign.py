"""A simulated year on the three institutions' grid, with a campaign in its last month.

The same seed and moment give the same jobs.
"""

import itertools
import math
from dataclasses import dataclass
from datetime import datetime, timedelta
from random import Random
from typing import NamedTuple
from zoneinfo import ZoneInfo

from guacs.protocol.record import Record
from mgmt_app.demo.grid import COMPANY_B, COMPANY_C, UNIVERSITY_A, ZONE

JOBS = 16_000
LENGTH = timedelta(days=32)
STEADY_JOBS = 4000
STEADY_LENGTH = timedelta(days=400)
CLUSTERS = {UNIVERSITY_A: "ua-grid", COMPANY_B: "cb-grid", COMPANY_C: "cc-grid"}
MAIN_PROJECT = "viral-kinetics"
STATIONS = {
    UNIVERSITY_A: ("ua-node1", "ua-node2", "ua-node3"),
    COMPANY_B: ("cb-node1", "cb-node2", "cb-node3"),
    COMPANY_C: ("cc-node1", "cc-node2", "cc-node3"),
}
FAULTY_HOST = "ua-node2"
FAULT_LENGTH = timedelta(days=3)

_SHARE_KILLED = 0.55
_SHARE_CANCELLED = 0.025
_SITE_WEIGHTS = {UNIVERSITY_A: 5, COMPANY_B: 3, COMPANY_C: 2}
_SLOWNESS = {UNIVERSITY_A: 1.0, COMPANY_B: 0.8, COMPANY_C: 1.25}
# The stations serve the grid when their owners leave them: at night and over lunch.
_WEIGHT_OF_HOUR = (9, 10, 10, 9, 9, 8, 6, 3, 1, 1, 1, 2, 7, 6, 2, 1, 1, 1, 2, 4, 6, 7, 8, 9)
_GIB = 1 << 30
_WATTS_HELD, _WATTS_BUSY = 3, 8  # for each core


def share_left_to_grid(moment: datetime) -> float:
    return _WEIGHT_OF_HOUR[moment.astimezone(ZoneInfo(ZONE)).hour] / max(_WEIGHT_OF_HOUR)


@dataclass(frozen=True)
class _Work:
    name: str
    user: str
    home: str
    project: str
    weight: float
    minutes: float
    processors: int
    cpu_share: float = 0.93
    failure_rate: float = 0.02
    gibibytes: float = 2
    only_host: str | None = None
    nodes: int = 1


_VIRUS = _Work("virus-dynamics", "alice", UNIVERSITY_A, MAIN_PROJECT, 44, 38, 2)
_QUICK = _Work("parameter-check", "alice", UNIVERSITY_A, MAIN_PROJECT, 4, 0.35, 1, gibibytes=0.3)
_WORKS = (
    _VIRUS,
    _QUICK,
    _Work("virus-dynamics", "joao", UNIVERSITY_A, MAIN_PROJECT, 18, 52, 2),
    _Work("sensitivity-sweep", "marta", UNIVERSITY_A, MAIN_PROJECT, 9, 14, 1),
    _Work("genome-assembly", "marta", UNIVERSITY_A, "genomics", 2, 150, 8, cpu_share=0.62, gibibytes=24, nodes=2),
    _Work("ligand-docking", "bob", COMPANY_B, "drug-screening", 11, 25, 4, cpu_share=0.86),
    _Work("risk-model", "chen", COMPANY_C, "risk-analysis", 7, 44, 4, cpu_share=0.27, gibibytes=6),
    # Two users whose jobs fail through no fault of a host. One of them always asks for the same station.
    _Work("mesh-refine", "diego", COMPANY_B, "drug-screening", 3, 20, 2, failure_rate=0.7),
    _Work("image-import", "erin", COMPANY_C, "risk-analysis", 2, 9, 1, failure_rate=0.97, only_host="cc-node3"),
)
# The long jobs that ran all year
_STEADY_WORKS = (
    _Work("ocean-ensemble", "lucia", UNIVERSITY_A, "climate", 5, 620, 32, gibibytes=48, nodes=2),
    _Work("downscaling", "pedro", UNIVERSITY_A, "climate", 6, 340, 16, cpu_share=0.81, gibibytes=20),
    _Work("variant-calling", "marta", UNIVERSITY_A, "genomics", 7, 540, 8, cpu_share=0.74, gibibytes=16),
    _Work("cohort-model", "alice", UNIVERSITY_A, MAIN_PROJECT, 4, 480, 8, gibibytes=4),
    _Work("crystal-search", "sofia", UNIVERSITY_A, "materials", 5, 700, 16, cpu_share=0.9, gibibytes=12),
    _Work("free-energy", "bob", COMPANY_B, "drug-screening", 4, 420, 16, cpu_share=0.88, gibibytes=8),
    _Work("stress-test", "chen", COMPANY_C, "risk-analysis", 3, 360, 16, cpu_share=0.55, gibibytes=10),
)


class Job(NamedTuple):
    site: str
    record: Record


class Campaign:
    def __init__(self, now: datetime, seed: int) -> None:
        self.now = now.replace(microsecond=0)
        self._random = Random(seed)
        self._numbers = itertools.count(1)

    def history(self) -> list[Job]:
        """The finished jobs, in order of their end."""
        ends = sorted(self._end_time() for _ in range(JOBS))
        works = self._random.choices(_WORKS, [work.weight for work in _WORKS], k=JOBS)
        return [self._job(work, end=end) for work, end in zip(works, ends, strict=True)]

    def steady_work(self) -> list[Job]:
        """Finished too. It grows slowly, and each project has its seasons."""
        jobs = []
        for _ in range(STEADY_JOBS):
            age = 1 - self._random.random() ** 0.87
            end = self.now - timedelta(seconds=int(age * STEADY_LENGTH.total_seconds()))
            seasons = [each.weight * (1.6 + math.sin(9 * age + 2 * place)) for place, each in enumerate(_STEADY_WORKS)]
            jobs.append(self._job(self._random.choices(_STEADY_WORKS, seasons)[0], end=end))
        return jobs

    def under_way(self) -> list[Job]:
        """Jobs that have started and will end later, one of which has hung."""
        long_works = [work for work in _WORKS if work is not _QUICK and work.failure_rate < 0.5]
        jobs = [self._job(work, start=self.now - self._part_of(work)) for work in long_works]
        site, hung = self._job(_VIRUS, start=self.now - timedelta(hours=9), host=STATIONS[UNIVERSITY_A][0])
        hung = hung._replace(wall_time=hung.requested_time, status="failed", end_reason="timeout", exit_code=None)
        return [*jobs, Job(site, hung._replace(end_time=self.now + timedelta(hours=-9, seconds=hung.wall_time or 0)))]

    def arrival(self, start: datetime) -> Job:
        """Mostly quick jobs, so that there is something to watch."""
        return self._job(_QUICK if self._random.random() < 0.95 else _VIRUS, start=start.replace(microsecond=0))

    def _part_of(self, work: _Work) -> timedelta:
        return timedelta(seconds=round(60 * work.minutes * self._random.uniform(0.1, 0.7)))

    def _end_time(self) -> datetime:
        while True:
            progress = self._random.random()
            end = self.now - timedelta(seconds=int((1 - progress) * LENGTH.total_seconds()))
            growth = 0.35 + 0.65 * progress
            if self._random.random() < growth * share_left_to_grid(end):
                return end

    def _job(
        self, work: _Work, *, start: datetime | None = None, end: datetime | None = None, host: str | None = None
    ) -> Job:
        random = self._random
        [site] = random.choices(list(_SITE_WEIGHTS), list(_SITE_WEIGHTS.values()))
        host = host or work.only_host or random.choice(STATIONS[site])
        site = next(name for name, stations in STATIONS.items() if host in stations)
        status, reason, code = self._outcome(work, is_faulty=self._is_faulty(host, end or self.now))
        share_run = 1 if status == "completed" else random.uniform(0.15, 0.9)
        seconds = math.ceil(60 * work.minutes * _SLOWNESS[site] * random.lognormvariate(0, 0.3) * share_run)
        start = start or (end or self.now) - timedelta(seconds=seconds)
        wait = random.lognormvariate(math.log(min(work.minutes, 90) * work.processors * 4), 1)
        memory = int(work.gibibytes * _GIB * random.uniform(0.7, 1.2))
        system = "globus" if site != COMPANY_C and work.processors > 1 else "ourgrid"
        cpu_time = round(seconds * work.processors * min(random.gauss(work.cpu_share, 0.03), 1), 1)
        record = Record(
            job_id=f"sim-{next(self._numbers):05d}",
            job_name=work.name,
            user_name=work.user,
            grid_id=f"/O=Simulated Grid/OU={work.home}/CN={work.user}",
            project_name=work.project,
            queue="parallel" if work.processors >= 16 else "long" if work.minutes > 30 else "short",
            from_host=f"login.{work.home.lower().replace(' ', '-')}.example",
            exec_host=" ".join([host, *(each for each in STATIONS[site] if each != host)][: work.nodes]),
            start_time=start,
            end_time=start + timedelta(seconds=seconds),
            cpu_time=cpu_time,
            wall_time=seconds,
            processors=work.processors,
            num_nodes=work.nodes,
            memory=memory,
            disk=int(memory * random.uniform(0.05, 0.4)),
            network=int(memory * random.uniform(0.001, 0.03)),
            status=status,
            source=f"simulated-{system}",
            submit_time=start - timedelta(seconds=round(wait)),
            requested_time=3600 * (72 if work.minutes > 300 else 24 if work.minutes > 30 else 2),
            requested_memory=math.ceil(2 * work.gibibytes) * _GIB,
            resident_memory=int(memory * 0.8),
            exit_code=code,
            command=f"/opt/grid/bin/{work.name}",
            end_reason=reason,
            cluster=CLUSTERS[site],
            energy=round(_WATTS_HELD * seconds * work.processors + _WATTS_BUSY * cpu_time),
        )
        return Job(site, record)

    def _is_faulty(self, host: str, moment: datetime) -> bool:
        return host == FAULTY_HOST and moment >= self.now - FAULT_LENGTH

    def _outcome(self, work: _Work, is_faulty: bool) -> tuple[str, str, int | None]:
        if is_faulty and self._random.random() < _SHARE_KILLED:
            return "failed", "signal", None
        if self._random.random() < work.failure_rate:
            return "failed", "exit", self._random.choice((1, 1, 2, 127))
        if self._random.random() < _SHARE_CANCELLED:
            return "aborted", "cancelled", None
        return "completed", "exit", 0
