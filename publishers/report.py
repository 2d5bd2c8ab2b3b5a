"""What a run tells its user, on standard error: messages, progress and the final counts."""

import sys
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from guacs.protocol.errors import printable
from guacs.protocol.events import Receipt
from publishers.tail.parsing import Rejection

if TYPE_CHECKING:
    from rich.progress import Progress

_REJECTIONS_SHOWN = 100  # for each file, where they are kept elsewhere too
_MESSAGES_REMEMBERED = 1000
_LONG_IMPORT_BYTES = 4 << 20
_writing = threading.Lock()


class Report:
    def __init__(self, name: str, progress: "Progress | None" = None) -> None:
        self.records = self.ignored = self.rejected = self.failures = 0
        self.receipt: Receipt | None = None
        self._name = name
        self._said: set[str] = set()
        self._shown: Counter[str] = Counter()
        self._progress = progress
        self._task = progress.add_task(name, visible=False) if progress else None

    @property
    def is_clean(self) -> bool:
        return not (self.rejected or self.failures)

    def say(self, message: str) -> None:
        with _writing:
            print(f"{self._name}: {printable(message)}", file=sys.stderr, flush=True)

    def say_once(self, message: str) -> None:
        if message not in self._said:
            if len(self._said) >= _MESSAGES_REMEMBERED:
                self._said.clear()
            self._said.add(message)
            self.say(message)

    def fail(self, message: str, *, again: bool = False) -> None:
        """With `again`, the same words are news each time."""
        self.failures += 1
        (self.say if again else self.say_once)(message)

    def reject(self, rejection: Rejection, kept_in: Path | None = None) -> None:
        self.rejected += 1
        self._shown[rejection.file] += 1
        if not kept_in or self._shown[rejection.file] <= _REJECTIONS_SHOWN:
            self.say(f"{rejection}; kept in {kept_in}" if kept_in else str(rejection))
        else:
            self.say_once(f"{rejection.file}: further rejections are listed only in {kept_in}")

    def advance(self, done: int, total: int) -> None:
        if self._progress and self._task is not None:
            self._progress.update(self._task, completed=done, total=total, visible=total > _LONG_IMPORT_BYTES)

    def summarize(self) -> None:
        records = f"{self.records} {'record' if self.records == 1 else 'records'}"
        if (receipt := self.receipt) and self.records:
            records += f" ({receipt.added} new, {receipt.corrected} corrected)"
        self.say(f"{records}, {self.ignored} ignored, {self.rejected} rejected")


@contextmanager
def progress_bars(wanted: bool = True) -> Iterator["Progress | None"]:
    if not (wanted and sys.stderr.isatty()):
        yield None
        return
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True, soft_wrap=True)
    with Progress(console=console, transient=True, redirect_stdout=False, refresh_per_second=4) as progress:
        yield progress
