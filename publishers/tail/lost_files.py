"""Looks in other folders for a log that rotation took away, and says so where its rest cannot be found."""

import os
import time
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from publishers.formats.base import Input, Lines
from publishers.report import Report
from publishers.tail.compression import DAMAGE
from publishers.tail.finding import Finder, Found, Stamp
from publishers.tail.positions import Position, Positions
from publishers.tail.rotation import DATE, original_names

MAX_FOLDERS = 2000  # in one search
_DEPTH_BELOW, _DEPTH_BESIDE = 3, 2
_GRACE_SECONDS = 3  # for a rotation that is under way
_MAX_AWAITED = 40
_MAX_HEADER_LINES = 4


class LostFiles:
    """A folder that has once held a log's copy is an archive (logrotate's `olddir`), and is read from then on.

    `first_seen` has the time at which each given path was first read. Older copies are not ours to read.
    """

    def __init__(
        self,
        inputs: Mapping[str, Input],
        positions: Positions,
        report: Report,
        first_seen: Mapping[str, float],
        saved: dict[str, Any],
        follow: bool,
    ) -> None:
        self._inputs, self._positions, self._report, self._first_seen = inputs, positions, report, first_seen
        self._grace = _GRACE_SECONDS if follow else 0
        self._archives: dict[str, dict[str, float]] = saved.get("archives", {})  # each log there, and since when
        self._is_new = not saved
        self._noticed: dict[int, float] = {}
        self._blank: dict[str, Stamp | None] = {}
        self._renewed: list[str] = []

    def to_json(self) -> dict[str, Any]:
        return {"archives": self._archives}

    def archived(self, finder: Finder) -> Iterator[Found]:
        for folder, logs in self._archives.items():
            finder.folders.add(folder)
            for entry in _entries(folder):
                times = [
                    logs[each] for each in map(_undated, (entry.name, *original_names(entry.name))) if each in logs
                ]
                if times and (status := _status(entry)) and status.st_mtime >= min(times):
                    yield Found.at(entry.path, status, tuple(self._inputs))

    def note_blank(self, logs: Mapping[str, Stamp | None]) -> None:
        """The logs of which nothing has been read. One that changed may have been filled and rotated meanwhile."""
        changed = [path for path, stamp in logs.items() if self._blank.get(path, ()) != stamp]
        self._blank, self._renewed, self._is_new = dict(logs), [] if self._is_new else changed, False

    def search(self, finder: Finder, known: Iterable[Found]) -> list[Found]:
        """Files of the logs in other folders, beyond those that are known."""
        now = time.monotonic()
        due = [
            (path, position)
            for path, position in self._positions.missing()
            if self._noticed.setdefault(position.checksum, now) == now or self._is_overdue(position)
        ]
        if not due and not self._renewed:
            return []
        seen = {os.path.realpath(each.path) for each in known}
        by_folder: defaultdict[Path, list[tuple[str, Position]]] = defaultdict(list)
        for path, position in due:
            by_folder[Path(os.path.realpath(path)).parent].append((path, position))
        found = [each for folder, lost in by_folder.items() for each in self._by_content(folder, lost, seen)]
        self._by_name([*self._renewed, *(path for path, position in due if self._positions.is_missing(position))])
        found += self.archived(finder)
        return list({each.path: each for each in found if os.path.realpath(each.path) not in seen}.values())

    def give_up(self) -> bool:
        """Report what the search has not found. True if anything was given up."""
        overdue = [pair for pair in self._positions.missing() if self._is_overdue(pair[1])]
        for path, position in self._positions.give_up(overdue):
            kind = self._inputs.get(position.input)
            is_export = isinstance(kind, Lines) and kind.is_export  # people overwrite those
            if not is_export and not position.has_its_last_line_in(path):
                self._report.fail(
                    f"JOBS MAY BE MISSING: {path} was rotated or removed after line {position.line}, and no copy of it "
                    "is in or near its folder; publish the copy if there is one, and from now on give its folder too",
                    again=True,
                )
        missing = {position.checksum for _, position in self._positions.missing()}
        self._noticed = {checksum: since for checksum, since in self._noticed.items() if checksum in missing}
        return bool(overdue)

    def _is_overdue(self, position: Position) -> bool:
        grace = self._grace if len(self._noticed) <= _MAX_AWAITED else 0
        return time.monotonic() - self._noticed.get(position.checksum, float("inf")) >= grace

    def _by_content(self, folder: Path, lost: list[tuple[str, Position]], seen: set[str]) -> Iterator[Found]:
        """The files that begin with what was read of the lost ones."""
        inodes = {position.inode for _, position in lost}
        names = {Path(os.path.realpath(path)).name for path, _ in lost}
        roots = tuple({name.partition(".")[0] for name in names})
        # Copying and compressing keep a file's time or make it later.
        earliest = min(position.modified for _, position in lost)
        wanted = {position.checksum: path for path, position in lost}
        # A bare header could be any cluster's.
        is_distinct = all(position.line > _MAX_HEADER_LINES or not position.has_header for _, position in lost)
        for entry in _files_around(folder, beside=is_distinct):
            if entry.path in seen or not (entry.inode() in inodes or entry.name.startswith(roots)):
                continue
            place = Path(entry.path).parent
            if entry.inode() not in inodes and not place.is_relative_to(folder):
                originals = names & {entry.name, *original_names(entry.name)}
                if any(_is_under_a_log(place, name, folder.parent) for name in originals):
                    continue
            status = _status(entry)
            if not status or (status.st_mtime < earliest and status.st_mtime != int(earliest)):
                continue
            found = Found.at(entry.path, status, tuple(self._inputs))
            with suppress(OSError, *DAMAGE), found.open() as stream:
                continued = self._positions.begun_by(found, stream)
                if paths := [wanted.pop(each.checksum) for each in continued if each.checksum in wanted]:
                    self._add_archive(place, paths[0])
                    yield found
            if not wanted:
                return

    def _by_name(self, paths: Iterable[str]) -> None:
        """With no content to go by, take a subfolder only if it alone has copies of that name and no such log."""
        by_folder: defaultdict[Path, dict[str, str]] = defaultdict(dict)
        archived = {name for logs in self._archives.values() for name in logs}
        for path in paths:
            real = Path(os.path.realpath(path))
            if _undated(real.name) not in archived:
                by_folder[real.parent][real.name] = path
        for folder, logs in by_folder.items():
            with_copies: defaultdict[str, set[Path]] = defaultdict(set)
            for entry in _files_around(folder, beside=False):
                for name in logs.keys() & original_names(entry.name):
                    with_copies[name].add(Path(entry.path).parent)
            for name, places in with_copies.items():
                candidates = [each for each in places if not _is_under_a_log(each, name, folder)]
                if folder not in places and len(candidates) == 1:
                    self._add_archive(candidates[0], logs[name])

    def _add_archive(self, folder: Path, path: str) -> None:
        real = Path(os.path.realpath(path))
        if folder != real.parent:
            times = [since for given, since in self._first_seen.items() if Path(path).is_relative_to(given)]
            self._archives.setdefault(str(folder), {})[_undated(real.name)] = min(times, default=time.time())


