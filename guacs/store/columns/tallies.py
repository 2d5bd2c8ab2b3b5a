"""What a run adds to each column of a roll-up, in Python for new runs and in SQL for sums over the records.

The two must agree; tests/guacs/store/test_summaries.py holds them together.
"""

from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, case, literal

from guacs.store.rows import MILLIONTHS, MILLISECONDS
from guacs.store.tables import TALLIES, history

Tally = tuple[int, ...]

_HOUR = 3_600_000
# Work that the hosts of a run share. Each host has the whole of the rest: the job, its outcome and its time.
_SHARED = {"core_ms", "cpu_ms", "gpu_ms", "charge_units", "charge_millionths", "measured_cpu_ms", "measured_core_ms"}
_UNITS, _MILLIONTHS = TALLIES.index("charge_units"), TALLIES.index("charge_millionths")


class Recipe(NamedTuple):
    """How a sum comes from the tallies: its column, the column that counts the runs in it, and its unit."""

    column: str
    runs: str
    per_unit: int = 1


RECIPES = {
    "Completed": Recipe("completed", "status_runs"),
    "Failed": Recipe("failed", "status_runs"),
    "Aborted": Recipe("aborted", "status_runs"),
    "CoreHours": Recipe("core_ms", "core_runs", _HOUR),
    "CpuHours": Recipe("cpu_ms", "cpu_runs", _HOUR),
    "GpuHours": Recipe("gpu_ms", "gpu_runs", _HOUR),
    "Charge": Recipe("charge_millionths", "charge_runs", MILLIONTHS),
    "WallHours": Recipe("wall_ms", "wall_runs", _HOUR),
    "WaitHours": Recipe("wait_ms", "wait_runs", _HOUR),
    "MeasuredCpuHours": Recipe("measured_cpu_ms", "measured_runs", _HOUR),
    "MeasuredCoreHours": Recipe("measured_core_ms", "measured_runs", _HOUR),
}


def tally(row: Any) -> Tally:
    """In the order of TALLIES."""
    status, wall, cpu, charge = row.status, row.wall_time, row.cpu_time, row.charge
    has_core = wall is not None and row.processors is not None
    has_gpu = wall is not None and row.gpus is not None
    has_wait = row.submit_time is not None and row.start_time is not None
    measured = has_core and cpu is not None
    core = wall * row.processors if has_core else 0
    units, millionths = divmod(charge, MILLIONTHS) if charge else (0, 0)
    return (
        1,
        status == "completed",
        status == "failed",
        status == "aborted",
        core,
        has_core,
        cpu or 0,
        cpu is not None,
        wall * row.gpus if has_gpu else 0,
        has_gpu,
        units,
        millionths,
        charge is not None,
        wall or 0,
        wall is not None,
        max(0, row.start_time - row.submit_time) * MILLISECONDS if has_wait else 0,
        has_wait,
        cpu if measured else 0,
        core if measured else 0,
        measured,
    )


def share_of_host(whole: Tally, hosts: int) -> Tally:
    if hosts == 1:
        return whole
    share = [value // hosts if name in _SHARED else value for name, value in zip(TALLIES, whole, strict=True)]
    share[_UNITS], share[_MILLIONTHS] = divmod((whole[_UNITS] * MILLIONTHS + whole[_MILLIONTHS]) // hosts, MILLIONTHS)
    return tuple(share)


def _one_if(condition: ColumnElement[bool]) -> ColumnElement[int]:
    return case((condition, 1))


def _record_tallies() -> dict[str, ColumnElement[Any]]:
    run = history.c
    core, gpu, wait = run.wall_time * run.processors, run.wall_time * run.gpus, run.start_time - run.submit_time
    measured = (core + run.cpu_time).is_not(None)
    return {
        "jobs": literal(1),
        "completed": _one_if(run.status == "completed"),
        "failed": _one_if(run.status == "failed"),
        "aborted": _one_if(run.status == "aborted"),
        "core_ms": core,
        "core_runs": _one_if(core.is_not(None)),
        "cpu_ms": run.cpu_time,
        "cpu_runs": _one_if(run.cpu_time.is_not(None)),
        "gpu_ms": gpu,
        "gpu_runs": _one_if(gpu.is_not(None)),
        "charge_units": run.charge // MILLIONTHS,
        "charge_millionths": run.charge % MILLIONTHS,
        "charge_runs": _one_if(run.charge.is_not(None)),
        "wall_ms": run.wall_time,
        "wall_runs": _one_if(run.wall_time.is_not(None)),
        "wait_ms": case((wait > 0, wait * MILLISECONDS)),
        "wait_runs": _one_if(wait.is_not(None)),
        "measured_cpu_ms": case((measured, run.cpu_time)),
        "measured_core_ms": case((measured, core)),
        "measured_runs": _one_if(measured),
    }


RECORD_TALLIES = _record_tallies()
