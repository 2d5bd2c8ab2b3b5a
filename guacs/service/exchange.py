"""One request and its reply: who asks, what leaves, and the record of both."""

import logging
import time
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import chain

from guacs.access.identity import Credentials
from guacs.access.tokens import without_tokens
from guacs.protocol import namespaces as ns
from guacs.protocol.errors import AccessDenied, InvalidEvent, InvalidValue, LimitExceeded, ServiceUnavailable, counted
from guacs.protocol.markup import Element, leaf, local_name
from guacs.protocol.soap import FINAL, Soap
from guacs.service.envelope import Envelope
from guacs.service.faults import Refusal
from guacs.service.operation import Operation, Request
from guacs.service.runtime import Runtime

logger = logging.getLogger(__name__)

_CHUNK_CHARACTERS = 1 << 17
_AUDITED_PARTS = 40


@dataclass
class Exchange:
    """`soap` starts as a guess from the media type, for a request whose envelope cannot be read."""

    runtime: Runtime
    credentials: Credentials
    address: str
    addressed: str | None
    soap: Soap
    envelope: Envelope | None = None
    request: Request | None = None
    operation: Operation | None = None
    status: int = 200
    is_whole: bool = True  # the reply is one chunk
    _began: float = field(default_factory=time.perf_counter)

    def open(self, root: Element) -> Envelope:
        self.envelope = envelope = Envelope.read(root, self.addressed)
        self.soap = envelope.soap
        username, password = envelope.username_token()
        caller = self.runtime.gate.identify(replace(self.credentials, username=username, password=password))
        self.request = Request(self.runtime, envelope, caller, self.address)
        envelope.check_headers()
        return envelope

    def answer(self) -> Iterator[bytes]:
        """The reply. Its first chunk is made here, while an error can still become a fault."""
        assert self.request and self.operation
        reply = self.operation.run(self.request)
        start, end = self._envelope(self._action(self.operation), reply.header)
        chunks = self._chunks(chain([start], [reply.body] if isinstance(reply.body, str) else reply.body), end)
        first = next(chunks)
        self.runtime.metrics.latency.labels(self.operation.local_name).observe(time.perf_counter() - self._began)
        return chain([first], chunks)

    def refuse(self, error: Exception) -> Iterator[bytes]:
        refusal = self._refusal(error)
        self.status, self.is_whole = refusal.http_status(self.soap), True
        self.runtime.metrics.refusals.labels(refusal.name.partition(":")[2]).inc()
        self.finish(str(refusal))
        generation = self.envelope.generation if self.envelope else FINAL
        start, end = self._envelope(refusal.action)
        fault = refusal.xml(self.soap, generation, self.operation.standard if self.operation else "rp")
        return iter([f"{start}{fault}{end}".encode()])

    def finish(self, refusal: str | None = None) -> None:
        """Log and audit what happened. A reply that was cut short counts what had left."""
        request, name = self.request, self.operation.local_name if self.operation else "request"
        is_routine = not refusal and self.operation and self.operation.routine and not (request and request.records)
        outcome = (
            f"refused: {without_tokens(refusal)}" if refusal else counted(request.records if request else 0, "record")
        )
        logger.log(
            logging.DEBUG if is_routine else logging.INFO,
            "%s from %s: %s, %.0f ms, %s",
            request.caller.name if request else "unknown",
            self.credentials.address,
            name,
            (time.perf_counter() - self._began) * 1000,
            outcome,
        )
        if request and not is_routine:
            records, fields = (0, ()) if refusal else (request.records, request.fields)
            audit = self.runtime.gate.audit
            audit.record(request.caller, name, self._asked(request), refusal=refusal, records=records, fields=fields)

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
            case ServiceUnavailable():
                return Refusal("r:ResourceUnavailableFault", str(error), code="Server")
        logger.error("a request failed", exc_info=error)
        return Refusal("r:ResourceUnavailableFault", "the service failed; its log has the cause", code="Server")

    def _asked(self, request: Request) -> str:
        """The request's own words. Headers are left out, since credentials travel there, and so are events."""
        if self.operation is None or (self.operation.writes and self.operation.routine):
            return ""
        selection = request.envelope.header("Selection")
        elements = chain(request.body.iter(), () if selection is None else selection.iter())
        texts = ((local_name(each), (each.text or "").strip()) for _, each in zip(range(_AUDITED_PARTS), elements))  # noqa: B905
        return "; ".join(f"{name}: {text}" for name, text in texts if text and name != "Cursor")
