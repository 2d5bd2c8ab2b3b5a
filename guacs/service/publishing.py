"""WS-ResourceProperties: SetResourceProperties, by which publishers report."""

from dataclasses import asdict

from sqlalchemy import Connection

from guacs.protocol import namespaces as ns
from guacs.protocol.capacity import NODE_CAPACITY, NodeCapacity, read_capacity
from guacs.protocol.errors import AccessDenied, InvalidEvent, InvalidValue, LimitExceeded, quoted, suggestion
from guacs.protocol.events import JOB_HISTORY, Event, Reading, Receipt, Topic
from guacs.protocol.markup import Element, leaf, local_name, tag
from guacs.protocol.notifications import TOPICS
from guacs.protocol.record import FIELDS, Record
from guacs.protocol.record_xml import read_record
from guacs.protocol.unknown import Skipped
from guacs.protocol.view import Action, View
from guacs.service.document import Document
from guacs.service.faults import Refusal
from guacs.service.operation import Operation, Reply, Request
from guacs.store import checkpoints
from guacs.store.capacities import store_capacities
from guacs.store.ingest import store_events

_SETTABLE = {name.lower(): name for name in TOPICS}
_TOPICS = {topic.value: topic for topic in Topic}
_READ_ONLY = "rp:UnableToModifyResourcePropertyFault"


def set_properties(request: Request) -> Reply:
    runtime = request.runtime
    if request.envelope.header("Checkpoint") is not None and [len(each) for each in request.body] == [0]:
        _require_a_writer(request)
        with runtime.database.read() as connection:
            checkpoint = _checkpoint(request, connection, _is_lost(request, connection))
        return Reply("<rp:SetResourcePropertiesResponse/>", checkpoint)
    skipped = Skipped()
    events, indexes, capacities = _read(request, skipped)
    notify = request.envelope.header("NoNotify") is None
    reading = Reading.from_xml(request.envelope.header("Reading", ns.LOG))
    receipt = Receipt()
    with runtime.database.write() as connection:
        is_lost = _is_lost(request, connection)
        if events:
            try:
                receipt = store_events(
                    connection,
                    runtime.database,
                    events,
                    request.caller.name,
                    notify=notify,
                    price=runtime.price,
                    reading=reading,
                )
            except InvalidEvent as error:
                raise InvalidEvent(indexes[error.index], error.cause) from None
        if capacities:
            store_capacities(connection, capacities, notify=notify)
        checkpoint = _checkpoint(request, connection, is_lost)
    runtime.dispatcher.wake()
    runtime.metrics.events.inc(len(events) + len(capacities))
    counts = asdict(receipt)
    for result in ("added", "corrected", "unchanged"):
        runtime.metrics.records.labels(result).inc(counts[result])
    return Reply(
        "<rp:SetResourcePropertiesResponse/>", tag("g:Receipt", **counts, suspect=0) + skipped.header_xml() + checkpoint
    )


def _is_lost(request: Request, connection: Connection) -> bool:
    header = request.envelope.header("Checkpoint")
    if header is None:
        return False
    if mark := (header.text or "").strip():
        return not checkpoints.includes(connection, mark)
    since = header.get("since", "")
    return since.isdecimal() and checkpoints.was_restored_since(connection, int(since[:18]))


def _checkpoint(request: Request, connection: Connection, is_lost: bool) -> str:
    """Only for those who ask, so that other clients meet nothing new."""
    if request.envelope.header("Checkpoint") is None:
        return ""
    return leaf("g:Checkpoint", checkpoints.current_mark(connection), lost=is_lost)


def _read(request: Request, skipped: Skipped) -> tuple[list[Event], list[int], list[NodeCapacity]]:
    """The events, the place of each among the request's values, and the capacities."""
    events, indexes, capacities = [], [], []
    granted: dict[str, tuple[str, View]] = {}
    for index, element in enumerate(_values(request)):
        full_name = str(element.tag)
        name, view = granted.get(full_name) or granted.setdefault(full_name, _settable(request, element, index))
        try:
            if name == NODE_CAPACITY:
                capacities.append(read_capacity(element, skipped))
                continue
            record = read_record(element, skipped)
            _check_granted(view, name, record)
            sourced = record if record.source else record._replace(source=request.caller.name)
            events.append(Event(_TOPICS[name], sourced))
            indexes.append(index)
        except InvalidValue as error:
            raise InvalidEvent(index, str(error)) from None
    return events, indexes, capacities


def _values(request: Request) -> list[Element]:
    values: list[Element] = []
    for change in request.body:
        kind = local_name(change)
        if kind not in ("Insert", "Update"):
            _require_a_writer(request)
            if kind == "Delete":
                raise Refusal(_READ_ONLY, "no property can be deleted; an administrator has `guacs history delete`")
            raise InvalidValue(f"{quoted(kind)} must be inside an Update or an Insert")
        values.extend(change)
    limit = request.runtime.limits.events_a_request
    if not 0 < len(values) <= limit:
        _require_a_writer(request)
        if values:
            raise LimitExceeded(f"the request has {len(values):,} events, and the limit is {limit:,}; send several")
        raise InvalidValue("the request sets nothing; put events inside an Update or an Insert")
    return values


def _settable(request: Request, element: Element, index: int) -> tuple[str, View]:
    written = local_name(element)
    if name := _SETTABLE.get(written.lower()):
        return name, request.require(Action.WRITE, name)
    _require_a_writer(request)
    if written.lower() == JOB_HISTORY.lower():
        advice = "it grows from JobCompleted, JobAborted and JobFailed"
        raise Refusal(_READ_ONLY, f"event at index {index}: JobHistory cannot be set; {advice}")
    if {element.tag, ns.G + written} & Document(request).properties.keys():
        raise Refusal(_READ_ONLY, f"event at index {index}: {written} cannot be set")
    cause = f"{quoted(written)} is not a property; {suggestion(written, TOPICS)}"
    named = leaf("g:BadEvent", cause, index=index)  # so that a publisher sets this one aside and carries on
    raise Refusal("rp:InvalidResourcePropertyQNameFault", f"event at index {index}: {cause}", ours=named)


def _require_a_writer(request: Request) -> None:
    """A caller who may write nothing is told so, whatever else is wrong."""
    if not any(request.view(Action.WRITE, name) for name in TOPICS):
        request.require(Action.WRITE, Topic.STARTED)


def _check_granted(view: View, name: str, record: Record) -> None:
    allowed = view.cut(record)
    if allowed is None:
        raise AccessDenied(f"you may not set {name} for job {quoted(record.job_id or '')}: it is outside your rows")
    if allowed is not record and allowed != record:
        refused = [field.name for field in FIELDS if allowed[field.position] != record[field.position]]
        raise AccessDenied(f"you may not set {', '.join(refused)} in {name}")


OPERATIONS = [
    Operation(
        "rp:SetResourceProperties",
        set_properties,
        "SetResourceProperties",
        "rp:InvalidModificationFault",
        "rp:SetResourcePropertyRequestFailedFault",
        writes=True,
        routine=True,
    )
]
