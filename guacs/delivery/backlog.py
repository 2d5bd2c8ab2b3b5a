"""What a subscription has yet to get: the change log after its cursor, through its owner's view of this moment."""

import hashlib
import threading
import time
from bisect import bisect_right
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from operator import attrgetter
from typing import NamedTuple

from guacs.access.callers.caller import Caller
from guacs.access.gate import Gate
from guacs.protocol.notifications import TOPICS
from guacs.protocol.subscriptions import Content, Message, Position, Subscription, Terms
from guacs.protocol.view import Action, View
from guacs.protocol.wire.messages import size_of, value_change
from guacs.protocol.wire.soap import GENERATIONS
from guacs.query.message_filter import MessageFilter
from guacs.store.database import Database
from guacs.store.history import changelog
from guacs.store.history.changelog import LogEntry, Page

_CACHED_PAGES = 16
# Short, because `guacs forget` rewrites the log from another process
_PAGE_SECONDS = 5
_BATCH_CHARACTERS = 1 << 20
# A passing event is a topic's current message for this long, and is kept at least as long.
CURRENT_SECONDS = 3600

Views = tuple[tuple[str, View], ...]


class Batch(NamedTuple):
    """`start` is past what needs no sending. `end` is the position once the messages have arrived."""

    start: Position
    messages: list[Message]
    end: Position
    fields: frozenset[str]


@dataclass
class _Page:
    """Subscribers with the same views share its reading and its XML."""

    after: int
    entries: list[LogEntry]
    last: int
    read_at: float = field(default_factory=time.monotonic)
    contents: dict[Views, list[Content]] = field(default_factory=dict)
    lock: threading.Lock = field(default_factory=threading.Lock)


class Backlog:
    def __init__(self, database: Database, gate: Gate, hours: float) -> None:
        self._database, self._gate, self.seconds = database, gate, hours * 3600
        self._key = database.key("message ids")
        self._pages: deque[_Page] = deque(maxlen=_CACHED_PAGES)
        self._lock = threading.Lock()

    def views(self, caller: Caller, topics: list[str]) -> Views:
        views = ((topic, self._gate.view(caller, Action.SUBSCRIBE, topic)) for topic in topics or TOPICS)
        return tuple((topic, view) for topic, view in views if view)

    def next_batch(self, subscription: Subscription, owner: Caller, position: Position, limit: int, head: int) -> Batch:
        """Up to `limit` messages. Those older than the backlog's bound use up their numbers, and are dropped."""
        views = self.views(owner, subscription.terms.topics)
        wanted = _filter(subscription.terms)
        oldest = time.time() - self.seconds
        start, (_, sequence, after_gap) = position, position
        messages: list[Message] = []
        cursor, size = max(head, position.cursor), 0
        for content in self._contents(views, position.cursor, head):
            if wanted and not wanted(content):
                continue
            if not messages and content.time < oldest:
                sequence, after_gap = sequence + 1, True
                continue
            if not messages:
                start = Position(content.change - 1, sequence, after_gap)
            if len(messages) == limit or size > _BATCH_CHARACTERS:
                cursor = content.change - 1
                break
            sequence += 1
            messages.append(Message(content, sequence, after_gap))
            size, after_gap = size + size_of(content), False
        end = Position(cursor, sequence, after_gap)
        fields = frozenset[str]().union(*(view.fields for _, view in views))
        return Batch(start if messages else end, messages, end, fields)

    def offer(self, page: Page) -> None:
        """What was just committed, so that nobody has to read it back."""
        with self._lock:
            self._pages.append(_Page(*page))

    def current(self, topic: str, view: View) -> Content | None:
        since = 0 if topic in changelog.END_TOPICS else int(time.time()) - CURRENT_SECONDS
        contents = (self._content(entry, view) for entry in changelog.newest_first(self._database, topic, since))
        return next(filter(None, contents), None)

    def _contents(self, views: Views, cursor: int, head: int) -> Iterator[Content]:
        while cursor < head:
            page = self._page(cursor)
            with page.lock:
                if views not in page.contents:
                    by_topic = dict(views)
                    each = (self._content(e, by_topic[e.topic]) for e in page.entries if e.topic in by_topic)
                    page.contents[views] = list(filter(None, each))
                contents = page.contents[views]
            first, last = (bisect_right(contents, bound, key=attrgetter("change")) for bound in (cursor, head))
            yield from contents[first:last]
            if page.last == cursor:
                return
            cursor = page.last

    def _page(self, cursor: int) -> _Page:
        with self._lock:
            while self._pages and self._pages[0].read_at < time.monotonic() - _PAGE_SECONDS:
                self._pages.popleft()
            for page in self._pages:
                if page.after <= cursor < page.last:
                    return page
            self._pages.append(page := _Page(*changelog.to_notify(self._database, cursor)))
            return page

    def _content(self, entry: LogEntry, view: View) -> Content | None:
        old, new = entry.through(view) or (None, None)
        if new is None:
            return None
        token = hashlib.blake2b(entry.id.to_bytes(8), key=self._key, digest_size=8).hexdigest()
        return Content(entry.id, token, entry.time, entry.topic, new, old)


def _filter(terms: Terms) -> Callable[[Content], bool] | None:
    if not terms.filters:
        return None
    generation = GENERATIONS[terms.generation]
    filters = [_compiled(xpath, tuple(prefixes.items())) for xpath, prefixes in terms.filters]
    return lambda content: all(each.matches(value_change(generation, content)) for each in filters)


@lru_cache(maxsize=1024)
def _compiled(xpath: str, prefixes: tuple[tuple[str, str], ...]) -> MessageFilter:
    return MessageFilter(xpath, dict(prefixes))
