"""Keep subscriptions and the change log within their bounds."""

import time

from guacs.access.gate import Gate
from guacs.delivery.backlog import CURRENT_SECONDS, Backlog
from guacs.protocol.disclosure import signed_on_user
from guacs.protocol.events import Topic
from guacs.protocol.subscriptions import Position, Subscription
from guacs.store import subscriptions
from guacs.store.database import Database
from guacs.store.history import changelog, rewrites

UNUSED_PULL_POINT_SECONDS = 24 * 3600


class Cleanup:
    def __init__(self, database: Database, gate: Gate, backlog: Backlog) -> None:
        self._database, self._gate, self._backlog = database, gate, backlog
        self._pruned = dict.fromkeys(changelog.PASSING_TOPICS, 0)

    def run(self) -> None:
        with self._database.write() as connection:
            subscriptions.remove_expired(connection, time.time() - UNUSED_PULL_POINT_SECONDS)
            rewrites.prune(connection)
        self._bound_pull_points()
        self._prune()

    def _bound_pull_points(self) -> None:
        """Senders drop their own stale messages. A pull point that nobody reads needs it done."""
        with self._database.read() as connection:
            head = changelog.head(connection)
            pulled = [each for each in subscriptions.live(connection) if each.pull_point]
        positions = {
            each.id: self._backlog.next_batch(each, owner, each.position, 0, head).start
            for each in pulled
            if (owner := self._gate.caller_named(each.owner))
        }
        positions = self._past_the_backlog([each for each in pulled if signed_on_user(each.owner)]) | positions
        if positions:
            with self._database.write() as connection:
                subscriptions.move(connection, positions)

    def _past_the_backlog(self, pulled: list[Subscription]) -> dict[str, Position]:
        """For owners whose roles come with each token, so that we cannot tell which old messages were theirs."""
        if not pulled:
            return {}
        with self._database.read() as connection:
            after = min(each.position.cursor for each in pulled)
            last = changelog.last_before(connection, int(time.time() - self._backlog.seconds), after)
        behind = (each for each in pulled if each.position.cursor < last)
        return {each.id: Position(last, each.position.sequence + 1, after_gap=True) for each in behind}

    def _prune(self) -> None:
        """A passing event is kept while it is current, and then only for a subscriber to its topic who is behind."""
        now = int(time.time())
        with self._database.read() as connection:
            live = subscriptions.live(connection)
            after = min(self._pruned.values())
            stale = changelog.last_before(connection, now - CURRENT_SECONDS, after)
            overdue = changelog.last_before(connection, int(now - min(CURRENT_SECONDS, self._backlog.seconds)), after)
        for topic in self._pruned:
            cursors = [each.position.cursor for each in live if topic in (each.terms.topics or [topic])]
            last = min([stale, *cursors])
            while self._pruned[topic] < last:
                with self._database.write() as connection:
                    reached = changelog.prune(connection, topic, self._pruned[topic], last)
                self._pruned[topic] = reached
        changelog.drop_superseded(self._database, self._pruned[Topic.CURRENT_STATUS], overdue)
