"""Our own headers of SetResourceProperties and of its reply."""

from dataclasses import asdict, fields

from guacs.protocol.events import Checkpoint, Reading, Receipt, known_zone
from guacs.protocol.wire.markup import Element, is_true, leaf, tag
from guacs.protocol.wire.namespaces import LOG


def reading_xml(reading: Reading) -> str:
    zone = reading.zone and reading.zone.key
    return tag("Reading", "", xmlns=LOG, timezone=zone, roughTimes=reading.rough_times or None)


def read_reading(header: Element) -> Reading:
    return Reading(known_zone(header.get("timezone")), is_true(header.get("roughTimes")))


def checkpoint_xml(checkpoint: Checkpoint, *, in_reply: bool = False) -> str:
    lost = checkpoint.is_lost if in_reply else None
    return leaf("Checkpoint", checkpoint.mark, xmlns=LOG, since=checkpoint.since, lost=lost)


def read_checkpoint(header: Element) -> Checkpoint:
    since = header.get("since", "")[:18]
    return Checkpoint(
        (header.text or "").strip(), int(since) if since.isdecimal() else None, is_true(header.get("lost"))
    )


def receipt_xml(receipt: Receipt) -> str:
    # The schema of 0.1.0 requires `suspect`.
    return tag("g:Receipt", **asdict(receipt), suspect=0)


def read_receipt(header: Element) -> Receipt:
    return Receipt(**{count.name: int(header.get(count.name, 0)) for count in fields(Receipt)})
