"""The pages and cookies of logging in and out."""

from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Callable
from functools import partial

import msgspec
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

from guacs.protocol.errors import AccessDenied, GuacsError, InvalidValue, quoted
from mgmt_app.web.access.login import BY_SIGN_ON, COOKIE, Logins
from mgmt_app.web.access.sign_on import Attempt, SignOn, Tokens
from mgmt_app.web.rendering import render
from mgmt_app.web.routes import ROUTES

_CALLBACK = "/login/callback"
_ATTEMPT = "guacs_attempt_"  # and its state, so that several tabs can log in at once
_ATTEMPT_SECONDS, _ATTEMPTS_KEPT = 1800, 3
_LOGGED_OUT = "guacs_logged_out"
_MAX_FORM = 16_384
_MAX_TARGET = 1000  # it has to fit in a cookie


class LoginRoutes:
    def __init__(self, logins: Logins, status_of: Callable[[GuacsError], int]) -> None:
        self._logins, self._status_of = logins, status_of
        self.routes = [
            Route("/login", self._log_in, methods=["GET", "POST"]),
            Route("/logout", self._log_out, methods=["POST"]),
        ]
        if sign_on := logins.sign_on:
            self.routes += [
                Route("/login/sso", partial(self._leave, sign_on)),
                Route(_CALLBACK, partial(self._come_back, sign_on)),
            ]

    async def _log_in(self, request: Request) -> Response:
        target = _own_page(request.query_params.get("next", ""))
        if request.method != "POST":
            if _LOGGED_OUT in request.cookies:
                response = self._form(target, notice="you have logged out")
                response.delete_cookie(_LOGGED_OUT, "/login")
                return response
            return self._form(target, notice=self._logins.why_ended(request))
        length = request.headers.get("content-length", "")
        if not length.isdecimal() or int(length) > _MAX_FORM:
            return self._form(target, 413, "that is too long to be a token")
        token = str((await request.form(max_files=0)).get("token", ""))
        try:
            return await run_in_threadpool(self._admit, token, request, target)
        except GuacsError as error:
            return self._form(target, self._status_of(error), str(error))

    def _leave(self, sign_on: SignOn, request: Request) -> Response:
        target = _own_page(request.query_params.get("next", ""))
        kept = target if len(target.encode()) <= _MAX_TARGET else target.partition("?")[0]
        attempt = Attempt(_origin(request) + _CALLBACK, kept)
        try:
            response = RedirectResponse(sign_on.login_address(attempt), 303)
        except GuacsError as error:
            return self._form(target, self._status_of(error), f"single sign-on does not work now: {error}")
        for name in [name for name in request.cookies if name.startswith(_ATTEMPT)][:-_ATTEMPTS_KEPT]:
            response.delete_cookie(name, "/login")
        packed = urlsafe_b64encode(msgspec.json.encode(attempt)).decode().rstrip("=")
        _set_cookie(request, response, _ATTEMPT + attempt.state, packed, "/login", _ATTEMPT_SECONDS)
        return response

    def _come_back(self, sign_on: SignOn, request: Request) -> Response:
        given = request.query_params
        try:
            packed = request.cookies[_ATTEMPT + given["state"]]
            attempt = msgspec.json.decode(urlsafe_b64decode(packed + "=="), type=Attempt)
        except (KeyError, ValueError, msgspec.DecodeError):
            return self._form("/", 400, "this login took too long, or began in another browser; log in again")
        target = _own_page(attempt.target)
        try:
            if given.get("iss") not in (None, sign_on.issuer.url):
                raise InvalidValue(f"the answer is not from {sign_on.issuer.url}")
            if "code" not in given:
                cause = given.get("error_description") or given.get("error", "")
                raise AccessDenied(f"{sign_on.issuer.url} did not log you in: {quoted(cause)}")
            response = self._admit(sign_on.redeem(attempt, given["code"]), request, target)
        except GuacsError as error:
            response = self._form(target, self._status_of(error), str(error))
        response.delete_cookie(_ATTEMPT + given["state"], "/login")
        return response

    def _admit(self, credential: str | Tokens, request: Request, target: str) -> Response:
        response = RedirectResponse(target, 303)
        _set_cookie(request, response, COOKIE, self._logins.log_in(credential, request))
        return response

    def _log_out(self, request: Request) -> Response:
        tokens, sign_on = self._logins.log_out(request), self._logins.sign_on
        response: Response = RedirectResponse("/login", 303)
        if sign_on and request.cookies.get(COOKIE, "").startswith(BY_SIGN_ON):
            response = self._log_out_at_issuer(sign_on, tokens, request)
        response.delete_cookie(COOKIE, httponly=True)
        _set_cookie(request, response, _LOGGED_OUT, "1", "/login", 60)
        return response

    def _log_out_at_issuer(self, sign_on: SignOn, tokens: Tokens | None, request: Request) -> Response:
        try:
            if onward := sign_on.logout_address(tokens, f"{_origin(request)}/login"):
                # A page, since our forms may lead only to ourselves, even by a redirect.
                return render("logout.html", 200, onward=onward)
            cause = f"{sign_on.issuer.url} offers no logout"
        except GuacsError as error:
            cause = str(error)
        warning = f"your single sign-on may go on until you close the browser: {cause}"
        return self._form("/", error=warning, notice="you have logged out of the console")

    def _form(self, target: str, status: int = 200, error: str | None = None, notice: str | None = None) -> Response:
        shown = {"site": self._logins.site, "has_sign_on": bool(self._logins.sign_on)}
        return render("login.html", status, **shown, target=target, error=error, notice=notice)


def _own_page(target: str) -> str:
    """Where to go after logging in, which can only be one of our own pages."""
    return target if any(page.is_whole and page.path == target.partition("?")[0] for page in ROUTES) else "/"


def _origin(request: Request) -> str:
    """As the browser sees it. A false header harms only its sender, since an issuer has a list of our addresses."""
    told = (request.headers.get("x-forwarded-proto", ""), request.headers.get("origin", ""))
    is_secure = any(each.startswith("https") for each in (request.url.scheme, *told))
    return f"{'https' if is_secure else 'http'}://{request.url.netloc}"


def _set_cookie(
    request: Request, response: Response, name: str, value: str, path: str = "/", seconds: int | None = None
) -> None:
    is_secure = _origin(request).startswith("https")
    response.set_cookie(name, value, seconds, path=path, httponly=True, samesite="lax", secure=is_secure)
