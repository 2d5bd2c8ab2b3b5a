"""Which callers may write to which Source."""

from sqlalchemy import Connection, select

from guacs.protocol.errors import AccessDenied, quoted
from guacs.store.dialects import insert_rows
from guacs.store.tables import source_writers

_WRITERS = select(source_writers)


def claim(connection: Connection, names: set[str], caller: str) -> set[str]:
    """A Source belongs to its first caller, so that two schedulers' job ids never mix by accident.

    Returns all the Sources that the caller may write to.
    """
    writers = connection.execute(_WRITERS).all()
    own = {source for source, writer in writers if writer == caller}
    for name in sorted(names.intersection(source for source, _ in writers) - own):
        raise AccessDenied(
            f"the Source {quoted(name)} belongs to another caller; publish under another name with --source, "
            "or ask the administrator to run `guacs history share`"
        )
    insert_rows(connection, source_writers, [(name, caller) for name in names - own])
    return own | names


def share(connection: Connection, name: str, caller: str) -> None:
    if caller not in writers(connection).get(name, []):
        insert_rows(connection, source_writers, [(name, caller)])


def writers(connection: Connection) -> dict[str, list[str]]:
    by_source: dict[str, list[str]] = {}
    for source, caller in connection.execute(select(source_writers).order_by(*source_writers.c)):
        by_source.setdefault(source, []).append(caller)
    return by_source
