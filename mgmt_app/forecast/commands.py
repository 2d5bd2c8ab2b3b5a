"""`guacs forecast` and `guacs plan`."""

import math
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from guacs.protocol.errors import AccessDenied, GuacsError, InvalidValue, quoted
from guacs.runtime.options import EXISTING_FILE, Command, client_options, output_option, parsed_by, selection_options
from guacs.runtime.units import spoken
from mgmt_app.forecast.extra import require_extra
from mgmt_app.forecast.models.spread import ALPHA, SLO

if TYPE_CHECKING:
    from guacs.protocol.client import Client
    from guacs.protocol.record import Record
    from guacs.protocol.selection import Selection
    from mgmt_app.forecast.forecasts import Forecasts
    from mgmt_app.forecast.planning.pending import Pending

_RECENT_RUNS = 50_000
_TRAIN_SHARE = 0.8
_NEW_FILE = click.Path(dir_okay=False, writable=True, path_type=Path)
_WITH_UNITS = re.compile(r"(?:(\d{1,9})d)?(?:(\d{1,9}(?:\.\d+)?)h)?(?:(\d{1,9})m(?:in)?)?(?:(\d{1,9})s)?", re.ASCII)


def _window(text: str) -> float:
    from guacs.protocol.values import parse_duration

    parts = _WITH_UNITS.fullmatch("".join(text.lower().split()))
    if parts:
        seconds = sum(float(part or 0) * unit for part, unit in zip(parts.groups(), (86400, 3600, 60, 1), strict=True))
    else:
        try:
            seconds = parse_duration(text)
        except InvalidValue:
            seconds = 0
    if not seconds:
        raise InvalidValue(f"{quoted(text)} is not a length of time such as 4h, 1h30m, 04:00:00 or 14400")
    return seconds


def _moment(text: str) -> datetime:
    from guacs.protocol.selection import parse_bound

    return parse_bound(text).astimezone(UTC)


def _in_a_folder(_context: click.Context, _parameter: click.Parameter, path: Path | None) -> Path | None:
    """Checked before the work, which can take minutes."""
    if path and not path.parent.is_dir():
        raise click.BadParameter(f"there is no folder {path.parent}")
    return path


def _a_number(_context: click.Context, _parameter: click.Parameter, value: float) -> float:
    if math.isnan(value):
        raise click.BadParameter("nan is not a number")
    return value


def _setting(name: str, allowed: click.FloatRange, default: float, text: str) -> Callable[[Command], Command]:
    return click.option(name, type=allowed, callback=_a_number, default=default, show_default=True, help=text)


_slo_option = _setting("--slo", click.FloatRange(0.5, 0.999), SLO, "The share of jobs that must end within forecast.")
_alpha_option = _setting("--alpha", click.FloatRange(0, 1e6), ALPHA, "Acela's penalty for missing the SLO.")
_model_option = click.option("--model", type=EXISTING_FILE, help="From `guacs forecast train`. Else a simple rule.")
_history_option = click.option("--history", type=EXISTING_FILE, help="Records as CSV, instead of the service's.")


@click.group()
def forecast() -> None:
    """Forecast how long jobs will run. A forecast is not a kill limit."""


@forecast.command()
@click.argument("records", type=EXISTING_FILE, required=False)
@click.option("--predictions", type=_NEW_FILE, callback=_in_a_folder, help="Write each test job's forecasts as CSV.")
@_slo_option
@_alpha_option
@output_option()
@selection_options
@client_options
def evaluate(
    records: Path | None,
    predictions: Path | None,
    slo: float,
    alpha: float,
    to: str,
    selection: "Selection",
    client: "Client",
) -> None:
    """Score six methods on the last quarter of RECORDS (a CSV), or of the service's history.

    opr is the share of jobs that ran for less than their forecast; mae is the mean absolute error in seconds. The
    last columns give the quarter of jobs with the lowest opr, going by their requests and by their forecasts.
    """
    require_extra()
    from guacs.tabular.output import write_rows
    from guacs.tabular.record_csv import rows_csv
    from mgmt_app.forecast.evaluation.trial import Score, run_trial

    if predictions and records and predictions.exists() and predictions.samefile(records):
        raise click.UsageError("--predictions would overwrite the records; name another file")
    trial = run_trial(_history(records, client, selection), slo, alpha)
    _say(*trial.notes)
    scores = trial.scores()
    shown = [_rounded(each._replace(mae=round(each.mae))) for each in scores] if to == "table" else scores
    write_rows(Score._fields, shown, to)
    if predictions:
        rows = zip(trial.test.ids, *(seconds.tolist() for seconds in trial.forecasts.values()), strict=True)
        with predictions.open("w", encoding="utf-8", newline="") as file:
            file.writelines(rows_csv(["JobId", *trial.forecasts], rows))


