"""JSON Schemas, computed from the tables of fields, keys and measures."""

from collections.abc import Iterable

from guacs.protocol.keys import KEYS
from guacs.protocol.measures import MEASURES
from guacs.protocol.record import FIELDS, Field
from guacs.service.api.parameters import Schema

TEXT: Schema = {"type": "string"}
NUMBER: Schema = {"type": "number"}
INTEGER: Schema = {"type": "integer"}
BOOLEAN: Schema = {"type": "boolean"}
TIME: Schema = {"type": "string", "format": "date-time"}
_OF_KIND: dict[str, Schema] = {
    "text": TEXT,
    "time": TIME,
    "duration": {**NUMBER, "minimum": 0, "description": "Seconds"},
    "integer": INTEGER,
    "money": NUMBER,
}


def members(required: dict[str, Schema], optional: dict[str, Schema] | None = None) -> Schema:
    """Other members are allowed, since a later release may add some."""
    return {"type": "object", "properties": required | (optional or {}), "required": list(required)}


def array(items: Schema) -> Schema:
    return {"type": "array", "items": items}


def nullable(schema: Schema) -> Schema:
    return {"anyOf": [schema, {"type": "null"}]}


def named(name: str) -> Schema:
    return {"$ref": f"#/components/schemas/{name}"}


def of_fields(fields: Iterable[Field]) -> dict[str, Schema]:
    return {field.name: _field(field) for field in fields}


def _field(field: Field) -> Schema:
    return {**_OF_KIND[field.kind.name], **({"enum": field.kind.choices} if field.kind.choices else {})}


_KEYS: dict[str, Schema] = {key.name: {**TEXT, "description": key.meaning or "The field"} for key in KEYS.values()}
_MEASURES: dict[str, Schema] = {
    each.name: {**NUMBER, "description": each.meaning + (f" ({each.unit})" if each.unit else "")}
    for each in MEASURES.values()
}
COMPONENTS: dict[str, Schema] = {
    "Job": {
        **members({}, of_fields(FIELDS)),
        "description": "One run. What is unknown or withheld is left out. Sizes are bytes.",
    },
    "Group": {**members({}, _KEYS | _MEASURES), "description": "The keys and the measures that are known."},
    "Problem": members(
        {"type": TEXT, "title": TEXT, "status": INTEGER, "detail": TEXT},
        {
            "index": {**INTEGER, "description": "Of the event that was refused, from 0"},
            "stale_cursor": {**BOOLEAN, "description": "Drop the copy, and start again with no cursor"},
        },
    ),
}
