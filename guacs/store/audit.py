"""The audit log's table: who asked for what, and what left."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from sqlalchemy import BigInteger, Column, ColumnElement, Connection, Index, Table, delete, literal, or_, select, update

from guacs.store.database import Database
from guacs.store.dialects import contains
from guacs.store.tables import ID, TEXT, metadata

_PAGE = 1000

audit = Table(
    "audit",
    metadata,
    Column("id", ID, primary_key=True),
    Column("time", BigInteger, nullable=False),
    Column("records", BigInteger, nullable=False),
    Column("caller", TEXT, nullable=False),
    Column("operation", TEXT, nullable=False),
    Column("request", TEXT, nullable=False),
    Column("fields", TEXT, nullable=False),  # separated by spaces
    Column("address", TEXT),
    Column("refusal", TEXT),
    Index("audit_time", "time"),
)


class Entry(NamedTuple):
    time: int
    caller: str
    address: str | None
    operation: str
    request: str
    refusal: str | None
    records: int
    fields: str


@dataclass(frozen=True)
class Filter:
    caller: str | None = None
    operation: str | None = None
    field: str | None = None
    refused: bool | None = None
    since: datetime | None = None
    until: datetime | None = None

    def conditions(self, connection: Connection) -> Iterator[ColumnElement[bool]]:
        if self.caller:
            yield audit.c.caller == self.caller
        if self.operation:
            yield audit.c.operation == self.operation
        if self.field:
            yield contains(connection, literal(" ").concat(audit.c.fields).concat(" "), f" {self.field} ")
        if self.refused is not None:
            yield audit.c.refusal.is_not(None) if self.refused else audit.c.refusal.is_(None)
        if self.since:
            yield audit.c.time >= int(self.since.timestamp())
        if self.until:
            yield audit.c.time < int(self.until.timestamp())


def append(connection: Connection, batch: Sequence[Entry]) -> None:
    connection.execute(audit.insert(), [entry._asdict() for entry in batch])


def entries(database: Database, wanted: Filter, *, last: int | None = None) -> Iterator[Entry]:
    """In the order of writing: all that pass the filter, or the last few. Each page is a short transaction."""
    after = 0
    with database.read() as connection:
        conditions = list(wanted.conditions(connection))
        if last:
            newest = select(audit.c.id).where(*conditions).order_by(audit.c.id.desc())
            after = connection.scalar(newest.offset(last).limit(1)) or 0
    page = select(audit.c.id, *(audit.c[name] for name in Entry._fields)).where(*conditions).order_by(audit.c.id)
    while True:
        with database.read() as connection:
            rows = connection.execute(page.where(audit.c.id > after).limit(_PAGE)).all()
        yield from (Entry(*values) for _, *values in rows)
        if len(rows) < _PAGE:
            return
        after = rows[-1].id


def expire(connection: Connection, before: datetime) -> int:
    """Delete the older entries, and say how many there were."""
    return connection.execute(delete(audit).where(audit.c.time < int(before.timestamp()))).rowcount


def scrub(connection: Connection, name: str, alias: str) -> int:
    """Put the alias wherever a request or refusal has the name as a whole word, and say how many entries changed."""
    word = re.compile(rf"(?<!\w){re.escape(name)}(?!\w)")
    texts = (audit.c.request, audit.c.refusal)
    mentions = select(audit.c.id, *texts).where(or_(*(contains(connection, text, name) for text in texts)))
    changed = 0
    for key, request, refusal in connection.execute(mentions).all():
        new_request, new_refusal = alias.join(word.split(request)), refusal and alias.join(word.split(refusal))
        if (new_request, new_refusal) != (request, refusal):
            connection.execute(update(audit).where(audit.c.id == key).values(request=new_request, refusal=new_refusal))
            changed += 1
    return changed
