"""What publishers report."""

import codecs
from collections.abc import Collection
from contextlib import suppress
from dataclasses import asdict
from functools import partial
from typing import Annotated, Any

import msgspec

from guacs.operations import events
from guacs.protocol.capacity import CAPACITY_FIELDS, NODE_CAPACITY, REQUIRED_CAPACITY_FIELDS
from guacs.protocol.errors import InvalidValue
from guacs.protocol.events import Checkpoint, Reading, Receipt, Topic, known_zone
from guacs.protocol.wire.markup import storable
from guacs.protocol.wire.unknown import Skipped
from guacs.service.api.endpoint import Endpoint, Reply, Request, json_reply
from guacs.service.api.event_json import check_nesting, decoded, read_event
from guacs.service.api.plain_events import PlainEvent, plain_values
from guacs.service.api.schemas import BOOLEAN, INTEGER, TEXT, array, members, named, nullable, of_fields
from guacs.service.batch import Batch

_MAX_SINCE = 10**12


class _Reading(msgspec.Struct):
    timezone: str | None = None
    rough_times: bool = False


class _Checkpoint(msgspec.Struct):
    mark: str = ""
    since: Annotated[int, msgspec.Meta(ge=0, le=_MAX_SINCE)] | None = None


class _Options(msgspec.Struct):
    notify: bool = True
    reading: _Reading | None = None
    checkpoint: _Checkpoint | None = None


class _PlainBody(_Options, kw_only=True, forbid_unknown_fields=True):
    events: list[PlainEvent]


_PLAIN = msgspec.json.Decoder(_PlainBody)
_MEMBERS = msgspec.json.Decoder(dict[str, msgspec.Raw])
_EVENTS = msgspec.json.Decoder(list[msgspec.Raw])
_OPTIONS = msgspec.json.Decoder(_Options)
_ANYTHING: msgspec.json.Decoder[Any] = msgspec.json.Decoder()


def publish(request: Request) -> Reply:
    receipt, skipped = Receipt(), Skipped()
    values, options = _read(request.body.removeprefix(codecs.BOM_UTF8), skipped)
    reading = checkpoint = None
    if options.reading:
        reading = Reading(known_zone(options.reading.timezone), options.reading.rough_times)
    if options.checkpoint:
        checkpoint = Checkpoint(storable(options.checkpoint.mark).strip(), options.checkpoint.since)
    if values:
        receipt = events.publish(request.call, values, notify=options.notify, reading=reading, checkpoint=checkpoint)
    elif checkpoint:
        checkpoint = events.check(request.call, checkpoint)
    extras: dict[str, object] = {"skipped": sorted(skipped)} if skipped else {}
    if checkpoint:
        extras["checkpoint"] = {"mark": checkpoint.mark, "lost": checkpoint.is_lost}
    return json_reply(**asdict(receipt), **extras)


def _read(body: bytes, skipped: Skipped) -> tuple[Collection[events.Value], _Options]:
    with suppress(InvalidValue, msgspec.MsgspecError):
        plain = decoded(_PLAIN, body, "the body")
        return plain_values(plain.events), plain
    given = decoded(_MEMBERS, body, "the body")
    if "events" not in given:
        raise InvalidValue('the body has no "events"; send {"events": [{"Topic": "JobFailed", "JobId": "42", ...}]}')
    texts = decoded(_EVENTS, given.pop("events"), '"events"')
    for name, text in given.items():
        check_nesting(decoded(_ANYTHING, text, "the body"))
        if name not in _Options.__struct_fields__:
            skipped.note(storable(name))
    return Batch(texts, partial(read_event, skipped)), decoded(_OPTIONS, msgspec.json.encode(given), "the body")


_CAPACITY = members(
    {"Topic": {"const": NODE_CAPACITY}, **of_fields(REQUIRED_CAPACITY_FIELDS)}, of_fields(CAPACITY_FIELDS)
)
_EVENT = {"allOf": [named("Job"), members({"Topic": {**TEXT, "enum": list(Topic)}, "JobId": TEXT})]}
_EXAMPLE = {"events": [{"Topic": "JobFailed", "JobId": "42", "EndTime": "2026-03-10T13:00:00Z", "WallTime": 3600}]}
_BATCH = members(
    {"events": array({"anyOf": [_EVENT, _CAPACITY]})},
    {
        "notify": {**BOOLEAN, "default": True, "description": "Whether subscribers are told"},
        "reading": members({}, {"timezone": nullable(TEXT), "rough_times": BOOLEAN}),
        "checkpoint": members({}, {"mark": TEXT, "since": nullable({**INTEGER, "minimum": 0, "maximum": _MAX_SINCE})}),
    },
)
ENDPOINTS = [
    Endpoint(
        "/events",
        "SetResourceProperties",
        "Store events, all or none",
        publish,
        events.require_a_writer,
        members(
            dict.fromkeys(asdict(Receipt()), INTEGER),
            {"skipped": array(TEXT), "checkpoint": members({"mark": TEXT, "lost": BOOLEAN})},
        ),
        takes={**_BATCH, "examples": [_EXAMPLE]},
    )
]
