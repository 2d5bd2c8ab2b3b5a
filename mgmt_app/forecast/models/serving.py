"""A saved model at work on today's history."""

from collections.abc import Sequence

from guacs.protocol.record import Record
from mgmt_app.forecast.models.acela import predict_seconds
from mgmt_app.forecast.models.curves import predict_curves
from mgmt_app.forecast.models.features import Past
from mgmt_app.forecast.models.jobs import Jobs
from mgmt_app.forecast.models.model import Model
from mgmt_app.forecast.models.pricing import Price, choose
from mgmt_app.forecast.models.spread import Spread

_JOBS_FOLLOWED = 3000


class Forecaster:
    """Keeps no state of its own: the price is found again by replaying the latest jobs that the model has not seen."""

    def __init__(self, model: Model, history: Sequence[Record]) -> None:
        self.method = model.method
        self._booster = model.booster()
        finished = Jobs.finished(history)
        self._past = Past(finished)
        self._price = Price(model.log_price, model.patience, model.slo)
        if model.method == "guacs":
            unseen = finished[finished.arrival > model.last_arrival][-_JOBS_FOLLOWED:]
            self._price.follow(unseen, predict_curves(self._booster, self._past, unseen))

    def forecast(self, records: Sequence[Record], now: float) -> list[tuple[float, Spread | None]]:
        """Acela gives a number and no distribution."""
        jobs = Jobs.unfinished(records, now)
        if self.method == "acela":
            return [(seconds, None) for seconds in predict_seconds(self._booster, self._past.matrix(jobs)).tolist()]
        curves = predict_curves(self._booster, self._past, jobs)
        return list(zip(choose(curves, self._price.log).tolist(), curves.spreads(), strict=True))
