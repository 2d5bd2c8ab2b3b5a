"""Finished records as the service would store them, by the same rules and in bounded memory."""

import heapq
import pickle
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from datetime import datetime
from functools import lru_cache
from itertools import chain, groupby, islice
from operator import itemgetter
from typing import IO, Any

from guacs.protocol.errors import InvalidValue
from guacs.protocol.events import Event, Reading, Topic
from guacs.protocol.record import FIELDS, Field, Record
from guacs.protocol.runs import Runs
from guacs.protocol.wire.markup import storable
from publishers.tail.parsing import Origin

_ITEMS_IN_MEMORY = 40_000
_ITEMS_PER_CHUNK = 100
_MAX_SPILLS = 100
_PLAINLY_VALID = 2**31

_Item = tuple[Any, ...]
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

    def __init__(self, files: ExitStack, reading: Reading | None = None) -> None:
        self._files, self._reading = files, reading
        self._events = _Sorter(files)
        self.unfinished = 0  # jobs with a start and no end, once the records have been read

    def add(self, event: Event, record: Record, origin: Origin) -> None:
        if event.topic is Topic.CURRENT_STATUS:
            return
        record = as_stored(record)
        if record.job_id is None:
            raise InvalidValue(f"{event.topic} needs a JobId")
        self._events.add((record.job_id, origin, tuple(record)))

    def records(self, refuse: Callable[[Origin, str], None]) -> Iterator[Record]:
        """No rule looks beyond a JobId, so the jobs are taken one by one, each with its events as they came."""
        finished = _Sorter(self._files)
        for job_id, items in groupby(self._events.in_order(), _key_of):
            runs = Runs(self._reading)
            for _, origin, values in items:
                record = Record._make(values)
                try:
                    runs.apply(Event.ended(record) if record.end_time else Event(Topic.STARTED, record))
                except InvalidValue as error:
                    refuse(origin, str(error))
            self.unfinished += len(runs.open.get(job_id, ()))
            for run in chain.from_iterable(runs.finished.get(job_id, {}).values()):
                record = run.record
                finished.add(((record.end_time, job_id, record.source or ""), tuple(record)))
        return (Record._make(values) for _, values in finished.in_order())


class _Sorter:
    """A stable sort of tuples by their first item, in bounded memory."""

    def __init__(self, files: ExitStack) -> None:
        self._files = files
        self._recent: list[_Item] = []
        self._spills: list[IO[bytes]] = []

    def add(self, item: _Item) -> None:
        self._recent.append(item)
        if len(self._recent) >= _ITEMS_IN_MEMORY:
            self._spills.append(self._spilled(sorted(self._recent, key=_key_of)))
            self._recent = []
            if len(self._spills) >= _MAX_SPILLS:
                self._spills = [self._spilled(self.in_order())]

    def in_order(self) -> Iterator[_Item]:
        recent, self._recent = sorted(self._recent, key=_key_of), []
        recent.reverse()
        # Each item is let go as it is read, since the reader is filling another sorter.
        last = (recent.pop() for _ in range(len(recent)))
        return heapq.merge(*map(_unspilled, self._spills), last, key=_key_of)

    def _spilled(self, ordered: Iterable[_Item]) -> IO[bytes]:
        file = self._files.enter_context(tempfile.TemporaryFile(prefix="guacs-"))  # noqa: SIM115
        items = iter(ordered)
        while some := list(islice(items, _ITEMS_PER_CHUNK)):
            pickle.dump(some, file, pickle.HIGHEST_PROTOCOL)
        return file


def _unspilled(file: IO[bytes]) -> Iterator[_Item]:
    size = file.tell()
    file.seek(0)
    with file:
        while file.tell() < size:
            yield from pickle.load(file)
