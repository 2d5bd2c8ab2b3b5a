"""Which files make up a log just now, under whatever names rotation has given them."""

import os
import stat
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatch
from functools import lru_cache
from pathlib import Path
from typing import IO

from publishers.formats.base import Input
from publishers.tail.compression import SUFFIXES, open_compressed
from publishers.tail.rotation import is_rotated, original_names

Stamp = tuple[int, int, int]  # inode, size and modification time: while these stay, so does the content
HELD = "/dev/fd/"  # begins the path of a file that we reach only because we kept it open

_LINGER_SECONDS = 60  # how long a writer may go on with a file that has been moved away


@dataclass(slots=True)
class Found:
    path: str
    name: str  # for messages
    stamp: Stamp
    modified: float
    inputs: tuple[str, ...]  # those that it may belong to
    named: bool = False  # by the user, who must hear if it is of no use
    once: bool = False  # a pipe's or a program's output, which has no position

    @classmethod
    def at(cls, path: str, status: os.stat_result, inputs: tuple[str, ...], *, named: bool = False) -> "Found":
        return cls(path, path, stamp_of(status), status.st_mtime, inputs, named)

    @property
    def compressed(self) -> bool:
        return self.path.lower().endswith(SUFFIXES)

    @property
    def is_rotated(self) -> bool:
        return not self.named and is_rotated(self.path)

    @property
    def quiet_seconds(self) -> float:
        return abs(time.time() - self.modified)

    def open(self) -> IO[bytes]:
        return open_compressed(self.path) if self.compressed else Path(self.path).open("rb", buffering=0)


def stamp_of(status: os.stat_result) -> Stamp:
    return status.st_ino, status.st_size, status.st_mtime_ns


class Finder:
    def __init__(self, inputs: Mapping[str, Input], follow: bool) -> None:
        self.folders: set[str] = set()  # where a change may bring news
        self._all_inputs = tuple(inputs)
        self._follow = follow
        self._patterns: dict[str, list[tuple[str, str]]] = {}
        for name, each in inputs.items():
            for pattern in each.files:
                subfolder, _, file_pattern = pattern.rpartition("/")
                self._patterns.setdefault(subfolder, []).append((file_pattern, name))
        self._held: dict[Path, int] = {}
        self._moved: dict[int, tuple[Path, float]] = {}

    def in_folder(self, folder: Path) -> Iterator[Found]:
        for subfolder, patterns in self._patterns.items():
            for place in folder.glob(subfolder) if subfolder else [folder]:
                if place.is_dir():
                    known = tuple(patterns)
                    for entry in self._entries(place):
                        if (inputs := _inputs_of(entry.name, known)) and (status := _file_status(entry)):
                            yield Found.at(entry.path, status, inputs)

    def named(self, path: Path) -> Found:
        self.folders.add(os.path.realpath(path.parent))
        found = Found.at(str(path), path.stat(), self._all_inputs, named=True)
        if self._follow:
            self.folders.add(str(path.resolve().parent))
            self._hold(path, found.stamp[0])
        return found

    def rotated(self, path: Path, since: float, inodes: set[int]) -> Iterator[Found]:
        """What the file has become: copies beside it that were written to since then, and renamed files."""
        with suppress(OSError):  # its folder may be absent, or closed to listing
            for entry in self._entries(path.parent):
                if entry.name != path.name and (entry.inode() in inodes or path.name in original_names(entry.name)):
                    status = _file_status(entry)
                    if status and status.st_mtime >= since:
                        yield Found.at(entry.path, status, self._all_inputs)

    def moved_away(self) -> Iterator[Found]:
        """Followed files that have lost their name, reached through the descriptors that we kept."""
        for path, descriptor in list(self._held.items()):
            if not path.exists():
                self._moved[descriptor] = path, time.monotonic()
                del self._held[path]
        for descriptor, (path, moved) in list(self._moved.items()):
            found = Found.at(f"{HELD}{descriptor}", os.fstat(descriptor), self._all_inputs)
            found.name = str(path)
            if time.monotonic() - moved > _LINGER_SECONDS and found.quiet_seconds > _LINGER_SECONDS:
                os.close(descriptor)
                del self._moved[descriptor]
            else:
                yield found

    def close(self) -> None:
        for descriptor in [*self._held.values(), *self._moved]:
            os.close(descriptor)

    def _hold(self, path: Path, inode: int) -> None:
        held = self._held.get(path)
        if held is None or os.fstat(held).st_ino != inode:
            self._held[path] = os.open(path, os.O_RDONLY)
            if held is not None:
                self._moved[held] = path, time.monotonic()

    def _entries(self, folder: Path) -> list[os.DirEntry[str]]:
        with os.scandir(folder) as entries:
            self.folders.add(str(folder))
            return [entry for entry in entries if not entry.name.startswith(".")]


def _file_status(entry: os.DirEntry[str]) -> os.stat_result | None:
    try:
        status = entry.stat()
    except FileNotFoundError:
        return None
    return status if stat.S_ISREG(status.st_mode) else None


@lru_cache(maxsize=20_000)
def _inputs_of(file_name: str, patterns: Sequence[tuple[str, str]]) -> tuple[str, ...]:
    stems = [file_name, *original_names(file_name)]
    return tuple({name: None for pattern, name in patterns if any(fnmatch(stem, pattern) for stem in stems)})
