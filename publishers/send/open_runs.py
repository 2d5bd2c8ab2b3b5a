"""The runs that have started and not ended. No log reports progress, so their JobCurrentStatus comes from a timer."""

from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import islice

from guacs.protocol.events import Event, Topic
from guacs.protocol.record import Record

_MAX_OPEN, _MAX_ENDED = 50_000, 20_000
_MAX_RUN_SECONDS = 90 * 86_400

_Key = tuple[str | None, str | None]


class OpenRuns:
    def __init__(self, saved: list[tuple[str, str, int]]) -> None:
        self._starts: dict[_Key, int] = {(source, job_id): start for source, job_id, start in saved}
        self._ends: dict[_Key, datetime] = {}  # since an end may be read before its start

    def to_json(self) -> list[tuple[str | None, str | None, int]]:
        return [(*key, start) for key, start in self._starts.items()]

    def note(self, topic: Topic, record: Record) -> None:
        key = record.source, record.job_id
        if end := record.end_time:
            if key in self._starts and self._starts[key] <= end.timestamp():
                del self._starts[key]
            self._ends[key] = end
            if len(self._ends) > _MAX_ENDED:
                self._ends = dict(islice(self._ends.items(), _MAX_ENDED // 2, None))
        elif topic is Topic.STARTED and (start := record.start_time):
            if key not in self._ends or self._ends[key] < start:
                self._starts[key] = max(int(start.timestamp()), self._starts.get(key, 0))
            if len(self._starts) > _MAX_OPEN:
                self._starts = dict(islice(self._starts.items(), _MAX_OPEN // 10, None))

    def statuses(self, now: float) -> Iterator[Event]:
        self._starts = {key: start for key, start in self._starts.items() if now - start < _MAX_RUN_SECONDS}
        for (source, job_id), start in self._starts.items():
            began = datetime.fromtimestamp(start, UTC)
            record = Record(job_id=job_id, source=source, start_time=began, wall_time=max(0, int(now) - start))
            yield Event(Topic.CURRENT_STATUS, record)
