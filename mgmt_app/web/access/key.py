"""Keeps a console that has no login to the person who started it: loopback is open to every user of the machine."""

import os
import re
import secrets
from urllib.parse import parse_qsl, urlencode

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from guacs.protocol.errors import InvalidValue
from mgmt_app.web.access.login import bearer_of
from mgmt_app.web.rendering import render

_VARIABLE = "GUACS_CONSOLE_KEY"
_ADVICE = "this console is private; open the whole address that it printed when it started, with its ?key="


def access_key() -> str:
    key = os.environ.get(_VARIABLE, "").strip() or secrets.token_urlsafe(24)
    if not re.fullmatch(r"[A-Za-z0-9_-]{20,200}", key):
        raise InvalidValue(f"{_VARIABLE} must be 20 to 200 letters, digits, - or _; try `openssl rand -hex 16`")
    return key


class KeyCheck:
    """The key comes in the address, as a bearer token, or in the cookie that the address leaves."""

    def __init__(self, app: ASGIApp, key: str) -> None:
        self._app, self._key = app, key

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope)
        cookie = f"guacs_key_{scope['server'][1]}"  # a host's cookies are shared by all of its ports
        if self._is_key(request.query_params.get("key", "")):
            await self._welcome(request, cookie, receive, send)
        elif scope["path"].startswith("/_static/") or self._is_key(bearer_of(request), request.cookies.get(cookie, "")):
            await self._app(scope, receive, send)
        else:
            await _refusal(request)(scope, receive, send)

    def _is_key(self, *shown: str) -> bool:
        return any(secrets.compare_digest(each.encode(), self._key.encode()) for each in shown)

    async def _welcome(self, request: Request, cookie: str, receive: Receive, send: Send) -> None:
        """Pages never see the key, so no link carries it on, and a browser is led to the address without it."""
        secure = "; Secure" if request.url.scheme == "https" else ""

        async def with_cookie(message: Message) -> None:
            if message["type"] == "http.response.start":
                value = f"{cookie}={self._key}; HttpOnly; Path=/; SameSite=Lax{secure}"
                MutableHeaders(scope=message).append("Set-Cookie", value)
            await send(message)

        query = urlencode([pair for pair in parse_qsl(request.url.query, keep_blank_values=True) if pair[0] != "key"])
        is_browser = request.headers.get("sec-fetch-mode") == "navigate"
        app = RedirectResponse(request.url.replace(query=query), 303) if is_browser else self._app
        await app({**request.scope, "query_string": query.encode()}, receive, with_cookie)


def _refusal(request: Request) -> Response:
    wants_page = "text/html" in request.headers.get("accept", "")
    response = render("problem.html", 401, error=_ADVICE) if wants_page else JSONResponse({"error": _ADVICE}, 401)
    response.headers["WWW-Authenticate"] = "Bearer"
    return response
