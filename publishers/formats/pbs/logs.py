"""The accounting files of PBS Pro, OpenPBS and Torque, one a day. S is a start, E an end, R a rerun, D a deletion.

03/10/2026 13:00:00;E;41.head;user=alice group=staff jobname=kinetics queue=short ctime=1773142200
start=1773144000 exec_host=n1/0*8+n2/0*8 Resource_List.walltime=02:00:00 end=1773147600 Exit_status=0
resources_used.cput=15:10:00 resources_used.mem=2gb resources_used.walltime=01:00:00
"""

import re
from datetime import datetime, timedelta
from functools import lru_cache
from typing import Any, NamedTuple

from guacs.protocol.errors import InvalidValue, quoted
from guacs.protocol.record import Record
from publishers.formats import spellings
from publishers.formats.base import Events, Format, Lines, LogFile
from publishers.formats.spellings import (
    Outcome,
    clock_seconds,
    count_in,
    ended,
    epoch_time,
    frozen,
    size_bytes,
    split_pairs,
    started,
    thawed,
    whole,
)

_LINE = re.compile(r"(\d\d)/(\d\d)/(\d{4}) (\d\d:\d\d:\d\d)(?:\.\d+)?;(\w);([^;]*);?", re.ASCII)
_PAIR = re.compile(r"""([\w.-]+)=(?:"([^"]*)"(?=\s|$)|'([^']*)'(?=\s|$)|(.*?)(?=\s+[\w.-]+=|\s*$))""")
_GPUS_OF_CHUNK = re.compile(r":n?gpus?=(\d{1,9})")
_CPUS_OF_CHUNK = re.compile(r":(?:ppn|ncpus)=(\d{1,9})")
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


class _Request(NamedTuple):
    """What a job's Resource_List asks for."""

    seconds: float | None
    nodes: int
    cpus: int
    gpus: int | None
    memory: int | None
    memory_for_process: int | None


class Pbs(Format):
    scheduler = "pbs"

    @Lines(looks_like=r"^\d\d/\d\d/\d{4} \d\d:\d\d:\d\d(\.\d+)?;[A-Za-z];")
    def accounting(self, line: str, file: LogFile) -> Events:
        head = _LINE.match(line)
        if not head:
            raise InvalidValue("the line does not begin as PBS's do, with MM/DD/YYYY HH:MM:SS;type;job;")
        kind, job = head.group(5, 6)
        if kind not in "SERD" or "[]" in job:
            return None  # an array's own lines would count its tasks twice
        if kind == "D":
            self.remember("deleted", job, True, most=5000)
            return []
        values = _pairs(line[head.end() :])
        if kind == "S":
            return self._start(job, values, head, file)
        opened = self.recall("running", job, forget=True)
        if kind == "R" and "start" not in values:
            return _rerun(opened, _logged(head, file)) if opened else None
        if not values:
            raise InvalidValue("the line is cut short: it has no key=value pairs")
        if kind == "E" and "end" not in values and "Exit_status" not in values and values.get("start", "0") != "0":
            raise InvalidValue("the line is cut short: it has neither end nor Exit_status")
        end = epoch_time(values.get("end"), "end") or _logged(head, file)
        deleted = bool(self.recall("deleted", job, forget=True))
        return ended(_record(job, values, end, spellings.REQUEUED if kind == "R" else None, deleted))

    def _start(self, job: str, values: dict[str, str], head: re.Match[str], file: LogFile) -> Events:
        record = _record(job, values)
        events = started(record)
        if "exec_vnode" not in values:  # Torque, whose R line may say nothing of the run
            self.remember("running", job, {"record": frozen(record), "logged": _logged(head, file).timestamp()})
        return events


def _pairs(message: str) -> dict[str, str]:
    if '"' not in message and "'" not in message:
        try:
            return split_pairs(message.split())
        except ValueError:
            pass  # a value has a space
    return {key: double or single or bare for key, double, single, bare in _PAIR.findall(message)}


def _logged(head: re.Match[str], file: LogFile) -> datetime:
    month, day, year, clock = head.group(1, 2, 3, 4)
    return file.logged_time(f"{year}-{month}-{day}T{clock}")


def _rerun(opened: dict[str, Any], logged: datetime) -> Events:
    """The run lasted from its S line to this one, which holds whatever the zone of their stamps."""
    record = thawed(opened["record"])
    seconds = max(0.0, logged.timestamp() - opened["logged"])
    end = (record.start_time or logged) + timedelta(seconds=seconds)
    return ended(record._replace(end_time=end, wall_time=seconds, status="aborted", end_reason="requeued"))


