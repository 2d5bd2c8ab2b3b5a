"""A saved model at work on today's history."""

from collections.abc import Sequence

from guacs.protocol.record import Record
from mgmt_app.forecast.models.acela import predict_seconds
from mgmt_app.forecast.models.calibration import Caution
from mgmt_app.forecast.models.curves import predict_curves
from mgmt_app.forecast.models.features import Past
from mgmt_app.forecast.models.jobs import Jobs
from mgmt_app.forecast.models.model import Model
from mgmt_app.forecast.models.pricing import Priced
from mgmt_app.forecast.models.spread import Spread

_JOBS_FOLLOWED = 50_000  # a busy site's prices take tens of thousands of jobs to settle


class Forecaster:
    """Keeps no state of its own: it finds the prices again by replaying the jobs that the model has not seen."""

    def __init__(self, model: Model, history: Sequence[Record], running: Sequence[Record], now: float) -> None:
        self.method, self._length_power = model.method, model.length_power
        self._booster = model.booster()
        self._past = Past(Jobs.finished(history))
        self._caution = Caution(model.calibration())
        if model.method == "guacs":
            started = Jobs.started([*history, *running])
            unseen = started[started.arrival > model.last_arrival][-_JOBS_FOLLOWED:]
            curves = predict_curves(self._booster, self._past, unseen)
            self._caution.follow(unseen, Priced(curves, self._length_power), now)

    def forecast(self, records: Sequence[Record], now: float) -> list[tuple[float, Spread | None]]:
        """Acela gives a number and no distribution."""
        jobs = Jobs.unfinished(records, now)
        if self.method == "acela":
            return [(seconds, None) for seconds in predict_seconds(self._booster, self._past.matrix(jobs)).tolist()]
        curves = predict_curves(self._booster, self._past, jobs)
        seconds, raised = self._caution.forecast(jobs, Priced(curves, self._length_power))
        return list(zip(seconds.tolist(), curves.slowed(raised).spreads(), strict=True))
