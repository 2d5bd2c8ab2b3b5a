"""What a row of sacct says of a run, or of one of its steps."""

from collections.abc import Callable
from datetime import datetime, timedelta
from functools import lru_cache

from guacs.protocol.errors import InvalidValue
from guacs.protocol.executions import Execution
from guacs.protocol.record import Record
from publishers.formats.base import LogFile
from publishers.formats.slurm.sacct_columns import Row
from publishers.formats.slurm.sacct_listing import MAX_TEXT
from publishers.formats.slurm.terms import (
    UNFINISHED,
    count,
    ending,
    gres_gpus,
    hosts,
    joules,
    resources,
    time_limit,
    unknown_state,
)
from publishers.formats.spellings import FAILED, MIB, clock_seconds, epoch_time, size_bytes

_NO_TIME = {"", "Unknown", "None", "N/A"}
_NO_DURATION = ("", "INVALID")
_PER_CPU_FLAG = 2**31 * MIB  # which some releases leave in the number
UNKNOWN = -1  # for a step's memory, which leaves the job's unknown too

_count = lru_cache(maxsize=1024)(count)


def run_of(row: Row, file: LogFile, warn: Callable[[str], None], has_gres: bool) -> Record | None:
    """None for a job that has neither begun nor ended. An array's range of tasks is left out of the JobId."""
    state = row.state
    if state == "REVOKED":  # the copy of a job that another cluster of the federation ran
        return None
    exec_host, allocated = hosts(row.node_list), resources(row.allocated_tres)
    cpus, nodes = _count(row.cpus) or allocated.cpus, _count(row.nodes) or allocated.nodes
    elapsed = None if row.elapsed in _NO_DURATION else clock_seconds(row.elapsed, "Elapsed")
    start, end = _span(row, elapsed, file)
    if elapsed is None and cpus and row.core_time not in _NO_DURATION:
        elapsed = clock_seconds(row.core_time, "CPUTime") / cpus
    # A job that was cancelled in the queue is given a Start, but no nodes.
    ran = bool(elapsed or (start and (exec_host or not row.node_list)))
    if not (row.node_list or elapsed) and start == end and state.startswith("CANCELLED"):
        ran = False
    if not end and state not in UNFINISHED and elapsed and row.end in ("", "N/A"):
        raise InvalidValue(f"job {row.job_id} has ended, but has no End, and no Start to work it out from")
    if not end and not (ran and start and state != "PENDING"):
        return None

    status = reason = code = cpu_time = gpus = gpu_model = None
    if end:
        outcome, code = ending(state, row.exit_code)
        if outcome is None:
            warn(unknown_state(state))
        status, reason = outcome or FAILED
        if elapsed is None and start:
            elapsed = (end - start).total_seconds() - _suspended(row)
        if row.total_cpu not in _NO_DURATION:
            cpu_time = clock_seconds(row.total_cpu, "TotalCPU") or None  # --allocations writes 0 for every job
    if ran:
        if not cpus and elapsed and row.core_time not in _NO_DURATION:
            cpus = round(clock_seconds(row.core_time, "CPUTime") / elapsed)
        if not (nodes or row.nodes) and exec_host:
            nodes = exec_host.count(" ") + 1
        gpus, gpu_model = allocated.gpus, allocated.gpu_model
        if gpus is None or (has_gres and not gpu_model):
            gpus, gpu_model = _gpus_outside_allocation(row, gpus, cpus, nodes, has_gres)
    return Record(
        job_id=row.job_id.partition("_[")[0],
        job_name=row.name[:MAX_TEXT] or None,  # or a long text would get its job refused
        user_name=row.user or None,
        project_name=row.account or row.group or None,
        queue=row.partition or None,
        exec_host=exec_host,
        start_time=start if ran else None,
        end_time=end,
        cpu_time=cpu_time,
        wall_time=elapsed if ran and end else None,
        processors=cpus or None if ran else None,
        num_nodes=nodes or None if ran else None,
        memory=size_bytes(row.virtual) if row.virtual else None,
        status=status,
        submit_time=(submit := _time(row.submit, file)),
        requested_time=_limit(row.limit, row.limit_minutes),
        requested_memory=_memory_asked(row.requested_memory, row.requested_tres or row.allocated_tres, cpus, nodes),
        resident_memory=size_bytes(row.resident) if row.resident else None,
        gpus=gpus,
        exit_code=code,
        command=row.command[:MAX_TEXT] or None,
        end_reason=reason,
        cluster=row.cluster or None,
        qos=row.qos or None,
        eligible_time=submit if row.eligible == row.submit else _time(row.eligible, file),
        gpu_model=gpu_model,
        billing=allocated.billing if ran else None,
        energy=((joules(row.energy) if row.energy.isdecimal() else None) or allocated.energy or joules(row.energy))
        if ran and end and (row.energy or allocated.energy)
        else None,
    )


