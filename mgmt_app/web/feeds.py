"""The latest events of each site, from subscriptions that last for as long as someone is looking."""

import time
from collections import deque
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from threading import Event, Lock, Thread

from guacs.protocol.errors import AccessDenied, GuacsError, ServiceUnavailable, listed
from guacs.protocol.events import Topic
from guacs.protocol.feed import Feed
from guacs.protocol.notifications import Notification
from guacs.protocol.record import Record
from guacs.protocol.view import Action
from mgmt_app.federation.answers import Answer, Cause, Gap
from mgmt_app.federation.sites import Federation, Member

TOPICS = (Topic.STARTED, Topic.COMPLETED, Topic.FAILED, Topic.ABORTED)
KEPT_OF_EACH_TOPIC = 100
_BREAKS_KEPT = 3
_IDLE_SECONDS = 900
_RETRY_SECONDS = 2
_SECONDS_TO_SUBSCRIBE = 10
_SECONDS_TO_NOTICE_LOSS = 40  # a feed that is pushed to learns of it when it renews


@dataclass(frozen=True)
class Arrival:
    site: str
    topic: str
    record: Record
    time: datetime
    is_correction: bool


@dataclass(frozen=True)
class Break:
    """A time in which a site's events did not reach us. Unless it `is_lossy`, they came afterwards."""

    since: datetime
    until: datetime
    is_lossy: bool


@dataclass(frozen=True)
class Link:
    """`way` is how a site's events reach us, if they do. Those from before `cleared` were dropped."""

    since: datetime
    way: str | None = None
    cleared: datetime | None = None
    breaks: tuple[Break, ...] = ()


class Feeds:
    def __init__(self, federation: Federation) -> None:
        self._listeners = [_Listener(member) for member in federation.members.values()]

    def latest(self, sites: list[str]) -> Answer[list[Arrival]]:
        """Newest first. Asking starts the subscriptions, and keeps them going."""
        listeners = [each for each in self._listeners if each.site in sites]
        for listener in listeners:
            listener.wake()
        deadline = time.monotonic() + _SECONDS_TO_SUBSCRIBE
        for listener in listeners:
            listener.settled.wait(deadline - time.monotonic())
        arrivals = [arrival for listener in listeners for arrival in listener.arrivals()]
        gaps = tuple(gap for listener in listeners for gap in listener.gaps)
        return Answer(sorted(arrivals, key=lambda arrival: arrival.time, reverse=True), gaps)

    def link(self, site: str) -> Link:
        return next(listener.link for listener in self._listeners if listener.site == site)

    def close(self) -> None:
        for listener in self._listeners:
            listener.stopping.set()
        for listener in self._listeners:
            if listener.thread:
                listener.thread.join(_RETRY_SECONDS)


