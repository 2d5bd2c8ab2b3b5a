"""What the translation of one SOAP operation is given, and what it gives back."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from guacs.operations.call import Call
from guacs.protocol.events import JOB_HISTORY
from guacs.protocol.record import Field, Record
from guacs.protocol.values import BYTES
from guacs.protocol.wire.markup import Element, child_text
from guacs.protocol.wire.records import record_xml
from guacs.service.soap.envelope import Envelope


@dataclass(frozen=True)
class Request:
    call: Call
    envelope: Envelope
    address: str  # the service's own, as this caller reaches it

    @property
    def body(self) -> Element:
        return self.envelope.body


@dataclass(frozen=True)
class Reply:
    """The body is XML text, whole or in pieces that are made as the client takes them."""

    body: str | Iterator[str]
    header: str = ""


@dataclass(frozen=True)
class Operation:
    """`name` has its standard's prefix. `invalid` and `excessive` name its faults for InvalidValue and LimitExceeded.

    One that `writes` never waits behind readers. A `routine` one is audited only if refused or if records leave.
    `admit` is the operation's first check: a caller who fails it is told so, whatever else is wrong.
    """

    name: str
    run: Callable[[Request], Reply]
    port_type: str = "Guacs"
    invalid: str = "g:InvalidRequestFault"
    excessive: str = "g:LimitExceededFault"
    in_drafts: bool = True
    writes: bool = False
    routine: bool = False
    admit: Callable[[Call], object] | None = None

    @property
    def standard(self) -> str:
        return self.name.partition(":")[0]

    @property
    def local_name(self) -> str:
        return self.name.partition(":")[2]


def within(name: str, content: Iterable[str]) -> Iterator[str]:
    """An element, in pieces."""
    yield f"<{name}>"
    yield from content
    yield f"</{name}>"


def history_xml(items: Iterable[Record | str]) -> Iterator[str]:
    """Records as JobHistory elements. The other results of an XPath are XML already."""
    return (item if isinstance(item, str) else record_xml(JOB_HISTORY, item) for item in items)


def number_in(element: Element, name: str) -> int | None:
    """The whole number, 0 or more, in a child that may be absent."""
    number: int | None = Field(name, name, 0, BYTES).parse(child_text(element, name))
    return number
