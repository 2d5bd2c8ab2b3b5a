"""The names that runs have, against which an administrator's spelling is checked."""

from sqlalchemy import Connection, func, select

from guacs.store.history.amendments import open_runs_of
from guacs.store.tables import history

_cluster = func.coalesce(history.c.cluster, history.c.source)


def has_cluster(connection: Connection, name: str) -> bool:
    """Of finished runs. It stops at the first, where `clusters` reads them all."""
    return connection.scalar(select(history.c.id).where(_cluster == name).limit(1)) is not None


def clusters(connection: Connection) -> set[str]:
    """The values of the key `cluster`."""
    running = (start.cluster or start.source for start in open_runs_of(connection))
    return set(filter(None, (*connection.scalars(select(_cluster).distinct()), *running)))


def projects(connection: Connection) -> set[str]:
    running = (start.project_name for start in open_runs_of(connection))
    return set(filter(None, (*connection.scalars(select(history.c.project_name).distinct()), *running)))
