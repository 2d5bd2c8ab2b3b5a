"""The lines of statements: those that wait for a month to close, and those of closed months."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, Table, delete, func, insert, or_, select, true, update

from guacs.protocol.statements import LATE, REFUND
from guacs.store.bank.amounts import Amounts, Payer
from guacs.store.bank.months import Month
from guacs.store.bank.tables import carries, entries, lines, months, pending
from guacs.store.dialects import insert_rows


class LineKey(NamedTuple):
    project: str | None
    user_name: str | None
    kind: str
    for_month: str
    entry: int | None = None  # of the bank's log, for a refund or an adjustment

    @property
    def payer(self) -> Payer:
        return self.project, self.user_name


class Line(NamedTuple):
    key: LineKey
    exact: Amounts
    amount: int  # millionths, rounded to the currency's smallest unit


def add_pending(connection: Connection, items: Mapping[LineKey, Amounts]) -> None:
    rows = [
        key._asdict() | {name: str(value) for name, value in amounts._asdict().items()}
        for key, amounts in items.items()
        if any(amounts)
    ]
    if rows:
        connection.execute(insert(pending), rows)


def read_pending(connection: Connection, project: str | None = None) -> dict[LineKey, Amounts]:
    items: defaultdict[LineKey, Amounts] = defaultdict(Amounts)
    for row in connection.execute(select(pending).where(_of_project(pending, project))):
        key = LineKey(*row[1:6])
        items[key] = items[key].plus(Amounts(*map(int, row[6:])))
    return items


def last_pending(connection: Connection) -> int:
    return connection.scalar(select(func.max(pending.c.id))) or 0


def read_closed(connection: Connection, month: str, project: str | None = None) -> list[Line]:
    found = select(lines).where(lines.c.month == month, _of_project(lines, project)).order_by(lines.c.place)
    return [
        Line(LineKey(*row[2:7]), Amounts(*map(int, row[7:10])), int(row.amount)) for row in connection.execute(found)
    ]


def read_carries(connection: Connection) -> list[tuple[Payer, int]]:
    return [((project, user), charge) for project, user, charge in connection.execute(select(carries))]


def read_reasons(connection: Connection) -> dict[int | None, str]:
    """By entry."""
    explained = select(entries.c.id, entries.c.why).where(entries.c.why.is_not(None))
    return {row.id: row.why for row in connection.execute(explained)}


def begin_closing(connection: Connection, month: Month) -> None:
    """From now on, changes to the month's usage are noted. It takes the place of any closing that did not finish."""
    cancel_closing(connection)
    connection.execute(insert(months).values(month._asdict()))


def cancel_closing(connection: Connection) -> None:
    connection.execute(delete(months).where(months.c.closed.is_(None)))
    connection.execute(
        delete(pending).where(pending.c.kind == LATE, pending.c.for_month.not_in(select(months.c.month)))
    )


def finish_closing(
    connection: Connection, month: str, billed: Iterable[Line], left: Mapping[Payer, int], last_seen: int, entry: int
) -> None:
    """What became pending after `last_seen` is left for the next month, and so are refunds of later usage."""
    rows = [(month, place, *line.key, *map(str, (*line.exact, line.amount))) for place, line in enumerate(billed)]
    insert_rows(connection, lines, rows)
    is_due = or_(pending.c.kind != REFUND, pending.c.for_month <= month)
    connection.execute(delete(pending).where(pending.c.id <= last_seen, is_due))
    connection.execute(delete(carries))
    insert_rows(connection, carries, [(*payer, charge) for payer, charge in left.items() if charge])
    connection.execute(update(months).filter_by(month=month).values(closed=entry))


def _of_project(table: Table, project: str | None) -> ColumnElement[bool]:
    return table.c.project == project if project else true()
