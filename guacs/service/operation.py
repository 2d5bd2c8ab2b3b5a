"""What an operation is given, and what it gives back."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from guacs.access.identity import Caller
from guacs.protocol.events import JOB_HISTORY
from guacs.protocol.markup import Element, child_text
from guacs.protocol.record import Field, Record
from guacs.protocol.record_xml import record_xml
from guacs.protocol.selection import Selection
from guacs.protocol.values import BYTES
from guacs.protocol.view import Action, View
from guacs.query.evaluate import record_predicate
from guacs.service.envelope import Envelope
from guacs.service.runtime import Runtime
from guacs.store.projection import Scope


@dataclass
class Request:
    """An operation notes in `records` and `fields` what it lets out, for the audit log."""

    runtime: Runtime
    envelope: Envelope
    caller: Caller
    address: str  # the service's own, as this caller reaches it
    records: int = 0
    fields: Iterable[str] = ()

    @property
    def body(self) -> Element:
        return self.envelope.body

    def view(self, action: Action, name: str) -> View:
        return self.runtime.gate.view(self.caller, action, name)

    def require(self, action: Action, name: str) -> View:
        return self.runtime.gate.require(self.caller, action, name)

    def scope(self, view: View, selection: Selection) -> Scope:
        since, until = selection.period(self.runtime.site.zone)
        predicates = (record_predicate(selection.where, view),) if selection.where else ()
        return Scope(view, selection.equalities, selection.host, since, until, predicates)

    def history_xml(self, items: Iterable[Record | str]) -> Iterator[str]:
        """Records as JobHistory elements, and whatever is XML already, counted as they leave."""
        for item in items:
            self.records += 1
            yield item if isinstance(item, str) else record_xml(JOB_HISTORY, item)


@dataclass(frozen=True)
class Reply:
    """The body is XML text, whole or in pieces that are made as the client takes them."""

    body: str | Iterator[str]
    header: str = ""


@dataclass(frozen=True)
class Operation:
    """`name` has its standard's prefix. `invalid` and `excessive` name its faults for InvalidValue and LimitExceeded.

    One that `writes` never waits behind readers. A `routine` one is audited only if refused or if records leave.
    """

    name: str
    run: Callable[[Request], Reply]
    port_type: str = "Guacs"
    invalid: str = "g:InvalidRequestFault"
    excessive: str = "g:LimitExceededFault"
    in_drafts: bool = True
    writes: bool = False
    routine: bool = False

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


def number_in(element: Element, name: str, default: int) -> int:
    """The whole number, 0 or more, in a child that may be absent."""
    number: int | None = Field(name, name, 0, BYTES).parse(child_text(element, name))
    return default if number is None else number
