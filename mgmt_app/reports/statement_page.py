"""A statement as one HTML file, which needs no network, runs no script, and prints a project to a page."""

import calendar
from collections import defaultdict
from collections.abc import Iterable
from decimal import Decimal

from jinja2 import Environment, PackageLoader, StrictUndefined

from guacs.protocol.statements import Statement, StatementLine

_KINDS = {"usage": "Usage", "late": "Late change", "refund": "Refund", "adjustment": "Adjustment"}


def statement_page(statement: Statement, project: str | None = None) -> str:
    """It has no date of making, so a closed month gives the same file every time."""
    projects: defaultdict[str | None, list[StatementLine]] = defaultdict(list)
    for line in statement.lines:
        projects[line.project].append(line)
    templates = Environment(
        loader=PackageLoader("mgmt_app.reports", "."), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    templates.filters.update(figure=_figure, total=_total, month=_month)
    page = templates.get_template("statement.html")
    return page.render(statement=statement, projects=projects or {project: []}, only=project, kinds=_KINDS)


def _figure(value: Decimal | None, places: int = 2) -> str:
    return "\N{EN DASH}" if value is None else f"{value:z,.{places}f}"


def _total(lines: Iterable[StatementLine], name: str) -> Decimal | None:
    values = [getattr(line, name) for line in lines]
    return None if None in values else sum(values, Decimal(0))


def _month(month: str) -> str:
    return f"{calendar.month_name[int(month[5:])]} {month[:4]}"
