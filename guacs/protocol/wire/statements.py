"""A statement as XML."""

from decimal import Decimal

from guacs.protocol.statements import Statement, StatementLine
from guacs.protocol.wire.markup import Element, is_true, leaf, tag
from guacs.protocol.wire.namespaces import G

_TEXTS = ("ProjectName", "UserName", "Kind", "For")
_FIGURES = ("CoreHours", "GpuHours", "Amount")


def statement_xml(statement: Statement) -> str:
    return tag(
        "g:GetStatementResponse",
        "".join(map(_line_xml, statement.lines)),
        site=statement.site,
        month=statement.month,
        closed=statement.closed,
        timeZone=statement.timezone,
        currency=statement.currency,
        decimals=statement.decimals,
    )


def _line_xml(line: StatementLine) -> str:
    figures = (None if each is None else f"{each:f}" for each in (line.core_hours, line.gpu_hours, line.amount))
    values = (line.project, line.user, line.kind, line.month, *figures, line.reason)
    names = (*_TEXTS, *_FIGURES, "Reason")
    return tag("g:Line", "".join(leaf(f"g:{name}", value) for name, value in zip(names, values, strict=True)))


def read_statement(response: Element) -> Statement:
    return Statement(
        response.get("site", ""),
        response.get("month", ""),
        is_true(response.get("closed")),
        response.get("timeZone", "UTC"),
        response.get("currency"),
        int(response.get("decimals", "2")),
        tuple(map(_read_line, response.iterchildren(f"{G}Line"))),
    )


def _read_line(line: Element) -> StatementLine:
    project, user, kind, month = (line.findtext(G + name) for name in _TEXTS)
    cores, gpus, amount = (Decimal(text) if (text := line.findtext(G + name)) else None for name in _FIGURES)
    return StatementLine(project, user, kind or "", month or "", cores, gpus, amount, line.findtext(f"{G}Reason"))
