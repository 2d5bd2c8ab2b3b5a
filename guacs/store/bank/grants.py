"""The allowances of projects."""

from collections.abc import Sequence
from decimal import Decimal
from typing import NamedTuple

from sqlalchemy import Connection, insert, select, update

from guacs.store.bank.tables import grants
from guacs.store.dialects import among
from guacs.store.rows import MILLIONTHS, from_millionths


class Grant(NamedTuple):
    """It covers the seconds from `since` up to, and without, `until`."""

    entry: int
    project: str
    measure: str
    amount: Decimal
    since: int
    until: int


def add(connection: Connection, grant: Grant) -> None:
    connection.execute(insert(grants).values(grant._asdict() | {"amount": int(grant.amount * MILLIONTHS)}))


def withdraw(connection: Connection, grant: Grant, entry: int) -> None:
    connection.execute(update(grants).where(grants.c.entry == grant.entry).values(withdrawn=entry))


def withdrawal_of(connection: Connection, entry: int) -> int | None:
    withdrawn: int | None = connection.scalar(select(grants.c.withdrawn).where(grants.c.entry == entry))
    return withdrawn


def read(connection: Connection, projects: Sequence[str] = ()) -> list[Grant]:
    """Those that were not withdrawn, of these projects or of all."""
    standing = select(*(grants.c[name] for name in Grant._fields)).where(grants.c.withdrawn.is_(None))
    if projects:
        standing = standing.where(among(connection, grants.c.project, list(projects)))
    return [
        Grant(entry, project, measure, from_millionths(amount), since, until)
        for entry, project, measure, amount, since, until in connection.execute(standing.order_by(grants.c.entry))
    ]
