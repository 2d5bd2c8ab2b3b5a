"""Who has logged in. Each person has a context of their own, which holds their token and none of the console's."""

import secrets
import time
from dataclasses import dataclass
from threading import Lock

from starlette.requests import Request
from starlette.responses import Response

from guacs.protocol.disclosure import ANONYMOUS, Disclosure
from guacs.protocol.errors import AccessDenied, InvalidValue
from mgmt_app.federation.sites import Federation
from mgmt_app.web.user_context import UserContext

_COOKIE = "guacs_session"
_LIFETIME_SECONDS = 8 * 3600
_SESSIONS_PER_PERSON = 5
_MAX_TOKEN = 512


class NotLoggedIn(Exception):
    pass


@dataclass(frozen=True)
class _Session:
    context: UserContext
    disclosure: Disclosure
    ends: float


class Logins:
    def __init__(self, federation: Federation) -> None:
        self._federation = federation
        self.site = federation.home.name
        self._sessions: dict[str, _Session] = {}
        self._lock = Lock()

    def context_of(self, request: Request) -> UserContext:
        """The home site has the last word on each request, so a token that is withdrawn there is out at once."""
        self._end_stale()
        if bearer := bearer_of(request):
            return self._context_of_program(bearer)
        return self._checked(request.cookies.get(_COOKIE, ""), "cookie")

    def log_in(self, token: str, request: Request, response: Response) -> None:
        key = secrets.token_urlsafe(32)
        self._open(f"cookie {key}", token)
        self._end(f"cookie {request.cookies.get(_COOKIE)}")
        # Behind a proxy, only the browser knows that the connection is https.
        secure = request.url.scheme == "https" or request.headers.get("origin", "").startswith("https:")
        response.set_cookie(_COOKIE, key, httponly=True, samesite="lax", secure=secure)

    def log_out(self, request: Request, response: Response) -> None:
        self._end(f"cookie {request.cookies.get(_COOKIE)}")
        response.delete_cookie(_COOKIE, httponly=True)

    def close(self) -> None:
        for key in list(self._sessions):
            self._end(key)

    def _context_of_program(self, token: str) -> UserContext:
        try:
            return self._checked(token, "bearer")
        except NotLoggedIn:
            try:
                return self._open(f"bearer {token}", token)
            except (AccessDenied, InvalidValue):
                raise NotLoggedIn from None

    def _checked(self, secret: str, kind: str) -> UserContext:
        key = f"{kind} {secret}"
        if not (session := self._sessions.get(key)):
            raise NotLoggedIn
        try:
            # A withdrawn token may still be answered, as a stranger's. And what the old rights showed is cached.
            is_unchanged = session.context.federation.home.client.disclosure() == session.disclosure
        except AccessDenied:
            is_unchanged = False
        if not is_unchanged:
            self._end(key)
            raise NotLoggedIn
        return session.context

    def _open(self, key: str, token: str) -> UserContext:
        token = token.strip()
        if len(token) > _MAX_TOKEN or not (token.isascii() and token.isprintable()):
            raise InvalidValue("that is not a token; paste the one line that `guacs caller add` printed")
        federation = self._federation.as_person(token)
        try:
            disclosure = federation.home.client.disclosure()
            if disclosure.caller == ANONYMOUS:
                raise AccessDenied(f"{self.site} does not know that token; ask its administrator for a new one")
            context = UserContext(federation, disclosure.caller)
        except BaseException:
            federation.close()
            raise
        with self._lock:
            ends = time.monotonic() + _LIFETIME_SECONDS
            desk_in_use = self._sessions.setdefault(key, _Session(context, disclosure, ends)).context
            own = [other for other, session in self._sessions.items() if session.context.person == context.person]
        if desk_in_use is not context:
            context.close()
        for other in own[:-_SESSIONS_PER_PERSON]:
            self._end(other)
        return desk_in_use

    def _end_stale(self) -> None:
        for key, session in self._sessions.copy().items():
            if session.ends < time.monotonic():
                self._end(key)

    def _end(self, key: str) -> None:
        with self._lock:
            session = self._sessions.pop(key, None)
        if session:
            session.context.close()


def bearer_of(request: Request) -> str:
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    return token if scheme.lower() == "bearer" else ""
