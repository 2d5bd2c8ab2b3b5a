"""From sockets to threads. Sockets wait on the event loop, so a silent or slow client holds no thread."""

import asyncio
import logging
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from starlette.requests import Request

from guacs.access.callers.caller import Credentials
from guacs.operations.call import Call
from guacs.operations.context import Context
from guacs.protocol.errors import GuacsError, LimitExceeded, ServiceUnavailable

logger = logging.getLogger(__name__)

PATH = "/guacs"
CLIENT_CERTIFICATE = "client_certificate"  # in a connection's state
_SILENT_SECONDS = 30
_WAITING_READS = 64

Result = TypeVar("Result")


class TooManyRequests(ServiceUnavailable):
    """Of one caller, at once."""


class Intake:
    """Writes run where requests are parsed. Reads have threads of their own, and each caller only a few of them."""

    def __init__(self, context: Context) -> None:
        self.context = context
        self._parsers = ThreadPoolExecutor(8, "intake")
        self._readers = ThreadPoolExecutor(24, "reader")
        self._turns: defaultdict[str, asyncio.Semaphore] = defaultdict(
            lambda: asyncio.Semaphore(context.limits.reads_a_caller)
        )
        self._waiting: Counter[str] = Counter()

    def call(self, request: Request) -> Call:
        headers = {name: ", ".join(request.headers.getlist(name)) for name in request.headers}
        address = request.client.host if request.client else ""
        certificate = request.scope["state"].get(CLIENT_CERTIFICATE)
        return Call(self.context, Credentials(address, headers, certificate=certificate))

    async def body(self, request: Request) -> bytes:
        """Raises ClientDisconnect or TimeoutError where it does not arrive whole."""
        limit = self.context.limits.request_bytes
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

    async def at_once(self, step: Callable[..., Result], *arguments: Any) -> Result:
        return await asyncio.get_running_loop().run_in_executor(self._parsers, step, *arguments)

    async def read(self, call: Call, step: Callable[..., Result], *arguments: Any) -> Result:
        """The first step of a read, in one of its caller's turns."""
        if self._waiting[call.caller.name] >= _WAITING_READS:
            raise TooManyRequests(f"you have reached the limit of {_WAITING_READS} requests at once; try again")
        return await self._in_turn(call.caller.name, step, *arguments)

    async def stream(self, call: Call, chunks: Iterator[bytes], *, has_end: bool = True) -> AsyncIterator[bytes]:
        """A long reply, made as the client takes it. Unless its format `has_end`, an error is raised again."""
        try:
            while chunk := await self._in_turn(call.caller.name, next, chunks, b""):
                yield chunk
        except GuacsError as error:
            # The status has gone out. A document with no end is what tells the client.
            logger.warning("a reply was cut short: %s", error)
            if not has_end:
                raise
        finally:
            call.finish()

    async def _in_turn(self, caller: str, step: Callable[..., Result], *arguments: Any) -> Result:
        self._waiting[caller] += 1
        try:
            async with self._turns[caller]:
                return await asyncio.get_running_loop().run_in_executor(self._readers, step, *arguments)
        finally:
            self._waiting[caller] -= 1
