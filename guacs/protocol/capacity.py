"""The cores and memory that a scheduler may use on one node."""

from dataclasses import dataclass
from datetime import datetime

from guacs.protocol.errors import InvalidValue
from guacs.protocol.markup import Element, leaf
from guacs.protocol.record import Field
from guacs.protocol.unknown import Skipped, known_fields
from guacs.protocol.values import BYTES, COUNT, TIME, text_kind

NODE_CAPACITY = "NodeCapacity"


@dataclass(frozen=True)
class NodeCapacity:
    """Memory is in bytes. The totals are the whole node's. The service sets `time`: when the node last reported."""

    host: str
    cores: int
    memory: int
    total_cores: int | None = None
    total_memory: int | None = None
    time: datetime | None = None


CAPACITY_FIELDS = (
    Field("Host", "host", 0, text_kind(256)),
    Field("Cores", "cores", 1, COUNT),
    Field("Memory", "memory", 2, BYTES),
    Field("TotalCores", "total_cores", 3, COUNT),
    Field("TotalMemory", "total_memory", 4, BYTES),
    Field("Time", "time", 5, TIME),
)
_REQUIRED = CAPACITY_FIELDS[:3]
_BY_LOWER_CASE = {field.name.lower(): field for field in CAPACITY_FIELDS}


def capacity_fields_xml(capacity: NodeCapacity) -> str:
    values = ((field, getattr(capacity, field.attribute)) for field in CAPACITY_FIELDS)
    return "".join(leaf(f"g:{field.name}", field.kind.to_xml(value)) for field, value in values if value is not None)


def capacity_xml(capacity: NodeCapacity) -> str:
    return f"<g:{NODE_CAPACITY}>{capacity_fields_xml(capacity)}</g:{NODE_CAPACITY}>"


def read_capacity(element: Element, skipped: Skipped | None = None) -> NodeCapacity:
    known = known_fields(element, _BY_LOWER_CASE, skipped)
    values = {field.attribute: field.parse(child.text) for field, child in known}
    for field in _REQUIRED:
        if values.get(field.attribute) is None:
            raise InvalidValue(f"{NODE_CAPACITY} needs {field.name}")
    return NodeCapacity(**values)
