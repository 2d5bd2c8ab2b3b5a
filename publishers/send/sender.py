"""Gets events to the service, through its absences and past the single events that it refuses."""

import threading
import time
from collections.abc import Sequence
from itertools import accumulate, groupby, takewhile
from typing import Any

from guacs.protocol.client import Client
from guacs.protocol.errors import AccessDenied, GuacsError, InvalidEvent, InvalidValue, ServiceFault, ServiceUnavailable
from guacs.protocol.events import Checkpoint, Event, Reading, Receipt, Topic
from guacs.protocol.executions import Execution
from guacs.protocol.wire.events_json import events_body, events_list
from guacs.protocol.wire.executions import entry_xml, read_execution
from guacs.protocol.wire.markup import local_name, parse, tag
from guacs.protocol.wire.namespaces import GUACS
from guacs.protocol.wire.records import event_xml, read_record
from guacs.protocol.wire.unknown import Skipped
from publishers.report import Report

MAX_EVENTS = 10_000
MAX_CHARACTERS = 3 << 20  # at up to four bytes each, within the service's 16 MiB
_BACKLOG = 200  # events at once. Fewer are live, and go as SetResourceProperties.
_FIRST_PAUSE, _MAX_PAUSE = 0.05, 2.0
_REMINDER_SECONDS = 300
_TOO_LARGE = ("LimitExceededFault", "SetResourcePropertyRequestFailedFault")  # in bytes, and in events

Entry = Event | Execution


def to_xml(entry: Entry) -> str:
    return event_xml(entry) if isinstance(entry, Event) else entry_xml(entry)


def from_xml(text: str) -> Entry:
    """An entry that was kept among the rejects, where someone may have edited it."""
    root, unknown = parse(f'<kept xmlns:g="{GUACS}">{text}</kept>'.encode(errors="xmlcharrefreplace")), Skipped()
    if len(root) != 1 or (name := local_name(root[0])) not in (*Topic, "Execution"):
        raise InvalidValue("the item must be the XML of one event or one execution")
    entry = (
        read_execution(root[0], unknown) if name == "Execution" else Event(Topic(name), read_record(root[0], unknown))
    )
    if unknown:
        raise InvalidValue(f"{', '.join(sorted(unknown))} is not known; check the spelling")
    return entry


def as_backlog(entries: Sequence[Any]) -> bytes | None:
    """Entries of one kind as JSON, which costs both sides less, if they are events and enough of them."""
    if not (_BACKLOG <= len(entries) <= MAX_EVENTS and isinstance(entries[0], Event)):
        return None
    try:
        return events_list(entries)
    except InvalidValue:
        return None


class Stopped(Exception):
    """The publisher was told to stop while the service was away."""


class Restored(Exception):
    """The site no longer has all that it acknowledged."""


