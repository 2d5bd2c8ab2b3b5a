"""The output of `sacct --parsable2`, with any columns. A job's row is followed by those of its steps.

JobID|User|State|ExitCode|Start|End|Elapsed|NCPUS|TotalCPU|MaxRSS|JobName
9|joao|COMPLETED|0:0|2026-12-25T12:16:04|2026-12-25T12:16:14|00:00:10|2|00:03.057||burn
9.0||COMPLETED|0:0|2026-12-25T12:16:05|2026-12-25T12:16:14|00:00:09|2|00:03.042|212848K|python3
"""

import re
from collections.abc import Iterable
from datetime import datetime
from functools import lru_cache
from typing import Any

from guacs.protocol.errors import InvalidValue, quoted
from guacs.protocol.events import Event
from guacs.protocol.executions import Execution
from guacs.protocol.record import Record
from publishers.formats.base import Events, Format, Lines, LogFile, UnreadableFile
from publishers.formats.sacct_columns import ADVICE, XDMOD_HEADER, Columns, Row, columns_of, is_header
from publishers.formats.sacct_polling import PolledSacct
from publishers.formats.slurm_terms import ending, hosts, numbers_in, time_limit, trackable, unknown_state
from publishers.formats.spellings import (
    FAILED,
    MIB,
    clock_seconds,
    ended,
    epoch_time,
    frozen,
    size_bytes,
    started,
    thawed,
    whole,
)

_JOB_ID = r"\d+(?:_\d+|_\[[^\]|]*\]?|\+\d+)?"
_IS_JOB_ID = re.compile(_JOB_ID, re.ASCII).fullmatch
_UNFINISHED = {"PENDING", "RUNNING", "SUSPENDED", "CONFIGURING", "COMPLETING", "STOPPED", "SIGNALING", "STAGE_OUT"}
_NO_TIME = {"", "Unknown", "None", "N/A"}
_PER_CPU_FLAG = 2**31 * MIB  # which some releases leave in the number


