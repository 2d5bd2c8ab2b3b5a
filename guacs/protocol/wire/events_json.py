"""A batch of events for `POST /events`, in the plain spelling that the service decodes in one step."""

from collections.abc import Callable, Iterable, Sequence
from datetime import UTC
from typing import Any

import msgspec

from guacs.protocol.errors import InvalidValue
from guacs.protocol.events import Checkpoint, Event, Reading, Receipt
from guacs.protocol.record import FIELDS
from guacs.protocol.values import format_time

_Event: Any = msgspec.defstruct(
    "Event", ["Topic", *((field.name, Any, None) for field in FIELDS)], omit_defaults=True, gc=False
)


class _Mark(msgspec.Struct):
    mark: str
    lost: bool


class EventsReply(msgspec.Struct):
    added: int
    corrected: int
    unchanged: int
    skipped: list[str] = []
    checkpoint: _Mark | None = None

    @property
    def receipt(self) -> Receipt:
        return Receipt(self.added, self.corrected, self.unchanged)


def _times(column: Sequence[Any]) -> Iterable[Any]:
    return [each if not each or (each.tzinfo is UTC and not each.microsecond) else format_time(each) for each in column]


def _durations(column: Sequence[Any]) -> Iterable[Any]:
    return [each if not each or not each % 1 else round(each * 1000) / 1000 for each in column]


# Rounded as XML rounds them, so that a run is the same through either door
_ROUNDING: dict[str, Callable[[Sequence[Any]], Iterable[Any]]] = {"time": _times, "duration": _durations}


def events_list(events: Sequence[Event]) -> bytes:
    """Raises InvalidValue for what JSON cannot carry."""
    columns = zip(FIELDS, zip(*(event.record for event in events), strict=True), strict=False)
    try:
        values = [_ROUNDING.get(field.kind.name, iter)(column) for field, column in columns]
        return msgspec.json.encode(list(map(_Event, [event.topic for event in events], *values)) if events else [])
    except (ValueError, OverflowError, TypeError) as error:
        raise InvalidValue(f"an event cannot be written as JSON: {error}") from None


def events_body(
    listed: bytes, *, notify: bool = True, reading: Reading | None = None, checkpoint: Checkpoint | None = None
) -> bytes:
    """Around what `events_list` gave, which can thus be written before the checkpoint is known."""
    options: dict[str, object] = {"notify": notify}
    if reading:
        options["reading"] = {"timezone": reading.zone and reading.zone.key, "rough_times": reading.rough_times}
    if checkpoint:
        options["checkpoint"] = {"mark": checkpoint.mark, "since": checkpoint.since}
    return msgspec.json.encode({**options, "events": msgspec.Raw(listed)})


def read_events_reply(reply: bytes) -> EventsReply:
    try:
        return msgspec.json.decode(reply, type=EventsReply)
    except msgspec.MsgspecError as error:
        raise InvalidValue(f"the reply is no receipt: {error}") from None
