"""The spyne application. Its protocol passes lxml elements through, for both SOAP versions and every namespace."""

import logging
from collections.abc import Iterator
from typing import Any

from guacs.protocol.errors import (
    InvalidValue,
    quoted,
    suggestion,
)
from guacs.protocol.wire import markup
from guacs.protocol.wire import namespaces as ns
from guacs.protocol.wire.markup import local_name, namespace_of
from guacs.protocol.wire.soap import DRAFT, FINAL
from guacs.service.soap import (
    accounting,
    description,
    lifetime,
    monitoring,
    notification,
    publishing,
    pull_points,
    resource_properties,
)
from guacs.service.soap.envelope import Envelope
from guacs.service.soap.exchange import Exchange
from guacs.service.soap.operation import Operation
from guacs.service.soap.spyne_support import (
    AnyXml,
    Application,
    Fault,
    MethodContext,
    ProtocolBase,
    ServerBase,
    Service,
    rpc,
)

_MODULES = (resource_properties, publishing, notification, lifetime, pull_points, accounting, monitoring, description)
OPERATIONS: list[Operation] = [operation for module in _MODULES for operation in module.OPERATIONS]


def _element_names(operation: Operation) -> set[str]:
    generations = (FINAL, DRAFT) if operation.in_drafts else (FINAL,)
    namespaces = ({"g": ns.GUACS, "mex": ns.MEX, **each.namespaces}[operation.standard] for each in generations)
    return {f"{{{namespace}}}{operation.local_name}" for namespace in namespaces}


_BY_ELEMENT = {name: operation for operation in OPERATIONS for name in _element_names(operation)}


def _operation_of(envelope: Envelope) -> Operation:
    if operation := _BY_ELEMENT.get(str(envelope.body.tag)):
        return operation
    name, known = local_name(envelope.body), {each.local_name: each for each in OPERATIONS}
    advice = f"write it as {max(_element_names(known[name]))}" if name in known else suggestion(name, known)
    raise InvalidValue(f"{quoted(name)} of {quoted(namespace_of(envelope.body))} is not an operation; {advice}")


class _Failure(Fault):  # type: ignore[misc]
    """Carries an error along spyne's fault path."""

    def __init__(self, error: Exception) -> None:
        super().__init__("Client", type(error).__name__)
        self.error = error


class _Elements(ProtocolBase):  # type: ignore[misc]
    def create_in_document(self, ctx: Any, in_string_encoding: str | None = None) -> None:
        exchange: Exchange = ctx.udc
        try:
            envelope = exchange.open(markup.parse(b"".join(ctx.in_string), in_string_encoding))
            exchange.choose(operation := _operation_of(envelope))
        except Exception as error:
            raise _Failure(error) from error
        ctx.in_body_doc, ctx.method_request_string = envelope.body, operation.local_name

    def decompose_incoming_envelope(self, ctx: Any, message: object) -> None:
        """Done while parsing, since a fault must know the request's SOAP version."""

    def deserialize(self, ctx: Any, message: object) -> None:
        ctx.in_object = [ctx.in_body_doc]

    def serialize(self, ctx: Any, message: object) -> None:
        exchange: Exchange = ctx.udc
        if ctx.out_error:
            ctx.out_document = exchange.refuse(getattr(ctx.out_error, "error", ctx.out_error))
        else:
            ctx.out_document = ctx.out_object[0]

    def create_out_string(self, ctx: Any, out_string_encoding: str | None = None) -> None:
        ctx.out_string = ctx.out_document


def _method(operation: Operation) -> Any:
    def method(ctx: Any, body: object) -> Iterator[bytes]:
        exchange: Exchange = ctx.udc
        try:
            return exchange.answer()
        except Exception as error:
            raise _Failure(error) from error

    method.__name__ = operation.local_name
    return rpc(AnyXml, _returns=AnyXml)(method)


class SoapServer(ServerBase):  # type: ignore[misc]
    """spyne's transport, in two steps, so that the HTTP server can queue a request once it knows the caller."""

    transport = "http://schemas.xmlsoap.org/soap/http"

    def __init__(self) -> None:
        service = type("Guacs", (Service,), {operation.local_name: _method(operation) for operation in OPERATIONS})
        super().__init__(Application([service], ns.GUACS, "Guacs", in_protocol=_Elements(), out_protocol=_Elements()))
        # The exchange logs each fault once, with its caller.
        logging.getLogger("spyne").setLevel(logging.CRITICAL)

    def accept(self, exchange: Exchange, body: bytes, charset: str | None) -> Any:
        context = MethodContext(self, MethodContext.SERVER)
        context.udc, context.in_string = exchange, [body]
        [context] = self.generate_contexts(context, charset)
        return context

    def answer(self, context: Any) -> Iterator[bytes]:
        if not context.in_error:
            self.get_in_object(context)
            self.get_out_object(context)
        self.get_out_string(context)
        chunks: Iterator[bytes] = context.out_string
        return chunks
