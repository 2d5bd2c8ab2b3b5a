"""A run in APEL's terms, and its record in a message of single jobs."""

import re
from collections import Counter
from collections.abc import Mapping
from datetime import datetime, timedelta
from decimal import Decimal
from functools import lru_cache
from typing import NamedTuple

from guacs.protocol.record import Record
from mgmt_app.apel.messages import Entry, escaped, in_hepscore, text

_FQAN = re.compile(r"(?P<group>/(?P<vo>[^/=]+)(?:/[^/=]+)*)(?:/(?P<role>role=[^/]*))?(?:/capability=.*)?/?", re.I)
_QUEUE_WIDTH = 100
_MAX_KILOBYTES = 2**31 - 1  # the repository refuses more


class Owner(NamedTuple):
    """Whose a run is and where it ran, as the repository will hold it."""

    user: str | None
    vo: str | None
    group: str | None
    role: str | None
    submit_host: str | None

    @property
    def infrastructure(self) -> str:
        # It is part of a summary's key, so it must not depend on whether policy shows the user.
        return "grid" if self.vo else "local"

    @property
    def entry(self) -> Entry:
        return dict(zip(("GlobalUserName", "VO", "VOGroup", "VORole", "SubmitHost"), self, strict=True))


class Job(NamedTuple):
    record: Record
    end: datetime
    owner: Owner
    hepscore: Decimal


def cluster_of(record: Record) -> str | None:
    return record.cluster or record.source


def owner_of(record: Record, vos: Mapping[str, str]) -> Owner:
    """`vos` gives a project's VO, for the runs that have none."""
    return _owner(record.grid_id, record.fqan, record.vo or vos.get(record.project_name or ""), cluster_of(record))


@lru_cache(4096)
def _owner(user: str | None, fqan: str | None, vo: str | None, cluster: str | None) -> Owner:
    if parts := _FQAN.fullmatch(_first(fqan)):
        return Owner(*map(text, (user, parts["vo"], parts["group"], parts["role"], cluster)))
    return Owner(text(user), text(vo), None, None, text(cluster))


def _first(fqan: str | None) -> str:
    return (fqan or "").partition(";")[0]


class JobRecords:
    """Takes jobs in order of their ends."""

    def __init__(self, site: str) -> None:
        self._site = site
        self._second: datetime | None = None
        self._ids = Counter[str]()

    def entry(self, job: Job) -> Entry:
        record, wall = job.record, round(job.record.wall_time or 0)
        return {
            "Site": self._site,
            "MachineName": job.owner.submit_host,
            "Queue": text(record.queue, _QUEUE_WIDTH),
            "LocalJobId": self._local_id(job),
            "LocalUserId": text(record.user_name),
            **job.owner.entry,
            # The repository would take the whole of an FQAN with no role for the VO's name.
            "FQAN": text(_first(record.fqan)) if job.owner.role else None,
            "InfrastructureType": job.owner.infrastructure,
            "WallDuration": wall,
            "CpuDuration": round(record.cpu_time or 0),
            "Processors": record.processors,
            "NodeCount": record.num_nodes,
            "StartTime": int((record.start_time or job.end - timedelta(seconds=wall)).timestamp()),
            "EndTime": int(job.end.timestamp()),
            "MemoryReal": _kilobytes(record.resident_memory),
            "MemoryVirtual": _kilobytes(record.memory),
            "ServiceLevel": in_hepscore(job.hepscore),
        }

    def _local_id(self, job: Job) -> str | None:
        """The repository keeps one job for each id and end, so a second one gets `#2`."""
        if job.end != self._second:
            self._second, self._ids = job.end, Counter()
        given = job.record.job_id or ""
        name = first = text(given) or escaped(given)
        while self._ids[name.lower()]:
            self._ids[first.lower()] += 1
            name = text(f"{first}#{self._ids[first.lower()]}") or ""
        self._ids[name.lower()] = 1
        return name


def _kilobytes(size: int | None) -> int | None:
    return None if size is None or size // 1024 > _MAX_KILOBYTES else size // 1024
