"""Finds the positions that a file's content continues, in time that follows the file and not the number of files."""

import zlib
from bisect import insort
from collections.abc import Iterator
from typing import IO, TYPE_CHECKING

from publishers.tail.finding import Stamp

if TYPE_CHECKING:
    from publishers.tail.positions import Position

_CHUNK_BYTES = 1 << 20


class PositionIndex:
    """A position must be removed before it moves, and added again afterwards."""

    def __init__(self) -> None:
        self._offsets: dict[int, list[int]] = {}  # in order, by first line
        self._by_content: dict[tuple[int, int], dict[int, dict[int, Position]]] = {}  # then by checksum and id
        self._by_stamp: dict[Stamp, Position] = {}

    def add(self, position: "Position") -> None:
        if position.tail_length:
            key = position.first_line, position.offset
            if key not in self._by_content:
                insort(self._offsets.setdefault(position.first_line, []), position.offset)
            self._by_content.setdefault(key, {}).setdefault(position.checksum, {})[id(position)] = position
            if position.stamp:
                self._by_stamp[position.stamp] = position

    def remove(self, position: "Position") -> None:
        key = position.first_line, position.offset
        by_checksum = self._by_content.get(key, {})
        if by_checksum.get(position.checksum, {}).pop(id(position), None) is None:
            return
        if position.stamp and self._by_stamp.get(position.stamp) is position:
            del self._by_stamp[position.stamp]
        if not by_checksum[position.checksum]:
            del by_checksum[position.checksum]
        if not by_checksum:
            del self._by_content[key]
            self._offsets[position.first_line].remove(position.offset)
            if not self._offsets[position.first_line]:
                del self._offsets[position.first_line]

    def knows(self, first_line: int) -> bool:
        return first_line in self._offsets

    def with_stamp(self, stamp: Stamp, first_line: int) -> "Position | None":
        position = self._by_stamp.get(stamp)
        return position if position and position.first_line == first_line else None

    def begun_by(self, stream: IO[bytes], first_line: int) -> Iterator["Position"]:
        """One position for each content that the stream begins with, the furthest last."""
        stream.seek(0)
        done = checksum = 0
        for offset in self._offsets.get(first_line, ()):
            while data := stream.read(min(offset - done, _CHUNK_BYTES)):
                done += len(data)
                checksum = zlib.crc32(data, checksum)
            if done < offset:
                return
            if alike := self._by_content[first_line, offset].get(checksum):
                yield next(reversed(alike.values()))
