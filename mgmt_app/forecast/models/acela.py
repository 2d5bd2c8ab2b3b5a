"""Acela as published: quantile boosting on trimmed training sets, selected by a score that knows the SLO."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from lightgbm import Booster

from mgmt_app.forecast.models.boosting import boost_each, predict
from mgmt_app.forecast.models.features import Past
from mgmt_app.forecast.models.jobs import Array, Jobs

_QUANTILES = [percent / 100 for percent in range(90, 100)]
_KEPT_PERCENTILES = (100, 99.9, 99)
_UNSCALED_LEVEL, _LEVELS_PER_E = 8, 3


@dataclass(frozen=True)
class Candidate:
    booster: Booster
    quantile: float
    kept_percentile: float
    score: float


class Scaled:
    """Acela's forecasts as `Choices`, so that it can be held to the SLO in each class as our method is."""

    def __init__(self, forecasts: Array) -> None:
        self.lengths = forecasts

    def at(self, rows: Array | int, levels: Array | float) -> Array:
        return np.asarray(self.lengths[rows] * np.exp((levels - _UNSCALED_LEVEL) / _LEVELS_PER_E))


def opr(forecasts: Array, runs: Array) -> float:
    """The overprediction rate."""
    return float(np.mean(forecasts > runs))


def mae(forecasts: Array, runs: Array) -> float:
    return float(np.mean(np.abs(forecasts - runs)))


def score(forecasts: Array, runs: Array, slo: float, alpha: float) -> float:
    rate = opr(forecasts, runs)
    return mae(forecasts, runs) * (1 if rate >= slo else alpha * (1 - rate) + 1)


def candidates(past: Past, train: Jobs, select: Jobs, slo: float, alpha: float) -> Iterator[Candidate]:
    features, select_features = past.matrix(train), past.matrix(select)
    settings = [{"objective": "quantile", "alpha": quantile} for quantile in _QUANTILES]
    for percentile in _KEPT_PERCENTILES:
        kept = train.run <= np.percentile(train.run, percentile)
        for quantile, booster in zip(_QUANTILES, boost_each(features[kept], train.run[kept], settings), strict=True):
            forecasts = predict_seconds(booster, select_features)
            yield Candidate(booster, quantile, percentile, score(forecasts, select.run, slo, alpha))


def fit_acela(past: Past, train: Jobs, select: Jobs, slo: float, alpha: float) -> Candidate:
    return min(candidates(past, train, select, slo, alpha), key=lambda candidate: candidate.score)


def predict_seconds(booster: Booster, features: Array) -> Array:
    return np.maximum(predict(booster, features), 1)
