"""What every request must pass, and the headers that every response carries."""

import ipaddress
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

# Plotly adds an empty style element, and fills it through the DOM.
_EMPTY_STYLE = "'sha256-47DEQpj8HBSa+/TImW+5JCeuQeRkm5NMpJWZG3hSuFU='"
_HEADERS = {
    "Content-Security-Policy": f"default-src 'none'; script-src 'self'; style-src 'self' {_EMPTY_STYLE}; "
    "img-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class Guard:
    """With `own_host`, only that name and loopback's are served.

    Where no login is needed, any web page could otherwise read the console by pointing its own name at 127.0.0.1.
    """

    def __init__(self, app: ASGIApp, own_host: str | None) -> None:
        self._app, self._own_host = app, own_host

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        refusal = self._refusal(scope["method"], Headers(scope=scope))
        await (PlainTextResponse(refusal, 403) if refusal else self._app)(scope, receive, with_headers)

    def _refusal(self, method: str, headers: Headers) -> str | None:
        if self._own_host and not self._is_local(headers.get("host", "")):
            return "This console answers only to a loopback name. Behind a proxy, start it with --login.\n"
        if method == "POST" and not _is_from_own_page(headers):
            return "This form was sent from another site's page.\n"
        return None

    def _is_local(self, host: str) -> bool:
        try:
            name = urlsplit(f"//{host}").hostname or ""
            return name in ("localhost", self._own_host) or ipaddress.ip_address(name).is_loopback
        except ValueError:
            return False


def _is_from_own_page(headers: Headers) -> bool:
    if relation := headers.get("sec-fetch-site"):
        return relation in ("same-origin", "none")
    return "origin" not in headers or headers["origin"].partition("://")[2] == headers.get("host")