def _gpus_outside_allocation(
    row: Row, gpus: int | None, cpus: int | None, nodes: int | None, has_gres: bool
) -> tuple[int | None, str | None]:
    """A site that does not track gres/gpu has its GPUs in AllocGRES up to 20.02. The request is the last resort."""
    if has_gres:
        given, model = gres_gpus(row.allocated_gres or row.requested_gres, nodes)
        if gpus is not None or (given and row.allocated_gres):
            return gpus if gpus is not None else given, model
    if not row.allocated_tres and (asked := resources(row.requested_tres)).gpus:
        # A job that got more than it asked for, as with --exclusive, may have got more GPUs too.
        if (cpus or 0) <= (asked.cpus or cpus or 0) and (nodes or 0) <= (asked.nodes or nodes or 0):
            return asked.gpus, asked.gpu_model
        if not (has_gres and given):
            return None, None
    return (given, model) if has_gres else (None, None)


def step_usage(step: Row) -> dict[str, int]:
    """Over all of the step's tasks, by the record's field. The Max columns are those of one task."""
    tasks, usage = _count(step.tasks) or 1, dict[str, int]()
    taken_in, given_out = _amounts(step.usage_in), _amounts(step.usage_out)
    for field, total, mean, most in (
        ("resident_memory", taken_in.get("mem"), step.mean_resident, step.resident),
        ("memory", taken_in.get("vmem"), step.mean_virtual, step.virtual),
        ("disk", taken_in.get("fs/disk"), step.mean_disk_read, step.disk_read),
        ("disk", given_out.get("fs/disk"), step.mean_disk_write, step.disk_write),
    ):
        if total:
            size = size_bytes(total)
        elif tasks == 1:
            size = size_bytes(most or mean)
        elif (size := size_bytes(mean)) is not None:
            size *= tasks
        else:
            size = UNKNOWN if most else None
        if size is not None:
            usage[field] = UNKNOWN if UNKNOWN in (size, usage.get(field)) else usage.get(field, 0) + size
    return usage


def _amounts(tres: str) -> dict[str, str]:
    return {name: amount for name, _, amount in (entry.partition("=") for entry in tres.split(","))} if tres else {}


def execution_of(step: Row, file: LogFile) -> Execution | None:
    job, _, name = step.job_id.partition(".")
    if name == "extern":  # it only holds the allocation open
        return None
    start, end = _span(step, None if step.elapsed in _NO_DURATION else clock_seconds(step.elapsed, "Elapsed"), file)
    if start is None:
        return None
    resident = step_usage(step).get("resident_memory", UNKNOWN)
    return Execution(
        job_id=job,
        execution_id=name,
        application=step.name or None,
        arguments=step.command or None,
        start_time=start,
        end_time=end and max(start, end),
        exit_code=ending(step.state, step.exit_code)[1] if end else None,
        exec_host=hosts(step.node_list),
        processors=_count(step.cpus) or resources(step.allocated_tres).cpus or None,
        cpu_time=clock_seconds(step.total_cpu, "TotalCPU") if end and step.total_cpu not in _NO_DURATION else None,
        resident_memory=None if resident == UNKNOWN else resident,
        parameters={"state": step.state.partition(" ")[0]},
    )


def _time(text: str, file: LogFile) -> datetime | None:
    if text in _NO_TIME:
        return None
    return epoch_time(text) if text.isdecimal() else file.local_time(text)


def _span(row: Row, elapsed: float | None, file: LogFile) -> tuple[datetime | None, datetime | None]:
    """The end is None until the run is over."""
    start, end = row.start, row.end
    if row.state in UNFINISHED:
        return _time(start, file), None
    if not end and elapsed is not None and (began := _time(start, file)):
        return began, began + timedelta(seconds=round(elapsed + _suspended(row)))
    if start in _NO_TIME or end in _NO_TIME or end.isdecimal() or start.isdecimal():
        return _time(start, file), _time(end, file)
    return file.local_span(start, end, elapsed)


def _suspended(row: Row) -> float:
    return 0 if row.suspended in _NO_DURATION else clock_seconds(row.suspended, "Suspended")


@lru_cache(maxsize=1024)
def _limit(clock: str, minutes: str) -> float | None:
    if clock[:1].isdecimal():
        return time_limit(clock_seconds(clock, "Timelimit"))
    return time_limit(int(minutes) * 60.0) if minutes.isdecimal() and len(minutes) < 10 else None


@lru_cache(maxsize=4096)
def _memory_asked(text: str, tres: str, cpus: int | None, nodes: int | None) -> int | None:
    """Before 21.08, ReqMem ends in `c` for each CPU or `n` for each node."""
    size = size_bytes(text.rstrip("cn"), bare=MIB)
    if not size:
        return resources(tres).memory or size
    if size >= _PER_CPU_FLAG:
        return (size - _PER_CPU_FLAG) * (cpus or 1)
    return size * ((cpus if text.endswith("c") else nodes if text.endswith("n") else 1) or 1)
