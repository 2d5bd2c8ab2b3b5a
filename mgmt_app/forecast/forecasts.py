"""What the recent history says about jobs to come and jobs under way. Importing this needs no extra."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING

from guacs.protocol.record import Record
from guacs.runtime.units import spoken
from mgmt_app.forecast.advice import RequestAdvice, advise_on_requests
from mgmt_app.forecast.extra import MissingExtra, require_extra
from mgmt_app.forecast.models.kinds import kinds_of, request_of, run_time
from mgmt_app.forecast.models.rule import Rule
from mgmt_app.forecast.models.spread import SLO, Forecast, later

if TYPE_CHECKING:
    from mgmt_app.forecast.models.serving import Forecaster

_ALERT_LEVEL = 0.99
_ALERT_TIMES_TYPICAL = 2
_MIN_ALERT = 60
_NO_MODEL = "no model was given; `guacs forecast train` makes one."
_DESCRIBING = ("job_name", "command", "user_name", "grid_id", "project_name", "queue", "processors")


@dataclass(frozen=True)
class Progress:
    """A running job, given the `elapsed` seconds for which it has run.

    It is as likely to end before `expected_end` as after, and ends by `safe_end` with the SLO's chance. `overdue` is
    None, or else the evidence that it is running far longer than its kind.
    """

    elapsed: float
    expected_end: datetime
    safe_end: datetime
    overdue: str | None
    forecast: Forecast


class Forecasts:
    """A snapshot: build a new one as the history grows. Safe to share between threads.

    `model` is a file from `guacs forecast train`; one that cannot be read is a GuacsError or an OSError. Where the
    simple rule answers instead of a model, `notice` says why, and otherwise it is None. A running job in the history
    that has outrun its forecast by `now` counts as a miss.
    """

    def __init__(self, history: Iterable[Record], model: Path | None = None, now: datetime | None = None) -> None:
        jobs = list(history)
        self._history = sorted(filter(run_time, jobs), key=lambda job: job.end_time or 0)
        running = [job for job in jobs if job.start_time and not job.end_time]
        self.slo = SLO
        self._forecaster: Forecaster | None = None
        reason = self._open(model, running, now or datetime.now(UTC)) if model else _NO_MODEL
        self.notice = f"Forecasts follow a simple rule, from the runs of similar jobs: {reason}" if reason else None
        self._rule = Rule(self.slo)
        self._runs_of_work: dict[tuple[str | None, str | None], dict[tuple[object, ...], Record]] = {}
        for job in self._history:
            self._rule.learn(kinds_of(job), run_time(job) or 0)
            description = tuple(getattr(job, attribute) for attribute in _DESCRIBING)
            for work_and_host in product(filter(None, (job.job_name, job.command)), {job.exec_host, None}):
                variants = self._runs_of_work.setdefault(work_and_host, {})
                variants.pop(description, None)
                variants[description] = job

    def forecast(self, job: Record, now: datetime | None = None) -> Forecast | None:
        """None where the job has no request and the history is empty."""
        return self.forecasts([job], now)[0]

    def forecasts(self, jobs: Sequence[Record], now: datetime | None = None) -> list[Forecast | None]:
        """One for each job. Much quicker than asking for each alone."""
        jobs = [self._described(job) for job in jobs]
        by_rule = self._rule.forecasts((kinds_of(job), request_of(job)) for job in jobs)
        if self._forecaster is None:
            return by_rule
        method = self._forecaster.method
        modelled = self._forecaster.forecast(jobs, (now or datetime.now(UTC)).timestamp())
        return [
            rule and replace(rule, seconds=seconds, spread=spread or rule.spread, method=method, basis=self._basis(job))
            for job, rule, (seconds, spread) in zip(jobs, by_rule, modelled, strict=True)
        ]

    def progress(self, running: Sequence[Record], now: datetime | None = None) -> list[Progress | None]:
        """One for each running job: None where it has no StartTime, or no forecast."""
        now = now or datetime.now(UTC)
        return [
            self._progress(job.start_time, forecast, now) if forecast and job.start_time else None
            for job, forecast in zip(running, self.forecasts(running, now), strict=True)
        ]

    def request_advice(self) -> list[RequestAdvice]:
        """Users whose requests far exceed their need, with the most time to be saved first."""
        return advise_on_requests(self._history)

    def _open(self, path: Path, running: Sequence[Record], now: datetime) -> str | None:
        """Put the model to work, or say why not."""
        try:
            require_extra()
        except MissingExtra as error:
            return f"the model was not loaded, as {error}"
        from mgmt_app.forecast.models.model import load_model
        from mgmt_app.forecast.models.serving import Forecaster

        model = load_model(path)
        self.slo = model.slo
        if model.method == "rule":
            return model.summary
        self._forecaster = Forecaster(model, self._history, running, now.timestamp())
        return None

    def _described(self, job: Record) -> Record:
        """People name work briefly. Take what they left out from the latest run that agrees with all that they gave."""
        given = {name: getattr(job, name) for name in _DESCRIBING if getattr(job, name) is not None}
        for host in dict.fromkeys((job.exec_host, None)):
            for run in reversed(self._runs_of_work.get((job.command or job.job_name, host), {}).values()):
                if all(getattr(run, name) == value for name, value in given.items()):
                    return job._replace(**{name: getattr(run, name) for name in _DESCRIBING})
        return job

    def _basis(self, job: Record) -> str:
        name, runs = self._rule.similar(kinds_of(job))
        if not runs:
            return "the model, with few or no runs of similar jobs to go on"
        return f"the model, and {len(runs)} recent runs of {name} (the longest took {spoken(max(runs))})"

    def _progress(self, start: datetime, forecast: Forecast, now: datetime) -> Progress:
        elapsed = max((now - start).total_seconds(), 0)
        expected_end, safe_end = (
            later(start, forecast.spread.quantile(level, after=elapsed)) for level in (0.5, self.slo)
        )
        return Progress(elapsed, expected_end, safe_end, _overdue(forecast, elapsed), forecast)


def _overdue(forecast: Forecast, elapsed: float) -> str | None:
    # Early crashes are many. Conditioning on having outlasted the typical run keeps them from lowering the bar.
    typical = forecast.spread.quantile(0.5)
    rare = forecast.spread.quantile(_ALERT_LEVEL, after=typical)
    if not forecast.similar_runs or elapsed <= max(rare, _ALERT_TIMES_TYPICAL * typical, _MIN_ALERT):
        return None
    return (
        f"It has run for {spoken(elapsed)}. Jobs of its kind typically take {spoken(typical)}, and {_ALERT_LEVEL:.0%} "
        f"of those that pass that end within {spoken(rare)}, going by {forecast.similar_runs} recent runs."
    )
