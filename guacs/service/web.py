"""Every address of the service."""

import logging

from prometheus_client import CONTENT_TYPE_LATEST
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from guacs.operations import status
from guacs.operations.context import Context
from guacs.protocol.errors import AccessDenied, GuacsError
from guacs.service import sign_on
from guacs.service.api.routes import ApiRoutes
from guacs.service.intake import Intake
from guacs.service.soap.routes import SoapRoutes

logger = logging.getLogger(__name__)


def application(context: Context) -> Starlette:
    intake = Intake(context)

    def health(_: Request) -> Response:
        try:
            status.check_health(context)
        except GuacsError as error:
            logger.warning("unhealthy: %s", error)
            return PlainTextResponse("the database cannot be used; the service's log has the cause\n", 503)
        return PlainTextResponse("ok\n")

    def metrics(request: Request) -> Response:
        call = intake.call(request)
        try:
            call.identify()
            return Response(status.metrics(call), media_type=CONTENT_TYPE_LATEST)
        except GuacsError as error:
            if call.caller.rejection:
                return PlainTextResponse(f"{error}\n", 401, sign_on.CHALLENGE)
            return PlainTextResponse(f"{error}\n", 403 if isinstance(error, AccessDenied) else 503)

    interfaces = [*SoapRoutes(intake).routes, *ApiRoutes(intake).routes]
    others = [sign_on.issuers_route(context), Route("/healthz", health), Route("/metrics", metrics)]
    return Starlette(routes=[*interfaces, *others], middleware=sign_on.middleware(context))
