"""Keep a sender for each subscription that is posted to, in whichever process holds the sender's lock."""

import logging
import ssl
import threading
import time
from typing import NamedTuple

from prometheus_client import CollectorRegistry, Counter
from sqlalchemy import Connection

from guacs.access.gate import Gate
from guacs.delivery.backlog import Backlog
from guacs.delivery.sender import Sender, SenderContext
from guacs.delivery.settings import NotificationSettings
from guacs.protocol.errors import ServiceUnavailable
from guacs.protocol.subscriptions import Position, Subscription
from guacs.store import subscriptions
from guacs.store.database import Database
from guacs.store.history import changelog
from guacs.store.history.changelog import Page
from guacs.store.sender_lock import SenderLock

logger = logging.getLogger(__name__)

# How soon another process's commit is noticed. This process's own are noticed at once.
_POLL_SECONDS = 0.2
# Positions are saved together, not after each post. A crash repeats at most this much.
_SAVE_SECONDS = 0.5
_SHUTDOWN_SECONDS = 2
# After a commit, more are likely to follow for this long.
_BUSY_SECONDS = 0.5
# Up to these, a request hands its changes straight to the senders. Beyond, that would slow the writers' turn.
MAX_HANDED_EVENTS, _MAX_HANDED_SENDERS = 20, 20


class News(NamedTuple):
    """A transaction's changes, and the subscriptions as they stood in it."""

    page: Page
    subscriptions: list[Subscription]


class Dispatcher(threading.Thread):
    def __init__(
        self,
        database: Database,
        gate: Gate,
        backlog: Backlog,
        settings: NotificationSettings,
        metrics: CollectorRegistry,
    ) -> None:
        super().__init__(name="dispatcher", daemon=True)
        self._database = database
        self._context = SenderContext(
            gate,
            backlog,
            settings.timeout_seconds,
            ssl.create_default_context(cafile=settings.ca) if settings.ca else None,
            Counter("guacs_notifications_sent", "Messages that a consumer accepted", registry=metrics),
            Counter("guacs_notification_failures", "Posts that failed and will be tried again", registry=metrics),
        )
        self._lock = SenderLock(database)
        self._senders: dict[str, Sender] = {}
        self._saved: dict[str, Position] = {}
        self._save_at = 0.0
        self._awake = threading.Event()
        self._stopping = False

    def news(self, connection: Connection, page: Page) -> News | None:
        """Asked within the transaction that logged the page."""
        return News(page, subscriptions.live(connection)) if 0 < len(self._senders) <= _MAX_HANDED_SENDERS else None

    def wake(self, news: News | None = None) -> None:
        """Something was committed."""
        self._context.throttle.busy_until = time.monotonic() + _BUSY_SECONDS
        if news is None:
            self._awake.set()
            return
        self._context.backlog.offer(news.page)
        for subscription in news.subscriptions:
            if sender := self._senders.get(subscription.id):
                sender.update(subscription, news.page.last)

    def stop(self) -> None:
        self._stopping = True
        self.wake()
        self.join()

    def run(self) -> None:
        failing = False
        while not self._stopping:
            try:
                self._turn()
                failing = False
            except Exception as error:
                if not failing:
                    unexpected = not isinstance(error, ServiceUnavailable)
                    logger.warning("notifications are held up: %s", error, exc_info=unexpected)
                failing = True
            self._awake.wait(_POLL_SECONDS)
            self._awake.clear()
        self._hand_over()

    def _turn(self) -> None:
        if not self._lock.hold():
            self._dismiss(set(self._senders))
            return
        with self._database.read() as connection:
            head = changelog.head(connection)
            posted = {each.id: each for each in subscriptions.live(connection) if each.pull_point is None}
        self._dismiss(self._senders.keys() - posted.keys())
        for key, subscription in posted.items():
            if sender := self._senders.get(key):
                sender.update(subscription, head)
            else:
                self._senders[key], self._saved[key] = Sender(self._context, subscription, head), subscription.position
                self._senders[key].start()
        if time.monotonic() >= self._save_at:
            self._save_at = time.monotonic() + _SAVE_SECONDS
            self._save()

    def _save(self) -> None:
        moved = {key: each.position for key, each in self._senders.items() if each.position != self._saved[key]}
        if moved:
            with self._database.write() as connection:
                subscriptions.move(connection, moved)
            self._saved.update(moved)

    def _dismiss(self, keys: set[str]) -> None:
        for key in keys:
            self._senders.pop(key).stop()
            del self._saved[key]

    def _hand_over(self) -> None:
        deadline = time.monotonic() + _SHUTDOWN_SECONDS
        for sender in self._senders.values():
            sender.stop()
        for sender in self._senders.values():
            sender.join(max(0.0, deadline - time.monotonic()))
        try:
            self._save()
        except ServiceUnavailable as error:
            logger.warning("some notifications will be sent again: %s", error)
        self._lock.release()
