"""How far each file has been read. A position belongs to content, not to a name, so it survives every rotation."""

import copy
import zlib
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import IO, Any

from publishers.tail.compression import SUFFIXES
from publishers.tail.finding import HELD, Found, Stamp
from publishers.tail.position_index import PositionIndex
from publishers.tail.rotation import is_a_days_file, is_rotated

_FIRST_LINE_BYTES = 1024
_TAIL_BYTES = 16_384  # whole lines, since those of one log often end alike
_FORMER_POSITIONS = 50
_COPYING_SECONDS = 5  # how long a log may go on between its copy and its truncation


@dataclass
class Position:
    input: str
    offset: int = 0  # in bytes, or a table's rowid
    line: int = 0
    ends_in_returns: bool = False  # its lines, and not in line feeds
    first_line: int = 0  # checksums: of that line, of the last one read, of all up to `offset`, and of its last bytes
    last_line: int = 0
    checksum: int = 0
    tail: int = 0
    tail_length: int = 0
    has_header: bool = False  # so that other files begin with the same line
    inode: int = 0
    stamp: Stamp | None = None  # the file as it was when nothing was left to read
    unfinished: list[str] = field(default_factory=list)  # the lines so far of an entry that goes on
    overlong: bool = False  # `offset` lies inside a line that was rejected for its length
    state: dict[str, Any] = field(default_factory=dict)

    @property
    def modified(self) -> float:
        return self.stamp[2] / 1e9 if self.stamp else 0

    def advance(self, data: bytes) -> None:
        if not self.offset:
            self.first_line = first_line_checksum(data)
            self.has_header |= data.startswith((b"#", b";"))
        self.last_line = zlib.crc32(data[data.rfind(b"\n", 0, -1) + 1 :])
        self.offset += len(data)
        self.checksum = zlib.crc32(data, self.checksum)
        self.tail_length = min(len(data), _TAIL_BYTES)
        self.tail = zlib.crc32(data[-self.tail_length :])

    def read_on(self, stream: IO[bytes], size: int) -> bytes | None:
        """The next bytes, or None if the file no longer holds what was read. One read does both, so none slips by."""
        stream.seek(self.offset - self.tail_length)
        data = stream.read(self.tail_length + size)
        return data[self.tail_length :] if zlib.crc32(data[: self.tail_length]) == self.tail else None

    def has_its_last_line_in(self, path: str) -> bool:
        """If so, that is the same file with a correction, and no new one."""
        try:
            with Path(path).open("rb") as file:
                return any(
                    zlib.crc32(line) == self.last_line for line in islice(file, max(self.line - 1, 0), self.line)
                )
        except OSError:
            return False


def first_line_checksum(start: bytes) -> int:
    return zlib.crc32(start[:_FIRST_LINE_BYTES].partition(b"\n")[0])