def _undated(name: str) -> str:
    """The files of a log that starts a new one each day go to the same archive."""
    return DATE.sub("DATE", name)


def _is_under_a_log(place: Path, name: str, top: Path) -> bool:
    """Copies there are those of another log of the same name."""
    return any((each / name).exists() for each in (place, *place.parents) if top in each.parents)


def _files_around(folder: Path, *, beside: bool) -> Iterator[os.DirEntry[str]]:
    """Nearest first: in the folder and below it, and then in and below its parent."""
    yield from _files_below(folder, _DEPTH_BELOW)
    if beside and folder.parent != folder.parent.parent:
        yield from _files_below(folder.parent, _DEPTH_BESIDE, but=str(folder))


def _files_below(top: Path, depth: int, but: str = "") -> Iterator[os.DirEntry[str]]:
    waiting = deque([(str(top), depth)])
    for folder, left in islice(iter(lambda: waiting.popleft() if waiting else None, None), MAX_FOLDERS):
        for entry in _entries(folder):
            if not _is_folder(entry):
                yield entry
            elif left and entry.path != but:
                waiting.append((entry.path, left - 1))


def _is_folder(entry: os.DirEntry[str]) -> bool:
    with suppress(OSError):
        return entry.is_dir()
    return False


def _status(entry: os.DirEntry[str]) -> os.stat_result | None:
    with suppress(OSError):
        return entry.stat() if entry.is_file() else None
    return None


def _entries(folder: str) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            return list(entries)
    except OSError:  # gone, or another's
        return []