@forecast.command()
@click.argument("records", type=EXISTING_FILE, required=False)
@click.option("--model", "path", type=_NEW_FILE, callback=_in_a_folder, required=True, help="The file to write.")
@click.option("--method", type=click.Choice(["guacs", "acela"]), default="guacs", show_default=True)
@_slo_option
@_alpha_option
@selection_options
@client_options
def train(
    records: Path | None, path: Path, method: str, slo: float, alpha: float, selection: "Selection", client: "Client"
) -> None:
    """Train a model on RECORDS (a CSV), or on the service's history."""
    require_extra()
    from mgmt_app.forecast.models.features import Past
    from mgmt_app.forecast.models.jobs import Jobs
    from mgmt_app.forecast.models.model import fit_model, save_model

    if records and path.exists() and path.samefile(records):
        raise click.UsageError("--model would overwrite the records; name another file")
    jobs = Jobs.finished(_history(records, client, selection))
    earlier, later = jobs.split(_TRAIN_SHARE)
    model = fit_model(Past(jobs), earlier, later, method, slo, alpha)
    save_model(model, path)
    _say(f"Saved {path}: {model.summary}")
    if model.method == "rule":
        _say("Until it is trained again, its forecasts follow a simple rule, from the runs of similar jobs.")


@forecast.command()
@click.argument("jobs", type=EXISTING_FILE, required=False)
@click.option("--field", "fields", multiple=True, metavar="NAME=VALUE", help="Describe one job, instead of JOBS.")
@_model_option
@_history_option
@output_option()
@selection_options
@client_options
def predict(
    jobs: Path | None,
    fields: tuple[str, ...],
    model: Path | None,
    history: Path | None,
    to: str,
    selection: "Selection",
    client: "Client",
) -> None:
    """Forecast the run time, in seconds, of each job in JOBS (a CSV with any of the record's fields)."""
    from guacs.protocol.record import parse_record
    from guacs.tabular.output import write_rows

    if bool(jobs) == bool(fields) or not all("=" in field for field in fields):
        raise click.UsageError(
            "give either a CSV of jobs, or one job as in --field UserName=alice --field JobName=blast"
        )
    if model:
        require_extra()
    if jobs:
        wanted = [each.job for each in _pending(jobs, needs_host=False)]
    else:
        wanted = [parse_record(field.partition("=")[::2] for field in fields)]
    records = list(_history(history, client, selection, _RECENT_RUNS))
    forecaster = _outlook(records, model, None if history else client, selection)
    rows = []
    for job, each in zip(wanted, forecaster.forecasts(wanted), strict=True):
        if each is None:
            raise GuacsError("there is nothing to forecast from: the history is empty, and a job has no RequestedTime")
        rows.append((job.job_id, job.job_name, round(each.seconds, 1), round(each.typical, 1), each.method, each.basis))
    write_rows(("JobId", "JobName", "Forecast", "Typical", "Method", "Basis"), rows, to)


