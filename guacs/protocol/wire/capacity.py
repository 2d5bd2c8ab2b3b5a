"""A node's capacity as XML."""

from guacs.protocol.capacity import CAPACITY_FIELDS, NODE_CAPACITY, NodeCapacity, capacity_of
from guacs.protocol.wire.markup import Element, leaf
from guacs.protocol.wire.unknown import Skipped, known_fields

_BY_LOWER_CASE = {field.name.lower(): field for field in CAPACITY_FIELDS}


def capacity_fields_xml(capacity: NodeCapacity) -> str:
    values = ((field, getattr(capacity, field.attribute)) for field in CAPACITY_FIELDS)
    return "".join(leaf(f"g:{field.name}", field.kind.to_xml(value)) for field, value in values if value is not None)


def capacity_xml(capacity: NodeCapacity) -> str:
    return f"<g:{NODE_CAPACITY}>{capacity_fields_xml(capacity)}</g:{NODE_CAPACITY}>"


def read_capacity(element: Element, skipped: Skipped | None = None) -> NodeCapacity:
    known = known_fields(element, _BY_LOWER_CASE, skipped)
    return capacity_of({field.attribute: field.parse(child.text) for field, child in known})
