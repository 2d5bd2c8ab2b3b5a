"""LightGBM, set up to give the same model for the same data."""

from collections.abc import Iterator
from typing import Any

import lightgbm
import numpy as np

from mgmt_app.forecast.models.jobs import Array

# One thread: on a busy machine OpenMP's waiting threads make it many times slower.
_REPEATABLE = {"num_threads": 1, "deterministic": True, "force_col_wise": True, "seed": 0, "verbosity": -1}


def boost(features: Array, labels: Array, settings: dict[str, Any]) -> lightgbm.Booster:
    return next(boost_each(features, labels, [settings]))


def boost_each(features: Array, labels: Array, settings: list[dict[str, Any]]) -> Iterator[lightgbm.Booster]:
    """A model for each of the settings, with the features binned only once."""
    data = lightgbm.Dataset(features, labels.astype(np.float32))
    return (lightgbm.train(_REPEATABLE | each, data) for each in settings)


def predict(booster: lightgbm.Booster, features: Array) -> Array:
    return np.asarray(booster.predict(features, num_threads=1)) if len(features) else np.empty(0)
