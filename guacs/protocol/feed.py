"""A subscription that looks after itself."""

import contextlib
import queue
import time
from collections import OrderedDict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Self
from urllib.parse import urlsplit

from guacs.protocol.client import Client
from guacs.protocol.errors import GuacsError, InvalidValue, ServiceFault
from guacs.protocol.notifications import TOPICS, Notification
from guacs.protocol.wire.receiver import Receiver
from guacs.protocol.wire.subscriber import Subscriber

_POLL_SECONDS = 0.2
_REMEMBERED_IDS = 10_000


class Feed:
    """Each notification of some topics, once and in order. It renews its subscription, and makes a lost one again.

    With `listen`, the service posts to that http address, which must be listed for the caller. Without it the feed
    uses a pull point, which works behind a firewall. With no topic it takes all that the caller may have. `where` is an
    XPath predicate on the event. A feed belongs to one thread.
    """

    def __init__(
        self,
        client: Client,
        topics: Sequence[str] = (),
        *,
        where: str | None = None,
        listen: str | None = None,
        lifetime: float = 3600,
    ) -> None:
        self._subscriber = Subscriber(client.connection)
        self._topics, self._where, self._listen, self._lifetime = topics, where, listen, lifetime
        self._receiver: Receiver | None = None
        self._pull_point: str | None = None
        self._subscription: str | None = None
        self._renew_at = 0.0
        self._last_sequence = 0
        self._after_gap = False
        self._seen: OrderedDict[str, None] = OrderedDict()

    def __enter__(self) -> Self:
        try:
            self.open()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def open(self) -> None:
        """Subscribe, unless that is done. Events from now on are kept for `receive`."""
        if self._listen and self._receiver is None:
            address = urlsplit(self._listen)
            if address.scheme != "http" or not address.hostname:
                raise InvalidValue(f"cannot listen at {self._listen}; give an address such as http://127.0.0.1:8081")
            self._receiver = Receiver(address.hostname, address.port or 80)
        if not self._listen and self._pull_point is None:
            self._pull_point = self._subscriber.create_pull_point()
        if self._subscription is None:
            consumer = self._listen or self._pull_point or ""
            self._subscription = self._subscriber.subscribe(consumer, self._topics, self._where, self._lifetime)
            self._last_sequence = 0
            self._schedule_renewal()

    def receive(self, timeout: float = 1.0) -> list[Notification]:
        """What has come, waiting that long for something. After ServiceUnavailable, just call it again."""
        deadline = time.monotonic() + timeout
        while True:
            try:
                arrived = self._fetch(min(_POLL_SECONDS, max(0.0, deadline - time.monotonic())))
            except ServiceFault as fault:
                if fault.kind != "ResourceUnknownFault":
                    raise
                self._release()
                arrived, self._after_gap = [], True  # nothing is kept for us until we subscribe again
            ours = (each for each in arrived if each.subscription == self._subscription_id)
            fresh = list(self._of_known_topics(filter(self._is_new, ours)))
            if fresh or time.monotonic() >= deadline:
                return fresh

    def close(self) -> None:
        self._release()
        if self._receiver:
            self._receiver.close()
            self._receiver = None

    @property
    def subscription(self) -> str | None:
        """Its address. When that changes, the events in between were kept for nobody."""
        return self._subscription

    @property
    def _subscription_id(self) -> str:
        return (self._subscription or "").rpartition("/")[2]

    def _fetch(self, wait: float) -> list[Notification]:
        self.open()
        if self._subscription and time.monotonic() >= self._renew_at:
            self._subscriber.renew(self._subscription, self._lifetime)
            self._schedule_renewal()
        if self._receiver:
            try:
                return self._receiver.posts.get(timeout=wait)
            except queue.Empty:
                return []
        arrived = self._subscriber.get_messages(self._pull_point or "", {self._subscription_id: self._last_sequence})
        if arrived:
            self._last_sequence = arrived[-1].sequence
        else:
            time.sleep(wait)
        return arrived

    def _schedule_renewal(self) -> None:
        # Renewing is also how a feed that only listens learns that its subscription is gone.
        self._renew_at = time.monotonic() + min(self._lifetime / 3, 30)

    def _is_new(self, notification: Notification) -> bool:
        if notification.id in self._seen:
            return False
        self._seen[notification.id] = None
        if len(self._seen) > _REMEMBERED_IDS:
            self._seen.popitem(last=False)
        return True

    def _of_known_topics(self, notifications: Iterable[Notification]) -> Iterator[Notification]:
        for each in notifications:
            self._after_gap |= each.after_gap
            if each.topic in TOPICS:
                yield replace(each, after_gap=True) if self._after_gap else each
                self._after_gap = False

    def _release(self) -> None:
        # What cannot be given back expires by itself.
        with contextlib.suppress(GuacsError):
            if self._pull_point:
                self._subscriber.destroy_pull_point(self._pull_point)
            elif self._subscription:
                self._subscriber.unsubscribe(self._subscription)
        self._subscription = self._pull_point = None
