"""Read notifications from XML."""

from collections.abc import Callable, Iterator

from guacs.protocol.capacity import NODE_CAPACITY, NodeCapacity
from guacs.protocol.events import Topic
from guacs.protocol.notifications import TOPICS, Notification
from guacs.protocol.record import Record
from guacs.protocol.wire.capacity import read_capacity
from guacs.protocol.wire.markup import Element, is_true, local_name
from guacs.protocol.wire.records import read_record

_READERS: dict[str, Callable[[Element], Record | NodeCapacity]] = {
    **dict.fromkeys(Topic, read_record),
    NODE_CAPACITY: read_capacity,
}


def read_notifications(document: Element) -> Iterator[Notification]:
    """Those within an element, in either generation of the standards, wrapped in Notify or raw.

    One whose topic is not among TOPICS has an empty value. It must still be acknowledged.
    """
    for message in document.iter("{*}ResourcePropertyValueChangeNotification"):
        values = {local_name(side).removesuffix("s"): _event_in(side) for side in message if len(side)}
        new, old = values["NewValue"], values.get("OldValue")
        topic = local_name(new)
        read = _READERS.get(topic, lambda _: Record())
        yield Notification(
            topic=topic,
            value=read(new),
            id=new.get("id", ""),
            subscription=new.get("subscription", ""),
            sequence=int(new.get("sequence", 0)),
            old=None if old is None or topic not in TOPICS else read_record(old),
            after_gap=is_true(new.get("afterGap")),
        )


def _event_in(side: Element) -> Element:
    return next((each for each in side if local_name(each) in TOPICS or "sequence" in each.attrib), side[0])
