"""The audit log's table: who asked for what, what left, and what administrators changed."""

import os
import pwd
import re
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import BigInteger, Column, ColumnElement, Connection, Index, Table, delete, literal, or_, select, update

from guacs.protocol.disclosure import signed_on_user
from guacs.store.database import Database
from guacs.store.dialects import contains
from guacs.store.snapshots import ROWS_PER_PAGE, Page, read_rows
from guacs.store.tables import ID, TEXT, metadata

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


def record_command(connection: Connection, command: str, request: str = "", *, records: int = 0) -> int:
    """Log an administrator's command, such as "history delete", in the transaction that carries it out.

    `request` says what it was asked to change. Returns the entry's id, for `add_records`.
    """
    entry = Entry(int(time.time()), local_user(), None, command, request, None, records, "")
    key: Any = connection.execute(audit.insert().values(entry._asdict())).inserted_primary_key
    return int(key.id)


def add_records(connection: Connection, entry: int, records: int) -> None:
    """For a command that takes many transactions, so that the entry is true wherever it stops."""
    connection.execute(update(audit).where(audit.c.id == entry).values(records=audit.c.records + records))


def local_user() -> str:
    try:
        login = pwd.getpwuid(os.getuid()).pw_name
    except KeyError:
        login = str(os.getuid())
    return f"local:{os.environ.get('SUDO_USER') or login}"


def entries(database: Database, wanted: Filter, *, last: int | None = None) -> Iterator[Entry]:
    """In the order of writing: all that pass the filter, or the last few, as they were at one moment."""
    return (Entry(*row[1:]) for row in read_rows(database, lambda connection: pages(connection, wanted, last)))


def pages(connection: Connection, wanted: Filter, last: int | None = None) -> Iterator[Page]:
    """Rows of an id and an Entry's values."""
    after, conditions = 0, list(wanted.conditions(connection))
    if last:
        newest = select(audit.c.id).where(*conditions).order_by(audit.c.id.desc())
        after = connection.scalar(newest.offset(last).limit(1)) or 0
    page = select(audit.c.id, *(audit.c[name] for name in Entry._fields)).where(*conditions).order_by(audit.c.id)
    while rows := connection.execute(page.where(audit.c.id > after).limit(ROWS_PER_PAGE)).all():
        yield rows
        after = rows[-1].id


def expire(connection: Connection, before: datetime) -> int:
    """Delete the older entries, and say how many there were."""
    return connection.execute(delete(audit).where(audit.c.time < int(before.timestamp()))).rowcount


def scrubbed(entry: Entry, clean: Callable[[str], str]) -> Entry:
    if (user := signed_on_user(entry.caller)) and clean(user) != user:
        entry = entry._replace(caller=clean(entry.caller), address=None)
    return entry._replace(request=clean(entry.request), refusal=entry.refusal and clean(entry.refusal))


def scrub(connection: Connection, clean: Callable[[str], str], current_callers: Collection[str]) -> None:
    """Pass every request and refusal through `clean`, and the names of callers that are gone."""
    for page in pages(connection, Filter()):
        for key, *values in page:
            entry = Entry(*values)
            new = scrubbed(entry, clean)
            if entry.caller not in current_callers and (caller := clean(entry.caller)) != entry.caller:
                new = new._replace(caller=caller, address=None)
            if new != entry:
                connection.execute(update(audit).where(audit.c.id == key).values(new._asdict()))


def disown(connection: Connection, caller: str, alias: str) -> None:
    """Put the alias for a caller, in what it asked and in the commands that were about it."""
    connection.execute(update(audit).filter_by(caller=caller).values(caller=alias, address=None))
    word = re.compile(rf"(?<![^\W_]){re.escape(caller)}(?![^\W_])")
    is_about = or_(
        audit.c.operation.startswith("caller "), audit.c.operation == "history share", audit.c.caller == alias
    )
    for key, operation, request, refusal in connection.execute(
        select(audit.c.id, audit.c.operation, audit.c.request, audit.c.refusal).where(is_about)
    ).all():
        if operation.startswith("caller "):
            texts = {"request": alias if request.partition("; ")[0] == caller else request}
        else:
            texts = {"request": word.sub(alias, request), "refusal": refusal and word.sub(alias, refusal)}
        connection.execute(update(audit).where(audit.c.id == key).values(texts))
