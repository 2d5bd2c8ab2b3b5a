"""Copy a whole database, of either kind, into another. Backups, restores and moves are all this."""

import time

from sqlalchemy import Connection, delete, func, select, update

from guacs.store import audit, callers, monitoring_tables, tables
from guacs.store.database import Database
from guacs.store.dialects import insert_rows

# Each declares tables of its own when it is imported.
_TABLE_MODULES = (tables, callers, audit, monitoring_tables)
_PAGE = 5000


def is_unused(database: Database) -> bool:
    with database.read() as connection:
        others = set(tables.metadata.sorted_tables) - {tables.site, callers.callers_edition}
        return all(connection.execute(select(table).limit(1)).first() is None for table in others)


def copy_database(source: Database, target: Database, *, is_restore: bool = False) -> int:
    """Replace the target's content, in one transaction, with one moment of the source. Returns the number of runs."""
    with source.read() as reading, target.write() as writing:
        for table in reversed(tables.metadata.sorted_tables):
            writing.execute(delete(table))
        for table in tables.metadata.sorted_tables:
            for rows in reading.execute(select(table).execution_options(yield_per=_PAGE)).partitions():
                insert_rows(writing, table, rows)
            if not target.file and (column := table.autoincrement_column) is not None:
                sequence = func.pg_get_serial_sequence(table.name, column.name)
                writing.execute(select(func.setval(sequence, func.max(column))))
        if is_restore:
            _skip_lost_changes(writing)
        return int(writing.scalar(select(func.count()).select_from(tables.history)) or 0)


def _skip_lost_changes(connection: Connection) -> None:
    """Partners have seen ids from after the backup, and would drop new messages that reused them."""
    microseconds = time.time_ns() // 1000
    connection.execute(update(tables.site).values(last_change=microseconds, restored=microseconds))
