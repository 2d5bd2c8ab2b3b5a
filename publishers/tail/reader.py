"""Reads a log in rounds: all that is new in its files, input by input, and then what its format held back."""

import os
import re
import time
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import IO, Any

from guacs.protocol.errors import GuacsError
from guacs.protocol.record import FIELD, Record
from publishers.formats.base import JsonList, Lines, LogFile, Rows, UnreadableFile, XmlElements
from publishers.log import Log, is_stream
from publishers.mappings import Mappings
from publishers.report import Report
from publishers.tail import items
from publishers.tail.compression import DAMAGE
from publishers.tail.finding import Finder, Found, Stamp
from publishers.tail.lost_files import LostFiles
from publishers.tail.parsing import Batch, LineParser, Parser, Rejection
from publishers.tail.polling import Poller
from publishers.tail.positions import Position, Positions
from publishers.tail.spooling import spooled_pipe

_SOURCE = FIELD["Source"].position
_HEAD_BYTES = 1 << 16
_BATCH_SIZE = 4000
_MAX_FILES = 1_000_000
_WRITING_SECONDS = 3  # a file that changed this recently may be half copied or half written
_ENDED_SECONDS = 60  # after which a last line with no line ending is taken as it is


class Reader:
    """`saved` is an earlier `to_json()`, or empty; it is None where no later run will take up what this one leaves."""

    def __init__(self, log: Log, report: Report, *, follow: bool = False, saved: dict[str, Any] | None = None) -> None:
        self.format = log.new_format()
        self._mappings = Mappings(log.maps, report)
        self._inputs = self.format.inputs()
        self.finder = Finder(self._inputs, follow)
        self._log, self._report, self._follow, self._resumable = log, report, follow, saved is not None
        saved = saved or {}
        self.format.state = saved.get("format_state", {})
        self.changed = False  # whether `to_json()` may have
        self._positions = Positions(saved.get("positions", {}), set(map(str, log.paths)))
        self._first_seen: dict[str, float] = saved.get("first_seen", {})
        self._poller = Poller(log, report, self.format, saved)
        self._lost = LostFiles(self._inputs, self._positions, report, self._first_seen, saved, follow)
        self._newest: dict[tuple[str, ...], float] = {}  # when a file of these inputs was last written
        self._passed_over: dict[str, Stamp] = {}
        self._unended: dict[str, Stamp] = {}
        self._batch = Batch()
        if self._resumable:
            for path in log.paths:
                now = time.time() - 1  # file times lag the clock
                self._first_seen.setdefault(str(path), min(now, path.stat().st_mtime) if path.is_file() else now)

    def to_json(self) -> dict[str, Any]:
        """True to the batches that have been handed out so far."""
        return {
            "positions": self._positions.to_json(),
            "first_seen": self._first_seen,
            **self._lost.to_json(),
            **self._poller.to_json(),
            "format_state": self.format.state,
        }

    def round(self) -> Iterator[Batch]:
        self._mappings.refresh()
        for _ in self._read_files() if self._log.paths else self._poll():
            batch, executions = self._batch, self.format.executions or ()
            size = len(batch.events) + len(executions) + len(batch.rejections) + batch.ignored // 10
            if size >= _BATCH_SIZE or batch.is_heavy:
                yield self._take_batch()
        yield self._flush()

    def retry(self, rejections: Iterable[Rejection]) -> Batch:
        """Hand rejected items to the format again, each with its file's state as it was then."""
        for kept in rejections:
            if kept.input not in self._inputs:
                self._batch.rejections.append(kept)
                continue
            modified = datetime.fromtimestamp(kept.modified, UTC)
            file = LogFile(kept.file, self._log.zone, modified, state=kept.state)
            Parser(self.format, kept.input, file, self._batch).again(kept)
        return self._flush()

    def _flush(self) -> Batch:
        try:
            held_back = self.format.flush(datetime.now(UTC) if self._follow else None)
            self._batch.add(held_back, (", ".join(map(str, self._log.paths)) or self._log.format_name, 0))
        except UnreadableFile as error:
            self._report.fail(str(error))
        return self._take_batch()

    def completed(self, record: Record) -> Record:
        """With its Source, and with what the mappings give."""
        if self._log.source or not record.source:
            values = list(record)  # twice as fast as _replace
            values[_SOURCE] = self._log.source or self.format.scheduler
            record = Record._make(values)
        return self._mappings.applied_to(record)

    def _take_batch(self) -> Batch:
        batch, self._batch = self._batch, Batch()
        if executions := self.format.executions:
            source, self.format.executions = self._log.source, []
            batch.executions = [
                replace(each, source=source or each.source or self.format.scheduler) for each in executions
            ]
        self.changed |= bool(batch.events)
        self._report.ignored += batch.ignored
        for warning in self.format.warnings:
            self._report.say_once(f"warning: {warning}")
        self.format.warnings.clear()
        return batch

    def _poll(self) -> Iterator[None]:
        for _ in self._poller.poll(lambda: self._batch):
            self.changed = True
            yield

    def _read_files(self) -> Iterator[None]:
        with ExitStack() as spools:
            found: dict[str, Found] = {}
            for path in self._log.paths:
                for each in self._find(path, spools):
                    found.setdefault(os.path.normpath(each.path), each)
                    if len(found) > _MAX_FILES:
                        raise GuacsError(f"{path} has over {_MAX_FILES:,} logs, the limit; move published ones away")
            files = [*found.values(), *self._elsewhere(found.values())]
            self._newest.clear()
            self._lost.note_blank(self._blank_logs(files))
            self._positions.begin_round(files)
            yield from self._read_news(files)
            self._explain_folders(files)
            self._positions.retire_absent(each.path for each in files)
            if self._resumable:
                more = self._lost.search(self.finder, files)
                yield from self._read_news(more)
                files += more
                self.changed |= self._lost.give_up() or bool(more)
            self._positions.end_round()
            present = {each.path for each in files}
            for stamps in (self._passed_over, self._unended):
                for gone in stamps.keys() - present:
                    del stamps[gone]

    def _elsewhere(self, near: Collection[Found]) -> list[Found]:
        """The files that rotation has taken to other folders."""
        inodes = {each.stamp[0] for each in near}
        far = [each for each in self._lost.archived(self.finder) if each.stamp[0] not in inodes]
        inodes |= {each.stamp[0] for each in far}
        return far + [each for each in self.finder.moved_away() if each.stamp[0] not in inodes]

    def _blank_logs(self, files: list[Found]) -> dict[str, Stamp | None]:
        """Those that are absent or empty, or of which nothing has been read."""
        blank: dict[str, Stamp | None] = {str(path): None for path in self._log.paths if not path.exists()}
        for each in files:
            position = self._positions.of(each)
            if not ((position and position.offset) or each.once or each.path in self._passed_over or each.is_rotated):
                blank[each.path] = each.stamp
        return blank

    def _read_news(self, files: list[Found]) -> Iterator[None]:
        for each in files:
            self._newest[each.inputs] = max(each.modified, self._newest.get(each.inputs, 0))
        order = list(self._inputs)
        news = [(name, each) for each in files if self._has_news(each) and (name := self._recognise(each))]
        news.sort(key=lambda pair: (order.index(pair[0]), pair[1].modified, pair[1].named, pair[1].path))
        done, total = 0, sum(each.stamp[1] for _, each in news)
        for name, each in news:
            for share in self._read(each, name):
                self._report.advance(done + share, total)
                yield
            done += each.stamp[1]

    def _find(self, path: Path, spools: ExitStack) -> Iterator[Found]:
        try:
            if is_stream(path):
                yield spools.enter_context(spooled_pipe(path, tuple(self._inputs)))
            elif path.is_dir():
                yield from self.finder.in_folder(path)
            else:
                if self._resumable:
                    yield from self.finder.rotated(path, self._first_seen[str(path)], self._positions.inodes_at(path))
                yield self.finder.named(path)
        except OSError as error:
            if self._follow and isinstance(error, FileNotFoundError):
                self._report.say_once(f"{path} does not exist yet; waiting for it")
            else:
                self._report.fail(f"{error.filename or path}: {error.strerror}")

    def _has_news(self, found: Found) -> bool:
        if self._unended.get(found.path) == found.stamp:
            return self._has_ended(found)
        position = self._positions.of(found)
        if position and position.stamp == found.stamp:
            return False
        return found.stamp[1] > 0 and self._passed_over.get(found.path) != found.stamp

    def _recognise(self, found: Found) -> str | None:
        """The input that the file belongs to."""
        try:
            with found.open() as stream:
                if position := self._positions.continued(found, stream):
                    return position.input
                head = items.decoded(_head_of(stream))
        except (OSError, *DAMAGE) as error:
            self._cannot_read(found, error)
            return None
        plain_head = head.replace("\r\n", "\n")
        for name in found.inputs:
            if re.search(self._inputs[name].looks_like, plain_head, re.MULTILINE):
                return name
        self._passed_over[found.path] = found.stamp
        is_half_written = self._follow and "\n" not in head
        if found.named and head.strip() and not is_half_written:
            self._report.fail(f"{found.name} does not look like a log in the format {self._log.format_name}")
        return None

    def _explain_folders(self, files: list[Found]) -> None:
        for folder in self._log.paths:
            if not self._follow and folder.is_dir():
                inside = [each for each in files if Path(each.path).is_relative_to(folder)]
                skipped = sorted(Path(each.path).name for each in inside if each.path in self._passed_over)
                if len(skipped) == len(inside) and (skipped or not self._resumable):
                    self._report.fail(
                        f"{folder} holds no log in the format {self._log.format_name} under the usual names; "
                        "give the files themselves"
                    )
                elif skipped:
                    names = ", ".join(skipped[:5]) + (f" and {len(skipped) - 5} more" if len(skipped) > 5 else "")
                    self._report.say(f"{folder}: skipped as not in this format: {names}")

    def _read(self, found: Found, name: str) -> Iterator[int]:
        """Pauses with how many of the file's bytes are done."""
        try:
            with found.open() as stream:
                position = self._position_in(found, name, stream)
                if position is None:
                    return
                self._positions.assign(found, position)
                head = "" if position.offset else items.decoded(_head_of(stream))
                modified = datetime.fromtimestamp(found.modified, UTC)
                file = LogFile(found.name, self._log.zone, modified, head, position.state)
                file.reopen = lambda: items.as_text(found.open())
                parser = self._parser(name, file, position)
                for _ in self._pauses(found, stream, position, parser):
                    self.changed = True
                    yield _bytes_read(stream)
                    parser.batch = self._batch
        except items.Replaced:
            return
        except (OSError, UnreadableFile, *DAMAGE) as error:
            if isinstance(error, UnreadableFile) and not isinstance(error, items.CutShort):
                self._positions.forget(found)
            self._cannot_read(found, error)

    def _position_in(self, found: Found, name: str, stream: IO[bytes]) -> Position | None:
        kind, own = self._inputs[name], self._positions.of(found)
        if isinstance(kind, Rows) and own:
            return own
        if found.once or not isinstance(kind, Lines):
            return Position(name)
        if position := self._positions.continued(found, stream):
            return position
        if position := self._positions.furthest_in(found, stream):
            return position
        may_be_copying = self._follow and not found.named and found.quiet_seconds < _WRITING_SECONDS
        if may_be_copying and found.is_rotated and self._positions.knows_first_line(stream):
            return None
        return Position(name, has_header=kind.is_export)

    def _parser(self, name: str, file: LogFile, position: Position) -> Parser:
        if isinstance(self._inputs[name], Lines):
            return LineParser(self.format, name, file, self._batch, position.unfinished)
        return Parser(self.format, name, file, self._batch)

    def _pauses(self, found: Found, stream: IO[bytes], position: Position, parser: Parser) -> Iterator[None]:
        if isinstance(parser.input, Rows):
            yield from items.read_rows(found.path, parser.input.table, position, parser)
            return  # with no stamp: a database can change while its main file does not
        if isinstance(parser, LineParser):
            ended = self._has_ended(found)
            self._unended.pop(found.path, None)
            yield from items.read_lines(stream, position, parser, rewinds=not found.compressed, ended=ended)
            if not ended and (position.unfinished or position.offset < found.stamp[1]):
                self._unended[found.path] = found.stamp
                if not self._follow:
                    self._report.say(f"{found.name}: the last entry has no end yet, and is left for the next run")
                return
        elif isinstance(parser.input, XmlElements):
            yield from items.read_elements(stream, parser.input.names, parser)
        elif isinstance(parser.input, JsonList):
            with items.as_text(found.open()) as text:
                yield from items.read_members(text, parser.input.key, parser)
        else:
            yield from items.read_document(stream, parser)
        position.stamp = found.stamp
        self.changed = True

    def _has_ended(self, found: Found) -> bool:
        if found.once or found.compressed or not self._resumable:
            return True
        if found.quiet_seconds < _ENDED_SECONDS:
            return False
        if not self._follow or found.is_rotated:
            return True
        return not found.named and self._newest.get(found.inputs, 0) > found.modified

    def _cannot_read(self, found: Found, error: Exception) -> None:
        if self._follow:
            unfinished = isinstance(error, (items.CutShort, *DAMAGE)) and found.quiet_seconds < _WRITING_SECONDS
            if unfinished or isinstance(error, FileNotFoundError):
                return
        if not (self._follow and isinstance(error, OSError) and error.errno):  # which may mend with no change to it
            self._passed_over[found.path] = found.stamp
        self._report.fail(f"{found.name}: {getattr(error, 'strerror', None) or error}")


def _head_of(stream: IO[bytes]) -> bytes:
    stream.seek(0)
    while (head := stream.read(_HEAD_BYTES)).startswith(b"\0"):
        if rest := head.lstrip(b"\0"):
            return rest + stream.read(_HEAD_BYTES)
    return head


def _bytes_read(stream: IO[bytes]) -> int:
    """Of the file on disk, compressed or not."""
    try:
        return os.lseek(stream.fileno(), 0, os.SEEK_CUR)
    except OSError:  # a member of a zip file
        return 0
