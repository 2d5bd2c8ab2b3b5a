"""The accounting files of PBS Pro, OpenPBS and Torque, one a day. S is a start, E an end, R a rerun, D a deletion.

03/10/2026 13:00:00;E;41.head;user=alice group=staff jobname=kinetics queue=short ctime=1773142200
start=1773144000 exec_host=n1/0*8+n2/0*8 Resource_List.walltime=02:00:00 end=1773147600 Exit_status=0
resources_used.cput=15:10:00 resources_used.mem=2gb resources_used.walltime=01:00:00

A job that gives nodes back has phases: u ends one, c begins the next, and e ends the last, just before the E line.
"""

import re
from datetime import datetime, timedelta
from typing import Any

from guacs.protocol.errors import InvalidValue
from guacs.protocol.record import Record
from publishers.formats import spellings
from publishers.formats.base import Events, Format, Lines, LogFile, Unfinished
from publishers.formats.pbs.pairs import Pairs, ends_in_typed_text, read_pairs
from publishers.formats.pbs.resources import REQUEST_KEYS, cray_share, placement, request
from publishers.formats.spellings import (
    Outcome,
    clipped,
    clock_seconds,
    count_in,
    ended,
    epoch_time,
    frozen,
    later_part,
    size_bytes,
    started,
    thawed,
    whole,
)

_LINE = re.compile(r"(\d\d)/(\d\d)/(\d{4}) (\d\d:\d\d:\d\d)(?:\.\d+)?;(\w);([^;]*);?", re.ASCII)
_AMOUNT = re.compile(r"\d{1,12}(\.\d*)?", re.ASCII)
_DEFAULT_PROJECT = "_pbs_project_default"
_FIRST_SIGNAL = 129
# What the server itself writes as Exit_status. The two families gave the same numbers different meanings.
_TORQUE_ENDS = {
    -3: spellings.REQUEUED,
    -10: spellings.OUT_OF_MEMORY,
    -11: spellings.TIMED_OUT,
    -12: spellings.TIMED_OUT,
}
_PRO_ENDS = {
    **dict.fromkeys((-3, -11, -12, -18), spellings.REQUEUED),
    **dict.fromkeys((-14, -20), spellings.NODE_FAILED),
    **dict.fromkeys((-26, -27), spellings.OUT_OF_MEMORY),
    **dict.fromkeys((-28, -29), spellings.TIMED_OUT),
}
_CLOCK_SLACK = 60
_MAX_TYPED_TEXT = 65_536
_JOULES_A_KWH = 3_600_000
_ALLOCATION = ("exec_host", "processors", "num_nodes", "gpus", "gpu_model", "requested_memory")


class Pbs(Format):
    scheduler = "pbs"

    @Lines(looks_like=r"^\d\d/\d\d/\d{4} \d\d:\d\d:\d\d(\.\d+)?;[A-Za-z];")
    def accounting(self, line: str, file: LogFile) -> Events:
        head = _LINE.match(line)
        if not head:
            raise InvalidValue("the line does not begin as PBS's do, with MM/DD/YYYY HH:MM:SS;type;job;")
        kind, job = head.group(5, 6)
        message = line[head.end() :]
        if ends_in_typed_text(message) and message.startswith("user="):
            raise Unfinished(_MAX_TYPED_TEXT)
        if ";user=" in message and _LINE.search(message):
            self.warn(
                f"a line of job {job} holds the start of another line, and is read as that job's alone; "
                "if its user did not type that text, the log was cut there and needs mending"
            )
        if kind not in "SERDuce" or "[]" in job:
            return None  # an array's own lines would count its tasks twice
        if kind == "D":
            self.remember("deleted", job, True, most=5000)
            return []
        values = read_pairs(message, _cost)
        if kind == "S":
            return self._start(job, values, head, file)
        if kind in "uce":
            return self._phase(kind, job, values, line[:19])
        opened = self.recall("running", job, forget=True)
        if kind == "R" and "start" not in values:
            return self._rerun(_until_rerun(opened, _logged(head, file))) if opened else None
        if not values:
            raise InvalidValue("the line is cut short: it has no key=value pairs")
        if kind == "E" and "end" not in values and "Exit_status" not in values and values.get("start", "0") != "0":
            raise InvalidValue("the line is cut short: it has neither end nor Exit_status")
        end = epoch_time(values.get("end"), "end") or _logged(head, file)
        deleted = bool(self.recall("deleted", job, forget=True))
        record = _record(job, values, end, spellings.REQUEUED if kind == "R" else None, deleted)
        if phases := self.recall("phases", job, forget=True):
            record = _last_phase(record, phases)
        if kind == "R":
            return self._rerun(record)
        if rerun := self.recall("rerun", job, forget=True):
            return _after_rerun(record, thawed(rerun), "resources_used.walltime" in values)
        return ended(record)

    def _start(self, job: str, values: Pairs, head: re.Match[str], file: LogFile) -> Events:
        record = _record(job, values)
        events = started(record)
        self.recall("rerun", job, forget=True)
        if "exec_vnode" not in values:  # Torque, whose R line may say nothing of the run
            self.remember("running", job, {"record": frozen(record), "logged": _logged(head, file).timestamp()})
        return events

    def _rerun(self, record: Record) -> Events:
        events = ended(record)
        self.remember("rerun", record.job_id or "", frozen(record), most=5000)
        return events

    def _phase(self, kind: str, job: str, values: Pairs, stamp: str) -> Events:
        """Each phase is a record, since each has its own size. Its times follow from the walltimes, in any zone."""
        record = _record(job, values)
        if not (began := record.start_time):
            raise InvalidValue("the line is cut short: it has no start")
        phases = self.recall("phases", job)
        if not phases or phases["start"] != began.timestamp():
            phases = {"start": began.timestamp(), "ended": {}}
        self.remember("phases", job, phases)
        wall, cpu = (_used(values, name) for name in ("walltime", "cput"))
        if kind != "u":
            phases["last"] = frozen(record._replace(wall_time=wall, cpu_time=cpu))
        if kind == "e":
            return []
        # By its stamp and size, so that a line which is read twice counts once.
        key = f"{stamp} {record.processors} {record.gpus}" if kind == "u" else None
        for earlier, (seconds, _) in phases["ended"].items():
            if earlier == key:
                break
            record = later_part(record, (record.start_time or began) + timedelta(seconds=int(seconds)))
        if kind == "c":
            return started(record)
        if not wall:
            return []
        phases["ended"][key] = [wall, cpu or 0]
        end = (record.start_time or began) + timedelta(seconds=int(wall))
        record = record._replace(end_time=end, wall_time=wall, cpu_time=cpu, status="completed")
        phases["latest"] = frozen(record)
        return ended(record)


