"""What the site tells a caller about that caller's own view."""

import msgspec

from guacs.operations import status
from guacs.protocol.properties import ACTIONS
from guacs.protocol.record import FIELD
from guacs.protocol.view import Action
from guacs.service.api.endpoint import Endpoint, Reply, Request, json_reply
from guacs.service.api.schemas import BOOLEAN, TEXT, array, members, nullable

_FIELDS = array({**TEXT, "enum": list(FIELD)})
_PERMISSION = members(
    {
        "action": {**TEXT, "enum": list(Action)},
        "property": {**TEXT, "enum": list(ACTIONS)},
        "fields": _FIELDS,
        "pseudonyms": _FIELDS,
        "row_rules": BOOLEAN,
    }
)


def disclose(request: Request) -> Reply:
    return json_reply(**msgspec.to_builtins(status.disclosure(request.call)))


ENDPOINTS = [
    Endpoint(
        "/disclosure",
        "GetResourceProperty",
        "Who you are to this site, and what you may do",
        disclose,
        status.permissions,
        members(
            {
                "site": TEXT,
                "caller": TEXT,
                "timezone": TEXT,
                "currency": nullable(TEXT),
                "permissions": array(_PERMISSION),
                "stamp": TEXT,
                "user": nullable(TEXT),
            }
        ),
    )
]