def _record(
    job: str, values: dict[str, str], end: datetime | None = None, outcome: Outcome | None = None, deleted: bool = False
) -> Record:
    get = values.get
    start = epoch_time(get("start"), "start")
    limit, asked_nodes, asked_cpus, gpus, memory_asked, memory_for_process = _request(
        get("Resource_List.walltime"),
        get("Resource_List.nodes") or get("Resource_List.nodect", ""),
        get("Resource_List.ncpus"),
        get("Resource_List.ngpus") or get("Resource_List.gpus") or get("Resource_List.gpu"),
        get("Resource_List.mem"),
        get("Resource_List.pmem") or get("Resource_List.pvmem"),
    )
    exec_host, hosts, processors = _placement(get("exec_host", ""))
    if text := get("resources_used.ncpus"):  # PBS Pro's exec_host can read `*0` where a host is split into vnodes
        processors = max(processors, count_in(text) or 0)
    processors = processors or asked_cpus
    if gpu_list := get("exec_gpus"):
        *_, gpus = _placement(gpu_list)
    if memory_asked is None and memory_for_process:
        memory_asked = memory_for_process * (processors or 1)

    wall = cpu = code = None
    if end:
        if start:
            wall = _wall_time(values, (end - start).total_seconds())
            cpu = clock_seconds(text, "cput") if (text := get("resources_used.cput")) else None
        code = whole(text, "Exit_status") if (text := get("Exit_status")) else None
        outcome = outcome or _outcome(code, values, deleted or not start, bool(limit and wall and wall >= limit))
    project = get("project")
    return Record(
        job_id=job,
        job_name=get("jobname") or None,
        user_name=get("user") or None,
        project_name=get("account") or (project != _DEFAULT_PROJECT and project) or get("group") or None,
        queue=get("queue") or None,
        from_host=get("owner", "").partition("@")[2] or None,
        exec_host=exec_host,
        start_time=start,
        end_time=end,
        cpu_time=cpu,
        wall_time=wall,
        processors=processors or None,
        num_nodes=hosts or asked_nodes or None,
        memory=size_bytes(get("resources_used.vmem")),
        status=outcome and outcome[0],
        submit_time=epoch_time(get("ctime") or get("qtime"), "ctime"),
        requested_time=limit or None,
        requested_memory=memory_asked,
        resident_memory=size_bytes(get("resources_used.mem")),
        gpus=gpus,
        exit_code=code,
        end_reason=outcome and outcome[1],
    )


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


@lru_cache(maxsize=4096)
def _placement(places: str) -> tuple[str | None, int, int]:
    """The hosts, their count and the count of slots in `n1/0*8+n2/0*8`, `n1/1+n1/0` or `n1/0-1,5,11`."""
    names: dict[str, None] = {}
    slots = 0
    for place in filter(None, places.split("+")):
        host, _, indexes = place.partition("/")
        names[host] = None
        try:
            if "*" in indexes:
                slots += whole(indexes.partition("*")[2], "slots")
            else:
                ranges = (each.partition("-") for each in indexes.split(","))
                slots += sum(whole(last, "slot") - whole(first, "slot") + 1 if last else 1 for first, _, last in ranges)
        except ValueError:
            raise InvalidValue(f"{quoted(place)} is not a host with its slots, such as n1/0*8 or n1/0-3") from None
    hosts = " ".join(names)
    return hosts or None, hosts.count(" ") + 1 if hosts else 0, slots


@lru_cache(maxsize=1024)
def _request(
    walltime: str | None, nodes: str, ncpus: str | None, ngpus: str | None, mem: str | None, pmem: str | None
) -> _Request:
    node_count, cpus, gpus = _chunks(nodes)
    return _Request(
        seconds=clock_seconds(walltime, "walltime") if walltime else None,
        nodes=node_count,
        cpus=count_in(ncpus) or cpus,
        gpus=gpus or (count_in(ngpus) or 0 if ngpus else None),
        memory=size_bytes(mem),
        memory_for_process=size_bytes(pmem),
    )


def _chunks(request: str) -> tuple[int, int, int]:
    """The nodes, CPUs and GPUs in a request such as `2:ppn=8:gpus=1+bigmem:ppn=4`."""
    nodes = cpus = gpus = 0
    for chunk in filter(None, request.split("+")):
        copies = count_in(chunk.partition(":")[0]) or 1
        nodes += copies
        cpus += copies * (int(found[1]) if (found := _CPUS_OF_CHUNK.search(chunk)) else 1)
        gpus += copies * (int(found[1]) if (found := _GPUS_OF_CHUNK.search(chunk)) else 0)
    return nodes, cpus, gpus
