"""What events do to the runs of their jobs, by the rules of identity. The store and `guacs convert` both use this."""

import math
from bisect import bisect_left, bisect_right, insort
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from guacs.protocol import identity
from guacs.protocol.errors import InvalidValue, quoted
from guacs.protocol.events import Event, Reading, Topic
from guacs.protocol.identity import REACH, Run, differ
from guacs.protocol.record import Record
from guacs.protocol.values import format_time

# A job's runs follow each other, so only the nearest can be told again.
_NEIGHBOURS = 2

_Place = tuple[str | None, str | None]  # Source and Cluster


@dataclass(slots=True, eq=False)
class OpenRun:
    start: Record
    progress: Record | None = None

    @property
    def record(self) -> Record:
        return self.progress.filled_from(self.start) if self.progress else self.start


class Runs:
    """Runs in memory, by JobId. A subclass that keeps them elsewhere too extends the methods that change them."""

    def __init__(self, reading: Reading | None = None) -> None:
        self.reading = reading
        self.zone = reading.zone if reading else None
        self.finished: dict[str | None, dict[_Place, list[Any]]] = {}  # each list by EndTime
        self.open: dict[str | None, list[OpenRun]] = {}

    def apply(self, event: Event) -> Record | None:
        """The finished record that results, if the event changed one. A refusal is InvalidValue."""
        record = event.record
        if record.end_time is None:
            if event.topic is Topic.STARTED:
                return self._start(record)
            self._progress(record)
            return None
        if record.job_id in self.finished:
            if run := self._told_before(record):
                return self._retell(run, record)
            self._refuse_copy(record)
        if record.job_id in self.open and (opened := self._opened(record)):
            record = identity.with_start(record, opened.start)
            self._refuse_twin(record)
            self.remove_open(opened)
        elif record.job_id in self.finished:
            self._refuse_twin(record)
        run = self.new_run(record)
        self.place(run)
        return run.record

    def place(self, run: Run) -> None:
        record = run.record
        if (places := self.finished.get(record.job_id)) is None:
            self.finished[record.job_id] = {(record.source, record.cluster): [run]}
        else:
            insort(places.setdefault((record.source, record.cluster), []), run, key=_order)

    def new_run(self, record: Record) -> Run:
        return Run(record, self.zone)

    def correct(self, run: Any, record: Record) -> None:
        run.record = record

    def set_start(self, opened: OpenRun, start: Record, *, is_new: bool) -> None:
        opened.start = start

    def set_progress(self, opened: OpenRun, progress: Record) -> None:
        opened.progress = progress

    def remove_open(self, opened: OpenRun) -> None:
        others = self.open[opened.start.job_id]
        others.remove(opened)
        if not others:
            del self.open[opened.start.job_id]

    def _start(self, start: Any) -> Record | None:
        if start.job_id in self.finished:
            later = [
                run
                for runs in self._lists(start)
                for run in _around(runs, start.start_time)
                if identity.is_start_of(start, run.record)
            ]
            if later:
                run = min(later, key=lambda each: (each.record.start_time != start.start_time, _order(each)))
                filled = identity.with_start(run.record, start)
                return None if self._twin(filled, run) else self._change(run, filled)
            self._refuse_copy(start)
        opened: Any = None
        if start.job_id in self.open:
            opened = max(self._open_runs(start), key=lambda each: identity.closeness(each.start, start), default=None)
            for other in () if opened else self.open[start.job_id]:
                self._refuse_other_source(Run(other.start), start)
        if opened is None or opened.start.start_time < start.start_time:
            if opened:
                self.remove_open(opened)
            self.open.setdefault(start.job_id, []).append(opened := OpenRun(start))
            self.set_start(opened, start, is_new=True)
        elif opened.start.start_time == start.start_time and (both := start.filled_from(opened.start)) != opened.start:
            self.set_start(opened, both, is_new=False)
        return None

    def _progress(self, progress: Record) -> None:
        found = [each for each in self._open_runs(progress) if not differ(each.start.start_time, progress.start_time)]
        for opened in found if progress.start_time or len(found) == 1 else ():
            both = progress.filled_from(opened.progress) if opened.progress else progress
            if both != opened.progress:
                self.set_progress(opened, both)

    def _open_runs(self, record: Record) -> list[OpenRun]:
        """The job's latest run in each Cluster that the record may be of."""
        found = [each for each in self.open.get(record.job_id, ()) if each.start.source == record.source]
        found.sort(key=lambda each: each.start.cluster or "")
        return [each for each in found if each.start.cluster == record.cluster] or [
            each for each in found if not differ(each.start.cluster, record.cluster)
        ]

    def _opened(self, end: Record) -> OpenRun | None:
        begun = [each for each in self._open_runs(end) if identity.is_start_of(each.start, end)]
        if len(begun) > 1:
            return max(begun, key=lambda each: identity.closeness(each.start, end))
        return begun[0] if begun else None

    def _lists(self, record: Record) -> Iterator[list[Run]]:
        return (runs for place, runs in self.finished.get(record.job_id, {}).items() if _may_share(place, record))

    def _told_before(self, end: Any) -> Run | None:
        found = []
        for runs in self._lists(end):
            near = self._near(runs, end)
            completed = [run for run in near if run.record.status == "completed" and _is_near(run, end)]
            for run in near:
                recurs = any(other is not run for other in completed)
                if identity.is_same_run(run, end, self.reading, recurs=recurs):
                    found.append(run)
        if end.start_time is None and self._opened(end):  # the end of that run, not of one closed by hand
            found = [run for run in found if not run.closed_by_hand]
        if len(found) < 2:
            return found[0] if found else None
        found.sort(key=_order)
        best, second, *_ = sorted(found, key=lambda run: identity.closeness(run.record, end), reverse=True)
        is_tie = identity.closeness(best.record, end) == identity.closeness(second.record, end)
        if is_tie and differ(best.record.cluster, second.record.cluster):
            raise InvalidValue(f"{_named(end)} fits runs of several clusters; publish a log that has its Cluster")
        return best

    def _retell(self, run: Run, end: Record) -> Record | None:
        record = identity.merged(run, end, self.reading)
        self._refuse_twin(record, run)
        if end.end_time != run.record.end_time and (opened := self._opened(end)):
            self.remove_open(opened)
        if record != run.record:
            moved = record.end_time != run.record.end_time
            run.zone, run.closed_by_hand = self.zone if moved else run.zone or self.zone, False
        return self._change(run, record)

    def _change(self, run: Run, record: Record) -> Record | None:
        old = run.record
        if record == old:
            return None
        runs = self.finished[old.job_id][old.source, old.cluster]
        del runs[runs.index(run, bisect_left(runs, _end(run), key=_end))]
        self.correct(run, record)
        self.place(run)
        return run.record

    def _near(self, runs: list[Run], told: Record) -> list[Run]:
        """Those that it could repeat: at its own times, or at the same times on their log's clocks."""
        if len(runs) <= _NEIGHBOURS:
            return runs
        times = [time for time in (told.start_time, told.end_time) if time]
        near = dict.fromkeys(run for time in times for run in _around(runs, time))
        if self.zone:
            for zone in {self.zone, *(run.zone for run in near if run.zone)}:
                for time in sorted(identity.same_clock_times(times[-1], self.zone, zone) - {times[-1]}):
                    near.update(dict.fromkeys(_around(runs, time)))
        return list(near)

    def _refuse_copy(self, told: Record) -> None:
        for (source, _), runs in self.finished[told.job_id].items():
            near = self._near(runs, told)
            alone = sum(_is_near(run, told) for run in near) == 1
            for run in near:
                if source != told.source:
                    self._refuse_other_source(run, told)
                elif identity.is_under_another_zone(run, told, self.reading, alone=alone):
                    zone = f"the time zone {run.zone}" if run.zone else "another time zone"
                    raise InvalidValue(
                        f"{_named(told)} is already stored, as read in {zone}; check --timezone. If the stored "
                        "times are the wrong ones, remove them with `guacs history delete` and publish again"
                    )

    def _refuse_other_source(self, run: Run, told: Record) -> None:
        if identity.is_under_another_source(run, told, self.reading):
            raise InvalidValue(
                f"{_named(told)} is already stored under the Source {quoted(run.record.source or '')}; give that as "
                "--source, or first remove the stored runs with `guacs history delete`"
            )

    def _twin(self, record: Any, but: Run | None = None) -> bool:
        runs = self.finished.get(record.job_id, {}).get((record.source, record.cluster), [])
        key = identity.key_of(record)
        return any(run is not but and identity.key_of(run.record) == key for run in _around(runs, record.end_time))

    def _refuse_twin(self, record: Record, but: Run | None = None) -> None:
        if self._twin(record, but):
            raise InvalidValue(
                f"{_named(record)} has the id and times of a different run in that Source; "
                "if it is of another cluster, publish its log with a --source of its own"
            )


def _end(run: Run) -> Any:
    return run.record.end_time


def _order(run: Run) -> tuple[Any, ...]:
    """It settles every tie, so that no result depends on the order in which runs were loaded."""
    record = run.record
    return record.end_time, record.start_time.timestamp() if record.start_time else math.inf, record.cluster or ""


def _around(runs: list[Run], time: datetime) -> list[Run]:
    first, last = bisect_left(runs, time, key=_end), bisect_right(runs, time, key=_end)
    return runs[max(first - _NEIGHBOURS, 0) : last + _NEIGHBOURS]


def _is_near(run: Run, told: Record) -> bool:
    return bool(abs(_end(run) - (told.end_time or told.start_time)) <= REACH)


def _may_share(place: _Place, record: Record) -> bool:
    return place[0] == record.source and not differ(place[1], record.cluster)


def _named(record: Any) -> str:
    when = f"{'ended' if record.end_time else 'began'} at {format_time(record.end_time or record.start_time)}"
    return f"job {quoted(record.job_id)} of {quoted(record.source or '')}, which {when},"
