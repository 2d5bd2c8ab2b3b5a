"""Executions and allocations' parameters as XML."""

from collections.abc import Mapping
from typing import Any

from guacs.protocol.errors import InvalidValue, quoted
from guacs.protocol.executions import FOLLOWS, AllocationParameters, Execution
from guacs.protocol.record import FIELD, Field
from guacs.protocol.values import TIME, text_kind
from guacs.protocol.wire.markup import Element, leaf, local_name, tag
from guacs.protocol.wire.unknown import Skipped, known_fields

_MAX_PARAMETERS = 100
_PARAMETER_NAME = Field("a Parameter's name", "name", 0, text_kind(128))
_PARAMETER_VALUE = Field("Parameter", "value", 1, text_kind(4096, clean=str))
_FIELDS = [
    Field(attribute.title().replace("_", ""), attribute, position, FIELD[name].kind)
    for position, (attribute, name) in enumerate(FOLLOWS.items())
]
_ALLOCATION_FIELDS = [*_FIELDS[:2], Field("Time", "time", 2, TIME)]


def parameters_xml(parameters: Mapping[str, str]) -> str:
    return "".join(leaf("g:Parameter", value, name=name) for name, value in parameters.items())


def read_parameters(parent: Element) -> dict[str, str]:
    parameters = {}
    for element in parent.iterfind("{*}Parameter"):
        if (name := _PARAMETER_NAME.parse(element.get("name"))) is None:
            raise InvalidValue("a Parameter needs a name")
        parameters[name] = _PARAMETER_VALUE.parse(element.text) or ""
    if len(parameters) > _MAX_PARAMETERS:
        raise InvalidValue(f"there are {len(parameters):,} parameters, and the limit is {_MAX_PARAMETERS}")
    return parameters


def entry_xml(entry: Execution | AllocationParameters) -> str:
    fields = _FIELDS if isinstance(entry, Execution) else _ALLOCATION_FIELDS
    values = ((each, getattr(entry, each.attribute)) for each in fields)
    content = "".join(leaf(f"g:{each.name}", each.kind.to_xml(value)) for each, value in values if value is not None)
    return tag(f"g:{type(entry).__name__}", content + parameters_xml(entry.parameters))


def read_execution(element: Element, skipped: Skipped | None = None) -> Execution:
    return Execution(**_values(element, _FIELDS, skipped), parameters=read_parameters(element))


def read_entry(element: Element, skipped: Skipped | None = None) -> Execution | AllocationParameters:
    """An entry that is complete enough to be stored."""
    match local_name(element):
        case "AllocationParameters":
            values = _values(element, _ALLOCATION_FIELDS, skipped)
            if not (values.get("job_id") and values.get("time")):
                raise InvalidValue("AllocationParameters needs a JobId and a Time")
            return AllocationParameters(**values, parameters=read_parameters(element))
        case "Execution":
            execution = read_execution(element, skipped)
            if not (execution.job_id and execution.execution_id and execution.start_time):
                raise InvalidValue("an Execution needs a JobId, an ExecutionId and a StartTime")
            if execution.end_time and execution.end_time < execution.start_time:
                raise InvalidValue(f"execution {quoted(execution.execution_id)} has an EndTime before its StartTime")
            return execution
        case other:
            raise InvalidValue(f"{quoted(other)} is neither an Execution nor AllocationParameters")


def _values(element: Element, fields: list[Field], skipped: Skipped | None) -> dict[str, Any]:
    known = known_fields(element, {each.name.lower(): each for each in (*fields, _PARAMETER_VALUE)}, skipped)
    return {each.attribute: each.parse(child.text) for each, child in known if each is not _PARAMETER_VALUE}
