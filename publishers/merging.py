"""Finished records as the service would store them, from events in any order and in bounded memory."""

import heapq
import pickle
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from datetime import datetime
from functools import lru_cache
from itertools import groupby
from operator import itemgetter
from typing import IO, Any

from guacs.protocol.errors import InvalidValue
from guacs.protocol.events import Event, Topic
from guacs.protocol.markup import storable
from guacs.protocol.record import FIELDS, Field, Record

_EVENTS_IN_MEMORY = 40_000
_EVENTS_A_PICKLE = 100
_MOST_RUNS = 100
_PLAINLY_VALID = 2**31

_Key = tuple[datetime, str, str, bool]  # the time, JobId, Source, and whether it is an end
_Keyed = tuple[_Key, Record]
_key_of = itemgetter(0)


def as_stored(record: Record) -> Record:
    """The record after a trip to the service, or InvalidValue where the service would refuse it."""
    return Record._make([None if value is None else check(value) for value, check in zip(record, _CHECKS, strict=True)])


def _check_for(field: Field) -> Callable[[Any], Any]:
    def round_trip(value: Any) -> Any:
        return field.parse(storable(field.kind.to_xml(value)))

    def number(value: Any) -> Any:
        return value if type(value) is int and 0 <= value < _PLAINLY_VALID else round_trip(value)

    def duration(value: Any) -> Any:
        return round(float(value), 3) if 0 <= value < _PLAINLY_VALID else round_trip(value)

    def time(value: datetime) -> Any:
        return (
            value if not value.microsecond and 1970 < value.year < 3000 and not value.utcoffset() else round_trip(value)
        )

    return {"integer": number, "duration": duration, "time": time}.get(field.kind.name) or lru_cache(256)(round_trip)


_CHECKS = [_check_for(field) for field in FIELDS]


class History:
    """Add events, then read the records once, in order of EndTime and JobId."""

    def __init__(self, files: ExitStack) -> None:
        self._files = files
        self._recent: list[_Keyed] = []
        self._runs: list[IO[bytes]] = []
        self.unfinished = 0  # jobs with a start and no end, once the records have been read

    def add(self, event: Event, record: Record) -> None:
        if event.topic is Topic.CURRENT_STATUS:
            return
        record = as_stored(record)
        time = record.end_time or record.start_time
        if time is None or record.job_id is None:
            raise InvalidValue(f"{event.topic} needs a JobId")
        self._recent.append(((time, record.job_id, record.source or "", record.end_time is not None), record))
        if len(self._recent) >= _EVENTS_IN_MEMORY:
            self._runs.append(self._spilled(sorted(self._recent, key=_key_of)))
            self._recent = []
            if len(self._runs) >= _MOST_RUNS:
                self._runs = [self._spilled(self._in_order())]

    def records(self) -> Iterator[Record]:
        starts: dict[tuple[str, str], list[Record]] = {}
        for (_, job_id, source, is_end), same in groupby(self._in_order(), _key_of):
            record, *repeats = (record for _, record in same)
            for later in repeats:
                record = later.filled_from(record) if is_end else record.filled_from(later)
            if not is_end:
                starts.setdefault((source, job_id), []).append(record)
                continue
            for start in reversed(starts.pop((source, job_id), ())):
                if record.start_time in (None, start.start_time):
                    record = record.filled_from(start)
            yield record
        self.unfinished = len(starts)

    def _in_order(self) -> Iterator[_Keyed]:
        self._recent.sort(key=_key_of)
        return heapq.merge(*map(_unspilled, self._runs), self._recent, key=_key_of)

    def _spilled(self, ordered: Iterable[_Keyed]) -> IO[bytes]:
        file = self._files.enter_context(tempfile.TemporaryFile(prefix="guacs-"))  # noqa: SIM115
        plain = ((key, tuple(record)) for key, record in ordered)
        while some := [pair for _, pair in zip(range(_EVENTS_A_PICKLE), plain, strict=False)]:
            pickle.dump(some, file, pickle.HIGHEST_PROTOCOL)
        return file


def _unspilled(file: IO[bytes]) -> Iterator[_Keyed]:
    size = file.tell()
    file.seek(0)
    with file:
        while file.tell() < size:
            for key, values in pickle.load(file):
                yield key, Record._make(values)
