"""The forecast that needs no model, and no library: read it off the latest runs of the job's kind."""

import math
from collections import defaultdict, deque
from collections.abc import Hashable, Iterable, Sequence

from guacs.runtime.units import spoken
from mgmt_app.forecast.models.kinds import KIND_NAMES, Kinds
from mgmt_app.forecast.models.spread import Forecast, Spread

_MIN_RUNS = 3
_REMEMBERED_RUNS = 200
_MARGIN = 1.1
_MARGIN_ON_FEW_RUNS = 2
_WITHIN_REQUEST = 0.999


class Rule:
    def __init__(self, slo: float) -> None:
        self._slo = slo
        self._runs: dict[tuple[int, Hashable], deque[float]] = defaultdict(lambda: deque(maxlen=_REMEMBERED_RUNS))
        self._longest = 0.0

    def learn(self, kinds: Kinds, run: float) -> None:
        """Runs come in the order in which they ended."""
        self._longest = max(self._longest, run)
        for position, kind in enumerate(kinds):
            if kind is not None:
                self._runs[position, kind].append(run)

    def similar(self, kinds: Kinds) -> tuple[str, Sequence[float]]:
        """The narrowest of the job's own kinds that has enough runs, and those runs. A queue is too wide to count."""
        for position, name in enumerate(KIND_NAMES):
            runs = self._runs.get((position, kinds[position]), ())
            if len(runs) >= _MIN_RUNS and name != KIND_NAMES.same_queue:
                return str(name), runs
        return "", ()

    def forecast(self, kinds: Kinds, request: float | None) -> Forecast | None:
        """None where there is neither a request nor any history."""
        name, runs = self.similar(kinds)
        if runs:
            return self._from_runs(name, sorted(runs), request)
        if not request and not self._longest:
            return None
        seconds = request or self._longest * _MARGIN_ON_FEW_RUNS
        source = "the requested time" if request else f"{_MARGIN_ON_FEW_RUNS} times the longest run of any job"
        basis = f"{source}, since fewer than {_MIN_RUNS} similar jobs have run"
        return Forecast(seconds, "rule", basis, 0, Spread([0.99 * seconds, seconds], [0, _WITHIN_REQUEST]))

    def forecasts(self, jobs: Iterable[tuple[Kinds, float | None]]) -> list[Forecast | None]:
        """Jobs that are alike share one, or the tasks of a large array would each hold a copy of its spread."""
        known: dict[tuple[int, float | None], Forecast | None] = {}
        found = []
        for kinds, request in jobs:
            if (key := (id(self.similar(kinds)[1]), request)) not in known:
                known[key] = self.forecast(kinds, request)
            found.append(known[key])
        return found

    def _from_runs(self, name: str, runs: list[float], request: float | None) -> Forecast:
        # The next run is equally likely to fall in each of the n + 1 gaps between n earlier ones.
        gaps = len(runs) + 1
        rank = math.ceil(self._slo * gaps)
        limit = request if request and request > runs[-1] else None
        if rank < gaps:
            seconds, source = runs[rank - 1] * _MARGIN, f"{_MARGIN} times the {self._slo * 100:g}% quantile of"
        else:
            seconds, source = runs[-1] * _MARGIN_ON_FEW_RUNS, f"{_MARGIN_ON_FEW_RUNS} times the longest of"
        if limit and (rank >= gaps or limit < seconds):
            seconds, source = limit, "the requested time, reached by none of"
        basis = f"{source} the last {len(runs)} runs of {name} (the longest took {spoken(runs[-1])})"
        return Forecast(seconds, "rule", basis, len(runs), _spread_of(runs, limit))


def _spread_of(runs: list[float], limit: float | None) -> Spread:
    """Beyond the longest run, most of the chance lies close by if the runs were much alike."""
    gaps, longest = len(runs) + 1, runs[-1]
    furthest = longest * _MARGIN_ON_FEW_RUNS
    near = min(longest * max(_MARGIN, longest / runs[len(runs) // 2]), furthest)
    points = [(runs[0] / _MARGIN, 0.0), *((run, count / gaps) for count, run in enumerate(runs, 1))]
    points += [(near, 1 - 0.3 / gaps), (furthest, 1 - 0.1 / gaps)]
    if limit and limit <= furthest:
        points = [*(point for point in points if point[0] < limit), (limit, max(points[-1][1], _WITHIN_REQUEST))]
    return Spread([seconds for seconds, _ in points], [chance for _, chance in points])