class _Listener:
    def __init__(self, member: Member) -> None:
        self._member, self.site = member, member.name
        self.link = Link(datetime.now(UTC))
        self.gaps: tuple[Gap, ...] = ()
        self.settled, self.stopping = Event(), Event()
        self.thread: Thread | None = None
        # Apart, so that a flood of successes does not push out the failures.
        self._kept: dict[str, deque[Arrival]] = {topic: deque(maxlen=KEPT_OF_EACH_TOPIC) for topic in TOPICS}
        self._stamp: str | None = None
        self._heard: datetime | None = None
        self._is_cut_off = False
        self._wanted_until = 0.0
        self._lock = Lock()

    def wake(self) -> None:
        with self._lock:
            self._wanted_until = time.monotonic() + _IDLE_SECONDS
            if not (self.thread and self.thread.is_alive()):
                for kept in self._kept.values():
                    kept.clear()
                self.settled.clear()
                self.link, self._heard, self._is_cut_off = Link(datetime.now(UTC)), None, False
                self.gaps = (Gap(self.site, Cause.DOWN, f"{self.site} has not yet answered our subscription."),)
                self.thread = Thread(target=self._run, daemon=True)
                self.thread.start()

    def arrivals(self) -> list[Arrival]:
        with self._lock:
            return [arrival for kept in self._kept.values() for arrival in kept]

    @property
    def _is_wanted(self) -> bool:
        return time.monotonic() < self._wanted_until and not self.stopping.is_set()

    def _run(self) -> None:
        while self._is_wanted:
            try:
                self._follow()
            except GuacsError as error:
                self._pause(error)

    def _follow(self) -> None:
        topics = self._allowed_topics()
        feed, way = self._subscribe(topics)
        withheld = [topic for topic in TOPICS if topic not in topics]
        gaps = (Gap(self.site, Cause.WITHHELD, f"{self.site} withholds {listed(withheld)}."),) if withheld else ()
        subscription = None
        with closing(feed):
            while self._is_wanted:
                try:
                    # This also notices a site that has stopped pushing because it is down, and a change of policy.
                    if self._allowed_topics() != topics:
                        return
                    asked = datetime.now(UTC)
                    arrived = feed.receive(0.5 if self.settled.is_set() else 0)
                    is_lossy = subscription != feed.subscription or any(each.after_gap for each in arrived)
                    subscription = feed.subscription
                    self._keep(arrived)
                    self._note_contact(way, asked, is_lossy)
                    self.gaps = gaps
                    self.settled.set()
                except ServiceUnavailable as error:
                    # The subscription outlives a restart, and then brings what we missed.
                    self._pause(error)

    def _note_contact(self, way: str, time: datetime, is_lossy: bool) -> None:
        breaks = self.link.breaks
        if self._heard and (is_lossy or self._is_cut_off):
            since, now = self._heard, datetime.now(UTC)
            if breaks and (since - breaks[-1].until).total_seconds() < _SECONDS_TO_NOTICE_LOSS:
                *earlier, last = breaks
                breaks, since, is_lossy = tuple(earlier), last.since, is_lossy or last.is_lossy
            breaks = (*breaks, Break(since, now, is_lossy))[-_BREAKS_KEPT:]
        self.link, self._heard, self._is_cut_off = replace(self.link, way=way, breaks=breaks), time, False

    def _allowed_topics(self) -> list[Topic]:
        try:
            disclosure = self._member.disclosure()
        except AccessDenied:
            self._clear(None)
            raise
        if disclosure.stamp != self._stamp:
            self._clear(disclosure.stamp)
        if topics := [topic for topic in TOPICS if disclosure.permission(Action.SUBSCRIBE, topic)]:
            return topics
        self._clear(disclosure.stamp)
        raise AccessDenied(f"{disclosure.caller} may not subscribe to events")

    def _clear(self, stamp: str | None) -> None:
        """Our view has changed or someone was forgotten, and we cannot tell which events that touches."""
        with self._lock:
            if any(self._kept.values()):
                self.link = replace(self.link, cleared=datetime.now(UTC))
            for kept in self._kept.values():
                kept.clear()
            self._stamp = stamp

    def _subscribe(self, topics: list[Topic]) -> tuple[Feed, str]:
        if listen := self._member.entry.listen:
            with suppress(GuacsError, OSError):
                return Feed(self._member.client, topics, listen=listen).__enter__(), "push"
        return Feed(self._member.client, topics).__enter__(), "pull point"

    def _keep(self, notifications: list[Notification]) -> None:
        with self._lock:
            for each in notifications:
                if isinstance(each.value, Record):
                    arrival = Arrival(self.site, each.topic, each.value, datetime.now(UTC), each.old is not None)
                    self._kept[each.topic].append(arrival)

    def _pause(self, error: GuacsError) -> None:
        self.link, self._is_cut_off = replace(self.link, way=None), True
        self.gaps = (Gap.of_error(self.site, error),)
        self.settled.set()
        self.stopping.wait(_RETRY_SECONDS)
