"""Copy a whole database, of either kind, into another. Backups, restores and moves all do this."""

from sqlalchemy import Connection, delete, func, select

from guacs.store import audit, callers, tables
from guacs.store.bank import tables as bank_tables
from guacs.store.database import Database
from guacs.store.dialects import insert_rows, is_sqlite
from guacs.store.monitoring import tables as monitoring_tables

# Each declares tables of its own when it is imported.
_TABLE_MODULES = (tables, callers, audit, bank_tables, monitoring_tables)
_PAGE = 5000


def is_unused(database: Database) -> bool:
    with database.read() as connection:
        others = set(tables.metadata.sorted_tables) - {tables.site, callers.callers_edition, tables.write_probe}
        return all(connection.execute(select(table).limit(1)).first() is None for table in others)


def copy_tables(reading: Connection, writing: Connection) -> int:
    """Replace all that one transaction sees with all that the other does. Returns the number of runs."""
    for table in reversed(tables.metadata.sorted_tables):
        writing.execute(delete(table))
    for table in tables.metadata.sorted_tables:
        for rows in reading.execute(select(table).execution_options(yield_per=_PAGE)).partitions():
            insert_rows(writing, table, rows)
        if not is_sqlite(writing) and (column := table.autoincrement_column) is not None:
            sequence = func.pg_get_serial_sequence(table.name, column.name)
            writing.execute(select(func.setval(sequence, func.max(column))))
    return int(writing.scalar(select(func.count()).select_from(tables.history)) or 0)
