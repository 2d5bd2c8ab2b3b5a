"""Files to print or send on: the yearly report, and a project's statements."""

from collections.abc import Sequence
from datetime import date
from typing import Any

from starlette.responses import HTMLResponse, Response

from guacs.protocol.errors import InvalidValue, quoted
from guacs.protocol.properties import STATEMENT
from guacs.protocol.statements import Statement, parse_month
from mgmt_app.federation.sites import Member
from mgmt_app.reports import steps, yearly
from mgmt_app.reports.statement_page import statement_page
from mgmt_app.web.page_request import PageRequest
from mgmt_app.web.periods import midnight
from mgmt_app.web.scope import Scope

_MONTHS_LISTED = 3
# A document has its style inside it, and no script.
_POLICY = "default-src 'none'; style-src 'unsafe-inline'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"


def yearly_report(request: PageRequest) -> Response:
    _refuse(request, ("since", "until"), "a yearly report is of the whole year")
    year = request.get("year") or str(request.last_day.year)
    if not (year.isascii() and year.isdecimal() and len(year) <= 4 and 1 < int(year) < 9998):
        raise InvalidValue(f"year is {quoted(year)}, which is not a year such as 2026")
    scope = Scope.of(request)
    return _document(yearly.yearly_report(scope.survey, int(year), scope.data), f"usage-{int(year)}")


def statement(request: PageRequest) -> Response:
    _refuse(request, [name for name in request.filters if name != "site"], "a statement has all of a month's charges")
    month, project = parse_month(request.require("month")), request.get("name")
    return _document(statement_page(request.member.client.statement(month, project), project), f"statement-{month}")


def statements(request: PageRequest) -> dict[str, Any]:
    """The latest months of the records, at the sites that show us statements."""
    project, last = request.require("name"), midnight(date(request.last_day.year, request.last_day.month, 1))
    months = [steps.label_of("month", steps.months_later(last, -back)) for back in range(_MONTHS_LISTED)]

    def latest(member: Member) -> list[Statement]:
        if not member.disclosure().permission(name=STATEMENT):
            return []
        return [member.client.statement(month, project) for month in months]

    found = request.noted(request.federation.ask(latest))
    rows = [(site, steps.spoken("month", each.month), each) for site, some in found.items() for each in some]
    return {"statements": rows, "sites": [site for site, some in found.items() if some]}


def _refuse(request: PageRequest, filters: Sequence[str], reason: str) -> None:
    for name in filter(request.get, filters):
        raise InvalidValue(f"{name}= does not apply here, as {reason}")


def _document(html: str, name: str) -> Response:
    disposition = f'inline; filename="{name}.html"'
    return HTMLResponse(html, headers={"Content-Security-Policy": _POLICY, "Content-Disposition": disposition})
