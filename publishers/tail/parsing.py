"""Hands items to a format, and gathers its events and the items that it rejects."""

import copy
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import compress, count
from typing import Any

from lxml import etree

from guacs.protocol.errors import InvalidValue
from guacs.protocol.events import Event
from guacs.protocol.executions import Execution
from guacs.protocol.wire import markup
from publishers.formats.base import (
    Format,
    HeldEvents,
    InvalidEntry,
    Lines,
    LogFile,
    Unfinished,
    UnreadableFile,
    XmlElements,
)

MAX_ENTRY = 2 << 20
TOO_LONG = f"is longer than the limit of {MAX_ENTRY >> 20} MiB"
_MAX_OPTIONAL_LINES = 200  # after which an entry that claims to go on is taken to be broken
_MAX_BLOCK_LINES = 5000
_HEAVY = 2 << 20  # characters of hosts in a batch. A short line may name thousands.

Origin = tuple[str, int]  # a file's name and a line in it; line 0 is the whole file


@dataclass
class Rejection:
    """An item that the format could not read, or an event that the service refused, with all that a retry needs."""

    file: str
    line: int
    cause: str
    item: Any
    input: str | None = None  # None where the item is an event's XML
    modified: float = 0
    state: dict[str, Any] = field(default_factory=dict)

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: {self.cause}" if self.line else f"{self.file}: {self.cause}"


@dataclass
class Batch:
    events: list[Event] = field(default_factory=list)
    origins: list[Origin] = field(default_factory=list)
    rejections: list[Rejection] = field(default_factory=list)
    ignored: int = 0
    executions: list[Execution] = field(default_factory=list)
    _weight: int = 0
    is_heavy: bool = False

    def add(self, events: Iterable[Event], origin: Origin) -> None:
        if isinstance(events, HeldEvents):
            origin = events.origin
        for event in events:
            self.events.append(event)
            self.origins.append(origin)
            if hosts := event.record.exec_host:
                self._weight += len(hosts)
                self.is_heavy = self._weight > _HEAVY


class Parser:
    """For one file. `batch` may be replaced between calls."""

    def __init__(self, log_format: Format, input_name: str, file: LogFile, batch: Batch) -> None:
        self.batch = batch
        self.file = file
        self.input = log_format.inputs()[input_name]
        self._input_name = input_name
        self._longest: int | None = None
        self._method = getattr(log_format, input_name)

    def item(self, item: Any, line: int) -> bool:
        """False if the format wants more of it."""
        self.file.line = line
        try:
            events = self._method(item, self.file)
            if events is None:
                self.batch.ignored += 1
            else:
                self.batch.add(events, (self.file.name, line))
        except Unfinished as unfinished:
            self._longest = unfinished.longest
            return False
        except UnreadableFile:
            raise
        except InvalidEntry as error:
            self.reject(error.text, line, str(error))
        except InvalidValue as error:
            self.reject(item, line, str(error))
        except Exception as error:  # a format's oversight must not stop the other lines either
            self.reject(item, line, f"cannot be read ({type(error).__name__}: {str(error)[:200]})")
        return True

    def again(self, kept: Rejection) -> None:
        try:
            item = markup.parse(kept.item.encode()) if isinstance(self.input, XmlElements) else kept.item
            if kept.cause.endswith(TOO_LONG) or not self.item(item, kept.line):  # only its start was kept
                self.batch.rejections.append(kept)
        except (InvalidValue, UnreadableFile) as error:
            self.reject(kept.item, kept.line, str(error))

    def reject(self, item: Any, line: int, cause: str) -> None:
        file = self.file
        if isinstance(item, etree._Element):
            item = etree.tostring(item, encoding="unicode", with_tail=False)
        state = copy.deepcopy(file.state)
        self.batch.rejections.append(
            Rejection(file.name, line, cause, item, self._input_name, file.modified.timestamp(), state)
        )


