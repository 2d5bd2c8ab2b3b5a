"""The cores and memory that a scheduler may use on one node."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from guacs.protocol.errors import InvalidValue
from guacs.protocol.record import Field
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
REQUIRED_CAPACITY_FIELDS = CAPACITY_FIELDS[:3]


def capacity_of(values: Mapping[str, Any]) -> NodeCapacity:
    """From parsed values, by attribute."""
    for field in REQUIRED_CAPACITY_FIELDS:
        if values.get(field.attribute) is None:
            raise InvalidValue(f"{NODE_CAPACITY} needs {field.name}")
    return NodeCapacity(**values)
