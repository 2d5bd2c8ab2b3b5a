"""A subscription, how far it has come, and the messages that it gets."""

from dataclasses import dataclass, field
from typing import NamedTuple

from guacs.protocol.capacity import NodeCapacity
from guacs.protocol.record import Record

# Their addresses are below the service's own.
SUBSCRIPTIONS = "subscriptions"
PULL_POINTS = "pullpoints"


@dataclass(frozen=True)
class Terms:
    """What a subscriber asked for. With no topic it gets all that policy allows at the time of sending."""

    consumer: str
    producer: str
    topics: list[str]
    filters: list[tuple[str, dict[str, str]]] = field(default_factory=list)  # XPath, with its prefixes
    raw: bool = False
    soap: str = "1.1"
    generation: str = "final"
    addressing: str = ""
    consumer_headers: str = ""


class Position(NamedTuple):
    """The last change that a subscription has dealt with, and the number of its last message."""

    cursor: int
    sequence: int = 0
    after_gap: bool = False


@dataclass(frozen=True)
class Subscription:
    """`offered` is where a pull point's last reply ended, for the consumer to acknowledge."""

    id: str
    owner: str
    terms: Terms
    position: Position
    expires: float | None = None
    pull_point: str | None = None
    paused: bool = False
    offered: Position | None = None


@dataclass(eq=False, slots=True, weakref_slot=True)
class Content:
    """One change as a view shows it. `token` stands for its id, which would count hidden ones."""

    change: int
    token: str
    time: int
    topic: str
    new: Record | NodeCapacity
    old: Record | None


class Message(NamedTuple):
    content: Content
    sequence: int
    after_gap: bool