class Sacct(Format):
    """A finished job waits in `state["job"]` while its steps are added to it."""

    scheduler = "slurm"

    @Lines(
        looks_like=rf"(?i:^[^{{\n=]*\bJobID(Raw)?\b[^=\n]*$)|^{_JOB_ID}(\.\w+)?(\|[^|\n]*){{25}}",
        begins=rf"{_JOB_ID}(\.\w+)?\|",
        command=PolledSacct,
    )
    def output(self, line: str, file: LogFile) -> Events:
        if is_header(line):
            file.state["header"] = line
            columns_of(line)
            return None
        columns = columns_of(file.state.get("header", XDMOD_HEADER))
        held = self.state.get("job")
        if held and held["name_may_go_on"] and columns.separator not in line:
            return self._continue_name(held, line)
        if held:
            held["name_may_go_on"] = False
        row = columns.row(line)
        job, is_step, _ = row.job_id.partition(".")
        if not _IS_JOB_ID(job):
            raise InvalidValue(f"JobID {quoted(row.job_id)} is not a Slurm job id")
        if is_step:
            if self.executions is not None:
                self._note_execution(row, file, self.executions)
            return self._step(row, held if held and held["id"] == job else None)
        if row.cluster and file.state.setdefault("cluster", row.cluster) != row.cluster:
            self.warn(f"{file.name} has jobs of several clusters, whose ids may clash; give each its own --source")
        events = self._job(row, file)
        return self._hold(row, events, columns, "header" in file.state)

    @Lines(looks_like=r'\A\{(?s:.*)"(?i:slurm)": *\{')
    def json_output(self, line: str, file: LogFile) -> Events:
        raise UnreadableFile(f"this is sacct's JSON, whose layout changes with each release; {ADVICE}")

    def flush(self, now: datetime | None) -> Iterable[Event]:
        return self._release()

    def _hold(self, row: Row, events: list[Event] | None, columns: Columns, has_header: bool) -> Events:
        name_may_go_on = has_header and columns.ends_with_name
        if not (columns.has_step_usage or name_may_go_on or self.state):
            return events
        earlier = self._release()
        held = {"id": row.job_id, "name_may_go_on": name_may_go_on, "record": None, "is_sent": True}
        self.state["job"] = held
        if events and len(events) == 1 and events[0].is_end:
            held.update(record=frozen(events[0].record), is_sent=False, cpu_is_given=bool(row.total_cpu))
            return earlier
        return earlier + (events or []) or None

    def _release(self) -> list[Event]:
        """The job stays, since a file that grows may yet bring a step of it."""
        held = self.state.get("job")
        if not held or held["is_sent"]:
            return []
        held["is_sent"] = True
        return ended(thawed(held["record"]))

    def _continue_name(self, held: dict[str, Any], line: str) -> Events:
        if record := held["record"]:
            record["job_name"] = f"{record.get('job_name', '')}\n{line}"
            held["is_sent"] = False
            self.warn(f"the line {quoted(line)} has no columns, and was read as the rest of job {held['id']}'s name")
        return []

    def _step(self, step: Row, held: dict[str, Any] | None) -> Events:
        """Every step's row comes here. Only steps say how much memory and disk a job used."""
        if not held or not (record := held["record"]):
            return None
        for field, text in (("resident_memory", step.resident), ("memory", step.virtual)):
            if (size := size_bytes(text)) is not None:
                record[field] = max(size, record.get(field, 0))
        if (moved := _disk(step)) is not None:
            record["disk"] = record.get("disk", 0) + moved
        if held["cpu_is_given"]:
            record.setdefault("cpu_time", 0.0)
        held["is_sent"] = False
        return []

    def _note_execution(self, step: Row, file: LogFile, executions: list[Execution]) -> None:
        job, _, name = step.job_id.partition(".")
        if name == "extern":  # it only holds the allocation open
            return
        try:
            is_over = step.state not in _UNFINISHED and step.end not in _NO_TIME
            elapsed = clock_seconds(step.elapsed, "Elapsed") if step.elapsed not in ("", "INVALID") else None
            start, end = _span(step.start, step.end if is_over else "", elapsed, file)
            if start is None:
                return
            execution = Execution(
                job_id=job,
                execution_id=name,
                application=step.name or None,
                arguments=step.command or None,
                start_time=start,
                end_time=end and max(start, end),
                exit_code=ending(step.state, step.exit_code)[1] if is_over else None,
                exec_host=hosts(step.node_list),
                processors=_count(step.cpus, "NCPUS"),
                cpu_time=clock_seconds(step.total_cpu, "TotalCPU") if step.total_cpu and is_over else None,
                resident_memory=size_bytes(step.resident) if step.resident else None,
                parameters={"state": step.state.partition(" ")[0]},
            )
        except InvalidValue as error:
            # The job's own usage needs none of this, and must not be lost with it.
            self.warn(f"step {step.job_id} is not recorded as an execution: {error}")
        else:
            executions.append(execution)

    def _job(self, row: Row, file: LogFile) -> list[Event] | None:
        if row.state == "REVOKED":  # the copy of a job that another cluster of the federation ran
            return None
        exec_host = hosts(row.node_list)
        elapsed = clock_seconds(row.elapsed, "Elapsed") if row.elapsed and row.elapsed != "INVALID" else None
        is_over = row.state not in _UNFINISHED and row.end not in _NO_TIME
        start, end = _span(row.start, row.end if is_over else "", elapsed, file)
        # A job that was cancelled in the queue is given a Start, but no nodes.
        ran = bool(elapsed or start) and not (row.node_list and not exec_host)
        if not (row.node_list or elapsed) and start == end and row.state.startswith("CANCELLED"):
            ran = False
        if not is_over and not (ran and start and row.state != "PENDING"):
            return None

        status = reason = code = None
        if is_over:
            outcome, code = ending(row.state, row.exit_code)
            if outcome is None:
                self.warn(unknown_state(row.state))
            status, reason = outcome or FAILED
            if elapsed is None and start and end:
                elapsed = (end - start).total_seconds()
        cpus, nodes = _count(row.cpus, "NCPUS"), _count(row.nodes, "NNodes")
        cpu_time = clock_seconds(row.total_cpu, "TotalCPU") if row.total_cpu and is_over else None
        job, _, tasks = row.job_id.partition("_[")
        record = Record(
            job_id=job,
            job_name=row.name or None,
            user_name=row.user or None,
            project_name=row.account or row.group or None,
            queue=row.partition or None,
            exec_host=exec_host,
            start_time=start if ran else None,
            end_time=end,
            cpu_time=cpu_time or None,  # --allocations writes 0 for every job
            wall_time=elapsed if ran and is_over else None,
            processors=cpus if ran else None,
            num_nodes=nodes if ran else None,
            memory=size_bytes(row.virtual) if row.virtual else None,
            status=status,
            submit_time=_time(row.submit, file),
            requested_time=_limit(row.limit, row.limit_minutes),
            requested_memory=_memory_asked(row.requested_memory, row.requested_tres or row.allocated_tres, cpus, nodes),
            resident_memory=size_bytes(row.resident) if row.resident else None,
            gpus=trackable(row.allocated_tres or row.gres or row.requested_tres)[1] if ran else None,
            exit_code=code,
            command=row.command or None,
            end_reason=reason,
            cluster=row.cluster or None,
        )
        make = ended if is_over else started
        if not (tasks and ran):
            return make(record)
        ranges = tasks.rstrip("]").partition("%")[0]
        return [event for task in numbers_in(ranges) for event in make(record._replace(job_id=f"{job}_{task}"))]


def _time(text: str, file: LogFile) -> datetime | None:
    if text in _NO_TIME:
        return None
    return epoch_time(text) if text.isdecimal() else file.local_time(text)


def _span(start: str, end: str, elapsed: float | None, file: LogFile) -> tuple[datetime | None, datetime | None]:
    if start in _NO_TIME or end in _NO_TIME or end.isdecimal():
        return _time(start, file), _time(end, file)
    return file.local_span(start, end, elapsed)


@lru_cache(maxsize=1024)
def _count(text: str, name: str) -> int | None:
    """sacct writes 2048 nodes as 2K."""
    if not text:
        return None
    return (size_bytes(text) if text[-1] in "KM" else whole(text, name)) or None


@lru_cache(maxsize=1024)
def _limit(clock: str, minutes: str) -> float | None:
    if clock[:1].isdecimal():
        return time_limit(clock_seconds(clock, "Timelimit"))
    return time_limit(int(minutes) * 60.0) if minutes.isdecimal() else None


@lru_cache(maxsize=4096)
def _memory_asked(text: str, tres: str, cpus: int | None, nodes: int | None) -> int | None:
    """Before 21.08, ReqMem ends in `c` for each CPU or `n` for each node."""
    size = size_bytes(text.rstrip("cn"), bare=MIB)
    if not size:
        return trackable(tres)[0] or size
    if size >= _PER_CPU_FLAG:
        return (size - _PER_CPU_FLAG) * (cpus or 1)
    return size * ((cpus if text.endswith("c") else nodes if text.endswith("n") else 1) or 1)


def _disk(step: Row) -> int | None:
    sizes = [size for text in (step.disk_read, step.disk_write) if (size := size_bytes(text)) is not None]
    return sum(sizes) if sizes else None
