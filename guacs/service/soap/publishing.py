"""WS-ResourceProperties: SetResourceProperties, by which publishers report."""

from functools import partial

from guacs.operations import events
from guacs.protocol.capacity import NODE_CAPACITY
from guacs.protocol.errors import InvalidValue, quoted, suggestion
from guacs.protocol.events import JOB_HISTORY
from guacs.protocol.notifications import TOPICS
from guacs.protocol.wire import namespaces as ns
from guacs.protocol.wire.capacity import read_capacity
from guacs.protocol.wire.headers import checkpoint_xml, read_checkpoint, read_reading, receipt_xml
from guacs.protocol.wire.markup import Element, leaf, local_name
from guacs.protocol.wire.records import read_record
from guacs.protocol.wire.unknown import Skipped
from guacs.service.batch import Batch
from guacs.service.soap.document import Document
from guacs.service.soap.faults import Refusal
from guacs.service.soap.operation import Operation, Reply, Request

_SETTABLE = {name.lower(): name for name in TOPICS}
_READ_ONLY = "rp:UnableToModifyResourcePropertyFault"


def set_properties(request: Request) -> Reply:
    header, done = request.envelope.header, "<rp:SetResourcePropertiesResponse/>"
    checkpoint = None if (given := header("Checkpoint", ns.LOG)) is None else read_checkpoint(given)
    if checkpoint and [len(each) for each in request.body] == [0]:
        return Reply(done, checkpoint_xml(events.check(request.call, checkpoint), in_reply=True))
    reading, skipped = None if (given := header("Reading", ns.LOG)) is None else read_reading(given), Skipped()
    values = Batch(_elements(request), partial(_read, request, skipped))
    receipt = events.publish(
        request.call, values, notify=header("NoNotify") is None, reading=reading, checkpoint=checkpoint
    )
    # Only those who ask get a checkpoint, so that other clients meet nothing new.
    moved = checkpoint_xml(checkpoint, in_reply=True) if checkpoint else ""
    return Reply(done, receipt_xml(receipt) + skipped.header_xml() + moved)


def _elements(request: Request) -> list[Element]:
    elements: list[Element] = []
    for change in request.body:
        kind = local_name(change)
        if kind == "Delete":
            raise Refusal(_READ_ONLY, "no property can be deleted; an administrator has `guacs history delete`")
        if kind not in ("Insert", "Update"):
            raise InvalidValue(f"{quoted(kind)} must be inside an Update or an Insert")
        elements.extend(change)
    if not elements:
        raise InvalidValue("the request sets nothing; put events inside an Update or an Insert")
    return elements


def _read(request: Request, skipped: Skipped, index: int, element: Element) -> events.Value:
    written = local_name(element)
    if name := _SETTABLE.get(written.lower()):
        return name, (read_capacity if name == NODE_CAPACITY else read_record)(element, skipped)
    if written.lower() == JOB_HISTORY.lower():
        advice = "it grows from JobCompleted, JobAborted and JobFailed"
        raise Refusal(_READ_ONLY, f"event at index {index}: JobHistory cannot be set; {advice}")
    if {element.tag, ns.G + written} & Document(request).properties.keys():
        raise Refusal(_READ_ONLY, f"event at index {index}: {written} cannot be set")
    cause = f"{quoted(written)} is not a property; {suggestion(written, TOPICS)}"
    named = leaf("g:BadEvent", cause, index=index)  # so that a publisher sets this one aside and carries on
    raise Refusal("rp:InvalidResourcePropertyQNameFault", f"event at index {index}: {cause}", ours=named)


OPERATIONS = [
    Operation(
        "rp:SetResourceProperties",
        set_properties,
        "SetResourceProperties",
        "rp:InvalidModificationFault",
        "rp:SetResourcePropertyRequestFailedFault",
        writes=True,
        routine=True,
        admit=events.require_a_writer,
    )
]
