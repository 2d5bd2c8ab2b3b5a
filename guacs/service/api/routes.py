"""HTTP and JSON."""

from functools import partial

import msgspec
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Mount, Route, Router
from starlette.types import Receive, Scope, Send

from guacs.operations.call import Call
from guacs.protocol.errors import quoted, suggestion
from guacs.protocol.wire.http_api import PREFIX
from guacs.service.api import bank, disclosure, endpoint, events, jobs, openapi, usage
from guacs.service.api.downloads import Download, chunks_of
from guacs.service.api.endpoint import JSON, Endpoint
from guacs.service.api.parameters import texts_of
from guacs.service.api.problems import problem, refusal
from guacs.service.intake import Intake

ENDPOINTS = [each for module in (jobs, usage, bank, disclosure, events) for each in module.ENDPOINTS]
_DESCRIPTION = "/openapi.json"
_HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}


class ApiRoutes:
    def __init__(self, intake: Intake) -> None:
        self._intake = intake
        self._description = msgspec.json.encode(openapi.description(ENDPOINTS))
        self._methods = {each.path: each.method for each in ENDPOINTS} | {_DESCRIPTION: "GET"}
        routes = [Route(each.path, partial(self._serve, each), methods=[each.method]) for each in ENDPOINTS]
        routes.append(Route(_DESCRIPTION, self._describe))
        self._known = list(routes)
        # It matches all that the others do not, wrong methods included.
        self.routes = [Mount(PREFIX, Router([*routes, Mount("", self._refuse)]))]

    async def _serve(self, route: Endpoint, request: Request) -> Response:
        intake = self._intake
        call = intake.call(request)
        call.operation, call.routine = route.operation, bool(route.takes)
        try:
            given = await intake.at_once(self._accept, route, call, request)
            if route.takes:
                asked = endpoint.Request(call, given, await intake.body(request))
                return await intake.at_once(self._answer, route, asked, request)
            return await intake.read(call, self._answer, route, endpoint.Request(call, given), request)
        except (ClientDisconnect, TimeoutError):
            return problem(408, "the request did not arrive whole", {"Connection": "close"})
        except Exception as error:
            return refusal(call, error)

    def _accept(self, route: Endpoint, call: Call, request: Request) -> dict[str, object]:
        """The parameters' values, if the caller may use the route at all."""
        call.identify()
        call.asked = route.path
        try:
            texts = texts_of(request.scope["query_string"], [p for p in route.parameters if not route.is_in_path(p)])
            texts |= {each: [request.path_params[each.name]] for each in route.parameters if route.is_in_path(each)}
            words = (f"{each.name}: {text}" for each in texts if each.name != "cursor" for text in texts[each])
            call.asked = "; ".join([route.path, *words])
            return {each.name: each.read(texts[each]) for each in texts}
        finally:
            call.refuse_unrecognised()
            route.admit(call)

    def _answer(self, route: Endpoint, asked: endpoint.Request, request: Request) -> Response:
        reply, call = route.run(asked), asked.call
        headers = {**_HEADERS, **reply.headers}
        if isinstance(reply.body, bytes):
            call.answering()
            call.finish()
            return Response(reply.body, headers=headers, media_type=route.media_type)
        chunks, length = chunks_of(reply.body, can_chunk=request.scope["http_version"] != "1.0")
        call.answering()
        headers["Content-Disposition"] = f'attachment; filename="{route.path[1:]}"'
        if length is not None:
            headers["Content-Length"] = str(length)
        return Download(self._intake.stream(call, chunks, has_end=False), headers=headers, media_type=route.media_type)

    async def _describe(self, _: Request) -> Response:
        return Response(self._description, media_type=JSON)

    async def _refuse(self, scope: Scope, receive: Receive, send: Send) -> None:
        path = scope["path"].removeprefix(PREFIX)
        if known := next((each.path for each in self._known if each.path_regex.match(path)), None):
            method = self._methods[known]
            reply = problem(405, f"{known} takes {method}", {"Allow": "GET, HEAD" if method == "GET" else method})
        else:
            reply = problem(404, f"{quoted(path)} is not a route; {suggestion(path, self._methods)}")
        await reply(scope, receive, send)
