"""Projects' balances and statements, as `guacs balance` and `guacs statement` give them."""

from dataclasses import astuple

from guacs.operations.balances import get_balances, require_balances
from guacs.operations.statements import get_statement, require_statements
from guacs.protocol.balances import GRANT_MEASURES
from guacs.protocol.statements import KINDS
from guacs.service.api.endpoint import Endpoint, Reply, Request, json_reply, objects
from guacs.service.api.parameters import Parameter, Schema
from guacs.service.api.schemas import BOOLEAN, INTEGER, NUMBER, TEXT, TIME, array, members, nullable

# In the order of Balance and of StatementLine
_BALANCE: dict[str, Schema] = {
    "Project": TEXT,
    "Measure": {**TEXT, "enum": GRANT_MEASURES},
    "Granted": NUMBER,
    "Used": NUMBER,
    "Reserved": {**NUMBER, "description": "Absent where open runs are withheld from you, and Used leaves them out"},
    "Left": NUMBER,
    "Since": TIME,
    "Until": TIME,
    "RunsOut": {**TEXT, "format": "date"},
    "Lacking": {**INTEGER, "description": "How many runs Used leaves out, because their amount is unknown"},
    "Currency": TEXT,
}
_MONTH: Schema = {**TEXT, "pattern": r"^\d{4}-(0[1-9]|1[0-2])$", "examples": ["2026-03"]}
_LINE: dict[str, Schema] = {
    "Project": TEXT,
    "UserName": TEXT,
    "Kind": {**TEXT, "enum": KINDS},
    "For": {**_MONTH, "description": "The month of the usage"},
    "CoreHours": NUMBER,
    "GpuHours": NUMBER,
    "Amount": NUMBER,
    "Reason": TEXT,
}


def balances(request: Request) -> Reply:
    return json_reply(balances=objects(_BALANCE, get_balances(request.call, request.given.get("project", ()))))


def statement(request: Request) -> Reply:
    found = get_statement(request.call, request.given["month"], request.given.get("project"))
    return json_reply(
        lines=objects(_LINE, map(astuple, found.lines)),
        total=found.total,
        site=found.site,
        month=found.month,
        closed=found.closed,
        timezone=found.timezone,
        currency=found.currency,
        decimals=found.decimals,
    )


_STATEMENT = members(
    {
        "lines": array(members({}, _LINE)),
        "total": {**nullable(NUMBER), "description": "Null where an Amount is withheld"},
        "site": TEXT,
        "month": _MONTH,
        "closed": {**BOOLEAN, "description": "Until then this is a preview"},
        "timezone": TEXT,
        "currency": nullable(TEXT),
        "decimals": {**INTEGER, "description": "The places that amounts are rounded to"},
    }
)
ENDPOINTS = [
    Endpoint(
        "/balances",
        "GetBalances",
        "What is left of each current grant",
        balances,
        require_balances,
        members({"balances": array(members({}, _BALANCE))}),
        (Parameter("project", "Only this project. Repeat it for several.", repeats=True),),
    ),
    Endpoint(
        "/statements/{month}",
        "GetStatement",
        "What each project owes for a month",
        statement,
        require_statements,
        _STATEMENT,
        (Parameter("month", "In the site's zone.", schema=_MONTH), Parameter("project", "Only this project.")),
    ),
]
