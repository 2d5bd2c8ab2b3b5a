"""Jobs as columns of numbers, and the split of a history into the parts that train, select and test."""

import math
import zlib
from array import array
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields, replace
from itertools import pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from guacs.protocol.record import Record
from mgmt_app.forecast.models.kinds import Kinds, arrival, kinds_of, owner_of, request_of, run_time

Array = NDArray[Any]

NO_KIND = 0
_JOBS_AT_ONCE = 4096
TRAITS = ("processors", "requested_memory", "gpus", "owner", "project", "queue")
_NUMBERS = 5 + len(TRAITS)
_KINDS_WITH_REQUEST = [Kinds._fields.index(name) for name in ("same_job", "same_request", "same_queue")]


@dataclass(frozen=True)
class Jobs:
    """Times are seconds since 1970, and unknown is NaN. `kinds` has a column for each of `Kinds`."""

    ids: Array
    arrival: Array
    start: Array
    end: Array
    run: Array
    request: Array
    traits: Array
    kinds: Array

    @classmethod
    def finished(cls, records: Iterable[Record]) -> Self:
        return cls.started(filter(run_time, records))

    @classmethod
    def started(cls, records: Iterable[Record]) -> Self:
        """Jobs that ran or are running, in order of arrival. Ids break ties, as a history's order reveals the ends."""
        jobs = cls._of((record, arrival(record)) for record in records)
        return jobs[np.lexsort((np.unique(jobs.ids, return_inverse=True)[1], jobs.arrival))]

    @classmethod
    def unfinished(cls, records: Iterable[Record], now: float) -> Self:
        """In the order given. A job that has not been submitted arrives now."""
        return cls._of((record, arrival(record) or now) for record in records)

    @classmethod
    def _of(cls, arrivals: Iterable[tuple[Record, float | None]]) -> Self:
        ids, numbers, kinds = [], array("d"), array("q")
        for job, arrived in arrivals:
            ids.append(job.job_id or "")
            kinds.extend([NO_KIND if kind is None else hash((kind,)) for kind in kinds_of(job)])
            moments = (each.timestamp() if each else None for each in (job.start_time, job.end_time))
            times = (arrived, *moments, run_time(job), request_of(job))
            sizes = (job.processors, job.requested_memory, job.gpus)
            names = (_number_of(owner_of(job)), _number_of(job.project_name), _number_of(job.queue))
            numbers.extend([math.nan if value is None else value for value in (*times, *sizes, *names)])
        table = np.array(numbers).reshape(-1, _NUMBERS)
        arrived_at, start, end, run, request = table[:, :5].T
        # With skewed clocks a job could end before it arrived, and so be its own history.
        end = np.maximum(end, arrived_at)
        return cls(
            ids=np.array(ids, dtype=object),
            arrival=arrived_at,
            start=np.where(np.isnan(run), start, end - run),
            end=end,
            run=run,
            request=request,
            traits=table[:, 5:].astype(np.float32),
            kinds=np.array(kinds, dtype=np.int64).reshape(-1, len(Kinds._fields)),
        )

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, rows: Array | slice) -> Self:
        return type(self)(*(getattr(self, column.name)[rows] for column in fields(self)))

    def batches(self) -> list[Self]:
        """At least one, and each small enough for its features to take little memory."""
        return [self[start : start + _JOBS_AT_ONCE] for start in range(0, len(self) or 1, _JOBS_AT_ONCE)]

    def timeline(self) -> Iterator[tuple[int, bool]]:
        """Each row twice, in order of time: as it arrives (False) and as it ends (True). Arrivals win a tie."""
        count = len(self)
        for event in np.argsort(np.concatenate([self.arrival, self.end]), kind="stable").tolist():
            yield event % count, event >= count

    def with_request_withheld(self) -> Self:
        kinds = self.kinds.copy()
        kinds[:, _KINDS_WITH_REQUEST] = NO_KIND
        return replace(self, request=np.full(len(self), np.nan), kinds=kinds)

    def split(self, *shares: float) -> list[Self]:
        """Consecutive parts, cut at these shares. A part keeps only the jobs that ended before the next one began."""
        cuts = [0, *(int(len(self) * share) for share in shares), len(self)]
        parts = [self[start:stop] for start, stop in pairwise(cuts)]
        return [
            part[part.end < self.arrival[cut]] if cut < len(self) else part
            for part, cut in zip(parts, cuts[1:], strict=True)
        ]


def _number_of(name: str | None) -> float | None:
    """A number that is the same in every process, so that a model needs no list of people's names."""
    return None if name is None else zlib.crc32(name.encode(errors="replace")) >> 8
