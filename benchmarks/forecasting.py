"""Forecasts and window plans on real traces, with one configuration for all. About 15 minutes of one core."""

import os
import subprocess
import sys
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from statistics import geometric_mean
from tempfile import TemporaryDirectory

from benchmarks.figures import SHARED, Figure

GUACS = [sys.executable, "-m", "guacs"]
FIVE_TRACES = ("KTH-SP2", "HPC2N", "SDSC-BLUE", "CEA-Curie", "LANL-CM5")
OTHER_TRACES = ("LLNL-Thunder", "LCG")
PARTNER_FIELDS = (
    "job_id",
    "start_time",
    "end_time",
    "job_name",
    "from_host",
    "grid_id",
    "cpu_time",
    "charge",
    "status",
)
FIXED_WINDOW_HOURS = (4, 24)


def measure(scale: float) -> Iterator[Figure]:
    if not (SHARED / "traces").is_dir():
        print("  skipped: needs ../shared/traces")
        return
    with TemporaryDirectory() as scratch:
        files = {name: converted(name, Path(scratch)) for name in (*FIVE_TRACES, *OTHER_TRACES)}
        # First, since a child process starts out with its parent's peak memory.
        yield from scaling(files["CEA-Curie"], scale)
        yield from quality(files, scale)


def converted(name: str, folder: Path) -> Path:
    path = folder / f"{name}.csv"
    with path.open("wb") as file:
        trace = next((SHARED / "traces").glob(f"{name}-*"))
        command = [*GUACS, "convert", "swf", trace, "--to", "csv"]
        result = subprocess.run(command, stdout=file, stderr=subprocess.PIPE, text=True)
    if result.returncode:
        raise RuntimeError(result.stderr)
    return path


def scaling(path: Path, scale: float) -> Iterator[Figure]:
    few, many = int(30_000 * scale), int(300_000 * scale)
    (few_seconds, _), (seconds, megabytes) = evaluation_cost(path, few), evaluation_cost(path, many)
    yield Figure(f"evaluate {many:,} records", seconds, "CPU s", few_seconds, f"{few:,} records", at_most=12)
    yield Figure(f"evaluate {many:,} records, peak memory", megabytes, "MB", at_most=2000)


def evaluation_cost(path: Path, records: int) -> tuple[float, float]:
    part = path.with_name("part.csv")
    with path.open("rb") as whole:
        part.write_bytes(b"".join(islice(whole, records + 1)))
    command = [*GUACS, "forecast", "evaluate", str(part)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            raise RuntimeError(process.communicate()[1].decode())
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6


def quality(files: dict[str, Path], scale: float) -> Iterator[Figure]:
    from guacs.protocol.record import Record
    from guacs.tabular.record_csv import read_records
    from mgmt_app.forecast.evaluation.replay import replay, usual_window
    from mgmt_app.forecast.evaluation.trial import Trial, run_trial

    def accuracy(name: str, trial: Trial) -> Iterator[Figure]:
        yield Figure(f"{name}, test jobs", len(trial.test), "")
        for score in trial.scores():
            label, is_ours = f"{name}, {score.method}", score.method == "guacs"
            yield Figure(f"{label}, OPR", 100 * score.opr, "%", at_least=95 if is_ours else None)
            if score.opr_by_request is not None:
                worst = f"{label}, OPR in the worst quarter by request ({score.worst_by_request})"
                yield Figure(worst, 100 * score.opr_by_request, "%", at_least=94 if is_ours else None)
            worst = f"{label}, OPR in the worst quarter by forecast ({score.worst_by_forecast})"
            yield Figure(worst, 100 * (score.opr_by_forecast or 0), "%")
            yield Figure(f"{label}, MAE", score.mae, "s")
            yield Figure(f"{label}, OPR on the longest tenth", 100 * score.opr_longest_tenth, "%")

    ratios: dict[str, list[float]] = {"requested": [], "acela": [], "acela-held": [], "finished": []}
    for name, path in files.items():
        records = int(scale * path.read_bytes().count(b"\n"))
        trial = run_trial(islice(read_records(path), records))
        yield from accuracy(name, trial)
        errors = {score.method: score.mae for score in trial.scores()}
        usual = usual_window(trial)
        for window in (usual, *(hours * 3600 for hours in FIXED_WINDOW_HOURS)):
            outcomes = {outcome.planner: outcome for outcome in replay(trial, window)}
            ours, by_request = outcomes["guacs"], outcomes.pop("requested")
            label, counts = f"{name}, {window / 3600:.0f} h windows", name in FIVE_TRACES and window == usual
            for planner in ("acela", "guacs", "oracle"):
                finished = outcomes[planner].finished
                yield Figure(
                    f"{label}, {planner} finishes", finished, "jobs", by_request.finished or None, "by request"
                )
            yield Figure(f"{label}, completion", 100 * (ours.completion or 0), "%", at_least=95)
            yield Figure(f"{label}, expected completion", 100 * (ours.expected_completion or 0), "%")
            yield Figure(f"{label}, completion by request", 100 * (by_request.completion or 0), "%")
            if counts:
                ratios["finished"].append(ours.finished / by_request.finished)
                for method in ("requested", "acela", "acela-held"):
                    ratios[method].append(errors[method] / errors["guacs"])

    partner_view = (
        Record(**{name: getattr(job, name) for name in PARTNER_FIELDS}) for job in read_records(files["KTH-SP2"])
    )
    yield from accuracy("KTH-SP2 in Enterprise's view", run_trial(partner_view))
    means = {name: geometric_mean(values) for name, values in ratios.items()}
    yield Figure("Five traces, MAE of the requested time over ours", means["requested"], "times", at_least=1.4)
    yield Figure("Five traces, MAE of Acela over ours", means["acela"], "times")
    yield Figure("Five traces, MAE of Acela held to the same promise over ours", means["acela-held"], "times")
    yield Figure("Five traces, jobs finished over packing by request", means["finished"], "times", at_least=1.35)
