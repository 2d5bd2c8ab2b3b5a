"""A job of `sacct --json`, as the rows that `--parsable2` would give.

Up to 22.05 a state is a word and a number is plain or null. Later a state is a list, and more and more numbers are
objects such as {"set": true, "infinite": false, "number": 3}. Either is taken anywhere.
"""

from typing import Any

from guacs.protocol.errors import InvalidValue
from publishers.formats.slurm.sacct_columns import Row

_NO_VALUES = (2**32 - 2, 2**32 - 1)
# A list of states has a base state and flags. These flags say how the run ended, whatever the base.
_FLAGS = ("RESIZING", "REQUEUED", "REQUEUE_FED", "REQUEUE_HOLD", "SPECIAL_EXIT", "REVOKED")
_MICROSECONDS = 1_000_000


def rows_of(job: dict[str, Any]) -> list[Row]:
    """The job's, and then those of its steps."""
    job_id, steps = _job_id(job), [step for step in _list(job, "steps") if isinstance(step, dict)]
    if not (state := _state(_at(job, "state", "current"))):
        raise InvalidValue(f"job {job_id} has no state")
    used = max(_cpu_microseconds(job), sum(map(_cpu_microseconds, steps)))  # up to 22.05 only the steps have it
    row = _shared(job)._replace(
        job_id=job_id,
        state=state,
        submit=_digits(job, "time", "submission"),
        eligible=_digits(job, "time", "eligible"),
        total_cpu=_seconds(used),
        limit_minutes=_digits(job, "time", "limit"),
        node_list=_text(job, "nodes"),
        user=_text(job, "user") or _text(job, "association", "user"),
        account=_text(job, "account") or _text(job, "association", "account"),
        group=_text(job, "group"),
        partition=_text(job, "partition"),
        cluster=_text(job, "cluster") or _text(job, "association", "cluster"),
        qos=_text(job, "qos"),
        requested_tres=_tres(job, "requested"),
        name=_text(job, "name"),
    )
    return [row, *(_step(step, row) for step in steps)]


def _step(step: dict[str, Any], job: Row) -> Row:
    name = _at(step, "step", "id")  # 0, "batch", {"step_id": "batch"} or "41.batch"
    name = name.get("step_id") if isinstance(name, dict) else name
    return _shared(step)._replace(
        job_id=f"{job.job_id}.{str(name).rpartition('.')[2]}",
        state=_state(step.get("state")),
        total_cpu=_seconds(_cpu_microseconds(step)),
        tasks=_digits(step, "tasks", "count"),
        node_list=_text(step, "nodes", "range"),
        cluster=job.cluster,
        usage_in=_tres(step, "requested", "total"),  # which Slurm misnames
        usage_out=_tres(step, "consumed", "total"),
        name=_text(step, "step", "name"),
    )


def _shared(run: dict[str, Any]) -> Row:
    signal = _digits(run, "exit_code", "signal", "id") or _digits(run, "exit_code", "signal", "signal_id")
    return Row(
        start=_digits(run, "time", "start"),
        end=_digits(run, "time", "end") or "Unknown",
        elapsed=_digits(run, "time", "elapsed"),
        exit_code=f"{_digits(run, 'exit_code', 'return_code') or 0}:{signal or 0}",
        allocated_tres=_tres(run, "allocated"),
        command=_text(run, "submit_line"),
    )


def _job_id(job: dict[str, Any]) -> str:
    if not (own := _digits(job, "job_id")):
        raise InvalidValue("an entry of the list of jobs has no job_id")
    if array := _number(job, "array", "job_id"):
        task = _number(job, "array", "task_id")
        return str(array) if task is None else f"{array}_{task}"
    leader, offset = _number(job, "het", "job_id"), _number(job, "het", "job_offset")
    return f"{leader}+{offset}" if leader and offset is not None else own


def _state(value: Any) -> str:
    states = [each for each in (value if isinstance(value, list) else [value]) if isinstance(each, str)]
    return next((flag for flag in _FLAGS if flag in states), states[0] if states else "")


def _cpu_microseconds(run: dict[str, Any]) -> int:
    total, user, system = (
        (_number(run, "time", part, "seconds") or 0) * _MICROSECONDS + (_number(run, "time", part, "microseconds") or 0)
        for part in ("total", "user", "system")
    )
    return total or user + system


def _seconds(microseconds: int) -> str:
    return f"{microseconds // _MICROSECONDS}.{microseconds % _MICROSECONDS // 1000:03d}"


def _tres(run: dict[str, Any], *path: str) -> str:
    amounts = [
        ("/".join(filter(None, (_text(each, "type"), _text(each, "name")))), _number(each, "count"))
        for each in _list(run, "tres", *path)
    ]
    return ",".join(f"{name}={amount}" for name, amount in amounts if amount is not None)


def _at(value: Any, *path: str) -> Any:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _list(value: Any, *path: str) -> list[Any]:
    found = _at(value, *path)
    return found if isinstance(found, list) else []


def _text(value: Any, *path: str) -> str:
    found = _at(value, *path)
    return found if isinstance(found, str) else ""


def _number(value: Any, *path: str) -> int | None:
    found = _at(value, *path)
    if isinstance(found, dict):
        found = found.get("number") if found.get("set", True) and not found.get("infinite") else None
    is_known = isinstance(found, int | float) and 0 <= found < 2**62 and found not in _NO_VALUES
    return int(found) if is_known else None


def _digits(value: Any, *path: str) -> str:
    found = _number(value, *path)
    return "" if found is None else str(found)
