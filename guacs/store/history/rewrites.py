"""Tell the columnar copies what happened to runs that were already stored. They find new runs by themselves."""

import time
from collections.abc import Collection

from sqlalchemy import Connection, delete, func, insert, select, update

from guacs.store.tables import rewrites, site

# A copy that has been away for longer is built again.
_KEPT_SECONDS = 7 * 86_400


def note(connection: Connection, run_ids: Collection[int]) -> None:
    """These were corrected or removed."""
    if run_ids:
        listed = " ".join(map(str, run_ids))
        connection.execute(insert(rewrites).values(id=_next_change(connection), time=int(time.time()), run_ids=listed))


def outdate_copies(connection: Connection) -> None:
    """For a change whose old values must not stay in any file."""
    connection.execute(update(site).values(oldest_copy=_next_change(connection)))


def prune(connection: Connection) -> None:
    if last := connection.scalar(select(func.max(rewrites.c.id)).where(rewrites.c.time < time.time() - _KEPT_SECONDS)):
        connection.execute(delete(rewrites).where(rewrites.c.id <= last))
        connection.execute(update(site).where(site.c.oldest_copy < last).values(oldest_copy=last))


def _next_change(connection: Connection) -> int:
    connection.execute(update(site).values(last_change=site.c.last_change + 1))
    return int(connection.scalar(select(site.c.last_change)) or 0)
