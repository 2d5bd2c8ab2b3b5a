"""Keep subscriptions and the change log within their bounds."""

import time

from guacs.access.gate import Gate
from guacs.delivery.backlog import CURRENT_SECONDS, Backlog
from guacs.store import changelog, subscriptions
from guacs.store.database import Database

UNUSED_PULL_POINT_SECONDS = 24 * 3600
_PRUNE_STEP = 100_000


class Tidier:
    def __init__(self, database: Database, gate: Gate, backlog: Backlog) -> None:
        self._database, self._gate, self._backlog = database, gate, backlog
        self._pruned = 0

    def tidy(self) -> None:
        with self._database.write() as connection:
            subscriptions.remove_expired(connection, time.time() - UNUSED_PULL_POINT_SECONDS)
        self._bound_pull_points()
        self._prune()

    def _bound_pull_points(self) -> None:
        """Couriers drop their own stale messages. A pull point that nobody reads needs it done."""
        with self._database.read() as connection:
            head = changelog.head(connection)
            pulled = [each for each in subscriptions.live(connection) if each.pull_point]
        positions = {
            each.id: self._backlog.next_batch(each, owner, each.position, 0, head).start
            for each in pulled
            if (owner := self._gate.caller_named(each.owner))
        }
        if positions:
            with self._database.write() as connection:
                subscriptions.move(connection, positions)

    def _prune(self) -> None:
        with self._database.read() as connection:
            cursors = [each.position.cursor for each in subscriptions.live(connection)]
            last = min([*cursors, changelog.last_before(connection, int(time.time()) - CURRENT_SECONDS, self._pruned)])
        while self._pruned < last:
            step = min(last, self._pruned + _PRUNE_STEP)
            with self._database.write() as connection:
                changelog.prune(connection, self._pruned, step)
            self._pruned = step
