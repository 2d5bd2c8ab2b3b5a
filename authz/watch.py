"""Keep deciding from a folder of policies while people edit it."""

import logging
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from authz.context import Request, Result
from authz.engine import Engine, load, policy_files
from authz.errors import PolicyError, Problem

_log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Snapshot:
    """The policies in force. The generation starts at 1 and grows with each accepted edit."""

    engine: Engine
    generation: int


class WatchedPolicies:
    """A decision point that takes up saved files. A broken edit is logged once and the last good policies stay.

    It has no thread: a call looks at the files if `interval` seconds have passed since the last look.
    `check` may refuse policies for the caller's own reasons by raising `PolicyError`.
    The first load raises `PolicyError`; after that, `problems` says why the files are not in force.
    """

    def __init__(
        self,
        path: Path | str,
        *,
        combine: str | None = None,
        check: Callable[[Engine], None] | None = None,
        interval: float = 0.25,
    ) -> None:
        self.problems: tuple[Problem, ...] = ()
        self._path = Path(path)
        self._combine = combine
        self._check = check
        self._interval = interval
        self._lock = threading.Lock()
        self._seen = self._fingerprint()
        self._snapshot = Snapshot(self._load(), 1)
        self._next_look = time.monotonic() + interval

    def current(self) -> Snapshot:
        # Others wait for a reload, so that nobody is answered from policies known to be outdated.
        if time.monotonic() >= self._next_look:
            with self._lock:
                if time.monotonic() >= self._next_look:
                    self._reload_if_changed()
                    self._next_look = time.monotonic() + self._interval
        return self._snapshot

    def decide(self, request: Request) -> Result:
        return self.current().engine.decide(request)

    def decide_all(self, requests: Iterable[Request]) -> Sequence[Result]:
        return self.current().engine.decide_all(requests)

    def _load(self) -> Engine:
        engine = load(self._path, combine=self._combine)
        if self._check:
            self._check(engine)
        return engine

    def _reload_if_changed(self) -> None:
        fingerprint = self._fingerprint()
        if fingerprint == self._seen:
            return
        try:
            loaded: Engine | PolicyError = self._load()
        except PolicyError as error:
            loaded = error
        if self._fingerprint() != fingerprint:
            return  # caught in the middle of a save; the next look reads it whole
        self._seen = fingerprint
        if isinstance(loaded, PolicyError):
            if loaded.problems != self.problems:
                _log.error("The edited policies are refused, and the last good ones stay in force:\n%s", loaded)
            self.problems = loaded.problems
        else:
            self.problems = ()
            self._snapshot = Snapshot(loaded, self._snapshot.generation + 1)
            _log.info("Reloaded the policies in %s", self._path)

    def _fingerprint(self) -> list[tuple[object, ...]] | None:
        try:
            files = policy_files(self._path) if self._path.is_dir() else [self._path]
        except OSError:
            return None
        return [_stamp(file) for file in files]


def _stamp(file: Path) -> tuple[object, ...]:
    try:
        status = file.stat()
    except OSError as error:
        return file, error.errno
    return file, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
