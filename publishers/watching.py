"""Wakes a follower as soon as a folder changes. It also looks each second, since some file systems never say."""

import threading
from pathlib import Path

import watchfiles

from publishers.report import Report

_POLL_SECONDS = 1.0


class Watcher:
    def __init__(self, report: Report) -> None:
        self._report = report
        self._changed = threading.Event()
        self._folders: set[str] = set()
        self._done = threading.Event()
        self._thread: threading.Thread | None = None

    def wait(self, folders: set[str], longest: float = _POLL_SECONDS) -> None:
        present = {folder for folder in folders if Path(folder).is_dir()}
        if present != self._folders:
            self.close()
            self._folders, self._done = present, threading.Event()
            if present:
                self._thread = threading.Thread(target=self._watch, args=(present, self._done), daemon=True)
                self._thread.start()
        self._changed.wait(min(longest, _POLL_SECONDS))
        self._changed.clear()

    def wake(self) -> None:
        self._changed.set()

    def close(self) -> None:
        self._done.set()
        if self._thread:
            self._thread.join()

    def _watch(self, folders: set[str], done: threading.Event) -> None:
        try:
            # The defaults gather changes for 50 ms or more.
            for _ in watchfiles.watch(
                *folders, watch_filter=None, step=1, debounce=1, recursive=False, stop_event=done, force_polling=False
            ):
                self._changed.set()
        except (OSError, RuntimeError) as error:
            self._report.say_once(f"cannot watch for changes ({error}); looking once a second instead")
