"""Score planners on a real history. Its test jobs, 200 at a time, are the candidates for one window on one host."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mgmt_app.forecast.evaluation.trial import Trial
from mgmt_app.forecast.models.jobs import Array
from mgmt_app.forecast.models.kinds import Kinds
from mgmt_app.forecast.planning.planner import Task, plan_window

_CANDIDATES = 200
_SHARE_OF_THEIR_WORK = 0.25
_PACKED_BY_FORECAST = ("requested", "worst-case", "acela")


class Outcome(NamedTuple):
    """`window_use` counts only work that finished. Work that is cut off or never starts is cancelled."""

    planner: str
    windows: int
    window_use: float
    scheduled: int
    finished: int
    cancelled: int
    completion: float | None
    expected_completion: float | None


def usual_window(trial: Trial) -> float:
    """Room for a quarter of the candidates' work, going by the training part."""
    return _SHARE_OF_THEIR_WORK * min(_CANDIDATES, len(trial.test)) * trial.mean_earlier_run


def replay(trial: Trial, window: float) -> Iterator[Outcome]:
    runs = trial.test.run
    batches = [slice(start, start + _CANDIDATES) for start in range(0, len(runs), _CANDIDATES)]

    def packed(planner: str, forecasts: Array) -> Outcome:
        return _outcome(planner, [runs[rows][_shortest_first(forecasts[rows], window)] for rows in batches], window)

    yield from (packed(name, trial.forecasts[name]) for name in _PACKED_BY_FORECAST if name in trial.forecasts)
    plans, expected = [], 0.0
    for rows in batches:
        owners = trial.test.kinds[rows, Kinds._fields.index("same_owner")].tolist()
        tasks = [
            Task(["host"], 0, spread.mean(), spread, owner)
            for spread, owner in zip(trial.spreads(rows), owners, strict=True)
        ]
        planned = [decision for decision in plan_window(tasks, window, trial.slo, {}) if not decision.refusal]
        plans.append(runs[rows][[decision.index for decision in planned]])
        expected += sum(decision.chance for decision in planned)
    ours = _outcome("guacs", plans, window)
    yield ours._replace(expected_completion=expected / ours.scheduled if ours.scheduled else None)
    yield packed("oracle", runs)


def _shortest_first(forecasts: Array, window: float) -> Array:
    order = np.argsort(forecasts, kind="stable")
    return order[np.cumsum(forecasts[order]) <= window]


def _outcome(planner: str, plans: list[Array], window: float) -> Outcome:
    """`plans` has the true run times of each window's work, in running order."""
    done = np.concatenate([runs[np.cumsum(runs) <= window] for runs in plans])
    scheduled, finished = sum(map(len, plans)), len(done)
    use = float(done.sum()) / (window * len(plans))
    completion = finished / scheduled if scheduled else None
    return Outcome(planner, len(plans), use, scheduled, finished, scheduled - finished, completion, None)
