"""The columnar copy in this process's own DuckDB file. It follows the change log, and is built again when in doubt."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

import duckdb
from sqlalchemy import Connection

from guacs.protocol.errors import LimitExceeded, ServiceUnavailable
from guacs.store.columns import feed, folders
from guacs.store.columns.duckdb_file import DuckDbFile, Position
from guacs.store.columns.folders import Folder
from guacs.store.columns.interface import Answer
from guacs.store.columns.parquet import shown_runs
from guacs.store.database import Database
from guacs.store.dialects import among
from guacs.store.plans.scope import Scope
from guacs.store.tables import history

logger = logging.getLogger(__name__)

_PROGRESS_SECONDS = 10
# After this long, the other processes of a site have started, and a folder that nobody holds is left over.
_CLAIM_SECONDS = 600
_RUNS_PER_REWRITE = 500
_RUNS_PER_TIME_LIMIT = 1_000_000  # of a download
# What a refusal calls it, and what it advises
_SUM, _DOWNLOAD = ("sum", "use fewer keys or a shorter period"), ("download", "ask for a shorter period")
_DAMAGE = (duckdb.IOException, duckdb.FatalException, duckdb.InternalException, duckdb.SerializationException)


class _Copy:
    def __init__(self, folder: Folder, file: DuckDbFile, position: Position) -> None:
        self.folder, self.file, self.position = folder, file, position
        self.is_checked = self.is_whole = False
        self.open_runs_at: tuple[int, int] | None = None
        self.expected = 0
        self.began = self.reported = time.monotonic()

    def can_follow(self, head: feed.Head) -> bool:
        at = self.position
        is_ours = at == Position(head.site, at.added, at.rewritten)
        return is_ours and head.oldest <= at.rewritten <= head.last and at.added <= head.last and self.file.exists


class EmbeddedColumns:
    """Safe to share between threads. Whoever needs the copy up to date takes the next step, one thread at a time."""

    def __init__(self, database: Database, site_folder: Path, megabytes: int = 384) -> None:
        self._database, self._site_folder, self._megabytes = database, site_folder, megabytes
        self._lock = threading.RLock()
        self._sums, self._sum_ended = 0, threading.Condition()
        self._copy: _Copy | None = None
        self._clean_at = time.monotonic() + _CLAIM_SECONDS

    def ask(self, question: Callable[[Connection], Answer], *, with_open_runs: bool = False) -> Answer:
        def limited(file: DuckDbFile, connection: Connection) -> Answer:
            with file.limited(connection, self._database.read_seconds, *_SUM):
                return question(connection)

        return self._within_memory(limited, with_open_runs, *_SUM)

    def parquet(self, scope: Scope, newest_first: bool, limit: int | None) -> tuple[IO[bytes], int]:
        def limited(file: DuckDbFile, connection: Connection) -> tuple[IO[bytes], int]:
            seconds = self._database.read_seconds
            seconds = seconds and seconds * (1 + feed.count_runs(connection) // _RUNS_PER_TIME_LIMIT)
            with file.limited(connection, seconds, *_DOWNLOAD):
                return file.parquet(connection, shown_runs(connection, scope, newest_first, limit))

        return self._within_memory(limited, False, *_DOWNLOAD)

    def follow(self) -> bool:
        with self._lock:
            if time.monotonic() > self._clean_at:
                self._clean_at += _CLAIM_SECONDS
                for folder in folders.unused(self._site_folder):
                    folder.remove()
            return self._step(with_open_runs=False)

    def close(self) -> None:
        with self._lock:
            if copy := self._copy:
                self._copy = None
                with suppress(duckdb.Error):
                    copy.file.close()
                copy.folder.release()

    def _within_memory(
        self, step: Callable[[DuckDbFile, Connection], Answer], with_open_runs: bool, what: str, advice: str
    ) -> Answer:
        with suppress(duckdb.OutOfMemoryException):
            return self._read(step, with_open_runs)
        # The memory is shared, so a sum is refused only if it does not fit alone.
        with self._lock:
            self._await_sums()
            try:
                return self._read(step, with_open_runs)
            except duckdb.OutOfMemoryException:
                raise LimitExceeded(
                    f"the {what} needs more than the site's {self._megabytes:,} MB (sum_megabytes); {advice}"
                ) from None

    def _read(self, step: Callable[[DuckDbFile, Connection], Answer], with_open_runs: bool) -> Answer:
        for _ in range(2):
            copy, connection = self._snapshot(with_open_runs)
            try:
                try:
                    with connection:
                        return step(copy.file, connection)
                finally:
                    self._count_sums(-1)
            except _DAMAGE as error:
                with self._lock:
                    self._discard(copy, _first_line(error))
        raise ServiceUnavailable("the columnar copy cannot be read; the service's log has the cause")

    def _count_sums(self, change: int) -> None:
        with self._sum_ended:
            self._sums += change
            self._sum_ended.notify_all()

    def _await_sums(self) -> None:
        """While the lock is held, no other can begin."""
        with self._sum_ended:
            self._sum_ended.wait_for(lambda: not self._sums)

    def _snapshot(self, with_open_runs: bool) -> tuple[_Copy, Connection]:
        deadline = time.monotonic() + (self._database.read_seconds or threading.TIMEOUT_MAX / 2)
        while (left := deadline - time.monotonic()) > 0 and self._lock.acquire(timeout=left):
            try:
                with self._discarding_on_failure():
                    if self._step(with_open_runs) and self._copy:
                        connection = self._copy.file.snapshot()
                        self._count_sums(1)
                        return self._copy, connection
            finally:
                self._lock.release()
        raise ServiceUnavailable("sums must wait until the site has built its columnar copy; try again in a minute")

    @contextmanager
    def _discarding_on_failure(self) -> Iterator[None]:
        """A copy that has worked gets one fresh start. One that fails while it is built means trouble with the disk."""
        try:
            yield
        except (duckdb.Error, OSError) as error:
            copy = self._copy
            may_retry = copy is not None and (copy.is_whole or not copy.is_checked or not copy.file.exists)
            self._discard(copy, _first_line(error))
            if not may_retry:
                raise ServiceUnavailable(f"the columnar copy cannot be written: {_first_line(error)}") from error

    def _step(self, with_open_runs: bool) -> bool:
        """A page of new runs and one of rewritten ones. If that is all, the copy is of the moment that was read."""
        # In this order, or the database would take DuckDB's errors for an outage of its own.
        with self._database.read() as rows, self._discarding_on_failure():
            head = feed.head(rows)
            if self._copy and not self._copy.can_follow(head):
                self._discard(self._copy, "its file is gone, or the history was restored or rewritten")
            copy = self._copy = self._copy or self._adopted(head) or self._created(head)
            if not self._catch_up(copy, rows, head, with_open_runs):
                self._report(copy, rows)
                return False
            if not copy.is_checked:
                with copy.file.snapshot() as ours:
                    if feed.fingerprint(ours) != feed.fingerprint(rows):
                        self._discard(copy, "it is of another history")
                        return False
            if not copy.is_whole:
                logger.info("the columnar copy is up to date, after %.0f s", time.monotonic() - copy.began)
            copy.is_checked = copy.is_whole = True
            return True
        return False

    def _catch_up(self, copy: _Copy, rows: Connection, head: feed.Head, with_open_runs: bool) -> bool:
        # All is read before anything is written, so that a failure of the database leaves the copy usable.
        at, done = copy.position, True
        goal, added, changed, removed = at._replace(added=head.last, rewritten=head.last), "", [], list[int]()
        if at.rewritten < head.last and (rewritten := feed.rewritten(rows, at.rewritten)):
            removed = [each for each in rewritten[1] if each <= at.added]
            for start in range(0, len(removed), _RUNS_PER_REWRITE):
                changed.append(
                    feed.runs_csv(rows, among(rows, history.c.id, removed[start : start + _RUNS_PER_REWRITE]))
                )
            if feed.rewritten(rows, rewritten[0]):
                goal, done = goal._replace(rewritten=rewritten[0]), False
        if at.added < head.last:
            goal = goal._replace(added=feed.next_page(rows, at.added, head.last))
            added = feed.runs_csv(rows, history.c.id.between(at.added + 1, goal.added))
        done = done and goal.added == head.last
        stamp = (head.last, feed.count_open_runs(rows)) if done and with_open_runs else copy.open_runs_at
        running = feed.open_runs_json(rows) if stamp != copy.open_runs_at else None

        def write() -> None:
            with copy.file.writing(goal):
                copy.file.remove_runs(removed)
                copy.file.add_runs("\n".join(filter(None, [*changed, added])))
                if running is not None:
                    copy.file.replace_open_runs(running)

        if goal != at or running is not None:
            try:
                write()
            except duckdb.OutOfMemoryException:
                self._await_sums()
                write()
            copy.position, copy.open_runs_at = goal, stamp
        return done

    def _adopted(self, head: feed.Head) -> _Copy | None:
        """One that an earlier process left."""
        for folder in folders.unused(self._site_folder):
            try:
                file = DuckDbFile(folder.path, self._megabytes)
                if (copy := _Copy(folder, file, file.position())).can_follow(head):
                    return copy
                cause = "the history was restored or rewritten"
            except (duckdb.Error, OSError, TypeError, ValueError) as error:
                cause = _first_line(error)
            logger.info("a columnar copy is of no more use: %s", cause)
            folder.remove()
        return None

    def _created(self, head: feed.Head) -> _Copy:
        logger.info("building the columnar copy; sums wait for it, and nothing else does")
        folder, position = Folder.new(self._site_folder), Position(head.site, 0, head.last)
        try:
            (file := DuckDbFile(folder.path, self._megabytes)).create(position)
        except BaseException:
            folder.remove()
            raise
        copy = _Copy(folder, file, position)
        copy.is_checked = True
        return copy

    def _discard(self, copy: _Copy | None, cause: str) -> None:
        """Its file stays open until the last sum that reads it has ended."""
        if copy and copy is self._copy:
            logger.warning("the columnar copy must be built again: %s", cause)
            self._copy = None
            copy.folder.remove()

    def _report(self, copy: _Copy, rows: Connection) -> None:
        if time.monotonic() - copy.reported > _PROGRESS_SECONDS and not copy.is_whole:
            copy.reported = time.monotonic()
            with copy.file.snapshot() as ours:
                done = feed.count_runs(ours)
            copy.expected = copy.expected or feed.count_runs(rows)
            logger.info("building the columnar copy: %s of about %s runs", f"{done:,}", f"{copy.expected:,}")


def _first_line(error: Exception) -> str:
    """The lines after it may quote a record."""
    return str(error).partition("\n")[0]
