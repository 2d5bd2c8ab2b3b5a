"""Every method's forecasts for the last quarter of a history, each made with only what was known at the time."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from guacs.protocol.errors import GuacsError
from guacs.protocol.record import Record
from guacs.runtime.units import spoken
from mgmt_app.forecast.models.acela import Scaled, fit_acela, mae, opr, predict_seconds
from mgmt_app.forecast.models.boosting import boost
from mgmt_app.forecast.models.calibration import Caution, calibrate
from mgmt_app.forecast.models.curves import Curves, predict_curves
from mgmt_app.forecast.models.features import Past
from mgmt_app.forecast.models.jobs import NO_KIND, Array, Jobs
from mgmt_app.forecast.models.kinds import Kinds
from mgmt_app.forecast.models.model import fit_model
from mgmt_app.forecast.models.pricing import Priced
from mgmt_app.forecast.models.rule import Rule
from mgmt_app.forecast.models.spread import ALPHA, SLO, Spread

_SPLIT = (0.6, 0.75)
_MIN_FOR_BASELINES = 10


class Score(NamedTuple):
    method: str
    jobs: int
    opr: float
    mae: float
    opr_longest_tenth: float
    worst_by_request: str | None
    opr_by_request: float | None
    worst_by_forecast: str | None
    opr_by_forecast: float | None


@dataclass(frozen=True)
class Trial:
    test: Jobs
    forecasts: dict[str, Array]
    distributions: Curves | list[Spread]
    mean_earlier_run: float
    slo: float
    notes: list[str]

    def scores(self) -> list[Score]:
        runs = self.test.run
        longest = runs >= np.percentile(runs, 90)
        return [
            Score(
                method,
                len(runs),
                opr(seconds, runs),
                mae(seconds, runs),
                opr(seconds[longest], runs[longest]),
                *_worst_quarter(self.test.request, seconds, runs),
                *_worst_quarter(seconds, seconds, runs),
            )
            for method, seconds in self.forecasts.items()
        ]

    def spreads(self, rows: slice) -> list[Spread]:
        chosen = self.distributions[rows]
        return chosen.spreads() if isinstance(chosen, Curves) else chosen


def run_trial(records: Iterable[Record], slo: float = SLO, alpha: float = ALPHA) -> Trial:
    jobs, notes = _usable(Jobs.finished(records))
    train, select, test = jobs.split(*_SPLIT)
    past = Past(jobs)
    first_tested = len(jobs) - len(test)
    notes.append(f"Training on {len(train):,} jobs, selecting on {len(select):,} and testing on {len(test):,}.")

    forecasts = {} if np.isnan(test.request).all() else {"requested": test.request}
    forecasts["worst-case"] = _worst_case(jobs)[first_tested:]
    if len(train) >= _MIN_FOR_BASELINES and len(select):
        features = past.matrix(test)
        forecasts["l2"] = predict_seconds(boost(past.matrix(train), train.run, {"objective": "l2"}), features)
        acela = fit_acela(past, train, select, slo, alpha).booster
        forecasts["acela"] = predict_seconds(acela, features)
        held = calibrate(select, Scaled(predict_seconds(acela, past.matrix(select))), slo)
        forecasts["acela-held"] = Caution(held).follow(test, Scaled(forecasts["acela"])).seconds
    else:
        notes.append("There are too few jobs to fit l2, acela and acela-held, which are left out.")

    model = fit_model(past, train, select, "guacs", slo, alpha)
    distributions: Curves | list[Spread]
    if model.method == "rule":
        notes.append(f"guacs falls back to the simple rule, from the runs of similar jobs: {model.summary}")
        forecasts["guacs"], distributions = _by_rule(jobs, first_tested, slo)
    else:
        curves = predict_curves(model.booster(), past, test)
        forecasts["guacs"], raised = Caution(model.calibration()).follow(test, Priced(curves))
        distributions = curves.slowed(raised)
    rounded = {method: seconds.round(3) for method, seconds in forecasts.items()}
    return Trial(test, rounded, distributions, float((train or jobs).run.mean()), slo, notes)


def _worst_quarter(lengths: Array, forecasts: Array, runs: Array) -> tuple[str | None, float | None]:
    """Of the jobs in order of those lengths, and then of arrival, the quarter with the lowest OPR, and that OPR."""
    if np.isnan(lengths).all():
        return None, None
    quarters = np.array_split(np.argsort(lengths, kind="stable"), min(4, len(runs)))
    rows = min(quarters, key=lambda rows: opr(forecasts[rows], runs[rows]))
    ends = dict.fromkeys(spoken(lengths[row]) for row in (rows[0], rows[-1]))
    return " to ".join(ends), opr(forecasts[rows], runs[rows])


def _usable(jobs: Jobs) -> tuple[Jobs, list[str]]:
    """Every method is scored on the same jobs, so where some have a request, the others are left out."""
    if not len(jobs):
        raise GuacsError("no record is of a job that ran; forecasts need EndTime, and WallTime or StartTime")
    lacking = np.isnan(jobs.request)
    if lacking.all():
        return jobs, ["No job has a RequestedTime, so that baseline is left out."]
    return jobs[~lacking], [f"Jobs left out for having no RequestedTime: {lacking.sum():,}."] if lacking.any() else []


def _worst_case(jobs: Jobs) -> Array:
    """The user's longest run so far; for a new user, anyone's."""
    owners, runs = jobs.kinds[:, Kinds._fields.index("same_owner")].tolist(), jobs.run.tolist()
    longest = {NO_KIND: 0.0}
    forecasts = np.empty(len(jobs))
    for row, has_ended in jobs.timeline():
        if has_ended:
            for owner in (owners[row], NO_KIND):
                longest[owner] = max(longest.get(owner, 0), runs[row])
        else:
            forecasts[row] = longest.get(owners[row], longest[NO_KIND])
    return forecasts


def _by_rule(jobs: Jobs, first_tested: int, slo: float) -> tuple[Array, list[Spread]]:
    rule = Rule(slo)
    seconds, spreads = [], []
    for row, has_ended in jobs.timeline():
        kinds = Kinds._make(None if kind == NO_KIND else kind for kind in jobs.kinds[row].tolist())
        if has_ended:
            rule.learn(kinds, float(jobs.run[row]))
        elif row >= first_tested:
            # With nothing at all to go on there is no forecast, which counts as a miss.
            forecast = rule.forecast(kinds, float(np.nan_to_num(jobs.request[row])))
            seconds.append(forecast.seconds if forecast else 0.0)
            spreads.append(forecast.spread if forecast else Spread([1], [0]))
    return np.array(seconds), spreads
