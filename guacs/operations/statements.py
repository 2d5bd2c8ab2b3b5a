"""Give a month's statement."""

from guacs.bank import statements
from guacs.operations.call import Call
from guacs.protocol.properties import STATEMENT
from guacs.protocol.statements import Statement, parse_month
from guacs.protocol.view import Action, View


def require_statements(call: Call) -> View:
    return call.require(Action.READ, STATEMENT)


def get_statement(call: Call, month: str, project: str | None = None) -> Statement:
    view = require_statements(call)
    if project:
        view.require("ProjectName")
    site, columns = call.context.site, call.context.columns
    statement = statements.statement(site, columns, parse_month(month), view, project or None)
    call.records, call.fields = len(statement.lines), [name for name in statements.FIELDS if name in view.fields]
    return statement
