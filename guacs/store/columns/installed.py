"""What the clusters had installed during the slices of a report."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, time
from zoneinfo import ZoneInfo

from sqlalchemy import Subquery

from guacs.store.clusters import Installation
from guacs.store.columns.periods import Periods
from guacs.store.columns.sql import rows_of
from guacs.store.rows import MILLISECONDS

FAR = 2**50  # seconds, beyond every time that a record can hold


@dataclass(frozen=True)
class Machines:
    """`installations` are in order of cluster and date. They are `needed` if a measure depends on them."""

    installations: Sequence[Installation]
    zone: ZoneInfo
    needed: bool

    @property
    def changes(self) -> set[int]:
        return {since for _, since, _ in self._spans() if since > -FAR}

    def table(self, periods: Periods) -> Subquery:
        """A row for each installation, with its first and last slice. No slice lies across a change."""
        starts, rows = [each.since for each in periods.slices], []
        for each, since, until in self._spans():
            carbon = None if each.carbon is None else float(each.carbon * (each.pue or 1))
            hepscore = None if each.hepscore is None else float(each.hepscore)
            first, last = bisect_left(starts, since), bisect_left(starts, until) - 1
            rows.append((each.cluster, first, last, each.cores, each.gpus, hepscore, carbon))
        names = ("name", "first", "last", "cores", "gpus", "hepscore", "carbon")
        return rows_of(names, rows, (str, int, int, int, int, float, float))

    def milliseconds(
        self, what: str, periods: Periods, until: int, clusters: Collection[str | None] | None
    ) -> dict[int, int]:
        """Of `cores` or `gpus` on these clusters, or on all, in each period in which any is known."""
        starts, totals = [each.since for each in periods.slices], defaultdict[int, int](int)
        for each, first, last in self._spans():
            if (size := getattr(each, what)) is not None and (clusters is None or each.cluster in clusters):
                for part in periods.slices[bisect_left(starts, first) : bisect_left(starts, last)]:
                    totals[part.period] += size * max(0, min(part.until, until) - part.since) * MILLISECONDS
        return dict(totals)

    def _spans(self) -> Iterator[tuple[Installation, int, int]]:
        starts = [
            int(datetime.combine(each.since, time(), self.zone).timestamp()) if each.since else -FAR
            for each in self.installations
        ]
        for place, each in enumerate(self.installations):
            is_last = place + 1 == len(starts) or self.installations[place + 1].cluster != each.cluster
            yield each, starts[place], FAR if is_last else starts[place + 1]
