"""Who has logged in. Each person has a context of their own, which holds their token and none of the console's."""

import secrets
import time
from dataclasses import dataclass, replace
from threading import Lock

from starlette.requests import Request

from guacs.protocol.disclosure import ANONYMOUS, Disclosure, signed_on_user
from guacs.protocol.errors import AccessDenied, InvalidValue
from guacs.runtime.oidc import MAX_TOKEN
from mgmt_app.federation.sites import UNNAMED, Federation
from mgmt_app.web.access.cache_budget import CacheBudget, runs_kept_for
from mgmt_app.web.access.own_quotas import quotas_for
from mgmt_app.web.access.sign_on import OidcClient, SignOn, Tokens
from mgmt_app.web.user_context import UserContext

COOKIE = "guacs_session"
BY_SIGN_ON = "sso."  # begins the cookie, so that the issuer's session can be ended even after ours

_LIFETIME_SECONDS = 8 * 3600
_SESSIONS_PER_PERSON = 5
_ENDINGS_KEPT = 10_000
_EXPIRED = "your login has expired"


class NotLoggedIn(Exception):
    pass


@dataclass
class _Session:
    context: UserContext
    disclosure: Disclosure
    ends: float
    tokens: Tokens | None
    runs: int

    def empty_caches(self) -> None:
        """Its live events stay, since they are few and cannot be read again."""
        fresh = UserContext(self.context.federation, self.context.person)
        fresh.feeds, self.context = self.context.feeds, fresh


# Whether a cookie or a bearer token, and its text
_Key = tuple[str, str]


class Logins:
    def __init__(self, federation: Federation, oidc: OidcClient | None = None) -> None:
        self._federation = federation
        self.site = federation.home.name
        self.sign_on = oidc and SignOn(oidc, federation.home.client)
        self._sessions: dict[_Key, _Session] = {}
        self._endings: dict[_Key, str] = {}
        self._budget: CacheBudget[_Key] = CacheBudget()
        self._lock = Lock()

    def context_of(self, request: Request) -> UserContext:
        """The home site has the last word on each request, so a token that is withdrawn there is out at once."""
        self._end_stale()
        if bearer := bearer_of(request):
            return self._context_of_program(bearer)
        return self._checked(_key_of(request))

    def person_of(self, request: Request) -> str | None:
        """Without asking the site."""
        session = self._sessions.get(_key_of(request))
        return session.context.person if session else None

    def why_ended(self, request: Request) -> str | None:
        """For a browser that had logged in, and did not log out."""
        if COOKIE not in request.cookies or _key_of(request) in self._sessions:
            return None
        return self._endings.get(_key_of(request), _EXPIRED)

    def log_in(self, credential: str | Tokens, request: Request) -> str:
        """The new cookie."""
        cookie = (BY_SIGN_ON if isinstance(credential, Tokens) else "") + secrets.token_urlsafe(32)
        self._open(("cookie", cookie), credential)
        self._end(_key_of(request))
        return cookie

    def log_out(self, request: Request) -> Tokens | None:
        session = self._end(_key_of(request))
        return session.tokens if session else None

    def close(self) -> None:
        for key in list(self._sessions):
            self._end(key)

    def _context_of_program(self, token: str) -> UserContext:
        try:
            return self._checked(("bearer", token))
        except NotLoggedIn:
            try:
                return self._open(("bearer", token), token)
            except (AccessDenied, InvalidValue):
                raise NotLoggedIn from None

    def _checked(self, key: _Key) -> UserContext:
        if not (session := self._sessions.get(key)):
            raise NotLoggedIn
        try:
            # A withdrawn token may still be answered, as a stranger's. And what the old rights showed is cached.
            disclosure = session.context.federation.home.client.disclosure()
        except AccessDenied:
            disclosure = None
        if disclosure == session.disclosure:
            return self._used(key, session)
        site = session.context.federation.home.name
        if disclosure and disclosure.caller != ANONYMOUS:
            self._end(key, f"your rights at {site} have changed, which ended your login")
        else:
            self._end(key, _EXPIRED if session.tokens else f"{site} no longer takes your token")
        raise NotLoggedIn

    def _open(self, key: _Key, credential: str | Tokens) -> UserContext:
        tokens = credential if isinstance(credential, Tokens) else None
        federation = self._federation.as_person(tokens.access if tokens else _typed(str(credential)))
        disclosure = federation.home.client.disclosure()
        if disclosure.caller == ANONYMOUS:
            advice = "its guacs.toml must name this issuer" if tokens else "ask its administrator for a new one"
            raise AccessDenied(f"{self.site} does not know that token; {advice}")
        quotas = quotas_for(self._federation.settings, federation.home, disclosure)
        federation = Federation(replace(federation.settings, quotas=quotas), [federation.home])
        if self.site == UNNAMED and disclosure.site:
            federation = federation.home_named(disclosure.site)
        context = UserContext(federation, signed_on_user(disclosure.caller) or disclosure.caller)
        runs = runs_kept_for(federation.home, disclosure)
        with self._lock:
            new = _Session(context, disclosure, time.monotonic() + _LIFETIME_SECONDS, tokens, runs)
            in_use = self._sessions.setdefault(key, new)
            # A script that often renews its token must not log its owner's browser out.
            own = [
                other
                for other, session in self._sessions.items()
                if (other[0], session.disclosure.caller) == (key[0], disclosure.caller)
            ]
        for other in own[:-_SESSIONS_PER_PERSON]:
            self._end(other, f"this login has ended, because you have {_SESSIONS_PER_PERSON} newer ones")
        return self._used(key, in_use)

    def _used(self, key: _Key, session: _Session) -> UserContext:
        for other in self._budget.use(key, session.runs):
            if unused := self._sessions.get(other):
                unused.empty_caches()
        return session.context

    def _end_stale(self) -> None:
        for key, session in self._sessions.copy().items():
            if session.ends > time.monotonic():
                return  # they end in the order that they began
            self._end(key)

    def _end(self, key: _Key, why: str | None = None) -> _Session | None:
        with self._lock:
            session = self._sessions.pop(key, None)
            if session and why and key[0] == "cookie":
                self._endings[key] = why
                if len(self._endings) > _ENDINGS_KEPT:
                    del self._endings[next(iter(self._endings))]
        if session:
            self._budget.release(key)
            session.context.close()
        return session


def bearer_of(request: Request) -> str:
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    return token if scheme.lower() == "bearer" else ""


def _key_of(request: Request) -> _Key:
    return "cookie", request.cookies.get(COOKIE, "")


def _typed(token: str) -> str:
    token = token.strip()
    if len(token) > MAX_TOKEN or not (token.isascii() and token.isprintable()):
        raise InvalidValue("that is not a token; paste the one line that `guacs caller add` printed")
    return token
