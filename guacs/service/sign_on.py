"""Single sign-on at the door: naming the issuers, and waiting for their keys."""

import asyncio

from starlette.datastructures import Headers
from starlette.middleware import Middleware
from starlette.responses import JSONResponse
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from guacs.access.callers.tokens import bearer_in
from guacs.operations.context import Context
from guacs.service.intake import PATH

CHALLENGE = {"WWW-Authenticate": 'Bearer realm="guacs", error="invalid_token"'}
_WAIT_SECONDS = 5


def issuers_route(context: Context) -> Route:
    """Open to anyone, since a client must know where to log in before it has a token."""
    return Route(f"{PATH}/issuers", lambda _: JSONResponse({"issuers": context.gate.issuers}))


def middleware(context: Context) -> list[Middleware]:
    return [Middleware(_AwaitKeys, context)] if context.gate.issuers else []


class _AwaitKeys:
    """On the event loop, so that a silent issuer holds no thread that other callers need."""

    def __init__(self, app: ASGIApp, context: Context) -> None:
        self._app, self._gate = app, context.gate

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        token = bearer_in(Headers(raw=scope.get("headers", [])).get("authorization", ""))
        if token and (fetch := self._gate.renewal_of_keys(token)):
            await asyncio.wait([asyncio.wrap_future(fetch)], timeout=_WAIT_SECONDS)
        await self._app(scope, receive, send)
