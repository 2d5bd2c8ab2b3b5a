"""Read samples. The cost depends on the period and the host, and not on how much else is stored."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

import msgspec
from sqlalchemy import Connection, bindparam, select

from guacs.protocol.hosts import is_same_host, node_of
from guacs.protocol.samples import metric_named
from guacs.protocol.series import HostActivity, Point, Series, combined
from guacs.store.monitoring.blocks import BLOCK_SECONDS, Block
from guacs.store.monitoring.samples import DAY, Span, add_span, joined
from guacs.store.monitoring.tables import host_days, sample_blocks
from guacs.store.rows import from_seconds

_DAYS_PER_READ = 10_000
_decode_spans = msgspec.json.Decoder(list[Span]).decode
_BLOCKS = (
    select(sample_blocks)
    .where(sample_blocks.c.node == bindparam("node"), sample_blocks.c.job_id == bindparam("job_id"))
    .where(sample_blocks.c.start.between(bindparam("earliest"), bindparam("latest")))
    .order_by(sample_blocks.c.start)
)


@dataclass(frozen=True)
class Window:
    """What to read: the seconds after `start` up to `end`, as about `points` points that lie across none of `cuts`.

    `fields` are those that the caller's view shows, and `metrics` those that it asks for, or all.
    """

    start: int
    end: int
    points: int
    fields: frozenset[str]
    metrics: tuple[str, ...] = ()
    cuts: tuple[int, ...] = ()

    @cached_property
    def edges(self) -> list[int]:
        step = max(1, -((self.start - self.end) // max(1, self.points)))
        inner = {*range(self.start, self.end, step), *(cut for cut in self.cuts if self.start < cut < self.end)}
        return [*sorted(inner), self.end]

    def wants(self, metric: str) -> bool:
        is_asked = not self.metrics or metric in self.metrics or f"{metric.partition('.')[0]}." in self.metrics
        return is_asked and metric_named(metric).field in (None, *self.fields)

    def series(self, metric: str, whole_node: bool, points: Iterable[Point]) -> Series:
        def stretch(point: Point) -> tuple[int, int]:
            return bisect_left(self.edges, point.first), bisect_left(self.edges, point.last)

        grouped = groupby(self._without_overlap(points), stretch)
        return Series(metric, whole_node, [combined(list(alike)) for _, alike in grouped])

    def _without_overlap(self, points: Iterable[Point]) -> Iterator[Point]:
        reached = self.start
        for point in sorted(points):
            most = max(0, point.last - reached)
            yield point if point.covered <= most else point._replace(covered=most)
            reached = max(reached, point.last)


def read_series(
    connection: Connection, host: str, window: Window, job_id: str | None = None, source: str | None = None
) -> tuple[list[Series], int | None]:
    """A whole node's series or, given a job, that job's own. Also the worst skew of the node's clock meanwhile."""
    host = host.lower()
    bounds = {"earliest": window.start - BLOCK_SECONDS + 1, "latest": window.end}
    by_name: defaultdict[str, defaultdict[str, list[Point]]] = defaultdict(lambda: defaultdict(list))
    skews = []
    for row in connection.execute(_BLOCKS, {"node": node_of(host), "job_id": job_id or "", **bounds}):
        if row.source in ("", source) and is_same_host(host, row.host):
            block = Block(row.start, row.data)
            for metric in filter(window.wants, block.metrics):
                points = by_name[row.host][metric]
                points += block.points(metric, window.edges, points[-1].last if points else window.start)
            skews.append(row.skew)
    # A short name that fits hosts of several domains means none of them.
    found = by_name[host] if host in by_name or len(by_name) != 1 else by_name.popitem()[1]
    series = [window.series(metric, job_id is None, points) for metric, points in sorted(found.items()) if points]
    return series, max((skew for skew in skews if skew is not None), key=abs, default=None)


def reporting_hosts(connection: Connection, start: int, end: int) -> list[HostActivity]:
    row = host_days.c
    days = select(row.host, row.spans, row.skew).where(row.day.between(start // DAY, end // DAY + 1)).order_by(row.day)
    spans: defaultdict[str, list[Span]] = defaultdict(list)
    skews = {}
    for host, text, skew in connection.execute(days.execution_options(yield_per=_DAYS_PER_READ)):
        for first, last in _decode_spans(text):
            if first < end and last > start:
                # Joined as they come, so that a host that is always up takes one span and not one for each day.
                add_span(spans[host], first, last)
                skews[host] = skew
    return [activity(host, spans[host], start, end, skews[host]) for host in sorted(spans)]


def activity(host: str, spans: Iterable[Sequence[int]], start: int, end: int, skew: int | None = None) -> HostActivity:
    clipped = [(from_seconds(max(first, start)), from_seconds(min(last, end))) for first, last in joined(spans)]
    return HostActivity(host, clipped, skew)
