"""A program that is polled in place of a file, where one command for each window of time is not enough."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import IO, Any

from guacs.protocol.errors import GuacsError

# Runs a command to its end, and gives its output.
Run = Callable[[Sequence[str]], AbstractContextManager[IO[bytes]]]

SLOT_SECONDS = 600  # windows begin and end at multiples of this
LOOK_BACK_SECONDS = 7 * 86_400  # the furthest behind `complete_until` that a window begins unasked


class CommandFailed(GuacsError):
    """The poll is given up, and its window will be asked for again."""


class Program:
    """Give a subclass as the `command` of a `Lines` input. Times are seconds since 1970."""

    looks_ahead = 0  # how far past this host's clock the last window reaches

    def __init__(self, run: Run, state: dict[str, Any]) -> None:
        self.run = run
        self.state = state  # JSON, saved with the position
        self.complete_until = 0.0  # by the latest window: no job that ended before this is still to be reported

    def prepare(self) -> None:
        """Called before each poll."""

    def entries(self, since: int, until: int, now: float) -> Iterator[str]:
        """The items for the jobs that ended from `since` to just before `until`, and for those that are running."""
        raise NotImplementedError
