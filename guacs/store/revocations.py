"""What a site has decided about access and forgetting, which no restore may undo.

A file beside the database repeats it, because a restore often follows the loss of the database.
"""

import json
import logging
import os
from dataclasses import asdict, dataclass
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

from sqlalchemy import Connection, select

from guacs.protocol.errors import GuacsError
from guacs.store import callers, tables
from guacs.store.database import Database

logger = logging.getLogger(__name__)

FILE = "revocations.json"
_FORMAT = 1

ACCESS_TABLES = (
    callers.callers,
    callers.callers_edition,
    tables.project_leads,
    tables.source_writers,
    tables.subscriptions,
    tables.pull_points,
)
FORGETTING_TABLES = (tables.forgotten, tables.forgotten_words, tables.forgotten_runs)


@dataclass(frozen=True)
class Revocations:
    resource_id: str
    rows: dict[str, list[dict[str, Any]]]  # by table

    @property
    def changed_at(self) -> int:
        return callers.time_of_edition(self.rows[callers.callers_edition.name][0]["edition"])


def read(connection: Connection) -> Revocations:
    rows = {
        table.name: list(map(dict, connection.execute(select(table)).mappings()))
        for table in (*ACCESS_TABLES, *FORGETTING_TABLES)
    }
    return Revocations(str(connection.scalar(select(tables.site.c.resource_id))), rows)


def save(database: Database, folder: Path) -> None:
    """Call it after each change. The change itself stands even if the file cannot be written."""
    try:
        # In a writer's turn, so that the last to save has the latest.
        with database.write() as connection, NamedTemporaryFile("w", dir=folder, prefix=".", delete=False) as file:
            try:
                json.dump({"format": _FORMAT, **asdict(read(connection))}, file)
                file.flush()
                os.fsync(file.fileno())
                if os.geteuid() == 0:  # under sudo, it must stay readable by the site's own user
                    os.fchown(file.fileno(), folder.stat().st_uid, -1)
                Path(file.name).replace(folder / FILE)
            finally:
                Path(file.name).unlink(missing_ok=True)
    except (OSError, GuacsError) as error:
        logger.warning("cannot write %s (%s); take a new backup, so that no restore undoes this", folder / FILE, error)


def load(folder: Path) -> Revocations | None:
    try:
        saved = json.loads((folder / FILE).read_bytes())
        if saved["format"] == _FORMAT:
            return Revocations(saved["resource_id"], saved["rows"])
        problem = "it is from a newer GUACS"
    except FileNotFoundError:
        return None
    except (OSError, ValueError, KeyError, TypeError) as error:
        problem = str(error)
    raise GuacsError(
        f"cannot read {folder / FILE}: {problem}. To restore without it, move it away; if the database is lost too, "
        "then repeat each `guacs caller`, `guacs project` and `guacs forget` since the backup"
    )
