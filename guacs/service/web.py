"""The service over HTTP. Sockets wait on the event loop, so a silent or slow client holds no thread."""

import asyncio
import logging
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from email.message import Message
from typing import Any, TypeVar

from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.applications import Starlette
from starlette.requests import ClientDisconnect, Request
from starlette.responses import PlainTextResponse, Response, StreamingResponse
from starlette.routing import Route

from guacs.access.identity import Credentials
from guacs.delivery.messages import PULL_POINTS, SUBSCRIPTIONS
from guacs.protocol.errors import AccessDenied, GuacsError, LimitExceeded, ServiceUnavailable
from guacs.protocol.properties import METRICS
from guacs.protocol.soap import SOAP_1_1, SOAP_1_2
from guacs.protocol.view import Action
from guacs.service.application import SoapServer
from guacs.service.description import wsdl
from guacs.service.exchange import Exchange
from guacs.service.runtime import Runtime
from guacs.store.health import WriteProbe

logger = logging.getLogger(__name__)

PATH = "/guacs"
CLIENT_CERTIFICATE = "client_certificate"  # in a connection's state
_SILENT_SECONDS = 30
_WAITING_READS = 64

Result = TypeVar("Result")


class Web:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._soap = SoapServer()
        self._write_probe = WriteProbe(runtime.database)
        # Writes run where requests are parsed. Reads have threads of their own, and each caller only a few of them.
        self._intake = ThreadPoolExecutor(8, "intake")
        self._readers = ThreadPoolExecutor(24, "reader")
        self._turns: defaultdict[str, asyncio.Semaphore] = defaultdict(
            lambda: asyncio.Semaphore(runtime.limits.reads_a_caller)
        )
        self._waiting: Counter[str] = Counter()
        self.application = Starlette(
            routes=[
                Route(PATH, self._post, methods=["POST"]),
                Route(f"{PATH}/", self._post, methods=["POST"]),
                *(
                    Route(f"{PATH}/{kind}/{{key}}", self._post, methods=["POST"])
                    for kind in (SUBSCRIPTIONS, PULL_POINTS)
                ),
                Route(PATH, self._describe),
                Route("/healthz", self._health),
                Route("/metrics", self._metrics),
            ]
        )

    async def _post(self, request: Request) -> Response:
        media = Message()
        media["content-type"] = request.headers.get("content-type", "")
        guess = SOAP_1_2 if media.get_content_type() == SOAP_1_2.media_type else SOAP_1_1
        key = request.path_params.get("key")
        exchange = Exchange(self._runtime, _credentials(request), self._address(request), key, guess)
        try:
            body = await self._body(request)
            context, chunks = await _run(self._intake, self._accept, exchange, body, media.get_content_charset())
            if chunks is None:
                chunks = await self._read(exchange, self._soap.answer, context)
        except (ClientDisconnect, TimeoutError):
            return PlainTextResponse("The request did not arrive whole.\n", 408, {"Connection": "close"})
        except GuacsError as error:
            chunks = exchange.refuse(error)
        content_type = exchange.soap.content_type()
        if not exchange.is_whole:
            return StreamingResponse(self._stream(exchange, chunks), media_type=content_type)
        if exchange.status == 200:
            exchange.finish()
        return Response(next(chunks), exchange.status, media_type=content_type)

    async def _body(self, request: Request) -> bytes:
        limit = self._runtime.limits.request_bytes
        too_large = LimitExceeded(f"the request is larger than the limit of {limit:,} bytes; send several smaller ones")
        if int(request.headers.get("content-length", 0)) > limit:
            raise too_large
        body = bytearray()
        async with asyncio.timeout(_SILENT_SECONDS) as silence:
            async for chunk in request.stream():
                body += chunk
                if len(body) > limit:
                    raise too_large
                silence.reschedule(asyncio.get_running_loop().time() + _SILENT_SECONDS)
        return bytes(body)

    def _accept(self, exchange: Exchange, body: bytes, charset: str | None) -> tuple[Any, Iterator[bytes] | None]:
        context = self._soap.accept(exchange, body, charset)
        is_read = exchange.operation and not exchange.operation.writes
        return context, None if is_read else self._soap.answer(context)

    async def _read(self, exchange: Exchange, step: Callable[..., Result], *arguments: Any) -> Result:
        assert exchange.request
        caller = exchange.request.caller.name
        if exchange.is_whole and self._waiting[caller] >= _WAITING_READS:
            raise ServiceUnavailable(f"you have reached the limit of {_WAITING_READS} requests at once; try again")
        self._waiting[caller] += 1
        try:
            async with self._turns[caller]:
                return await _run(self._readers, step, *arguments)
        finally:
            self._waiting[caller] -= 1

    async def _stream(self, exchange: Exchange, chunks: Iterator[bytes]) -> AsyncIterator[bytes]:
        try:
            while chunk := await self._read(exchange, next, chunks, b""):
                yield chunk
        except GuacsError as error:
            # The status has gone out. An envelope with no end is what tells the client.
            logger.warning("a reply was cut short: %s", error)
        finally:
            exchange.finish()

    def _describe(self, request: Request) -> Response:
        if "wsdl" in map(str.lower, request.query_params):
            return Response(wsdl(self._address(request)), media_type=SOAP_1_1.content_type())
        return PlainTextResponse("This is a GUACS service. It takes SOAP by POST; add ?wsdl for its description.\n")

    def _health(self, _: Request) -> Response:
        try:
            self._write_probe.check()
        except GuacsError as error:
            logger.warning("unhealthy: %s", error)
            return PlainTextResponse("the database cannot be used; the service's log has the cause\n", 503)
        return PlainTextResponse("ok\n")

    def _metrics(self, request: Request) -> Response:
        gate = self._runtime.gate
        try:
            gate.require(gate.identify(_credentials(request)), Action.READ, METRICS)
            return Response(generate_latest(self._runtime.metrics.registry), media_type=CONTENT_TYPE_LATEST)
        except GuacsError as error:
            return PlainTextResponse(f"{error}\n", 403 if isinstance(error, AccessDenied) else 503)

    def _address(self, request: Request) -> str:
        return self._runtime.site.public_url or f"{request.url.scheme}://{request.url.netloc}{PATH}"


def _credentials(request: Request) -> Credentials:
    headers = {name: ", ".join(request.headers.getlist(name)) for name in request.headers}
    certificate = request.scope["state"].get(CLIENT_CERTIFICATE)
    address = request.client.host if request.client else ""
    return Credentials(address=address, headers=headers, username=None, password=None, certificate=certificate)


async def _run(threads: ThreadPoolExecutor, function: Callable[..., Result], *arguments: Any) -> Result:
    return await asyncio.get_running_loop().run_in_executor(threads, function, *arguments)
