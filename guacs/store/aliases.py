"""Keep forgotten people forgotten when their logs are published again."""

import hmac
from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import Connection, select

from guacs.protocol.events import Event
from guacs.protocol.record import Record
from guacs.store.database import Database
from guacs.store.rows import to_seconds
from guacs.store.tables import forgotten

ALIAS_PREFIX = "forgotten-"
_FORGOTTEN = select(forgotten)


@dataclass(frozen=True)
class Aliases:
    """The alias for each digest of a forgotten UserName or GridId, and the time up to which it applies."""

    key: bytes
    by_digest: dict[str, tuple[str, int]]

    @classmethod
    def load(cls, connection: Connection, database: Database) -> "Aliases":
        rows = connection.execute(_FORGOTTEN)
        return cls(database.key("forgotten"), {digest: (alias, until) for digest, alias, until in rows})

    def digest(self, name: str) -> str:
        return hmac.digest(self.key, name.encode(), "sha256").hex()

    def apply(self, record: Record) -> Record:
        """The record without what could name a forgotten person. A later run of a reused login is left alone."""
        begun = record.start_time or record.end_time
        for name in filter(None, (record.user_name, record.grid_id)):
            alias, until = self.by_digest.get(self.digest(name), ("", 0))
            if alias and (begun is None or to_seconds(begun) <= until):
                return _anonymous(record, alias)
        return record


def _anonymous(record: Record, alias: str) -> Record:
    login = record.user_name
    return record._replace(
        user_name=alias,
        project_name=alias if login and record.project_name == login else record.project_name,
        grid_id=None,
        job_name=None,
        from_host=None,
        command=None,
    )


def anonymised(connection: Connection, database: Database, events: Sequence[Event]) -> Sequence[Event]:
    aliases = Aliases.load(connection, database)
    if not aliases.by_digest:
        return events
    return [Event(event.topic, aliases.apply(event.record)) for event in events]
