"""Users who ask for far more time than their jobs take, which keeps those jobs out of backfill."""

import math
import statistics
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from guacs.protocol.record import Record
from mgmt_app.forecast.models.kinds import owner_of, request_of, run_time

_MIN_COMPLETED = 10
_LEVEL = 0.99
_MARGIN = 1.25
_FAR = 2
_QUARTER_HOUR = 900


@dataclass(frozen=True)
class RequestAdvice:
    """About one user's jobs with one request. Durations are seconds; `covered` of the `jobs` would have fitted."""

    user: str
    requested: float
    suggested: float
    typical: float
    longest: float
    jobs: int
    covered: int


def advise_on_requests(history: Iterable[Record]) -> list[RequestAdvice]:
    """The most time saved first. A request is a kill limit, so this takes the longest runs and not a forecast."""
    runs_of: dict[tuple[str, float], list[float]] = defaultdict(list)
    completed: dict[tuple[str, float], int] = defaultdict(int)
    for job in history:
        if (user := owner_of(job)) and (request := request_of(job)) and (run := run_time(job)):
            runs_of[user, request].append(run)
            # A job that crashed early does not show what it needed.
            completed[user, request] += job.status not in ("failed", "aborted")
    advice = []
    for (user, request), runs in runs_of.items():
        runs.sort()
        need = runs[math.ceil(_LEVEL * len(runs)) - 1] * _MARGIN
        suggested = math.ceil(need / _QUARTER_HOUR) * _QUARTER_HOUR
        if completed[user, request] >= _MIN_COMPLETED and request >= _FAR * suggested:
            covered = sum(run < suggested for run in runs)
            advice.append(
                RequestAdvice(user, request, suggested, statistics.median(runs), runs[-1], len(runs), covered)
            )
    return sorted(advice, key=lambda each: ((each.suggested - each.requested) * each.jobs, each.user))