def _logged(head: re.Match[str], file: LogFile) -> datetime:
    month, day, year, clock = head.group(1, 2, 3, 4)
    return file.logged_time(f"{year}-{month}-{day}T{clock}")


def _cost(values: Pairs) -> tuple[int, int]:
    """Of one reading of a line. Users gain nothing by making theirs ambiguous."""
    try:
        start, end = epoch_time(values.get("start")), epoch_time(values.get("end"))
        record = _record("", values, end)
    except InvalidValue:
        return -1, 0
    return bool(start and start <= (end or start)), record.processors or 0


def _used(values: Pairs, name: str) -> float | None:
    return clock_seconds(text, name) if (text := values.get(f"resources_used.{name}")) else None


def _until_rerun(opened: dict[str, Any], logged: datetime) -> Record:
    """The run lasted from its S line to this one, which holds whatever the zone of their stamps."""
    record = thawed(opened["record"])
    seconds = max(0.0, logged.timestamp() - opened["logged"])
    end = (record.start_time or logged) + timedelta(seconds=seconds)
    return record._replace(end_time=end, wall_time=seconds, status="aborted", end_reason="requeued")


def _after_rerun(record: Record, rerun: Record, has_usage: bool) -> Events:
    """An E line may tell again, with its usage, of the run that an R line ended."""
    if record.start_time != rerun.start_time or not (rerun.end_time and record.end_time):
        return ended(record)
    if not has_usage:
        return []
    rest = (record.wall_time or 0) - (rerun.wall_time or 0)
    if rest > _CLOCK_SLACK and record.end_time > rerun.end_time:  # it outlived the R line
        cpu = record.cpu_time and max(0.0, record.cpu_time - (rerun.cpu_time or 0))
        return ended(later_part(record, rerun.end_time)._replace(wall_time=rest, cpu_time=cpu))
    return ended(record._replace(end_time=rerun.end_time, status=rerun.status, end_reason=rerun.end_reason))


def _last_phase(job: Record, phases: dict[str, Any]) -> Record:
    """`job` is what the E line says: the first allocation, and the usage of all phases."""
    if not (job.start_time and job.end_time and "last" in phases) or job.start_time.timestamp() != phases["start"]:
        return job
    last, total = thawed(phases["last"]), job.wall_time or 0
    wall, cpu = last.wall_time, last.cpu_time
    if wall is None:
        wall = max(0.0, total - sum(seconds for seconds, _ in phases["ended"].values()))
        cpu = job.cpu_time and max(0.0, job.cpu_time - sum(seconds for _, seconds in phases["ended"].values()))
    if "latest" in phases and (latest := thawed(phases["latest"])).end_time >= job.end_time:  # type: ignore[operator]
        return latest._replace(status=job.status, exit_code=job.exit_code, end_reason=job.end_reason)
    start = min(job.start_time + timedelta(seconds=int(max(0, total - wall))), job.end_time)
    return later_part(job, start)._replace(
        wall_time=wall, cpu_time=cpu, **{name: getattr(last, name) for name in _ALLOCATION}
    )


