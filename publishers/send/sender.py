"""Gets events to the service, through its absences and past the single events that it refuses."""

import threading
import time
from collections.abc import Sequence
from itertools import accumulate, groupby, takewhile

from guacs.protocol.client import Client
from guacs.protocol.errors import AccessDenied, InvalidEvent, ServiceFault, ServiceUnavailable
from guacs.protocol.events import Checkpoint, Reading, Receipt
from guacs.protocol.wire.markup import tag
from publishers.report import Report

MAX_EVENTS = 10_000
MAX_CHARACTERS = 3 << 20  # at up to four bytes each, within the service's 16 MiB
_FIRST_PAUSE, _MAX_PAUSE = 0.05, 2.0
_REMINDER_SECONDS = 300
_EXECUTION_TAG = "<g:Execution>"
_TOO_LARGE = ("LimitExceededFault", "SetResourcePropertyRequestFailedFault")  # in bytes, and in events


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
        self._knows_checkpoints = True
        self._total = report.receipt = Receipt()

    def send(self, events: Sequence[str]) -> dict[int, str]:
        """Returns, by index, the cause of each refusal. All the other events are committed, in order."""
        refused: dict[int, str] = {}
        done = 0
        for _, group in groupby(events, lambda each: each.startswith(_EXECUTION_TAG)):
            alike = list(group)
            refused |= {done + index: cause for index, cause in self._send_alike(alike).items()}
            done += len(alike)
        return refused

    def probe(self) -> None:
        """Raises Restored as `send` would, with nothing to send."""
        try:
            if self._knows_checkpoints:
                self._request([])
        except ServiceFault as fault:
            if fault.kind != "InvalidModificationFault":
                raise
            self._knows_checkpoints = False  # a site that has yet to upgrade

    def _send_alike(self, events: Sequence[str]) -> dict[int, str]:
        refused: dict[int, str] = {}
        done, window = 0, MAX_EVENTS
        while done < len(events):
            sizes = accumulate(map(len, events[done : done + window]))
            count = max(1, sum(1 for _ in takewhile(self._max_characters.__ge__, sizes)))
            try:
                self._request(events[done : done + count])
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
                    self._max_characters = sum(map(len, events[done : done + count])) // 2
                else:
                    refused[done] = str(fault)
                    done += 1
        return refused

    def _request(self, events: Sequence[str]) -> None:
        away_since: float | None = None
        pause, reminded = _FIRST_PAUSE, 0.0
        while True:
            try:
                receipt = self._call(events)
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
            self._knows_checkpoints = True
        self._count(receipt)
        if self.checkpoint and self.checkpoint.is_lost:
            raise Restored

    def _call(self, events: Sequence[str]) -> Receipt:
        if not (events and events[0].startswith(_EXECUTION_TAG)):
            return self._client.set_properties(
                events, notify=self._notify, reading=self._reading, checkpoint=self.checkpoint
            )
        try:
            self._client.connection.call(tag("g:AddExecutions", "".join(events)))
        except AccessDenied as error:
            # A role may be meant for accounting alone.
            self._report.say_once(f"warning: the jobs' steps are not recorded: {error}")
        return Receipt()

    def _count(self, receipt: Receipt) -> None:
        for name, count in vars(receipt).items():
            setattr(self._total, name, getattr(self._total, name) + count)
