"""What was known when a job arrived. Everything from the history comes from runs that had ended by then."""

from dataclasses import dataclass

import numpy as np

from mgmt_app.forecast.models.jobs import NO_KIND, Array, Jobs
from mgmt_app.forecast.models.kinds import Kinds

_REMEMBERED_RUNS = 32
_FEW_RUNS = 4
_DAY = 86_400


@dataclass(frozen=True)
class Recent:
    """The latest runs of one kind, a row for each job. `runs` is newest first, and NaN where there were fewer."""

    runs: Array
    count: Array
    idle: Array  # seconds since the latest of them ended
    last: Array
    longest_of_few: Array
    longest: Array
    median: Array
    variation: Array
    used: Array  # the mean share of their request that they ran for
    overrun: Array  # the most that one of them ran past its request


@dataclass(frozen=True)
class Known:
    jobs: Jobs
    recent: dict[str, Recent]

    def context(self) -> list[Array]:
        """The features that do not grow with the job's duration."""
        moment = self.jobs.arrival
        columns = [self.jobs.request, *self.jobs.traits.T, moment % _DAY // 3600, moment // _DAY % 7]
        for recent in self.recent.values():
            columns += [recent.count, recent.idle, recent.variation, recent.used]
        return columns

    def matrix(self) -> Array:
        """The features of a model that predicts seconds."""
        columns = self.context()
        for recent in self.recent.values():
            columns += [recent.last, recent.longest_of_few, recent.longest, recent.median]
        return np.array(columns, dtype=np.float32).T


class Past:
    """A history, indexed to find the runs of a kind that had ended before any moment."""

    def __init__(self, history: Jobs) -> None:
        by_end = history[np.argsort(history.end, kind="stable")]
        self._ends = by_end.end
        self._indexes = [_KindIndex(by_end, column) for column in by_end.kinds.T]

    def known(self, jobs: Jobs) -> Known:
        ended = np.searchsorted(self._ends, jobs.arrival)
        columns = zip(Kinds._fields, self._indexes, jobs.kinds.T, strict=True)
        return Known(jobs, {name: index.recent(kinds, ended, jobs.arrival) for name, index, kinds in columns})

    def matrix(self, jobs: Jobs) -> Array:
        return np.concatenate([self.known(batch).matrix() for batch in jobs.batches()])


class _KindIndex:
    """Runs sorted by kind and then by end. A last row of NaN stands for every run that does not exist."""

    def __init__(self, by_end: Jobs, kinds: Array) -> None:
        order = np.argsort(kinds, kind="stable")
        self._kinds = kinds[order]
        self._stride = len(order) + 1
        self._keys = np.searchsorted(self._kinds, self._kinds) * self._stride + order
        self._ends = np.append(by_end.end[order], np.nan)
        self._runs = np.append(by_end.run[order], np.nan).astype(np.float32)
        self._requests = np.append(by_end.request[order], np.nan).astype(np.float32)

    def recent(self, kinds: Array, ended: Array, moment: Array) -> Recent:
        first = np.searchsorted(self._kinds, kinds)
        exists = (np.searchsorted(self._kinds, kinds, side="right") > first) & (kinds != NO_KIND)
        stop = np.where(exists, np.searchsorted(self._keys, first * self._stride + ended), first)
        rows = stop[:, None] - 1 - np.arange(_REMEMBERED_RUNS)
        rows[rows < first[:, None]] = -1
        runs, requests = self._runs[rows], self._requests[rows]
        count = np.minimum(stop - first, _REMEMBERED_RUNS)
        logs = np.log(runs[:, : 2 * _FEW_RUNS])
        return Recent(
            runs=runs,
            count=count,
            idle=moment - self._ends[rows[:, 0]],
            last=runs[:, 0],
            longest_of_few=np.fmax.reduce(runs[:, :_FEW_RUNS], axis=1),
            longest=np.fmax.reduce(runs, axis=1),
            median=np.sort(runs)[np.arange(len(runs)), count // 2],
            variation=np.sqrt(_mean((logs - _mean(logs)[:, None]) ** 2)),
            used=_mean(runs / requests),
            overrun=np.fmax.reduce(runs - requests, axis=1),
        )


def _mean(rows: Array) -> Array:
    """NaN, with no warning, for a row that has no number."""
    count = np.isfinite(rows).sum(axis=1)
    return np.where(count, np.nansum(rows, axis=1) / np.maximum(count, 1), np.nan)