def _record(
    job: str, values: Pairs, end: datetime | None = None, outcome: Outcome | None = None, deleted: bool = False
) -> Record:
    get = values.get
    start = epoch_time(get("start"), "start")
    limit, asked_nodes, asked_cpus, gpus, model, memory_asked, memory_for_process, qos, width = request(
        *map(get, REQUEST_KEYS)
    )
    exec_host, nodes, processors = placement(get("exec_host", ""))
    if text := get("resources_used.ncpus"):  # PBS Pro's exec_host can read `*0` where a host is split into vnodes
        processors = max(processors, count_in(text) or 0)
    processors, nodes = processors or asked_cpus, nodes or asked_nodes
    if width and (share := cray_share(width, values))[0] >= processors:
        processors, nodes, memory_asked = share[0], share[1] or (nodes if nodes > 1 else 0), share[2] or memory_asked
    if gpu_list := get("exec_gpus"):
        gpus = max(gpus, _gpus_in(gpu_list))
    if memory_asked is None and memory_for_process:
        memory_asked = memory_for_process * (processors or 1)

    wall = cpu = code = energy = None
    if end:
        if start:
            wall = _wall_time(values, (end - start).total_seconds())
            cpu = clock_seconds(text, "cput") if (text := get("resources_used.cput")) else None
        code = whole(text, "Exit_status") if (text := get("Exit_status")) else None
        outcome = outcome or _outcome(code, values, deleted or not start, bool(limit and wall and wall >= limit))
        if text := get("resources_used.energy_used"):  # Torque's, which is 0 where nothing measures it
            energy = count_in(text) or None
        elif (text := get("resources_used.energy")) and _AMOUNT.fullmatch(text):
            energy = round(float(text) * _JOULES_A_KWH)
    project = "" if (named := get("project", "")) == _DEFAULT_PROJECT else named.strip()
    created, eligible = get("ctime") or get("qtime"), get("etime")
    submitted = epoch_time(created, "ctime")
    return Record(
        job_id=job,
        job_name=clipped(get("jobname"), "JobName"),
        user_name=get("user") or None,
        grid_id=get("gridname") or None,
        project_name=clipped(get("account", "").strip() or project or get("group"), "ProjectName"),
        queue=get("queue") or None,
        from_host=get("owner", "").partition("@")[2] or None,
        exec_host=exec_host,
        start_time=start,
        end_time=end,
        cpu_time=cpu,
        wall_time=wall,
        processors=processors or None,
        num_nodes=nodes or None,
        memory=size_bytes(get("resources_used.vmem")),
        status=outcome and outcome[0],
        submit_time=submitted,
        requested_time=limit,
        requested_memory=memory_asked if memory_asked is None or memory_asked < 2**63 else None,
        resident_memory=size_bytes(get("resources_used.mem")),
        gpus=gpus,
        exit_code=code,
        end_reason=outcome and outcome[1],
        qos=qos,
        eligible_time=submitted if eligible == created else epoch_time(eligible, "etime"),
        gpu_model=model,
        energy=energy,
    )


def _gpus_in(places: str) -> int:
    try:
        return placement(places)[2]
    except InvalidValue:
        return 0  # typed into a request


def _wall_time(values: dict[str, str], span: float) -> float:
    if not (text := values.get("resources_used.walltime")):
        return span
    wall = clock_seconds(text, "walltime")
    # After a restart from a checkpoint it includes the earlier runs, which have their own records.
    return span if wall > span + _CLOCK_SLACK and (count_in(values.get("run_count")) or 0) > 1 else wall


def _outcome(code: int | None, values: dict[str, str], withdrawn: bool, over_limit: bool) -> Outcome:
    if code == 0 and values.get("start") != "0":
        return spellings.COMPLETED
    if code and code < 0:
        ends = _PRO_ENDS if "exec_vnode" in values or "run_count" in values else _TORQUE_ENDS
        if code in ends:
            return ends[code]
    killed = code is not None and code >= _FIRST_SIGNAL and code != 255
    if killed and over_limit:
        return spellings.TIMED_OUT  # even after a D line, which is how Maui and Moab enforce the limit
    if withdrawn:
        return spellings.CANCELLED
    if killed:
        return spellings.SIGNALLED
    return spellings.EXITED_BADLY if code and code > 0 else spellings.FAILED
