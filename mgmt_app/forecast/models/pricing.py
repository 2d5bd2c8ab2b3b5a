"""From a distribution to one number: the duration that minimises expected error + price x chance of a miss.

One price for all jobs spends the SLO's misses where they save the most error. It is set on the select part, and
then follows the misses that really happen, which is what holds the SLO as the workload drifts.
"""

import math

import numpy as np

from mgmt_app.forecast.models.curves import Curves
from mgmt_app.forecast.models.jobs import Array, Jobs

# Misses come in bursts and are known late, so a fifth of those that the SLO allows is kept in reserve.
_SPENT = 0.8
_LOG_PRICES = (0.0, 20.0)
_MAX_LOWERED, _MAX_RAISED = 1, 5


def choose(curves: Curves, log_price: float) -> Array:
    cost = _error(curves) + math.exp(log_price) * (1 - curves.chance)
    return np.take_along_axis(curves.seconds, cost.argmin(axis=1, keepdims=True), axis=1).ravel()


def lowest_log_price(curves: Curves, runs: Array, slo: float) -> float:
    # Where no price meets the SLO, the lowest that comes closest is better than an absurd one.
    low, high = _LOG_PRICES
    allowed = max(_SPENT * (1 - slo), float(np.mean(choose(curves, high) <= runs)))
    while high - low > 0.01:
        middle = (low + high) / 2
        low, high = (low, middle) if np.mean(choose(curves, middle) <= runs) <= allowed else (middle, high)
    return high


class Price:
    """Each `patience` misses beyond the allowance multiply the price by e, and each that many saved divide it."""

    def __init__(self, log_price: float, patience: float, slo: float) -> None:
        self._start = log_price
        self._patience = patience
        self._allowance = _SPENT * (1 - slo)
        self._debt = 0.0

    @property
    def log(self) -> float:
        return self._start + min(self._debt / self._patience, _MAX_RAISED)

    def follow(self, jobs: Jobs, curves: Curves) -> Array:
        """Forecast finished jobs in order of arrival, learning each one's outcome only once it has ended."""
        error, miss = _error(curves), 1 - curves.chance
        forecasts = np.empty(len(jobs))
        for row, has_ended in jobs.timeline():
            if has_ended:
                missed = bool(forecasts[row] <= jobs.run[row])
                self._debt = max(self._debt + missed - self._allowance, -_MAX_LOWERED * self._patience)
            else:
                forecasts[row] = curves.seconds[row, (error[row] + math.exp(self.log) * miss[row]).argmin()]
        return forecasts


def patience_for(jobs: int) -> float:
    """A busy site has larger bursts, which should not swing the price."""
    return min(max(0.003 * jobs, 2), 150)


def _error(curves: Curves) -> Array:
    """The expected absolute error of each threshold, less the mean, which is the same for all of a job's."""
    return np.asarray(curves.seconds - 2 * curves.time_used())
