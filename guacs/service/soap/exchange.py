"""One SOAP request and its reply, or its fault."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

from guacs.operations.call import Call
from guacs.operations.errors import NotFound, StaleCursor
from guacs.protocol.errors import AccessDenied, InvalidEvent, InvalidValue, LimitExceeded, ServiceUnavailable
from guacs.protocol.wire import namespaces as ns
from guacs.protocol.wire.markup import Element, leaf, local_name
from guacs.protocol.wire.soap import FINAL, Soap
from guacs.service.soap.envelope import Envelope
from guacs.service.soap.faults import Refusal
from guacs.service.soap.operation import Operation, Request

logger = logging.getLogger(__name__)

_CHUNK_CHARACTERS = 1 << 17
_AUDITED_PARTS = 40


@dataclass
class Exchange:
    """`soap` starts as a guess from the media type, for a request whose envelope cannot be read."""

    call: Call
    address: str
    addressed: str | None
    soap: Soap
    envelope: Envelope | None = None
    operation: Operation | None = None
    status: int = 200
    is_whole: bool = True  # the reply is one chunk

    def open(self, root: Element) -> Envelope:
        self.envelope = envelope = Envelope.read(root, self.addressed)
        self.soap = envelope.soap
        self.call.identify(*envelope.username_token())
        envelope.check_headers()
        return envelope

    def choose(self, operation: Operation) -> None:
        self.operation = operation
        self.call.operation, self.call.routine = operation.local_name, operation.routine
        self.call.asked = "" if operation.writes and operation.routine else self._asked()

    def answer(self) -> Iterator[bytes]:
        """The reply. Its first chunk is made here, while an error can still become a fault."""
        assert self.envelope and self.operation
        try:
            reply = self.operation.run(Request(self.call, self.envelope, self.address))
        except (InvalidValue, LimitExceeded, Refusal):
            if self.operation.admit:
                self.operation.admit(self.call)
            raise
        start, end = self._envelope(self._action(self.operation), reply.header)
        chunks = self._chunks(chain([start], [reply.body] if isinstance(reply.body, str) else reply.body), end)
        first = next(chunks)
        self.call.answering()
        return chain([first], chunks)

    def refuse(self, error: Exception) -> Iterator[bytes]:
        refusal = self._refusal(error)
        self.status, self.is_whole = refusal.http_status(self.soap), True
        self.call.refuse(refusal.name.partition(":")[2], str(refusal))
        generation = self.envelope.generation if self.envelope else FINAL
        start, end = self._envelope(refusal.action)
        fault = refusal.xml(self.soap, generation, self.operation.standard if self.operation else "rp")
        return iter([f"{start}{fault}{end}".encode()])

    def _chunks(self, pieces: Iterator[str], end: str) -> Iterator[bytes]:
        gathered: list[str] = []
        size = 0
        for piece in pieces:
            if size > _CHUNK_CHARACTERS:
                self.is_whole = False
                yield "".join(gathered).encode()
                gathered, size = [], 0
            gathered.append(piece)
            size += len(piece)
        yield "".join([*gathered, end]).encode()

    def _envelope(self, action: str, header: str = "") -> tuple[str, str]:
        if self.envelope is None:
            return FINAL.envelope(self.soap)
        header = self.envelope.reply_headers(action) + header
        return self.envelope.generation.envelope(self.soap, header, self.envelope.addressing)

    def _action(self, operation: Operation) -> str:
        assert self.envelope
        beginnings = {"g": f"{ns.GUACS}/{{port_type}}/", "mex": f"{ns.MEX}/", **self.envelope.generation.actions}
        return f"{beginnings[operation.standard].format(port_type=operation.port_type)}{operation.local_name}Response"

    def _refusal(self, error: Exception) -> Refusal:
        operation = self.operation
        match error:
            case Refusal():
                return error
            case AccessDenied():
                return Refusal("g:AccessDeniedFault", str(error))
            case InvalidValue():
                ours = leaf("g:BadEvent", error.cause, index=error.index) if isinstance(error, InvalidEvent) else ""
                return Refusal(operation.invalid if operation else "g:InvalidRequestFault", str(error), ours=ours)
            case LimitExceeded():
                return Refusal(operation.excessive if operation else "g:LimitExceededFault", str(error))
            case NotFound():
                return Refusal("r:ResourceUnknownFault", str(error))
            case StaleCursor():
                return Refusal("g:StaleCursorFault", str(error))
            case ServiceUnavailable():
                return Refusal("r:ResourceUnavailableFault", str(error), code="Server")
        logger.error("a request failed", exc_info=error)
        return Refusal("r:ResourceUnavailableFault", "the service failed; its log has the cause", code="Server")

    def _asked(self) -> str:
        """The request's own words. Headers are left out, since credentials travel there, and so are events."""
        assert self.envelope
        selection = self.envelope.header("Selection")
        elements = chain(self.envelope.body.iter(), () if selection is None else selection.iter())
        texts = ((local_name(each), (each.text or "").strip()) for _, each in zip(range(_AUDITED_PARTS), elements))  # noqa: B905
        return "; ".join(f"{name}: {text}" for name, text in texts if text and name != "Cursor")