class LineParser(Parser):
    """Joins lines into entries. `unfinished` holds the lines so far of an entry that goes on."""

    def __init__(self, log_format: Format, input_name: str, file: LogFile, batch: Batch, unfinished: list[str]) -> None:
        super().__init__(log_format, input_name, file, batch)
        assert isinstance(self.input, Lines)
        self.saved_by_people = self.input.saved_by_people
        self.only_utf_8 = self.input.only_utf_8
        self._ends = re.compile(self.input.ends).match if self.input.ends else None
        self._begins = re.compile(self.input.begins).match if self.input.begins else None
        self._is_cut_short = self.input.is_cut_short or (lambda entry, line: True)
        self._has_free_text = self.input.has_free_text
        self._unfinished = unfinished

    def lines(self, lines: list[str], first_number: int, *, may_pause: bool = False) -> int:
        """How many it took. If it `may_pause`, it stops once the batch is heavy."""
        if self._ends is None:
            return self._one_by_one(lines, first_number, may_pause)
        done = 0
        for end in compress(count(1), map(self._ends, lines)):
            if not self._at_once(lines[done:end], first_number + done):
                self._one_by_one(lines[done:end], first_number + done, False)
            done = end
            if self.batch.is_heavy and may_pause:
                return done
        return done + self._one_by_one(lines[done:], first_number + done, may_pause)

    def _at_once(self, entry: list[str], first: int) -> bool:
        """Takes the usual entry, which is whole and has nothing odd about it."""
        text = "\n".join(entry)
        if self._unfinished or "\r" in text or len(entry) > _MAX_BLOCK_LINES or not entry[0].strip():
            return False
        if self._begins and any(map(self._begins, entry[1:])):
            return False
        if not self.item(text, first):
            self._unfinished.extend(entry)
        return True

    def _one_by_one(self, lines: list[str], first_number: int, may_pause: bool) -> int:
        unfinished, item, plain, batch = self._unfinished, self.item, self._ends is None, self.batch
        for number, line in enumerate(lines, first_number):
            if unfinished:
                self._go_on(line, number)
            elif (not line or line.isspace()) and not self._has_free_text:
                continue
            elif not plain:
                self._go_on(line, number)
            elif not item(line.removesuffix("\r"), number):
                unfinished.append(line)
            if batch.is_heavy and may_pause:
                return number - first_number + 1
        return len(lines)

    def finish(self, next_number: int) -> None:
        """No more lines will come."""
        while self._unfinished:
            self._give_up(next_number)

    def _go_on(self, line: str, number: int) -> None:
        entry = self._unfinished
        if entry and self._begins and self._begins(line) and self._is_cut_short("\n".join(entry), line):
            self.reject("\n".join(entry), number - len(entry), "the entry is cut short by the next one")
            entry.clear()
            self.lines([line], number)
            return
        entry.append(line)
        first = number - len(entry) + 1
        if self._ends:
            whole = self._ends(line.removesuffix("\r")) and self.item(
                "\n".join(entry).replace("\r\n", "\n").removesuffix("\r"), first
            )
            too_long = len(entry) > _MAX_BLOCK_LINES
        else:
            text = "\n".join(entry)
            whole = self.item(text.removesuffix("\r"), first)
            too_long = len(entry) > _MAX_OPTIONAL_LINES if self._longest is None else len(text) > self._longest
            too_long = too_long or len(text) > MAX_ENTRY or len(entry) > _MAX_BLOCK_LINES
        if whole:
            entry.clear()
        elif too_long:
            self._give_up(number + 1)

    def _give_up(self, next_number: int) -> None:
        """Where entries are mostly one line, only the first is to blame, and the others get their own turn."""
        entry = self._unfinished.copy()
        self._unfinished.clear()
        first = next_number - len(entry)
        if self._has_free_text and (taken := self._offer_again(entry, first)):
            self.lines(entry[taken:], first + taken)
            return
        blamed = len(entry) if self._ends else 1
        self.reject("\n".join(entry[:blamed]).removesuffix("\r"), first, "the entry is cut short: it has no end")
        self.lines(entry[blamed:], first + blamed)

    def _offer_again(self, entry: list[str], first: int) -> int:
        """How many of the lines the format took."""
        try:
            for taken in range(1, len(entry) + 1):
                self.file.following = entry[taken:]
                if self.item("\n".join(entry[:taken]).removesuffix("\r"), first):
                    return taken
            return 0
        finally:
            self.file.following = None
