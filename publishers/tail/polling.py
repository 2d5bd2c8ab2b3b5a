"""Reads a log that has no files, by asking a program for one window of time after another.

Each poll begins a little before the mark, up to which all jobs are known to have been reported. A sweep is a poll that
begins much earlier, for jobs that were recorded late or under a clock that was wrong.
"""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import IO, Any

from publishers.formats.base import Format, Lines, LogFile, UnreadableFile
from publishers.formats.programs import LOOK_BACK_SECONDS, SLOT_SECONDS, CommandFailed, Program
from publishers.log import Log
from publishers.report import Report
from publishers.tail.parsing import Batch, LineParser
from publishers.tail.spooling import spooled_command

_FIRST_WINDOW_SECONDS = 86_400
_MAX_WINDOW_SECONDS = 7 * 86_400
_SWEPT_SECONDS = 26 * 3600  # which covers a clock that was set by the wrong zone
_SECONDS_BETWEEN_SWEEPS = 3600


class _Command(Program):
    """A format's plain `command`, whose output is taken to be complete up to the present."""

    arguments: Callable[[datetime, datetime], Sequence[str]]

    def entries(self, since: int, until: int, now: float) -> Iterator[str]:
        self.complete_until = min(until, now)
        window = (datetime.fromtimestamp(int(bound), UTC) for bound in (since, self.complete_until + 1))
        with self.run(self.arguments(*window)) as output:
            for line in output:
                yield line.decode(errors="replace").removesuffix("\n")


class Poller:
    def __init__(self, log: Log, report: Report, log_format: Format, saved: dict[str, Any]) -> None:
        self._log, self._report, self._format = log, report, log_format
        polling = saved.get("polling", {})
        self._mark: float | None = saved.get("polled_until")
        self._earliest: float = polling.get("earliest", 0)  # no sweep goes back before the first poll
        self._since: float | None = polling.get("since")  # the last that the user gave
        self._program_state: dict[str, Any] = polling.get("program", {})
        self._program: Program | None = None
        self._next_poll = self._next_sweep = 0.0

    def to_json(self) -> dict[str, Any]:
        if self._mark is None:
            return {"polled_until": None}
        polling = {"earliest": self._earliest, "since": self._since, "program": self._program_state}
        return {"polled_until": self._mark, "polling": polling}

    def poll(self, batch: Callable[[], Batch]) -> Iterator[None]:
        """Fills the current `batch`, and pauses where that may be taken and the state saved."""
        if time.monotonic() < self._next_poll:
            return
        self._next_poll = time.monotonic() + self._log.poll_seconds
        inputs = self._format.inputs().items()
        name, command = next((name, each.command) for name, each in inputs if isinstance(each, Lines) and each.command)
        now = time.time()
        since = int(self._beginning(now)) // SLOT_SECONDS * SLOT_SECONDS
        program = self._program = self._program or self._new_program(command)
        last = (int(now + program.looks_ahead) // SLOT_SECONDS + 1) * SLOT_SECONDS
        try:
            program.prepare()
            for start in range(since, last, _MAX_WINDOW_SECONDS):
                file = LogFile(self._log.format_name, self._log.zone, datetime.fromtimestamp(now, UTC))
                parser, number = LineParser(self._format, name, file, batch(), []), 1
                for entry in program.entries(start, min(last, start + _MAX_WINDOW_SECONDS), now):
                    parser.lines([entry], number)
                    number += 1
                    yield
                    parser.batch = batch()
                parser.finish(number)
                self._mark = max(self._mark or 0, program.complete_until)
                yield
        except (CommandFailed, UnreadableFile) as error:
            self._report.fail(str(error))
            self._next_sweep = 0.0
            yield

    def _new_program(self, command: Any) -> Program:
        if isinstance(command, type) and issubclass(command, Program):
            return command(self._run, self._program_state)
        plain = _Command(self._run, self._program_state)
        plain.arguments = command
        return plain

    @contextmanager
    def _run(self, arguments: Sequence[str]) -> Iterator[IO[bytes]]:
        with spooled_command(arguments, self._log.format_name, ()) as output, output.open() as stream:
            yield stream

    def _beginning(self, now: float) -> float:
        since = self._log.since.timestamp() if self._log.since else None
        if self._mark is None:
            self._mark = self._earliest = now - _FIRST_WINDOW_SECONDS if since is None else since
        if since is not None and since != self._since:
            self._since, self._mark, self._earliest = since, min(self._mark, since), min(self._earliest, since)
            self._program_state.clear()  # so that all is sent again
        back = SLOT_SECONDS
        if time.monotonic() >= self._next_sweep:
            back = LOOK_BACK_SECONDS if since is not None and self._program is None else _SWEPT_SECONDS
            self._next_sweep = time.monotonic() + _SECONDS_BETWEEN_SWEEPS
        if self._mark > now and self._mark != self._since:  # the clock was put back, and nothing says when
            self._mark, back = now, LOOK_BACK_SECONDS
            self._earliest = min(self._earliest, now - _FIRST_WINDOW_SECONDS)
        return max(self._earliest, self._mark - back)