class Sender:
    """`patience` is how many seconds an absence may last, or None for no limit."""

    def __init__(
        self,
        client: Client,
        report: Report,
        stop: threading.Event,
        notify: bool,
        patience: float | None,
        reading: Reading | None = None,
    ):
        self._client, self._report, self._stop = client, report, stop
        self._notify, self._patience, self._reading = notify, patience, reading
        self.checkpoint: Checkpoint | None = None
        self._max_characters = MAX_CHARACTERS  # until the site shows a lower limit
        self._knows_checkpoints = self._has_api = True
        self._total = report.receipt = Receipt()

    def send(self, events: Sequence[Entry], backlog: bytes | None = None) -> dict[int, str]:
        """Returns, by index, the cause of each refusal. All the other events are committed, in order.

        `backlog` is what `as_backlog` gives for those up to the first execution, if the caller has it already.
        """
        refused: dict[int, str] = {}
        done = 0
        for _, group in groupby(events, type):
            alike = list(group)
            if not (self._has_api and self._send_backlog(backlog or as_backlog(alike))):
                refused |= {done + index: cause for index, cause in self._send_alike(alike).items()}
            done, backlog = done + len(alike), None
        return refused

    def probe(self) -> None:
        """Raises Restored as `send` would, with nothing to send."""
        try:
            if self._knows_checkpoints:
                self._request([], [])
        except ServiceFault as fault:
            if fault.kind != "InvalidModificationFault":
                raise
            self._knows_checkpoints = False  # a site that has yet to upgrade

    def _send_backlog(self, backlog: bytes | None) -> bool:
        """Whatever goes wrong is left to SOAP, which waits, splits and sifts."""
        if not backlog or len(backlog) > 4 * self._max_characters:
            return False
        body = events_body(backlog, notify=self._notify, reading=self._reading, checkpoint=self.checkpoint)
        try:
            receipt = self._client.post_events(body, self.checkpoint)
        except GuacsError as error:
            self._has_api = not (isinstance(error, ServiceFault) and error.kind == "NoApi")
            return False
        self._note(receipt)
        return True

    def _send_alike(self, events: Sequence[Entry]) -> dict[int, str]:
        texts = list(map(to_xml, events))  # a request is limited by their length
        refused: dict[int, str] = {}
        done, window = 0, MAX_EVENTS
        while done < len(events):
            sizes = accumulate(map(len, texts[done : done + window]))
            count = max(1, sum(1 for _ in takewhile(self._max_characters.__ge__, sizes)))
            try:
                self._request(events[done : done + count], texts[done : done + count])
                done, window = done + count, min(2 * window, MAX_EVENTS)
            except InvalidEvent as refusal:
                index = min(refusal.index, count - 1)
                refused |= {done + each: cause for each, cause in self.send(events[done : done + index]).items()}
                refused[done + index] = refusal.cause
                # Refusals come in runs, and each costs a request: keep those small.
                done, window = done + index + 1, max(8, 2 * index)
            except ServiceFault as fault:
                if fault.kind not in _TOO_LARGE:
                    raise
                if count > 1:
                    self._max_characters = sum(map(len, texts[done : done + count])) // 2
                else:
                    refused[done] = str(fault)
                    done += 1
        return refused

    def _request(self, events: Sequence[Entry], texts: Sequence[str]) -> None:
        away_since: float | None = None
        pause, reminded = _FIRST_PAUSE, 0.0
        while True:
            try:
                receipt = self._call(events, texts)
                break
            except ServiceUnavailable as error:
                now = time.monotonic()
                if self._patience is not None and now - (away_since or now) >= self._patience:
                    raise ServiceUnavailable(
                        f"{error}; gave up after {self._patience:g} seconds (see --wait)"
                    ) from None
                if away_since is None or now - reminded > _REMINDER_SECONDS:
                    limit = "" if self._patience is None else f" for up to {self._patience:g} seconds"
                    self._report.say(f"{error}; waiting for the service{limit}")
                    away_since, reminded = away_since or now, now
                if self._stop.wait(pause):
                    raise Stopped from None
                pause = min(1.5 * pause, _MAX_PAUSE)
        if away_since is not None:
            self._report.say("the service is back; carrying on")
            self._knows_checkpoints = self._has_api = True
        self._note(receipt)

    def _call(self, events: Sequence[Any], texts: Sequence[str]) -> Receipt:
        if not (events and isinstance(events[0], Execution)):
            return self._client.set_properties(
                texts, events=events, notify=self._notify, reading=self._reading, checkpoint=self.checkpoint
            )
        try:
            self._client.connection.call(tag("g:AddExecutions", "".join(texts)))
        except AccessDenied as error:
            # A role may be meant for accounting alone.
            self._report.say_once(f"warning: the jobs' steps are not recorded: {error}")
        return Receipt()

    def _note(self, receipt: Receipt) -> None:
        for name, count in vars(receipt).items():
            setattr(self._total, name, getattr(self._total, name) + count)
        if self.checkpoint and self.checkpoint.is_lost:
            raise Restored
