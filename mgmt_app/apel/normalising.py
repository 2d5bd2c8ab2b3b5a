"""The benchmark that a run's durations are multiplied by."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime
from decimal import Decimal
from zoneinfo import ZoneInfo

from guacs.protocol.benchmarks import Benchmark
from guacs.protocol.errors import GuacsError, quoted


class Hepscores:
    """It notes what it was asked for in vain, so that one error can name every cluster."""

    def __init__(self, benchmarks: Iterable[Benchmark], zone: ZoneInfo) -> None:
        self._zone = zone
        self._newest_first = defaultdict[str | None, list[Benchmark]](list)
        self._lacking: dict[str | None, datetime] = {}
        for each in benchmarks:
            self._newest_first[each.cluster].insert(0, each)

    def at(self, cluster: str | None, end: datetime) -> Decimal | None:
        for each in self._newest_first[cluster]:
            if each.since is None or each.since <= end:
                return each.hepscore
        self._lacking.setdefault(cluster, end)
        return None

    def require_all(self) -> None:
        if None in self._lacking:
            raise GuacsError("some runs show you neither Cluster nor Source, so their benchmark is unknown")
        if self._lacking:
            clusters = ", nor ".join(
                f"for the cluster {quoted(name or '')} on {end.astimezone(self._zone).date()}"
                for name, end in self._lacking.items()
            )
            raise GuacsError(
                f"no benchmark is set {clusters}; at the site, run `guacs cluster set NAME --hepscore X`, "
                "or choose other clusters with --cluster"
            )
