"""Names the present moment of the history, and tells whether the history still includes an earlier one."""

import hashlib
import re

from sqlalchemy import Connection, select

from guacs.protocol.events import Checkpoint
from guacs.store.tables import changes, site

_MARK = re.compile(r"(\w+)\.(\d{1,18})\.(\d{1,18})")
# A restore skips to the clock's microseconds, so ids this close were written with no restore between them.
_UNBROKEN_IDS = 100_000
_SITE = select(site.c.resource_id, site.c.restored, site.c.last_change)


def is_lost(connection: Connection, checkpoint: Checkpoint) -> bool:
    if checkpoint.mark:
        return not _includes(connection, checkpoint.mark)
    return checkpoint.since is not None and connection.execute(_SITE).one().restored > checkpoint.since * 1_000_000


def current_mark(connection: Connection) -> str:
    resource_id, restored, last_change = connection.execute(_SITE).one()
    return f"{_digest(resource_id)}.{restored}.{last_change}"


def _includes(connection: Connection, mark: str) -> bool:
    """Whether all that was stored at that mark came through any restore. In doubt it did not."""
    resource_id, restored, last_change = connection.execute(_SITE).one()
    parts = _MARK.fullmatch(mark)
    if not parts or parts[1] != _digest(resource_id):
        return False
    change = int(parts[3])
    if int(parts[2]) == restored:
        return bool(change <= last_change)
    # The change itself may have been pruned, but a later one shows as well that the backup was taken after it.
    later = select(changes.c.id).where(changes.c.id.between(change, change + _UNBROKEN_IDS)).limit(1)
    return connection.scalar(later) is not None


def _digest(resource_id: str) -> str:
    return hashlib.sha256(resource_id.encode()).hexdigest()[:12]
