"""Post one subscription's messages, in order, from a thread of its own, so that a slow consumer delays nobody else."""

import logging
import ssl
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import urllib3
from prometheus_client import Counter

from guacs.access.gate import Gate
from guacs.delivery.backlog import Backlog
from guacs.protocol.errors import GuacsError
from guacs.protocol.subscriptions import Subscription
from guacs.protocol.wire import messages

logger = logging.getLogger(__name__)

_MESSAGES_PER_POST = 500
_FIRST_WAIT_SECONDS, _MAX_WAIT_SECONDS = 0.25, 30
_PAUSED_CHECK_SECONDS = 60
_MAX_REPLY = 1 << 16
_REST_FOR_WORK, _MIN_REST_SECONDS = 8, 0.002


class Throttle:
    """Senders write their messages one at a time, and rest between turns while events are coming in.

    They share an interpreter with the requests, so a hundred of them would otherwise leave a publisher 1% of it.
    """

    def __init__(self) -> None:
        self.busy_until = 0.0
        self._lock = threading.Lock()
        self._free_at = 0.0

    @contextmanager
    def turn(self) -> Iterator[None]:
        with self._lock:
            if (rest := min(self._free_at, self.busy_until) - time.monotonic()) > _MIN_REST_SECONDS:
                time.sleep(rest)
            began = time.thread_time()
            yield
            self._free_at = time.monotonic() + _REST_FOR_WORK * (time.thread_time() - began)


@dataclass(frozen=True)
class SenderContext:
    """What all senders share."""

    gate: Gate
    backlog: Backlog
    timeout: float
    tls: ssl.SSLContext | None
    sent: Counter
    failures: Counter
    throttle: Throttle = field(default_factory=Throttle)


class Sender(threading.Thread):
    def __init__(self, context: SenderContext, subscription: Subscription, head: int) -> None:
        super().__init__(name=f"sender-{subscription.id}", daemon=True)
        self.position = subscription.position
        self._context, self._subscription, self._head = context, subscription, head
        self._updating = threading.Lock()
        self._news, self._stopped = threading.Event(), threading.Event()
        self._pool = urllib3.PoolManager(retries=False, timeout=context.timeout, ssl_context=context.tls)

    def update(self, subscription: Subscription, head: int) -> None:
        """Both come from one snapshot, so nothing that was published after a pause can be sent."""
        with self._updating:
            if head < self._head:  # overtaken by another thread's snapshot
                return
            self._subscription, self._head = subscription, head
        if not subscription.paused and head > self.position.cursor:
            self._news.set()

    def stop(self) -> None:
        self._stopped.set()
        self._news.set()

    def run(self) -> None:
        wait = 0.0
        while not self._stopped.is_set():
            self._news.clear()
            try:
                has_more = self._deliver()
            except Exception as error:
                self._report(error, first=not wait)
                wait = min(max(wait * 2, _FIRST_WAIT_SECONDS), _MAX_WAIT_SECONDS)
                self._stopped.wait(wait)
                continue
            if wait:
                logger.info("%s: notifications flow again", self._label)
                wait = 0
            if not has_more and not self._stopped.is_set():
                self._news.wait(_PAUSED_CHECK_SECONDS)
        self._pool.clear()

    def _deliver(self) -> bool:
        head, subscription, context = self._head, self._subscription, self._context
        if self.position.cursor >= head or (subscription.expires or float("inf")) <= time.time():
            return False
        if (owner := context.gate.caller_named(subscription.owner)) is None:
            return False
        limit = 0 if subscription.paused else 1 if subscription.terms.raw else _MESSAGES_PER_POST
        with context.throttle.turn():
            batch = context.backlog.next_batch(subscription, owner, self.position, limit, head)
            self.position = batch.start
            if not batch.messages or self._stopped.is_set():
                return False
            body, headers = messages.post(subscription, batch.messages)
        if not owner.may_notify(subscription.terms.consumer):
            raise GuacsError("the address is no longer listed for that caller")
        self._post(subscription.terms.consumer, body, headers)
        self.position = batch.end
        context.sent.inc(len(batch.messages))
        context.gate.audit.record(
            owner, "Notify", subscription.terms.consumer, records=len(batch.messages), fields=batch.fields
        )
        return batch.end.cursor < self._head

    def _post(self, consumer: str, body: bytes, headers: dict[str, str]) -> None:
        reply = self._pool.request("POST", consumer, body=body, headers=headers, redirect=False, preload_content=False)
        try:
            reply.read(_MAX_REPLY, decode_content=False)
        finally:
            reply.close()
            reply.release_conn()
        if not 200 <= reply.status < 300:
            raise GuacsError(f"the consumer answered with HTTP status {reply.status}")

    def _report(self, error: Exception, first: bool) -> None:
        self._context.failures.inc()
        if first:
            expected = isinstance(error, GuacsError | urllib3.exceptions.HTTPError)
            logger.warning("%s: cannot notify, and will keep trying: %s", self._label, error, exc_info=not expected)

    @property
    def _label(self) -> str:
        return f"{self._subscription.owner}, subscription {self._subscription.id}"
