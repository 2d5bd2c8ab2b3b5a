"""A month's statement as one caller may see it."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal

from guacs.bank.billing import bill, spans_to_bill
from guacs.bank.money import Money
from guacs.protocol.errors import LimitExceeded, ServiceUnavailable
from guacs.protocol.record import Record
from guacs.protocol.statements import KINDS, Statement, StatementLine
from guacs.protocol.view import View
from guacs.site import Site
from guacs.store.bank.amounts import Amounts, Payer, Span, usage_in_copy, usage_in_rows
from guacs.store.bank.lines import Line, read_closed, read_reasons
from guacs.store.bank.months import Calendar
from guacs.store.columns.interface import Columns
from guacs.store.rows import MILLISECONDS

FIELDS = ("ProjectName", "UserName", "WallTime", "Processors", "Gpus", "Charge")
# A reason is free text, which may name the job, the person or the cost.
_FIELDS_FOR_REASONS = frozenset((*FIELDS, "JobId", "JobName"))


def statement(site: Site, columns: Columns, month: str, view: View, project: str | None = None) -> Statement:
    """`project` is a name as the view shows it."""
    stored_name = None if "ProjectName" in view.pseudonyms else project
    summed = _usage_from_copy(site, columns, month, stored_name)
    with site.database.read() as connection:

        def usage_within(span: Span) -> Mapping[Payer, Amounts]:
            return summed[span] if span in summed else usage_in_rows(connection, site.database, span, stored_name)

        calendar = Calendar(connection, site.zone)
        if closed := calendar.closed.get(month):
            money, zone = Money(closed.currency), closed.zone
            lines = read_closed(connection, month, stored_name)
        else:
            money, zone = Money(site.currency), site.zone.key
            lines = bill(connection, usage_within, calendar, month, money, project=stored_name).lines
        reasons = read_reasons(connection)
    shown = tuple(line for line in _shown(lines, view, money, reasons) if project in (None, line.project))
    return Statement(site.name, month, closed is not None, zone, money.currency, money.decimals, shown)


def _usage_from_copy(site: Site, columns: Columns, month: str, project: str | None) -> dict[Span, dict[Payer, Amounts]]:
    """For a preview, whose rounding depends on every unbilled run. Nothing if the copy cannot answer now."""
    with site.database.read() as connection:
        calendar = Calendar(connection, site.zone)
    if month not in calendar.closed:
        spans = spans_to_bill(calendar, month)
        with suppress(ServiceUnavailable, LimitExceeded):
            return columns.ask(lambda copy: {span: usage_in_copy(copy, span, project) for span in spans})
    return {}


def _shown(lines: Iterable[Line], view: View, money: Money, reasons: Mapping[int | None, str]) -> list[StatementLine]:
    """Each line is cut as a record would be. Those that only a withheld value tells apart become one."""
    trusted = [grant for grant in view.grants if grant.fields - grant.pseudonyms >= _FIELDS_FOR_REASONS]
    whole: list[StatementLine] = []
    merged: defaultdict[StatementLine, list[Line]] = defaultdict(list)
    zero = Decimal(0)
    for line in lines:
        key = line.key
        names = Record(project_name=key.project, user_name=key.user_name)
        if (cut := view.cut(names._replace(wall_time=0, processors=0, gpus=0, charge=zero))) is None:
            continue
        cores, gpus = (None if None in (cut.wall_time, count) else zero for count in (cut.processors, cut.gpus))
        blank = StatementLine(cut.project_name, cut.user_name, key.kind, key.for_month, cores, gpus, cut.charge)
        if any(grant.covers(names) for grant in trusted):
            whole.append(replace(_filled(blank, [line], money), reason=reasons.get(key.entry)))
        else:
            merged[blank].append(line)
    sums = (_filled(blank, parts, money) for blank, parts in merged.items())
    # A line with no figure would still tell that something hidden happened, and the stored order tells of names.
    partial = [line for line in sums if line.core_hours or line.gpu_hours or line.amount]
    return sorted([*whole, *partial], key=_order) if partial else whole


def _filled(blank: StatementLine, lines: list[Line], money: Money) -> StatementLine:
    return replace(
        blank,
        core_hours=None if blank.core_hours is None else _hours(sum(line.exact.cores for line in lines)),
        gpu_hours=None if blank.gpu_hours is None else _hours(sum(line.exact.gpus for line in lines)),
        amount=None if blank.amount is None else money.decimal(sum(line.amount for line in lines)),
    )


def _hours(milliseconds: int) -> Decimal:
    return round(Decimal(milliseconds) / (3600 * MILLISECONDS), 6) + 0  # which leaves no -0


def _order(line: StatementLine) -> tuple[object, ...]:
    project, user = ((name is None, name or "") for name in (line.project, line.user))
    return project, user, KINDS.index(line.kind), line.month, str((line.amount, line.core_hours, line.gpu_hours))
