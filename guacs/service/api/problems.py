"""Errors as problem details (RFC 9457)."""

import logging
from collections.abc import Mapping
from http import HTTPStatus

import msgspec
from starlette.responses import Response

from guacs.operations.call import Call
from guacs.operations.errors import NotFound, StaleCursor
from guacs.protocol.errors import AccessDenied, InvalidEvent, InvalidValue, LimitExceeded, ServiceUnavailable
from guacs.protocol.wire.http_api import PROBLEM
from guacs.service.intake import TooManyRequests

logger = logging.getLogger(__name__)

MEANINGS = {
    400: "A bad or unknown parameter, or a bad event",
    401: "No valid credential",
    403: "Refused by policy",
    404: "No such thing",
    413: "The request, or its answer, is past a limit",
    429: "You have too many requests waiting",
    503: "The service cannot answer now",
}
_RETRY = {"Retry-After": "5"}


def problem(status: int, detail: str, headers: Mapping[str, str] | None = None, **extensions: object) -> Response:
    members = {"type": "about:blank", "title": HTTPStatus(status).phrase, "status": status, "detail": detail}
    return Response(msgspec.json.encode(members | extensions) + b"\n", status, headers, PROBLEM)


def refusal(call: Call, error: Exception) -> Response:
    """It is counted under the name of its fault in SOAP."""
    detail = str(error).replace("g:Disclosure", "/api/v1/disclosure")
    match error:
        case AccessDenied() if not call.is_known:
            shown = ', error="invalid_token"' if call.caller.unrecognised else ""
            kind, reply = "AccessDenied", problem(401, detail, {"WWW-Authenticate": f'Bearer realm="guacs"{shown}'})
        case AccessDenied():
            kind, reply = "AccessDenied", problem(403, detail)
        case InvalidEvent():
            kind, reply = "InvalidModification", problem(400, detail, index=error.index)
        case InvalidValue():
            kind, reply = "InvalidRequest", problem(400, detail)
        case StaleCursor():
            kind, reply = "StaleCursor", problem(400, detail, stale_cursor=True)
        case NotFound():
            kind, reply = "ResourceUnknown", problem(404, detail)
        case LimitExceeded():
            kind, reply = "LimitExceeded", problem(413, detail)
        case ServiceUnavailable():
            status = 429 if isinstance(error, TooManyRequests) else 503
            kind, reply = "ResourceUnavailable", problem(status, detail, _RETRY)
        case _:
            logger.error("a request failed", exc_info=error)
            detail = "the service failed; its log has the cause"
            kind, reply = "ResourceUnavailable", problem(500, detail)
    call.refuse(f"{kind}Fault", detail)
    return reply
