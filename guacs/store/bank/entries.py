"""The bank's log: everything that an administrator did, in order."""

import time
from typing import Any, NamedTuple

from sqlalchemy import Connection, insert, select

from guacs.store import audit
from guacs.store.bank.tables import entries


class Entry(NamedTuple):
    id: int
    time: int
    who: str
    kind: str
    project: str | None
    what: str
    why: str | None


def append(connection: Connection, kind: str, project: str | None, what: str, why: str | None = None) -> int:
    """Also in the audit log. `kind` is the command, such as grant. Returns the entry's id."""
    audit.record_command(connection, f"bank {kind}", f"{project}: {what}" if project else what)
    values = {"time": int(time.time()), "who": audit.local_user(), "kind": kind, "project": project}
    key: Any = connection.execute(insert(entries).values(**values, what=what, why=why)).inserted_primary_key
    return int(key.id)


def read(connection: Connection) -> list[Entry]:
    return [Entry(*row) for row in connection.execute(select(entries).order_by(entries.c.id))]
