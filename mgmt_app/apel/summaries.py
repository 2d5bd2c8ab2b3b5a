"""A month's jobs added up, with one record for each of the repository's keys."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal

from mgmt_app.apel.jobs import Job, Owner
from mgmt_app.apel.messages import Entry, in_hepscore


@dataclass(slots=True)
class _Group:
    """Durations are in milliseconds."""

    owner: Owner
    nodes: int | None
    processors: int | None
    earliest: datetime
    latest: datetime
    jobs: int = 0
    wall: int = 0
    cpu: int = 0
    normalised_wall: Decimal = Decimal(0)
    normalised_cpu: Decimal = Decimal(0)


class MonthlySums:
    """Takes one month's jobs in order of their ends."""

    def __init__(self, site: str, year: int, month: int) -> None:
        self._heading: Entry = {"Site": site, "Month": month, "Year": year}
        self._groups: dict[tuple[object, ...], _Group] = {}

    def add(self, job: Job) -> None:
        record = job.record
        # The repository's database ignores letter case, and holds an unknown count as 0.
        nodes, processors = record.num_nodes or None, record.processors or None
        key = (*[name and name.lower() for name in job.owner], nodes, processors)
        if not (group := self._groups.get(key)):
            group = self._groups[key] = _Group(job.owner, nodes, processors, job.end, job.end)
        wall, cpu = round((record.wall_time or 0) * 1000), round((record.cpu_time or 0) * 1000)
        group.latest = job.end
        group.jobs += 1
        group.wall += wall
        group.cpu += cpu
        group.normalised_wall += wall * job.hepscore
        group.normalised_cpu += cpu * job.hepscore

    def summaries(self) -> Iterator[Entry]:
        wall, cpu = _Rounding(), _Rounding()
        for group in self._groups.values():
            yield {
                **self._heading,
                **group.owner.entry,
                "Infrastructure": group.owner.infrastructure,
                "NodeCount": group.nodes,
                "Processors": group.processors,
                "EarliestEndTime": int(group.earliest.timestamp()),
                "LatestEndTime": int(group.latest.timestamp()),
                "WallDuration": wall.seconds(group.wall),
                "CpuDuration": cpu.seconds(group.cpu),
                "NormalisedWallDuration": in_hepscore(round(group.normalised_wall / 1000)),
                "NormalisedCpuDuration": in_hepscore(round(group.normalised_cpu / 1000)),
                "NumberOfJobs": group.jobs,
            }

    def syncs(self) -> Iterator[Entry]:
        hosts: dict[str, tuple[str | None, int]] = {}
        for group in self._groups.values():
            key = (group.owner.submit_host or "").lower()
            host, jobs = hosts.get(key, (group.owner.submit_host, 0))
            hosts[key] = host, jobs + group.jobs
        for host, jobs in hosts.values():
            yield {**self._heading, "SubmitHost": host, "NumberOfJobs": jobs}


class _Rounding:
    """Carries each fraction on to the next summary, so that the month's total is right to the second."""

    def __init__(self) -> None:
        self._left = 500

    def seconds(self, milliseconds: int) -> int:
        seconds, self._left = divmod(self._left + milliseconds, 1000)
        return seconds
