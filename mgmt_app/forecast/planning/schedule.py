"""A window's plan for real records, and its print-out."""

import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import NamedTuple

import numpy as np

from guacs.protocol.record import Record
from guacs.runtime.units import spoken
from guacs.tabular.output import write_rows
from mgmt_app.forecast.forecasts import Forecasts
from mgmt_app.forecast.models.kinds import owner_of
from mgmt_app.forecast.models.spread import Spread, later
from mgmt_app.forecast.planning.pending import Pending
from mgmt_app.forecast.planning.planner import Busy, Task, drain_times, plan_window


class _Entry(NamedTuple):
    """One row of the output, under the names of its columns. Durations are seconds."""

    Entry: str
    ExecHost: str | None = None
    JobId: str | None = None
    JobName: str | None = None
    Priority: int | None = None
    ExpectedStart: datetime | None = None
    MeanForecast: float | None = None
    SafeForecast: float | None = None
    Chance: float | None = None
    Reason: str | None = None
    Note: str | None = None
    RunningJobs: int | None = None
    ExpectedDrain: datetime | None = None
    SafeDrain: datetime | None = None


@dataclass(frozen=True)
class Schedule:
    opens: datetime
    window: float
    drains: list[_Entry]
    planned: list[_Entry]
    left_out: list[_Entry]
    unplaced_running: int

    @property
    def completion_rate(self) -> float | None:
        return sum(entry.Chance or 0 for entry in self.planned) / len(self.planned) if self.planned else None


def make_schedule(
    forecaster: Forecasts,
    pending: Sequence[Pending],
    running: Sequence[Record],
    now: datetime,
    opens: datetime,
    window: float,
) -> Schedule:
    busy = _busy(forecaster, running, now, opens)
    drained = drain_times(busy)
    drains = []
    for host, count in sorted(Counter(host for job in busy for host in job.hosts).items()):
        expected, safe = (
            later(opens, seconds) for seconds in np.quantile(drained[host], (0.5, forecaster.slo), method="higher")
        )
        drains.append(_Entry("drain", host, RunningJobs=count, ExpectedDrain=expected, SafeDrain=safe))

    tasks, entries, planned, left_out = [], [], [], []
    for (job, priority), forecast in zip(
        pending, forecaster.forecasts([each.job for each in pending], now), strict=True
    ):
        entry = _Entry("left-out", job.exec_host, job.job_id, job.job_name or job.command, priority)
        if forecast is None:
            left_out.append(entry._replace(Reason="no forecast: the history is empty, and it has no RequestedTime"))
            continue
        mean = forecast.spread.mean()
        order = forecast.seconds if forecast.method == "acela" else mean
        tasks.append(Task(_hosts(job), priority, order, forecast.spread, owner_of(job) or entry.JobName))
        entry = entry._replace(MeanForecast=round(mean, 1), SafeForecast=round(forecast.seconds, 1))
        entries.append(entry if forecast.similar_runs else entry._replace(Note=f"forecast from {forecast.basis}"))
    for decision in plan_window(tasks, window, forecaster.slo, drained):
        entry = entries[decision.index]._replace(Chance=round(decision.chance, 3), Reason=decision.refusal)
        if decision.refusal:
            left_out.append(entry)
        else:
            planned.append(entry._replace(Entry="planned", ExpectedStart=later(opens, decision.start)))
    planned.sort(key=lambda entry: entry.ExpectedStart or opens)
    return Schedule(opens, window, drains, planned, left_out, len(running) - len(busy))


def write_schedule(schedule: Schedule, to: str) -> None:
    if schedule.unplaced_running:
        print(f"Running jobs ignored for lack of ExecHost or StartTime: {schedule.unplaced_running}.", file=sys.stderr)
    rate = schedule.completion_rate
    has_work = schedule.planned or schedule.left_out
    if to != "table":
        total = [_Entry("total", Chance=rate and round(rate, 3))] if has_work else []
        write_rows(_Entry._fields, [*schedule.drains, *schedule.planned, *schedule.left_out, *total], to)
        return
    _write_section("Hosts with running jobs", schedule.drains)
    if not has_work:
        if not schedule.drains:
            print("No host has a running job, and no work is pending.")
        return
    _write_section(f"Plan for {spoken(schedule.window)} from {schedule.opens:%Y-%m-%d %H:%M} UTC", schedule.planned)
    _write_section("Left out", schedule.left_out)
    outcome = "" if rate is None else f" Expected completion rate: {rate:.1%}."
    print(f"Planned {len(schedule.planned)}, left out {len(schedule.left_out)}.{outcome}")


def _write_section(title: str, entries: list[_Entry]) -> None:
    if entries:
        columns = [name for name in _Entry._fields[1:] if any(getattr(entry, name) is not None for entry in entries)]
        print(f"{title}:")
        write_rows(columns, ([getattr(entry, name) for name in columns] for entry in entries), "table")
        print()


def _busy(forecaster: Forecasts, running: Sequence[Record], now: datetime, opens: datetime) -> list[Busy]:
    busy = []
    for job, forecast in zip(running, forecaster.forecasts(running, now), strict=True):
        if job.start_time and job.exec_host:
            elapsed = max(now - job.start_time, timedelta()).total_seconds()
            # With no forecast, the time already run is all there is to go on.
            spread = forecast.spread if forecast else Spread([max(elapsed, 1)], [0])
            busy.append(Busy(_hosts(job), spread, elapsed, (opens - now).total_seconds()))
    return busy


def _hosts(job: Record) -> list[str]:
    return (job.exec_host or "").split()
