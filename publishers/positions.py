"""How far each file has been read. A position belongs to content, not to a name, so it survives every rotation."""

import copy
import zlib
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

from publishers.finding import Found, Stamp

_FIRST_LINE_BYTES = 1024
_TAIL_BYTES = 16_384  # whole lines, since those of one log often end alike
_FORMER_POSITIONS = 50


@dataclass
class Position:
    input: str
    offset: int = 0  # in bytes, or a table's rowid
    line: int = 0
    ends_in_returns: bool = False  # its lines, and not in line feeds
    first_line: int = 0  # checksums: of that line, of all up to `offset`, and of the last bytes before it
    checksum: int = 0
    tail: int = 0
    tail_length: int = 0
    inode: int = 0
    stamp: Stamp | None = None  # the file as it was when nothing was left to read
    unfinished: list[str] = field(default_factory=list)  # the lines so far of an entry that goes on
    overlong: bool = False  # `offset` lies inside a line that was rejected for its length
    state: dict[str, Any] = field(default_factory=dict)

    def advance(self, data: bytes) -> None:
        if not self.offset:
            self.first_line = first_line_checksum(data)
        self.offset += len(data)
        self.checksum = zlib.crc32(data, self.checksum)
        self.tail_length = min(len(data), _TAIL_BYTES)
        self.tail = zlib.crc32(data[-self.tail_length :])

    def read_on(self, stream: IO[bytes], size: int) -> bytes | None:
        """The next bytes, or None if the file no longer holds what was read. One read does both, so none slips by."""
        stream.seek(self.offset - self.tail_length)
        data = stream.read(self.tail_length + size)
        return data[self.tail_length :] if zlib.crc32(data[: self.tail_length]) == self.tail else None


def first_line_checksum(start: bytes) -> int:
    return zlib.crc32(start[:_FIRST_LINE_BYTES].partition(b"\n")[0])


class Positions:
    def __init__(self, saved: dict[str, Any]) -> None:
        self._by_path = {path: _restored(each) for path, each in saved.get("files", {}).items()}
        self._former = [_restored(each) for each in saved.get("former", [])]
        self._verified: set[str] = set()

    def to_json(self) -> dict[str, Any]:
        return {
            "files": {path: _without_defaults(each) for path, each in self._by_path.items()},
            "former": [_without_defaults(each) for each in self._former],
        }

    def of(self, found: Found) -> Position | None:
        return self._by_path.get(found.path)

    def inodes_at(self, path: Path) -> set[int]:
        """Of the file last read under that name, and of those that went by it before."""
        known = [self._by_path.get(str(path)), *self._former]
        return {position.inode for position in known if position and position.offset}

    def continued(self, found: Found, stream: IO[bytes]) -> Position | None:
        """The file's own position, if it has merely grown since this process last read it."""
        own = self.of(found)
        inode, size, _ = found.stamp
        trusted = own and found.path in self._verified and not found.compressed and own.inode == inode
        return own if own and trusted and size > own.offset > 0 and own.read_on(stream, 0) is not None else None

    def furthest_in(self, found: Found, stream: IO[bytes], first_line: int) -> Position | None:
        """A copy of the furthest position, of any file, whose content this file begins with."""
        candidates = self.sharing(first_line)
        best = next((each for each in candidates if each.stamp == found.stamp), None)
        if best is None:
            stream.seek(0)
            offset = checksum = 0
            for candidate in sorted(candidates, key=lambda each: each.offset):
                while data := stream.read(min(candidate.offset - offset, 1 << 20)):
                    offset += len(data)
                    checksum = zlib.crc32(data, checksum)
                if (offset, checksum) == (candidate.offset, candidate.checksum):
                    best = candidate
        return copy.deepcopy(best)

    def sharing(self, first_line: int) -> list[Position]:
        known = [*self._former, *self._by_path.values()]
        return [each for each in known if each.first_line == first_line and each.tail_length]

    def assign(self, found: Found, position: Position) -> None:
        position.inode, position.stamp = found.stamp[0], None
        if not found.once and self.of(found) is not position:
            self._retire(found.path)
            self._by_path[found.path] = position
            self._verified.add(found.path)

    def forget(self, found: Found) -> None:
        self._by_path.pop(found.path, None)

    def tidy(self, present: Iterable[str]) -> None:
        for path in self._by_path.keys() - present:
            if not Path(path).exists():
                self._retire(path)
        del self._former[:-_FORMER_POSITIONS]

    def _retire(self, path: str) -> None:
        """Its content may turn up under another name."""
        self._verified.discard(path)
        position = self._by_path.pop(path, None)
        if position and position.tail_length:
            self._former = [each for each in self._former if each.checksum != position.checksum] + [position]


def _without_defaults(position: Position) -> dict[str, Any]:
    return {name: value for name, value in vars(position).items() if value}


def _restored(saved: dict[str, Any]) -> Position:
    return Position(**{**saved, "stamp": tuple(saved["stamp"]) if "stamp" in saved else None})
