"""Publishes one log. One thread reads while another sends, and a position is saved only once its events are stored."""

import json
import queue
import threading
import time
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any

from guacs.protocol.client import Client
from guacs.protocol.errors import InvalidValue
from guacs.protocol.events import Checkpoint, Event
from publishers.log import Log, is_stream
from publishers.report import Report
from publishers.send.open_runs import OpenRuns
from publishers.send.sender import Entry, Restored, Sender, Stopped, as_backlog, from_xml, to_xml
from publishers.send.state import StateFolder, default_folder
from publishers.tail.parsing import Batch, Origin, Rejection
from publishers.tail.reader import Reader
from publishers.tail.watching import Watcher

_SAVE_SECONDS = 0.5  # saving late costs only a repeat, which the service ignores
_PROBE_SECONDS = 5  # between asking whether the site was restored
_DAY = 86_400


@dataclass(frozen=True)
class Mode:
    follow: bool = False
    retry_rejected: bool = False
    wait: float | None = None  # for an absent service: by default 20 seconds, or for ever when following

    @property
    def patience(self) -> float | None:
        return 20 if self.wait is None and not self.follow else self.wait


@dataclass
class _Outgoing:
    events: list[Entry]
    origins: list[Origin]
    rejections: list[Rejection]
    state: str | None = None  # true once these events are stored
    probes: bool = False
    backlog: bytes | None = None


