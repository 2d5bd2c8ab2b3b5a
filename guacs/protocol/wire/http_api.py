"""What the service and its clients agree on in the HTTP API."""

import json

from guacs.protocol.errors import AccessDenied, GuacsError, InvalidEvent, ServiceFault, ServiceUnavailable
from guacs.protocol.selection import Selection, choices

PREFIX = "/api/v1"
PROBLEM = "application/problem+json"

_FAULTS = {400: "InvalidRequestFault", 413: "LimitExceededFault"}


def selection_parameters(selection: Selection) -> list[tuple[str, str]]:
    bounds = {"since": selection.since, "until": selection.until}
    given = vars(selection) | {name: bound.isoformat() for name, bound in bounds.items() if bound is not None}
    return [(name.replace("_", "-"), each) for name, value in given.items() for each in choices(value)]


def read_problem(url: str, status: int, reply: bytes) -> GuacsError | None:
    """The error that the same refusal raises through SOAP. None if the reply is not ours, but a proxy's."""
    try:
        problem = json.loads(reply)
        detail, index = str(problem["detail"]), problem.get("index")
    except (ValueError, TypeError, KeyError, RecursionError):
        return None
    if status in (401, 403):
        return AccessDenied(detail)
    if isinstance(index, int):
        return InvalidEvent(index, detail.removeprefix(str(InvalidEvent(index, ""))))
    if status >= 500 or status in (408, 429):
        return ServiceUnavailable(f"{url}: {detail}")
    return ServiceFault(_FAULTS.get(status, "Client"), detail)