@click.command()
@click.argument("work", type=EXISTING_FILE, required=False)
@click.option("--window", metavar="LENGTH", callback=parsed_by(_window), help="Such as 4h, 90m or 04:00:00.")
@click.option("--start", metavar="TIME", callback=parsed_by(_moment), help="When it opens, in local time. Else now.")
@click.option("--ignore-running", is_flag=True, help="Do not wait for the hosts' running jobs.")
@click.option("--replay", is_flag=True, help="Score planners on the history. WORK, if given, is that history.")
@_model_option
@_history_option
@output_option()
@selection_options
@client_options
def plan(
    work: Path | None,
    window: float | None,
    start: datetime | None,
    ignore_running: bool,
    replay: bool,
    model: Path | None,
    history: Path | None,
    to: str,
    selection: "Selection",
    client: "Client",
) -> None:
    """Choose and order the work that fits a maintenance window.

    WORK is a CSV with ExecHost, JobName or other fields of the record, and Priority (higher first). Without WORK,
    tell only when each host's running jobs should have drained.
    """
    require_extra()
    from mgmt_app.forecast.planning.pending import misspellings
    from mgmt_app.forecast.planning.schedule import make_schedule, write_schedule

    if replay:
        if model or start or (work and history):
            raise click.UsageError(
                "--replay takes one history and trains its own models; leave out --model and --start"
            )
        _replay(_history(work or history, client, selection), window, to)
        return
    if work and not window:
        raise click.UsageError("give the window's length, as in --window 4h")
    pending = _pending(work, needs_host=True) if work else []
    records = list(_history(history, client, selection, _RECENT_RUNS))
    if ignore_running:
        running = []
    else:
        running = [job for job in records if job.end_time is None] if history else _running_jobs(client)
    _say(*misspellings(pending, [*running, *records] if pending else []))
    now = datetime.now(UTC).replace(microsecond=0)
    outlook = _outlook(records, model, None if history else client, selection)
    write_schedule(make_schedule(outlook, pending, running, now, start or now, window or 0), to)


def _replay(records: Iterator["Record"], window: float | None, to: str) -> None:
    from guacs.tabular.output import write_rows
    from mgmt_app.forecast.evaluation.replay import Outcome, replay, usual_window
    from mgmt_app.forecast.evaluation.trial import run_trial

    trial = run_trial(records)
    window = window or usual_window(trial)
    _say(*trial.notes, f"Each window lasts {spoken(window)}.")
    write_rows(Outcome._fields, map(_rounded, replay(trial, window)), to)


def _rounded(row: Iterable[Any]) -> list[Any]:
    return [round(cell, 4) if isinstance(cell, float) else cell for cell in row]


def _history(
    path: Path | None, client: "Client", selection: "Selection", most: int | None = None
) -> Iterator["Record"]:
    from guacs.protocol.selection import EVERYTHING
    from guacs.tabular.record_csv import read_records

    if path is None:
        return client.records(selection, newest_first=most is not None, limit=most)
    if selection != EVERYTHING:
        raise click.UsageError("filters such as --user and --since select from the service's history, not from a CSV")
    return read_records(path, required=("EndTime",))


def _pending(path: Path, needs_host: bool) -> list["Pending"]:
    from mgmt_app.forecast.planning.pending import read_pending

    pending = read_pending(path, needs_host, _say)
    if not pending:
        _say(f"{path}: there are no rows below the header")
    return pending


def _running_jobs(client: "Client") -> list["Record"]:
    try:
        return [job.record for job in client.running_jobs()]
    except AccessDenied as error:
        raise GuacsError(f"cannot tell when hosts drain: {error}; add --ignore-running to plan anyway") from None


def _outlook(
    history: list["Record"], model: Path | None, service: "Client | None", selection: "Selection"
) -> "Forecasts":
    from guacs.protocol.selection import EVERYTHING
    from mgmt_app.forecast.forecasts import Forecasts

    # Beside a filtered history, other jobs would be judged by forecasts that knew nothing of their kind.
    if model and service and selection == EVERYTHING:
        with suppress(AccessDenied):  # their misses then count once they have ended
            history = [*history, *(job.record for job in service.running_jobs())]
    forecaster = Forecasts(history, model)
    if forecaster.notice:
        _say(forecaster.notice)
    return forecaster


def _say(*lines: str) -> None:
    for line in lines:
        click.echo(line, err=True)
