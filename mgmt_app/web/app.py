"""The console's routes: from a request to a context, a page and its template."""

from collections.abc import Callable
from typing import Any
from urllib.parse import urlencode

from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import FileResponse, JSONResponse, RedirectResponse, Response
from starlette.routing import BaseRoute, Mount, Route
from starlette.staticfiles import StaticFiles

from guacs.protocol.errors import AccessDenied, GuacsError, ServiceUnavailable
from mgmt_app.federation.answers import Cause
from mgmt_app.web import plotly_script
from mgmt_app.web.access.guard import Guard
from mgmt_app.web.access.key import KeyCheck
from mgmt_app.web.access.login import Logins, NotLoggedIn
from mgmt_app.web.access.login_routes import LoginRoutes
from mgmt_app.web.page_request import NoAnswer, NotFound, PageRequest
from mgmt_app.web.rendering import STATIC, render
from mgmt_app.web.routes import ROUTES, Page
from mgmt_app.web.user_context import OwnContexts, UserContext

_STATUS_OF_ERROR = {NotFound: 404, AccessDenied: 403, ServiceUnavailable: 503}


def application(contexts: OwnContexts | Logins, host: str, key: str) -> Starlette:
    """`key` opens a console that has no login."""
    routes: list[BaseRoute] = [Route(page.path, _endpoint(contexts, page)) for page in ROUTES]
    routes += [Route("/_static/plotly.min.js", _plotly), Mount("/_static", _Static(directory=STATIC))]
    if isinstance(contexts, Logins):
        routes += LoginRoutes(contexts, _status).routes
    routes.append(Route("/{path:path}", _no_such_page))
    if isinstance(contexts, Logins):
        return Starlette(routes=routes, middleware=[Middleware(Guard, own_host=None)])
    return Starlette(routes=routes, middleware=[Middleware(Guard, own_host=host.lower()), Middleware(KeyCheck, key)])


def _endpoint(contexts: OwnContexts | Logins, page: Page) -> Callable[[Request], Response]:
    def endpoint(request: Request) -> Response:
        try:
            context = (
                contexts.context_of(request)
                if isinstance(contexts, Logins)
                else contexts.named(request.query_params.get("view"))
            )
        except NotLoggedIn:
            if page.is_whole:
                target = f"{request.url.path}?{request.url.query}".rstrip("?")
                return RedirectResponse(f"/login?{urlencode({'next': target})}", 303)
            advice = "log in, or send your token as Authorization: Bearer TOKEN"
            return JSONResponse({"error": advice}, 401, {"WWW-Authenticate": "Bearer"})
        except GuacsError as error:
            if page.is_whole:
                person = contexts.person_of(request) if isinstance(contexts, Logins) else None
                return render("problem.html", _status(error), error=str(error), person=person)
            return JSONResponse({"error": str(error)}, _status(error))
        views = contexts.views if isinstance(contexts, OwnContexts) else {}
        return _answer(page, PageRequest(context, page.path, request.query_params.multi_items()), views)

    return endpoint


def _answer(page: Page, asked: PageRequest, views: dict[str, UserContext]) -> Response:
    shown: dict[str, Any] | Response
    status = 200
    try:
        asked.check(list(asked.given) if page.parameters is None else page.parameters)
        shown = page.answer(asked)
    except GuacsError as error:
        status, message = _status(error), str(error)
        if isinstance(error, NoAnswer):
            causes = {gap.cause for gap in asked.gaps}
            status = 400 if Cause.FAILED in causes else 503 if Cause.DOWN in causes else 403
        if not page.template:
            return JSONResponse({"error": " ".join([message, *(gap.message for gap in asked.gaps)])}, status)
        shown = {"error": message}
    if isinstance(shown, Response):
        return shown
    return render(page.template, status, **{"error": None, **shown}, request=asked, page=page, views=views)


def _status(error: GuacsError) -> int:
    return next((status for kind, status in _STATUS_OF_ERROR.items() if isinstance(error, kind)), 400)


def _no_such_page(_: Request) -> Response:
    return render("problem.html", 404, error="there is no page at this address")


def _plotly(_: Request) -> Response:
    return FileResponse(plotly_script.path(), headers={"Cache-Control": "max-age=86400"})


class _Static(StaticFiles):
    def file_response(self, *arguments: Any, **options: Any) -> Response:
        response = super().file_response(*arguments, **options)
        response.headers["Cache-Control"] = "no-cache"
        return response
