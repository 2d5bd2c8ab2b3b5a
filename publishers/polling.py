"""Reads a log that has no files, by asking a program for one window of time after another."""

import time
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from typing import Any

from publishers import items
from publishers.formats.base import Format, Lines, LogFile, UnreadableFile
from publishers.log import Log
from publishers.parsing import Batch, LineParser
from publishers.positions import Position
from publishers.report import Report
from publishers.spooling import CommandFailed, spooled_command

_FIRST_WINDOW_SECONDS = 86_400
_LONGEST_WINDOW_SECONDS = 7 * 86_400
_OVERLAP_SECONDS = 600


class Poller:
    def __init__(self, log: Log, report: Report, log_format: Format, saved: dict[str, Any]) -> None:
        self._log, self._report, self._format = log, report, log_format
        self._polled_until: float | None = saved.get("polled_until") or (log.since.timestamp() if log.since else None)
        self._next_poll = 0.0

    def to_json(self) -> dict[str, Any]:
        return {"polled_until": self._polled_until}

    def poll(self, batch: Callable[[], Batch]) -> Iterator[None]:
        """Fills the current `batch`, and pauses where that may be taken and the state saved."""
        if time.monotonic() < self._next_poll:
            return
        self._next_poll = time.monotonic() + self._log.poll_seconds
        inputs = self._format.inputs().items()
        name, command = next((name, each.command) for name, each in inputs if isinstance(each, Lines) and each.command)
        now = time.time()
        since = self._polled_until or now - _FIRST_WINDOW_SECONDS
        while since < now:
            until = min(now, since + _LONGEST_WINDOW_SECONDS)
            window = (datetime.fromtimestamp(int(bound), UTC) for bound in (since - _OVERLAP_SECONDS, until + 1))
            try:
                with (
                    spooled_command(command(*window), self._log.format_name, (name,)) as output,
                    output.open() as stream,
                ):
                    file = LogFile(output.name, self._log.zone, datetime.fromtimestamp(output.modified, UTC))
                    position = Position(name)
                    parser = LineParser(self._format, name, file, batch(), position.unfinished)
                    for _ in items.read_lines(stream, position, parser, rewinds=False, ended=True):
                        yield
                        parser.batch = batch()
            except (CommandFailed, UnreadableFile) as error:
                self._report.fail(str(error))
                return
            since = self._polled_until = until
            yield
