"""From a distribution to one number: the duration that minimises expected error + price x chance of a miss."""

import numpy as np

from mgmt_app.forecast.models.curves import Curves
from mgmt_app.forecast.models.jobs import Array

# A long job's miss costs more. At 0, covering long jobs is never worth its error; at 1, all get the same quantile.
LENGTH_POWER = 0.25
_LENGTH_CHANCE = 0.9
_UNIT_SECONDS = 1000


class Priced:
    """The `Choices` of our own method, whose level is the logarithm of the price."""

    def __init__(self, curves: Curves, length_power: float = LENGTH_POWER) -> None:
        self._seconds = curves.seconds
        likely = (curves.chance[:, :-1] < _LENGTH_CHANCE).sum(axis=1)
        self.lengths: Array = curves.seconds[np.arange(len(likely)), likely]
        # Less the mean, which is the same for all of a job's thresholds.
        self._error = curves.seconds - 2 * curves.time_used()
        self._risk = (1 - curves.chance) * (self.lengths[:, None] / _UNIT_SECONDS) ** length_power

    def at(self, rows: Array | int, levels: Array | float) -> Array:
        cost = self._error[rows] + np.exp(levels)[..., None] * self._risk[rows]
        return np.asarray(self._seconds[rows, cost.argmin(axis=-1)])
