"""Notifications as a consumer reads them."""

from dataclasses import dataclass

from guacs.protocol.capacity import NODE_CAPACITY, NodeCapacity
from guacs.protocol.events import Topic
from guacs.protocol.record import Record

TOPICS = (*(topic.value for topic in Topic), NODE_CAPACITY)


@dataclass(frozen=True)
class Notification:
    """A repeat has the same `id`. `old` comes with a correction. `after_gap` says that earlier ones were dropped."""

    topic: str
    value: Record | NodeCapacity
    id: str
    subscription: str
    sequence: int
    old: Record | None = None
    after_gap: bool = False
