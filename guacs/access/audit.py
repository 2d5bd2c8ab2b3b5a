"""Keep the audit log without slowing requests: entries wait in memory briefly, and are written in batches."""

import logging
import threading
import time
from collections.abc import Iterable
from functools import lru_cache, partial

from sqlalchemy import Connection

from guacs.access.callers.caller import Caller
from guacs.access.callers.tokens import without_tokens
from guacs.protocol.record import FIELD
from guacs.store import audit
from guacs.store.database import Database
from guacs.store.history.aliases import Aliases

_log = logging.getLogger(__name__)

_GATHER_SECONDS = 0.5
_MAX_WAITING = 20_000
_MAX_TEXT = 2000


class AuditLog:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._waiting: list[audit.Entry] = []
        self._lost = 0
        self._failing = False
        self._lock = threading.Lock()
        self._writing = threading.Lock()
        self._closed = threading.Event()
        self._writer = threading.Thread(target=self._keep_writing, name="audit", daemon=True)
        self._writer.start()

    def record(
        self,
        caller: Caller,
        operation: str,
        request: str,
        *,
        refusal: str | None = None,
        records: int = 0,
        fields: Iterable[str] = (),
    ) -> None:
        entry = audit.Entry(
            int(time.time()),
            caller.name,
            caller.address,
            _storable(operation),
            _storable(request),
            refusal and _storable(refusal),
            records,
            _listed(frozenset(fields)),
        )
        with self._lock:
            if len(self._waiting) < _MAX_WAITING:
                self._waiting.append(entry)
            else:
                self._lost += 1

    def flush(self) -> None:
        """Write what waits. If the database fails, it waits on."""
        with self._writing:
            with self._lock:
                batch, lost = self._waiting.copy(), self._lost
            if not batch:
                return
            note = f"{lost} entries were lost while the database could not be written"
            gap = [audit.Entry(int(time.time()), "", None, "AuditGap", note, None, 0, "")] if lost else []
            try:
                with self._database.write() as connection:
                    audit.append(connection, self._without_forgotten(connection, batch) + gap)
            except Exception as error:
                if not self._failing:
                    _log.error("The audit log cannot be written now, and its entries wait in memory: %s", error)
                self._failing = True
                return
            self._failing = False
            with self._lock:
                del self._waiting[: len(batch)]
                self._lost -= lost

    def close(self) -> None:
        self._closed.set()
        self._writer.join()
        self.flush()

    def _without_forgotten(self, connection: Connection, batch: list[audit.Entry]) -> list[audit.Entry]:
        """`guacs forget` cannot reach the entries that wait here."""
        aliases = Aliases.load(connection, self._database, ())
        for alias, until in set(aliases.by_digest.values()):
            clean = partial(aliases.scrub, alias=alias)
            batch = [audit.scrubbed(entry, clean) if entry.time <= until else entry for entry in batch]
        return batch

    def _keep_writing(self) -> None:
        while not self._closed.wait(_GATHER_SECONDS):
            self.flush()


def _storable(text: str) -> str:
    """Short, without tokens, and without the NUL and half surrogates that a database would refuse."""
    kept = without_tokens(text[: 2 * _MAX_TEXT]).replace("\0", " ").encode(errors="replace").decode()
    return kept if len(kept) <= _MAX_TEXT else kept[:_MAX_TEXT] + "..."


@lru_cache(maxsize=256)
def _listed(fields: frozenset[str]) -> str:
    return " ".join([*(name for name in FIELD if name in fields), *sorted(fields - FIELD.keys())])
