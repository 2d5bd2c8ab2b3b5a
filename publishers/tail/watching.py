"""Wakes a follower as soon as a folder changes. It also looks each second, since some file systems never say."""

import threading
from pathlib import Path

from watchdog import events
from watchdog.observers import Observer
from watchdog.observers.api import BaseObserver

from publishers.report import Report

_POLL_SECONDS = 1.0
# Not opening and closing, or the follower would wake itself.
_CHANGES = [events.FileModifiedEvent, events.FileCreatedEvent, events.FileMovedEvent, events.DirCreatedEvent]


class Watcher(events.FileSystemEventHandler):
    def __init__(self, report: Report) -> None:
        self._report = report
        self._changed = threading.Event()
        self._folders: set[str] = set()
        self._observer: BaseObserver | None = None

    def wait(self, folders: set[str], longest: float = _POLL_SECONDS) -> None:
        present = {folder for folder in folders if Path(folder).is_dir()}
        if present != self._folders:
            self._watch(present)
        self._changed.wait(min(longest, _POLL_SECONDS))
        self._changed.clear()

    def wake(self) -> None:
        self._changed.set()

    def dispatch(self, event: events.FileSystemEvent) -> None:
        self.wake()

    def close(self) -> None:
        if observer := self._observer:
            self._observer, self._folders = None, set()
            observer.stop()
            observer.join()

    def _watch(self, folders: set[str]) -> None:
        self.close()
        self._folders, self._observer = folders, Observer()
        self._observer.start()
        try:
            for folder in folders:
                self._observer.schedule(self, folder, event_filter=_CHANGES)
        except OSError as error:
            self._report.say_once(f"cannot watch for changes ({error}); looking once a second instead")
        self.wake()  # for what came before the watch began