class Positions:
    """`named` are the paths that the user gave."""

    def __init__(self, saved: dict[str, Any], named: Collection[str] = ()) -> None:
        self._by_path = {path: _restored(each) for path, each in saved.get("files", {}).items()}
        self._former = {each.checksum: each for each in map(_restored, saved.get("former", []))}
        # Of the former ones, those that may have grown and that no file is known to continue, with their paths
        self._missing: dict[int, str] = {key: path for key, path in saved.get("missing", []) if key in self._former}
        self._named = named
        self._verified: set[str] = set()
        self._continued: set[int] = set()  # the checksums that some file of this round begins with
        self._newest: dict[str, float] = {}  # by input, before this round
        self._moving: Position | None = None  # the one being read, which is out of the index
        self._index = PositionIndex()
        for position in (*self._former.values(), *self._by_path.values()):
            self._index.add(position)

    def to_json(self) -> dict[str, Any]:
        return {
            "files": {path: _without_defaults(each) for path, each in self._by_path.items()},
            "former": [_without_defaults(each) for each in self._former.values()],
            "missing": list(self._missing.items()),
        }

    def begin_round(self, files: Iterable[Found]) -> None:
        self._continued.clear()
        self._newest = {}
        for position in self._by_path.values():
            self._newest[position.input] = max(position.modified, self._newest.get(position.input, 0))
        for found in files:
            own = self.of(found)
            if own and own.tail_length and not found.compressed and found.stamp[1] < own.offset:
                self._retire(found.path)

    def of(self, found: Found) -> Position | None:
        return self._by_path.get(found.path)

    def inodes_at(self, path: Path) -> set[int]:
        """Of the file last read under that name, and of those that went by it before."""
        known = [self._by_path.get(str(path)), *self._former.values()]
        return {position.inode for position in known if position and position.offset}

    def continued(self, found: Found, stream: IO[bytes]) -> Position | None:
        """The file's own position, if it has merely grown since this process last read it."""
        own = self.of(found)
        inode, size, _ = found.stamp
        trusted = own and found.path in self._verified and not found.compressed and own.inode == inode
        return own if own and trusted and size > own.offset > 0 and own.read_on(stream, 0) is not None else None

    def begun_by(self, found: Found, stream: IO[bytes]) -> list[Position]:
        """The positions, of any file, whose content this file begins with. The furthest is last."""
        self._settle()
        first_line = _first_line_of(stream)
        same = self._index.with_stamp(found.stamp, first_line)
        positions = [same] if same else list(self._index.begun_by(stream, first_line))
        if not found.path.startswith(HELD):  # or nobody would look for the copies that followed it
            for position in positions:
                self._continued.add(position.checksum)
                self._missing.pop(position.checksum, None)
        return positions

    def furthest_in(self, found: Found, stream: IO[bytes]) -> Position | None:
        """A copy, to read on with."""
        positions = self.begun_by(found, stream)
        return copy.deepcopy(positions[-1]) if positions else None

    def knows_first_line(self, stream: IO[bytes]) -> bool:
        self._settle()
        return self._index.knows(_first_line_of(stream))

    def assign(self, found: Found, position: Position) -> None:
        """It may move until the next call of any method."""
        self._settle()
        self._index.remove(position)
        position.inode, position.stamp = found.stamp[0], None
        if not found.once:
            if self.of(found) is not position:
                self._retire(found.path)
                self._by_path[found.path] = position
                self._verified.add(found.path)
            self._moving = position

    def forget(self, found: Found) -> None:
        self._settle()
        if position := self._by_path.pop(found.path, None):
            self._index.remove(position)

    def retire_absent(self, present: Iterable[str]) -> None:
        for path in self._by_path.keys() - present:
            if path.startswith(HELD) or not Path(path).exists():
                self._retire(path)

    def missing(self) -> list[tuple[str, Position]]:
        return [(path, self._former[checksum]) for checksum, path in self._missing.items()]

    def is_missing(self, position: Position) -> bool:
        return position.checksum in self._missing

    def give_up(self, missing: list[tuple[str, Position]]) -> list[tuple[str, Position]]:
        """Returns those of which not even a likely copy was read: a file that begins alike and is no older."""
        latest: dict[object, float] = {}
        for path, each in self._by_path.items() if missing else ():
            for key in (each.checksum, *([] if each.has_header and not path.startswith(HELD) else [each.first_line])):
                latest[key] = max(latest.get(key, 0), each.modified or float("inf"))
        for _, position in missing:
            del self._missing[position.checksum]
        return [
            (path, each)
            for path, each in missing
            if max(latest.get(each.checksum, -1), latest.get(each.first_line, -1))
            < max(each.modified - _COPYING_SECONDS, 0)
        ]

    def end_round(self) -> None:
        for checksum in list(self._former)[:-_FORMER_POSITIONS]:
            if checksum not in self._missing:
                self._index.remove(self._former.pop(checksum))

    def _settle(self) -> None:
        if self._moving:
            self._index.add(self._moving)
            self._moving = None

    def _retire(self, path: str) -> None:
        """Its content may turn up under another name."""
        self._settle()
        self._verified.discard(path)
        position = self._by_path.pop(path, None)
        if position and position.tail_length:
            if twin := self._former.pop(position.checksum, None):
                self._index.remove(twin)
            self._former[position.checksum] = position
            if position.checksum not in self._continued and self._was_live(path, position):
                self._missing[position.checksum] = path

    def _was_live(self, path: str, position: Position) -> bool:
        """Whether its scheduler may have added to it. Old copies, and the files of past days, come and go."""
        if path.lower().endswith(SUFFIXES) or path.startswith(HELD):
            return False
        if path in self._named:
            return True
        is_newest = not position.stamp or position.modified >= self._newest.get(position.input, 0)
        return (is_a_days_file(path) or not is_rotated(path)) and (is_newest or Path(path).exists())


def _first_line_of(stream: IO[bytes]) -> int:
    stream.seek(0)
    return first_line_checksum(stream.read(_FIRST_LINE_BYTES))


def _without_defaults(position: Position) -> dict[str, Any]:
    return {name: value for name, value in vars(position).items() if value}


def _restored(saved: dict[str, Any]) -> Position:
    return Position(**{**saved, "stamp": tuple(saved["stamp"]) if "stamp" in saved else None})
