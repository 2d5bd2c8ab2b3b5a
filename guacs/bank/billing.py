"""Work out the lines of a month that is not closed."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import NamedTuple

from sqlalchemy import Connection

from guacs.bank.money import Money
from guacs.protocol.statements import ADJUSTMENT, KINDS, LATE, USAGE
from guacs.store.bank.amounts import BEGINNING, Amounts, Payer, Span
from guacs.store.bank.lines import Line, LineKey, read_carries, read_pending
from guacs.store.bank.months import Calendar


class Bill(NamedTuple):
    lines: list[Line]
    carries: dict[Payer, int]  # what rounding leaves for the next month


def spans_to_bill(calendar: Calendar, month: str) -> list[Span]:
    """The month, and any time before it that no closed month covers."""
    last, since = calendar.last_closed, calendar.since(month)
    unbilled_since = last.until if last and month > last.month else BEGINNING
    spans = [(since, calendar.until(month))]
    if unbilled_since < since:
        spans.append((unbilled_since, since))
    return spans


def bill(
    connection: Connection,
    usage_within: Callable[[Span], Mapping[Payer, Amounts]],
    calendar: Calendar,
    month: str,
    money: Money,
    *,
    project: str | None = None,
    closing: bool = False,
) -> Bill:
    """A line's amount is the step in its payer's rounded running total, so rounding never adds up to a unit."""
    last = calendar.last_closed
    usage, *earlier = map(usage_within, spans_to_bill(calendar, month))
    totals: defaultdict[Payer, int] = defaultdict(int)
    if last and month > last.month and last.currency == money.currency:
        for payer, carry in read_carries(connection):
            totals[payer] += carry
    for unbilled in earlier:
        for payer, amounts in unbilled.items():
            totals[payer] += amounts.charge
    items: dict[LineKey, Amounts] = {LineKey(*payer, USAGE, month): amounts for payer, amounts in usage.items()}
    for key, amounts in read_pending(connection, project).items():
        if key.kind == LATE and key.for_month not in calendar.closed:
            continue  # noted while its month was being closed, and so among that month's usage
        due = _due(key, month if closing else calendar.first_open)
        if due == month:
            items[key._replace(for_month=month) if key.kind == ADJUSTMENT else key] = amounts
        elif due < month:
            totals[key.payer] += amounts.charge
    lines = []
    for key in sorted(items, key=_order):
        if any(exact := items[key]):
            before = totals[key.payer]
            totals[key.payer] += exact.charge
            lines.append(Line(key, exact, money.rounded(totals[key.payer]) - money.rounded(before)))
    return Bill(lines, {payer: total - money.rounded(total) for payer, total in totals.items()})


def _due(key: LineKey, next_to_close: str | None) -> str:
    if next_to_close is None:
        return key.for_month
    return next_to_close if key.kind == ADJUSTMENT else max(key.for_month, next_to_close)


def _order(key: LineKey) -> tuple[object, ...]:
    project, user = ((name is None, name or "") for name in key.payer)
    return project, user, KINDS.index(key.kind), key.for_month, key.entry or 0
