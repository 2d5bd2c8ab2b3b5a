"""A temporary folder, and the `guacs` processes that run in it. Leaving the stage ends them all."""

import itertools
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from threading import Lock, Thread
from typing import Any, Self, TypeVar

from guacs.protocol.errors import GuacsError

_RETRY_SECONDS = 180
_SECONDS_TO_STOP = 5
_POLL_SECONDS = 0.05
_TASKS_AT_ONCE = 32

Result = TypeVar("Result")


@dataclass(frozen=True)
class Part:
    """One running command. `log` takes its output."""

    name: str
    process: subprocess.Popen[bytes]
    log: Path

    @property
    def output(self) -> str:
        return self.log.read_text(errors="replace").strip()

    def check_alive(self) -> None:
        if self.process.poll() is not None:
            raise self.failure()

    def finished(self) -> str:
        """Its output, once it has succeeded."""
        if self.process.wait():
            raise self.failure()
        return self.output

    def failure(self) -> GuacsError:
        last_lines = "\n".join(self.output.splitlines()[-15:])
        return GuacsError(f"`guacs {self.name}` ended with status {self.process.returncode}:\n{last_lines}")

    def wait_for(self, condition: Callable[[], Result | None], what: str) -> Result:
        deadline = time.monotonic() + _RETRY_SECONDS
        while not (result := condition()):
            self.check_alive()
            if time.monotonic() > deadline:
                raise GuacsError(f"gave up waiting for {what} after {_RETRY_SECONDS} s:\n{self.output}")
            time.sleep(_POLL_SECONDS)
        return result

    def announced(self, pattern: str) -> str:
        return self.wait_for(lambda: re.search(pattern, self.output), f"`guacs {self.name}` to start")[0]


class Stage:
    def __init__(self) -> None:
        self._processes: list[subprocess.Popen[bytes]] = []
        self._numbers = itertools.count(1)
        self._lock = Lock()
        self._is_closed = False
        self._threads = ThreadPoolExecutor(_TASKS_AT_ONCE)

    def __enter__(self) -> Self:
        self.folder = Path(tempfile.mkdtemp(prefix="guacs-"))
        # In its own session, so that what kills our whole group spares it
        self._reaper = subprocess.Popen(
            [sys.executable, "-P", "-m", "mgmt_app.demo.reaper", self.folder],
            stdin=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        return self

    def __exit__(self, *_: object) -> None:
        # Signals interrupt only the main thread, and Python waits for this one before it exits.
        closing = Thread(target=self._close)
        closing.start()
        closing.join()

    def begin(self, task: Callable[..., Result], *arguments: Any) -> Future[Result]:
        return self._threads.submit(task, *arguments)

    def start(self, *arguments: str | Path, environment: Mapping[str, str] = {}, attached: bool = False) -> Part:
        """An `attached` command has our standard input and error."""
        # In another thread, so that no signal can come between starting a process and noting it.
        words = ["guacs", *map(str, arguments)]
        return self.begin(self._start, words[1], words, environment, attached).result()

    def run(self, *arguments: str | Path, environment: Mapping[str, str] = {}) -> str:
        """The output of a command that must succeed."""
        return self.start(*arguments, environment=environment).finished()

    def run_all(self, commands: Sequence[Sequence[str]]) -> str:
        """The output of these, one after another."""
        words = ["mgmt_app.demo.batch", json.dumps(commands)]
        return self.begin(self._start, commands[0][0], words, {}, False).result().finished()

    def _start(self, name: str, module: list[str], environment: Mapping[str, str], attached: bool) -> Part:
        """`module` is followed by its arguments."""
        # The user's own GUACS_URL and the like must not lead a part to a real site.
        inherited = {key: value for key, value in os.environ.items() if not key.startswith("GUACS_")}
        with self._lock:
            if self._is_closed:
                raise GuacsError("stopped")
            log = self.folder / f"{next(self._numbers)}-{name}.log"
            with log.open("wb") as output:
                process = subprocess.Popen(
                    [sys.executable, "-P", "-m", *module],
                    stdin=None if attached else subprocess.DEVNULL,
                    stdout=output,
                    stderr=None if attached else output,
                    env={**inherited, "XDG_STATE_HOME": str(self.folder / "state"), **environment},
                )
            self._processes.append(process)
            print(process.pid, file=self._reaper.stdin, flush=True)
        return Part(name, process, log)

    def _close(self) -> None:
        with self._lock:
            self._is_closed = True
        for process in self._processes:
            process.terminate()
        deadline = time.monotonic() + _SECONDS_TO_STOP
        for process in self._processes:
            try:
                process.wait(max(deadline - time.monotonic(), 0))
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()
        self._threads.shutdown(cancel_futures=True)
        self._reaper.communicate()
