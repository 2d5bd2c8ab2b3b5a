"""The usage record. Its XML, SQL columns, CSV, JSON, XPath names and policy checks all derive from this one table."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from typing import Annotated, Any, NamedTuple, get_type_hints

from guacs.protocol.errors import InvalidValue, quoted, suggestion
from guacs.protocol.values import (
    BYTES,
    CODE,
    COUNT,
    DURATION,
    JOULES,
    MONEY,
    TIME,
    Kind,
    choice_kind,
    distinct_hosts,
    text_kind,
)

# Indexed text is bounded so that an index entry fits in a PostgreSQL page.
_NAME = text_kind(256)
_FREE_TEXT = text_kind(65_536, clean=str)
_STATUS = choice_kind("completed", "failed", "aborted")
# The EndReason of a run whose log does not say how it went. Its Status is `completed`, as every end must have one.
UNRECORDED = "unrecorded"
_REASON = choice_kind(
    "exit", "signal", "timeout", "memory", "node-failure", "cancelled", "requeued", "preempted", UNRECORDED
)


class Record(NamedTuple):
    """What is known of one run of a job. Unknown is None: never 0, never an empty string.

    Times carry a zone and are whole seconds. Durations are seconds, sizes are bytes. Build it with keywords.
    """

    job_id: Annotated[str | None, text_kind(512)] = None
    job_name: Annotated[str | None, _FREE_TEXT] = None
    user_name: Annotated[str | None, _NAME] = None
    grid_id: Annotated[str | None, text_kind(1024)] = None
    project_name: Annotated[str | None, _NAME] = None
    queue: Annotated[str | None, _NAME] = None
    from_host: Annotated[str | None, _NAME] = None
    exec_host: Annotated[str | None, text_kind(1_048_576, clean=distinct_hosts)] = None
    start_time: Annotated[datetime | None, TIME] = None
    end_time: Annotated[datetime | None, TIME] = None
    cpu_time: Annotated[float | None, DURATION] = None
    wall_time: Annotated[float | None, DURATION] = None
    processors: Annotated[int | None, COUNT] = None
    num_nodes: Annotated[int | None, COUNT] = None
    memory: Annotated[int | None, BYTES] = None
    disk: Annotated[int | None, BYTES] = None
    network: Annotated[int | None, BYTES] = None
    charge: Annotated[Decimal | None, MONEY] = None
    status: Annotated[str | None, _STATUS] = None
    source: Annotated[str | None, text_kind(128)] = None
    submit_time: Annotated[datetime | None, TIME] = None
    requested_time: Annotated[float | None, DURATION] = None
    requested_memory: Annotated[int | None, BYTES] = None
    resident_memory: Annotated[int | None, BYTES] = None
    gpus: Annotated[int | None, COUNT] = None
    exit_code: Annotated[int | None, CODE] = None
    command: Annotated[str | None, _FREE_TEXT] = None
    end_reason: Annotated[str | None, _REASON] = None
    cluster: Annotated[str | None, text_kind(128)] = None
    qos: Annotated[str | None, _NAME] = None
    eligible_time: Annotated[datetime | None, TIME] = None
    gpu_model: Annotated[str | None, _NAME] = None
    billing: Annotated[Decimal | None, MONEY] = None
    energy: Annotated[int | None, JOULES] = None
    vo: Annotated[str | None, _NAME] = None
    fqan: Annotated[str | None, text_kind(1024)] = None

    def filled_from(self, other: "Record") -> "Record":
        """This record, with `other`'s values where it has none."""
        return Record._make([theirs if ours is None else ours for ours, theirs in zip(self, other, strict=True)])


@dataclass(frozen=True, slots=True)
class Field:
    name: str  # in XML, XPath, CSV, JSON and policies
    attribute: str  # in Python and SQL
    position: int
    kind: Kind

    def parse(self, text: str | None) -> Any:
        """The value that the text spells, or None where it is blank."""
        if not text or text.isspace():
            return None
        try:
            return self.kind.parse(text)
        except InvalidValue as error:
            raise InvalidValue(f"{self.name} {quoted(text)} {error}") from None


FIELDS: tuple[Field, ...] = tuple(
    Field(attribute.title().replace("_", ""), attribute, position, *hint.__metadata__)
    for position, (attribute, hint) in enumerate(get_type_hints(Record, include_extras=True).items())
)
FIELD: dict[str, Field] = {field.name: field for field in FIELDS}
# The 19 fields of the Usage Record, which lead the table
CORE_FIELDS: tuple[Field, ...] = FIELDS[: FIELD["Source"].position]

_BY_LOWER_CASE = {field.name.lower(): field for field in FIELDS}


def field_named(name: str) -> Field:
    """The field of that name, in any letter case."""
    try:
        return _BY_LOWER_CASE[name.lower()]
    except KeyError:
        raise InvalidValue(f"{quoted(name)} is not a field of the record; {suggestion(name, FIELD)}") from None


def parse_record(texts: Iterable[tuple[str, str | None]]) -> Record:
    """A record from pairs of field name and text."""
    fields = ((field_named(name), text) for name, text in texts)
    return Record(**{field.attribute: field.parse(text) for field, text in fields})
