"""Ten minutes of samples as compressed bytes. Nothing here touches the database.

After one byte for the format comes zlib's compression of: a line of JSON with each metric's length, then each
metric's columns as little-endian arrays. Values are kept exactly.
"""

import json
import math
import operator
import sys
import zlib
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, pairwise, repeat
from typing import Any

from guacs.protocol.errors import GuacsError
from guacs.protocol.series import Point, combined

BLOCK_SECONDS = 600
THINNED_SECONDS = 300
_RAW, _THINNED = 1, 2
_COLUMN_TYPES = {_RAW: "HHd", _THINNED: "qqqqdddd"}  # second in the block, interval and value; a Point's fields


class Block:
    def __init__(self, start: int, data: bytes | None = None) -> None:
        self.start = start
        self._format = data[0] if data else _RAW
        self._columns: dict[str, list[array[Any]]] = {}
        if self._format not in _COLUMN_TYPES:
            raise GuacsError(f"stored samples have format {self._format}, from a newer GUACS; upgrade this one")
        if data:
            self._decode(zlib.decompress(data[1:]))

    @property
    def is_thinned(self) -> bool:
        return self._format == _THINNED

    @property
    def metrics(self) -> Iterable[str]:
        return self._columns.keys()

    def __len__(self) -> int:
        return len(self._columns)

    def add(self, metric: str, time: int, interval: int, value: float) -> bool:
        """False for a duplicate: the first value for a second stays."""
        if (columns := self._columns.get(metric)) is None:
            columns = self._columns[metric] = [array(code) for code in _COLUMN_TYPES[self._format]]
        if self.is_thinned:
            points = self._stored_points(metric)
            if any(point.first <= time <= point.last for point in points):
                return False
            self._keep(metric, sorted([*points, Point(time, time, interval, 1, value, 0.0, value, value)]))
            return True
        seconds, intervals, values = columns
        second = time - self.start
        place = bisect_left(seconds, second)
        if place < len(seconds) and seconds[place] == second:
            return False
        seconds.insert(place, second)
        intervals.insert(place, interval)
        values.insert(place, value)
        return True

    def points(self, metric: str, edges: Sequence[int], reached: int = 0) -> Iterator[Point]:
        """What lies after the first edge and not after the last, as a point for each stretch between two edges.

        No second up to `reached` is counted as covered, since an earlier block stands for it.
        """
        if self.is_thinned:
            yield from (each for each in self._stored_points(metric) if edges[0] < each.first <= each.last <= edges[-1])
            return
        seconds, intervals, values = self._columns[metric]
        near = edges[max(0, bisect_left(edges, self.start) - 1) : bisect_left(edges, self.start + BLOCK_SECONDS) + 1]
        for low, high in pairwise(bisect_right(seconds, edge - self.start) for edge in near):
            if high > low:
                point = self._summary(seconds[low:high], intervals[low:high], values[low:high], reached)
                reached = point.last
                yield point

    def thin(self) -> None:
        edges = range(self.start - 1, self.start + BLOCK_SECONDS, THINNED_SECONDS)
        for metric in self._columns:
            self._keep(metric, list(self.points(metric, edges)))
        self._format = _THINNED

    def encode(self) -> bytes:
        lengths = {metric: len(columns[0]) for metric, columns in self._columns.items()}
        parts = [json.dumps(lengths, separators=(",", ":")).encode(), b"\n"]
        parts += [_little_endian(column).tobytes() for columns in self._columns.values() for column in columns]
        return bytes([self._format]) + zlib.compress(b"".join(parts), 2)

    def _decode(self, content: bytes) -> None:
        position = content.index(b"\n") + 1
        for metric, length in json.loads(content[:position]).items():
            self._columns[metric] = []
            for code in _COLUMN_TYPES[self._format]:
                column = array(code)
                column.frombytes(content[position : (position := position + length * column.itemsize)])
                self._columns[metric].append(_little_endian(column))

    def _summary(
        self, seconds: Sequence[int], intervals: Sequence[int], values: Sequence[float], reached: int
    ) -> Point:
        count = len(values)
        gaps = map(operator.sub, seconds, [min(reached - self.start, seconds[0]), *seconds])
        covered = sum(map(min, intervals, gaps))
        mean = math.fsum(values) / count
        deviation = math.hypot(*map(operator.sub, values, repeat(mean))) / math.sqrt(count)
        first, last = self.start + seconds[0], self.start + seconds[-1]
        return Point(first, last, covered, count, mean, deviation, min(values), max(values))

    def _stored_points(self, metric: str) -> list[Point]:
        return list(map(Point._make, zip(*self._columns[metric], strict=True)))

    def _keep(self, metric: str, points: list[Point]) -> None:
        thinned = [combined(list(alike)) for _, alike in groupby(points, lambda each: each.last // THINNED_SECONDS)]
        columns = zip(_COLUMN_TYPES[_THINNED], zip(*thinned, strict=True), strict=True)
        self._columns[metric] = [array(code, values) for code, values in columns]


def _little_endian(column: "array[Any]") -> "array[Any]":
    if sys.byteorder == "big":
        column = array(column.typecode, column)
        column.byteswap()
    return column
