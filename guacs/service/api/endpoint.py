"""What the translation of one route is given, and what it gives back."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import IO, Any

import msgspec

from guacs.operations.call import Call
from guacs.service.api.parameters import Parameter, Schema
from guacs.tabular.record_json import rows_json

JSON, CSV, PARQUET = "application/json", "text/csv", "application/vnd.apache.parquet"
_encode = msgspec.json.Encoder(decimal_format="number").encode


@dataclass(frozen=True)
class Request:
    call: Call
    given: Mapping[str, Any]  # the parameters' values, by name
    body: bytes = b""


@dataclass(frozen=True)
class Reply:
    """The body is whole, or lines that are made as the client takes them, or a file that is closed once sent."""

    body: bytes | Iterator[str] | IO[bytes]
    headers: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Endpoint:
    """`operation` is its name in the audit log and the metrics, which is that of its twin in SOAP.

    `admit` is the operation's first check: a caller who fails it is told so, whatever else is wrong.
    One that `takes` a body writes, and so never waits behind readers.
    """

    path: str
    operation: str
    summary: str
    run: Callable[[Request], Reply]
    admit: Callable[[Call], object]
    gives: Schema
    parameters: Sequence[Parameter] = ()
    media_type: str = JSON
    takes: Schema | None = None

    @property
    def method(self) -> str:
        return "POST" if self.takes else "GET"

    def is_in_path(self, parameter: Parameter) -> bool:
        return f"{{{parameter.name}}}" in self.path


def json_reply(**members: object) -> Reply:
    return Reply(_encode(members) + b"\n")


def objects(columns: Iterable[str], rows: Iterable[Sequence[object]]) -> list[msgspec.Raw]:
    """Each row as `--to json` prints it."""
    return [msgspec.Raw(line[:-1]) for line in rows_json(list(columns), rows)]
