"""The columnar copy that a site's processes share. They take turns to bring it up to date, and sum its snapshots."""

import logging
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path
from typing import IO, NamedTuple

from sqlalchemy import Connection

from guacs.protocol.errors import GuacsError, LimitExceeded, ServiceUnavailable
from guacs.store.columns import feed, folders
from guacs.store.columns.iceberg import download, steps
from guacs.store.columns.iceberg.server import Server, Unreadable
from guacs.store.columns.iceberg.steps import Goal, Mark
from guacs.store.columns.iceberg.table import Table
from guacs.store.columns.interface import Answer
from guacs.store.database import Database
from guacs.store.plans.scope import Scope

logger = logging.getLogger(__name__)

_TURN = 0x6775616303
_FOLLOW_SECONDS = 60  # each step leaves a snapshot and files
_TIDY_SECONDS, _TIDY_STEPS = 3600, 100
_DROP_SECONDS = 600
_SMALLEST_STEP = 100


class _Copy(NamedTuple):
    """A table that has taken no step has no mark."""

    table: Table
    snapshot: int
    mark: Mark | None


class TrinoColumns:
    """Safe to share between threads. One thread of its own takes the steps, which may outlast the sum that waits."""

    def __init__(self, database: Database, site_folder: Path, address: str, megabytes: int = 384) -> None:
        if database.file:
            raise GuacsError("the setting trino needs a site on PostgreSQL; `guacs database move` takes it there")
        self._database, self._site_folder, self._megabytes = database, site_folder, megabytes
        self._server, self._stepper = Server(address), ThreadPoolExecutor(1, "trino")
        self._copy: _Copy | None = None
        self._following: Future[bool] | None = None
        self._follow_at, self._tidied_at, self._tidied_step = 0.0, time.monotonic(), 0
        self._size, self._is_rebuilt = steps.RUNS_PER_STEP, False

    def ask(self, question: Callable[[Connection], Answer], *, with_open_runs: bool = False) -> Answer:
        seconds = self._database.read_seconds
        deadline = time.monotonic() + (seconds or 86_400)
        for _ in range(2):
            copy = self._copy
            with self._database.read() as rows:
                goal = Goal(feed.head(rows).last, feed.count_open_runs(rows) if with_open_runs else None)
            if not copy or not self._serves(copy, goal):
                copy = self._await(deadline, lambda goal=goal: self._advance(goal))  # type: ignore[misc]
            assert copy.mark
            try:
                with self._server.reading(copy.table.as_of(copy.snapshot, copy.mark.step), seconds) as connection:
                    return question(connection)
            except Unreadable:
                self._await(deadline, lambda copy=copy: self._drop_if_damaged(copy))  # type: ignore[misc]
        raise ServiceUnavailable("the columnar copy cannot be read; the service's log has the cause")

    def parquet(self, scope: Scope, newest_first: bool, limit: int | None) -> tuple[IO[bytes], int]:
        return download.parquet(self._database, self._site_folder, self._megabytes, scope, newest_first, limit)

    def follow(self) -> bool:
        if not self._following:
            if time.monotonic() < self._follow_at:
                return True
            self._following = self._stepper.submit(self._keep_up)
        # Not for the whole step, or the service could not stop meanwhile.
        if not wait([self._following], 1).done:
            return False
        step, self._following = self._following, None
        if is_done := step.result():
            self._follow_at = time.monotonic() + _FOLLOW_SECONDS
        return is_done

    def close(self) -> None:
        self._server.closing.set()
        self._stepper.shutdown(cancel_futures=True)

    def remove(self) -> None:
        """With every snapshot and file. A running service notices, and builds it again."""
        with self._database.turn(_TURN, _DROP_SECONDS) as is_ours:
            if not is_ours:
                raise ServiceUnavailable("a service is still writing to the columnar copy")
            self._drop_all()

    def _await(self, deadline: float, attempt: Callable[[], Answer | None]) -> Answer:
        while (left := deadline - time.monotonic()) > 0:
            queued = self._stepper.submit(attempt)
            if not wait([queued], left).done:
                queued.cancel()
            elif result := queued.result():
                return result
        raise ServiceUnavailable("sums must wait until Trino has caught up with the site; try again in a minute")

    def _serves(self, copy: _Copy, goal: Goal) -> bool:
        with self._database.read() as rows:
            return bool(copy.mark and self._can_follow(copy, rows) and copy.mark.has_reached(goal, rows))

    def _can_follow(self, copy: _Copy, rows: Connection) -> bool:
        head = feed.head(rows)
        return copy.table.is_of(head.site) and (not copy.mark or copy.mark.can_follow(rows, head))

    # All that follows runs in the stepper's thread.

    def _keep_up(self) -> bool:
        for folder in folders.unused(self._site_folder):  # of a download that was cut short, or from before Trino
            folder.remove()
        with self._database.read() as rows:
            goal = Goal(feed.head(rows).last, None)
        if not (copy := self._advance(goal)) or not copy.mark:
            return False
        if time.monotonic() - self._tidied_at > _TIDY_SECONDS or copy.mark.step - self._tidied_step > _TIDY_STEPS:
            with self._database.turn(_TURN, 1) as is_ours:
                if is_ours:
                    self._tidied_at, self._tidied_step = time.monotonic(), copy.mark.step
                    if (copy := self._latest()) and copy.mark:
                        copy.table.tidy(copy.mark.step)
                        self._latest()
        return True

    def _advance(self, goal: Goal) -> _Copy | None:
        """The copy, if it reaches the goal by at most one step, of this process or another."""
        if self._copy and self._serves(self._copy, goal):
            return self._copy
        with self._database.turn(_TURN, 1) as is_ours:
            try:
                copy = self._latest()
                if is_ours and not (copy and self._serves(copy, goal)):
                    copy = self._step(copy, with_open_runs=goal.open_runs is not None)
            except Unreadable:
                # A table that is damaged twice running means trouble with the storage.
                copy, was_rebuilt, self._is_rebuilt = None, self._is_rebuilt, self._is_rebuilt or is_ours
                if is_ours:
                    self._drop_all("it is damaged")
                    if was_rebuilt:
                        raise
        return copy if copy and self._serves(copy, goal) else None

    def _latest(self) -> _Copy | None:
        if known := self._copy:
            with suppress(Unreadable):
                snapshot = known.table.snapshot()
                if snapshot != known.snapshot:
                    mark = known.table.mark(snapshot, known.mark.step if known.mark else 1)
                    self._copy = _Copy(known.table, snapshot, mark)
                return self._copy
        self._copy = None
        if len(tables := Table.listed(self._server)) == 1:
            snapshot = tables[0].snapshot()
            self._copy = _Copy(tables[0], snapshot, tables[0].mark(snapshot, 1))
        return self._copy

    def _step(self, copy: _Copy | None, with_open_runs: bool) -> _Copy | None:
        with self._database.read() as rows:
            head = feed.head(rows)
            copy = copy if copy and self._can_follow(copy, rows) else None
            at = (copy and copy.mark) or Mark(step=0, moment=head.last, added=0, rewritten=head.last)
            step = steps.next_step(rows, head.site, at, self._size, with_open_runs)
        if not copy:
            self._drop_all("the history was restored or rewritten")
            logger.info("building the columnar copy in Trino; sums wait for it, and nothing else does")
            self._tidied_step = 0
        table = copy.table if copy else Table.create(self._server, head.site)
        try:
            table.take(step)
        except LimitExceeded as error:
            if self._size <= _SMALLEST_STEP:
                raise ServiceUnavailable("Trino has too little memory to fill the columnar copy") from error
            self._size //= 4
            return None
        except Unreadable:
            raise
        except ServiceUnavailable:
            if not (copy := self._latest()) or not copy.mark or copy.mark.step < step.number:
                raise
            return copy  # a killed process's statement took the step meanwhile
        if not (copy := self._latest()) or not copy.mark or copy.mark.step < step.number:
            self._check_rows_catalog()
        elif not copy.mark.is_whole:
            logger.info("building the columnar copy: up to change %s of %s", f"{copy.mark.added:,}", f"{head.last:,}")
        elif not at.is_whole:
            logger.info("the columnar copy is up to date")
            self._is_rebuilt = False
        return copy

    def _drop_if_damaged(self, copy: _Copy) -> bool:
        """Otherwise it was only replaced, or its snapshot has expired."""
        with self._database.turn(_TURN, 1) as is_ours:
            if is_ours:
                self._copy, is_damaged = None, copy.table in Table.listed(self._server)
                with suppress(Unreadable):
                    is_damaged = is_damaged and copy.table.has_snapshot(copy.snapshot)
                if is_damaged:
                    self._drop_all("it is damaged")
            return is_ours

    def _drop_all(self, cause: str | None = None) -> None:
        self._check_rows_catalog()
        self._copy = None
        for table in Table.listed(self._server):
            if cause:
                logger.warning("the columnar copy must be built again: %s", cause)
            table.drop()

    def _check_rows_catalog(self) -> None:
        """A trial restore has its site's settings, and must leave that site's table alone."""
        catalog, identity = self._server.rows_catalog, "SELECT resource_id, restored FROM site"
        theirs = self._server.run(f"SELECT * FROM TABLE({catalog}.system.query(query => '{identity}'))")
        with self._database.read() as rows:
            if theirs != [list(rows.exec_driver_sql(identity).one())]:
                raise ServiceUnavailable(f"Trino's catalog {catalog} reads another database than this site's")