class Publisher:
    def __init__(self, log: Log, client: Client, report: Report, mode: Mode, stop: threading.Event) -> None:
        self.folder = StateFolder(log.state or default_folder(log, client.url), log.format_name)
        self.keeps_state = mode.follow or mode.retry_rejected or log.state is not None
        self._log, self._report, self._mode, self._stop = log, report, mode, stop
        self._sender = Sender(client, report, stop, log.notify, mode.patience, log.reading)
        self._watcher = Watcher(report)
        self._queue: queue.Queue[_Outgoing | None] = queue.Queue(maxsize=1)
        self._failure: BaseException | None = None
        self._next_save = 0.0

    def load(self) -> None:
        """With the folder locked, if it keeps state."""
        saved = self.folder.load() if self.keeps_state else None
        self._is_resumed = bool(saved)
        self._since = _polling_since(self._log, saved or {})
        self._begin(self._log, saved)
        mark = (saved or {}).get("checkpoint", "")
        self._checkpoint = Checkpoint(mark, since=self.folder.saved_at() if saved and not mark else None)
        if saved == {} and not self._mode.retry_rejected:
            self._save(self._state())  # when the logs were first seen, should they rotate before a first send

    def wake(self) -> None:
        self._watcher.wake()

    def run(self) -> None:
        if self._mode.retry_rejected:
            self._retry_rejected()
            return
        if self._is_resumed and not self._site_has(self._checkpoint):
            self._go_back()
        self._sender.checkpoint = self._checkpoint
        while True:
            try:
                self._publish()
                return
            except Restored:
                if not self.keeps_state or any(map(is_stream, self._log.paths)):
                    self._report.fail("the site was restored from a backup during this run; run it again")
                    return
                self._go_back()

    def _begin(self, log: Log, saved: dict[str, Any] | None) -> None:
        self._reader = Reader(log, self._report, follow=self._mode.follow, saved=saved)
        self._reader.format.executions = []
        self._open_runs = OpenRuns((saved or {}).get("open_runs", []))

    def _site_has(self, checkpoint: Checkpoint) -> bool:
        """Either way, that becomes our checkpoint, brought up to the present."""
        self._checkpoint = self._sender.checkpoint = checkpoint
        try:
            self._sender.probe()
        except Restored:
            checkpoint.is_lost = False
            return False
        return True

    def _go_back(self) -> None:
        """To the latest state whose events the site still has, so that what was deleted before then stays deleted."""
        self._report.say("the site was restored from a backup, or is another site; sending again what it may lack")
        now = self._reader.to_json()
        places = {name: now[name] for name in ("first_seen", "archives")}
        from_the_start = replace(self._log, since=datetime.fromtimestamp(self._since, UTC))
        for earlier in self.folder.earlier():
            if self._site_has(Checkpoint(earlier["checkpoint"])):
                self._begin(self._log if earlier.get("polled_until") else from_the_start, earlier | places)
                break
        else:
            self._site_has(Checkpoint())
            self._begin(from_the_start, places)
        self._save(self._state())

    def _publish(self) -> None:
        self._failure = None
        sending = threading.Thread(target=self._send_queued, daemon=True)
        sending.start()
        try:
            self._read()
        finally:
            self._watcher.close()
            self._reader.finder.close()
            self._queue.put(None)
            sending.join()
        if self._failure and not isinstance(self._failure, Stopped):
            raise self._failure

    def _read(self) -> None:
        next_status, next_probe = 0.0, time.monotonic() + _PROBE_SECONDS
        while True:
            began, idle = time.thread_time(), True
            for batch in self._reader.round():
                idle &= not batch.events
                stopping = self._stop.is_set()
                self._post(batch, last=stopping)
                if stopping or self._failure:
                    return
            if not self._mode.follow:
                self._post(Batch(), last=True)
                return
            if time.monotonic() >= next_status:
                next_status = time.monotonic() + self._log.status_seconds
                statuses = Batch()
                statuses.add(self._open_runs.statuses(time.time()), ("the status timer", 0))
                self._post(statuses)
            if time.monotonic() >= next_probe and self._queue.empty():
                next_probe = time.monotonic() + _PROBE_SECONDS
                self._queue.put(_Outgoing([], [], [], probes=True))
            if idle:  # other files in a busy folder must not keep us looking all the time
                self._stop.wait(min(3 * (time.thread_time() - began), 0.5))
            self._watcher.wait(self._reader.finder.folders, min(self._log.status_seconds, self._log.poll_seconds))

    def _post(self, batch: Batch, *, last: bool = False) -> None:
        outgoing = self._outgoing(batch)
        if outgoing.events or outgoing.rejections:
            outgoing.backlog = as_backlog(batch.events)  # while the service stores the batch before
            self._queue.put(outgoing)
        if self.keeps_state and self._reader.changed and (last or time.monotonic() >= self._next_save):
            began = time.thread_time()
            state = self._state()
            self._reader.changed = False
            self._next_save = time.monotonic() + max(_SAVE_SECONDS, 20 * (time.thread_time() - began))
            self._queue.put(_Outgoing([], [], [], state))

    def _outgoing(self, batch: Batch) -> _Outgoing:
        values: list[Entry] = [*map(self._completed, batch.events), *batch.executions]
        origins = batch.origins + [
            (f"job {each.job_id}, execution {each.execution_id}", 0) for each in batch.executions
        ]
        return _Outgoing(values, origins, batch.rejections)

    def _completed(self, event: Event) -> Event:
        event.record = self._reader.completed(event.record)  # in place, since a new event is checked again
        if self.keeps_state:
            self._open_runs.note(event.topic, event.record)
        return event

    def _state(self) -> str:
        return json.dumps({**self._reader.to_json(), "open_runs": self._open_runs.to_json(), "since": self._since})

    def _save(self, state: str) -> None:
        self.folder.save(state, self._checkpoint.mark)

    def _send_queued(self) -> None:
        while outgoing := self._queue.get():
            if self._failure:
                continue  # the reader must not be left waiting
            try:
                if outgoing.probes:
                    self._sender.probe()
                self._keep(self._send(outgoing))
                if outgoing.state:
                    self._save(outgoing.state)
            except BaseException as failure:
                self._failure = failure
                self.wake()

    def _send(self, outgoing: _Outgoing) -> list[Rejection]:
        refused = self._sender.send(outgoing.events, outgoing.backlog)
        stored = (event for index, event in enumerate(outgoing.events) if index not in refused)
        self._report.records += sum(isinstance(each, Event) and each.is_end for each in stored)
        return outgoing.rejections + [
            Rejection(*outgoing.origins[index], f"the service refused it: {cause}", to_xml(outgoing.events[index]))
            for index, cause in refused.items()
        ]

    def _keep(self, rejections: list[Rejection]) -> None:
        kept_in = None
        try:
            if rejections:
                self.folder.keep(rejections)
                kept_in = self.folder.rejects_file
        except OSError as error:
            if self.keeps_state:
                raise
            self._report.say_once(f"cannot keep the rejects in {error.filename}: {error.strerror}")
        for rejection in rejections:
            self._report.reject(rejection, kept_in)

    def _retry_rejected(self) -> None:
        kept = list(self.folder.rejections())
        if not kept:
            self._report.say(f"there is nothing to retry in {self.folder.rejects_file}")
            return
        outgoing = self._outgoing(self._reader.retry(each for each in kept if each.input))
        for refused in (each for each in kept if not each.input):
            try:
                outgoing.events.append(from_xml(refused.item))
                outgoing.origins.append((refused.file, refused.line))
            except InvalidValue as error:
                outgoing.rejections.append(replace(refused, cause=str(error)))
        remaining = self._send(outgoing)
        self._save(self._state())
        self.folder.keep_only(remaining)
        for rejection in remaining:
            self._report.reject(rejection, self.folder.rejects_file)


def _polling_since(log: Log, saved: dict[str, Any]) -> float:
    """Where polling began. A state from 0.1.0 does not say, so a month is taken."""
    known = [*([log.since.timestamp()] if log.since else []), *([saved["since"]] if "since" in saved else [])]
    return float(
        min(known, default=saved["polled_until"] - 30 * _DAY if saved.get("polled_until") else time.time() - _DAY)
    )
