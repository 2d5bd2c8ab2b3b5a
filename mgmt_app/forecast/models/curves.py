"""The distribution of each job's run time, from one classifier of "will it end within t seconds?".

The classifier sees t relative to the request and to earlier runs. What it learns from minutes therefore holds for
days, and from one user for the next. It can also place a step where runs pile up, as they do at their limit.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from lightgbm import Booster

from mgmt_app.forecast.models.boosting import boost, predict
from mgmt_app.forecast.models.features import Known, Past
from mgmt_app.forecast.models.jobs import Array, Jobs
from mgmt_app.forecast.models.spread import Spread

_TRAINING_ROWS = 400_000
_ONE_WITHHELD_IN = 16
_ODDS_POWER = 0.5  # of the rise in price
_SETTINGS = {
    "objective": "binary",
    "num_iterations": 120,
    "learning_rate": 0.1,
    "min_data_in_leaf": 200,
    "lambda_l2": 50,
    "max_bin": 127,
    "feature_fraction": 0.5,
}


@dataclass(frozen=True)
class Curves:
    """A row for each job: rising `seconds`, and the `chance` that it runs for less than each."""

    seconds: Array
    chance: Array

    def __getitem__(self, rows: Array | slice) -> Self:
        return type(self)(self.seconds[rows], self.chance[rows])

    def slowed(self, raised: Array) -> Self:
        """Misses that have raised a job's price also show its curve to be too hopeful, so its odds of lasting grow."""
        odds = np.exp(_ODDS_POWER * np.maximum(raised, 0))[:, None]
        return type(self)(self.seconds, self.chance / (self.chance + odds * (1 - self.chance)))

    def spreads(self) -> list[Spread]:
        return [Spread(*row) for row in zip(self.seconds.tolist(), self.chance.tolist(), strict=True)]

    def time_used(self) -> Array:
        """The expected run time, were the job stopped at each of `seconds`."""
        before = np.pad(self.chance[:, :-1], ((0, 0), (1, 0)))
        return np.cumsum(np.diff(self.seconds, prepend=0) * (1 - (before + self.chance) / 2), axis=1)


def fit_curves(past: Past, train: Jobs) -> Booster:
    random = np.random.default_rng(0)
    # Some jobs are shown again without their request, so that the model can answer for a job that has none.
    shown = [train, train[::_ONE_WITHHELD_IN].with_request_withheld()]
    questions_each = max(1, _TRAINING_ROWS // len(train))
    rows, answers = [], []
    for jobs in (batch for each in shown for batch in each.batches()):
        known = past.known(jobs)
        seconds = random.permuted(_thresholds(known), axis=1)[:, :questions_each]
        rows.append(_questions(known, seconds))
        answers.append((jobs.run[:, None] < seconds).ravel())
    return boost(np.concatenate(rows), np.concatenate(answers), _SETTINGS)


def predict_curves(booster: Booster, past: Past, jobs: Jobs) -> Curves:
    all_seconds, all_chances = [], []
    for batch in jobs.batches():
        known = past.known(batch)
        seconds = _thresholds(known)
        chance = predict(booster, _questions(known, seconds)).reshape(seconds.shape)
        all_seconds.append(seconds)
        all_chances.append(np.sort(chance))
    return Curves(np.concatenate(all_seconds), np.concatenate(all_chances))


def _thresholds(known: Known) -> Array:
    """The durations worth asking about: around the job's own kind, and around its request."""
    kinds, request = list(known.recent.values()), known.jobs.request
    owner, queue = known.recent["same_owner"], known.recent["same_queue"]
    median = _first_known(*(kind.median for kind in kinds), request / 4, 600)
    lately = _first_known(*(kind.longest_of_few for kind in kinds), median)
    longest = _first_known(*(kind.longest for kind in kinds), median)
    limit = _first_known(request, np.fmax(owner.longest, 2 * longest))
    grace = np.clip(np.nan_to_num(np.fmax(owner.overrun, queue.overrun)), 60, limit + 60)
    seconds = np.column_stack(
        [
            np.outer(median, (0.3, 0.9, 1.1)),
            np.outer(lately, (1.03, 1.2, 1.7)),
            np.outer(longest, (1.03, 1.3, 2, 4)),
            np.outer(limit, (0.01, 0.04, 0.12, 0.25, 0.5, 0.75, 0.97, 1.5, 3)),
            limit + 10,
            limit + 60,
            limit + 1.2 * grace,
            np.fmax(8 * limit, 8 * longest),
        ]
    )
    return np.sort(np.floor(seconds) + 1)


def _first_known(*choices: Array | float) -> Array:
    value = np.asarray(choices[0], dtype=float)
    for choice in choices[1:]:
        value = np.where(np.isnan(value), choice, value)
    return value


def _questions(known: Known, seconds: Array) -> Array:
    """A row of features for each job and each of its thresholds."""
    request = known.jobs.request[:, None]
    columns = [column[:, None] for column in known.context()]
    columns += [seconds, seconds / request, seconds - request]
    for recent in known.recent.values():
        shorter = recent.runs[:, None, :] < seconds[:, :, None].astype(np.float32)
        weights = (0.75 ** np.arange(recent.runs.shape[1])).astype(np.float32)
        total = np.where(recent.count, np.cumsum(weights)[recent.count - 1], np.nan)
        columns += [
            (shorter.sum(axis=2) + 0.5) / np.where(recent.count, recent.count + 1, np.nan)[:, None],
            (shorter @ weights) / total[:, None],
            seconds / recent.last[:, None],
            seconds / recent.longest_of_few[:, None],
            seconds / recent.longest[:, None],
            seconds - request - recent.overrun[:, None],
        ]
    rows = np.empty((*seconds.shape, len(columns)), dtype=np.float32)
    for position, column in enumerate(columns):
        rows[:, :, position] = column
    return rows.reshape(-1, len(columns))
