"""SOAP over HTTP."""

from collections.abc import Iterator
from email.message import Message
from typing import Any

from starlette.requests import ClientDisconnect, Request
from starlette.responses import PlainTextResponse, Response, StreamingResponse
from starlette.routing import Route

from guacs.protocol.errors import GuacsError
from guacs.protocol.subscriptions import PULL_POINTS, SUBSCRIPTIONS
from guacs.protocol.wire.soap import SOAP_1_1, SOAP_1_2
from guacs.service.intake import PATH, Intake
from guacs.service.sign_on import CHALLENGE
from guacs.service.soap.application import SoapServer
from guacs.service.soap.description import wsdl
from guacs.service.soap.exchange import Exchange


class SoapRoutes:
    def __init__(self, intake: Intake) -> None:
        self._intake, self._soap = intake, SoapServer()
        below = ("", "/", f"/{SUBSCRIPTIONS}/{{key}}", f"/{PULL_POINTS}/{{key}}")
        self.routes = [
            *(Route(PATH + each, self._post, methods=["POST"]) for each in below),
            Route(PATH, self._describe),
        ]

    async def _post(self, request: Request) -> Response:
        intake, media = self._intake, Message()
        media["content-type"] = request.headers.get("content-type", "")
        guess = SOAP_1_2 if media.get_content_type() == SOAP_1_2.media_type else SOAP_1_1
        call = intake.call(request)
        exchange = Exchange(call, self._address(request), request.path_params.get("key"), guess)
        try:
            body = await intake.body(request)
            context, chunks = await intake.at_once(self._accept, exchange, body, media.get_content_charset())
            if chunks is None:
                chunks = await intake.read(call, self._soap.answer, context)
        except (ClientDisconnect, TimeoutError):
            return PlainTextResponse("The request did not arrive whole.\n", 408, {"Connection": "close"})
        except GuacsError as error:
            chunks = exchange.refuse(error)
        content_type = exchange.soap.content_type()
        if not exchange.is_whole:
            return StreamingResponse(intake.stream(call, chunks), media_type=content_type)
        if exchange.status == 200:
            call.finish()
        if call.caller.rejection:
            return Response(next(chunks), 401, CHALLENGE, content_type)
        return Response(next(chunks), exchange.status, media_type=content_type)

    def _accept(self, exchange: Exchange, body: bytes, charset: str | None) -> tuple[Any, Iterator[bytes] | None]:
        context = self._soap.accept(exchange, body, charset)
        is_read = exchange.operation and not exchange.operation.writes
        return context, None if is_read else self._soap.answer(context)

    def _describe(self, request: Request) -> Response:
        if "wsdl" in map(str.lower, request.query_params):
            return Response(wsdl(self._address(request)), media_type=SOAP_1_1.content_type())
        return PlainTextResponse("This is a GUACS service. It takes SOAP by POST; add ?wsdl for its description.\n")

    def _address(self, request: Request) -> str:
        return self._intake.context.site.public_url or f"{request.url.scheme}://{request.url.netloc}{PATH}"
