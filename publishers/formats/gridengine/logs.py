"""The accounting file of Grid Engine: Sun's and its heirs', Univa's longer lines, and the JSON lines of version 9.

    short.q:node1:staff:alice:kinetics:41:sge:0:1773142200:1773144000:1773147600:0:0:3600:6990:10:104188:0:0:0:0:28001:
    0:0:0:24:0:0:0:41:549:virology:defaultdepartment:smp:4:0:7000.5:7.3:0.004:-l h_rt=7200 -pe smp 4:0:NONE:1891532:0:0

It records only ends.
"""

import json
import re
from functools import lru_cache
from operator import itemgetter
from typing import Any, NamedTuple

from guacs.protocol.errors import InvalidValue
from guacs.protocol.record import Record
from publishers.formats import spellings
from publishers.formats.base import Events, Format, Lines, LogFile
from publishers.formats.renamed import under_any_name
from publishers.formats.spellings import (
    GIB,
    KIB,
    Outcome,
    clock_seconds,
    count_in,
    ended,
    epoch_time,
    number,
    size_bytes,
    whole,
)


class _Entry(NamedTuple):
    """Under the names of accounting(5)."""

    qname: str
    hostname: str
    group: str
    owner: str
    job_name: str
    job_number: str
    account: str
    submission_time: str
    start_time: str
    end_time: str
    failed: str
    exit_status: str
    ru_wallclock: str
    ru_maxrss: str
    project: str
    granted_pe: str
    slots: str
    task_number: str
    cpu: str
    io: str
    category: str
    pe_taskid: str
    maxvmem: str
    deleted_by: str
    maxrss: str
    submit_host: str
    submit_cmd_line: str


_COLUMNS = (  # noqa: SIM905
    "qname hostname group owner job_name job_number account priority submission_time start_time end_time failed "
    "exit_status ru_wallclock ru_utime ru_stime ru_maxrss ru_ixrss ru_ismrss ru_idrss ru_isrss ru_minflt ru_majflt "
    "ru_nswap ru_inblock ru_oublock ru_msgsnd ru_msgrcv ru_nsignals ru_nvcsw ru_nivcsw project department granted_pe "
    "slots task_number cpu mem io category iow pe_taskid maxvmem arid ar_submission_time "
    "job_class deleted_by maxrss maxpss submit_host cwd submit_cmd_line"  # Univa's
).split()
_pick = itemgetter(*map(_COLUMNS.index, _Entry._fields))
_CATEGORY, _PE_TASK, _JOB_CLASS = map(_COLUMNS.index, ("category", "pe_taskid", "job_class"))
_MIN_COLUMNS = _COLUMNS.index("maxvmem") + 1
_PADDING = [""] * len(_COLUMNS)
_IS_PE_TASK = re.compile(r"NONE$|\d+\.[A-Za-z]|past_usage").match

_JOB_BEGINS = r"([^:\n]*:){5}\d+:[^:\n]*:-?\d+(:[\d.]+){3}:"

_NOTHING = ("", "NONE")
_DEFAULT_ACCOUNTS = ("", "NONE", "sge")
_REQUEST = re.compile(r"[ ,](\w+)=([^,\s]+)")
_MEMORY_REQUESTS = ("m_mem_free", "mem_free", "h_vmem", "s_vmem", "virtual_free", "h_rss", "h_data", "mem")
_GPU_REQUESTS = ("gpu", "gpus", "ngpus", "num_gpu", "gpu_card")
_AFTER_THE_JOB, _LIMIT_ENFORCED = 100, 37
_FAILURES = {
    **dict.fromkeys((21, 22), spellings.NODE_FAILED),
    24: spellings.PREEMPTED,
    25: spellings.REQUEUED,
    **dict.fromkeys((44, 45), spellings.TIMED_OUT),
    46: spellings.OUT_OF_MEMORY,
}
_SIGNALS = range(129, 193)


class GridEngine(Format):
    scheduler = "gridengine"

    @Lines(files=("accounting*",), looks_like=rf'^# Version: |^{_JOB_BEGINS}|^\{{.*"job_number"')
    def accounting(self, line: str, file: LogFile) -> Events:
        if line[0] == "#" or len(line) == 1:
            return None
        entry = _from_json(line) if line[0] == "{" else _from_columns(line)
        task = entry.task_number
        job = f"{entry.job_number}_{task}" if task.isdecimal() and task != "0" else entry.job_number
        cpu = number(entry.cpu, "cpu") if entry.cpu else None
        hosts = [] if entry.hostname in ("", "UNKNOWN") else [entry.hostname]
        parallel = entry.granted_pe not in _NOTHING
        tasks = self.recall("tasks", job, forget=True) if parallel else None
        if tasks:
            cpu, hosts = (cpu or 0) + tasks["cpu"], list(dict.fromkeys(hosts + tasks["hosts"]))
        if entry.pe_taskid not in _NOTHING:
            # A process of a parallel job. The job's own line comes after these, and counts the slots of all.
            self.remember("tasks", job, {"cpu": cpu or 0, "hosts": hosts})
            return []

        start, end = epoch_time(entry.start_time, "start_time"), epoch_time(entry.end_time, "end_time")
        if end is None:
            raise InvalidValue(f"job {job} has no end time: it failed before it could start, and used nothing")
        slots = whole(entry.slots, "slots") if entry.slots else 0
        limit, memory_for_slot, gpus = _requests(entry.category)
        wall = None
        if start:
            wall = number(entry.ru_wallclock, "ru_wallclock") if entry.ru_wallclock else (end - start).total_seconds()
        code = whole(entry.exit_status or "0", "exit_status")
        failed = whole(entry.failed.partition(" ")[0] or "0", "failed")
        status, reason = _outcome(
            failed, code, entry.deleted_by not in _NOTHING, bool(limit and wall and wall >= limit)
        )
        if entry.account not in _DEFAULT_ACCOUNTS:
            project = entry.account
        else:
            project = entry.group if entry.project in _NOTHING else entry.project
        return ended(
            Record(
                job_id=job,
                job_name=entry.job_name or None,
                user_name=entry.owner or None,
                project_name=project or None,
                queue=None if entry.qname in ("", "UNKNOWN") else entry.qname,
                from_host=None if entry.submit_host in _NOTHING else entry.submit_host,
                exec_host=" ".join(hosts) or None,
                start_time=start,
                end_time=end,
                cpu_time=round(cpu, 3) if start and cpu is not None else None,
                wall_time=wall,
                processors=slots or None,
                num_nodes=len(hosts) or None if tasks or slots == 1 or not parallel else None,
                memory=_bytes(entry.maxvmem, 1, "maxvmem"),
                disk=_bytes(entry.io, GIB, "io"),
                status=status,
                submit_time=epoch_time(entry.submission_time, "submission_time"),
                requested_time=limit,
                requested_memory=memory_for_slot and memory_for_slot * (slots or 1),
                resident_memory=_bytes(entry.maxrss, 1, "maxrss") or _bytes(entry.ru_maxrss, KIB, "ru_maxrss"),
                gpus=gpus,
                exit_code=code if start and (code or not failed) else None,
                command=None if entry.submit_cmd_line in _NOTHING else entry.submit_cmd_line,
                end_reason=reason,
            )
        )

    # The reporting file and the settings beside it have the same header.
    renamed_accounting = under_any_name(accounting, rf'(#.*\n|\n)*({_JOB_BEGINS}|\{{"job_number":)')


def _from_columns(line: str) -> _Entry:
    cells = line.split(":")
    if len(cells) < _MIN_COLUMNS:
        raise InvalidValue(f"the line has {len(cells)} fields, where a job has {_MIN_COLUMNS} or more")
    if cells[_PE_TASK] != "NONE":  # the category may hold colons, as in h_rt=1:00:00
        spare = next((count for count, cell in enumerate(cells[_PE_TASK:]) if _IS_PE_TASK(cell)), 0)
        cells[_CATEGORY : _CATEGORY + spare + 1] = [":".join(cells[_CATEGORY : _CATEGORY + spare + 1])]
    if len(cells) < len(_COLUMNS):
        cells[_JOB_CLASS:] = _PADDING
    return _Entry._make(_pick(cells))


def _from_json(line: str) -> _Entry:
    try:
        values: dict[str, Any] = json.loads(line)
    except (ValueError, RecursionError) as error:
        raise InvalidValue(f"the line is not JSON: {error}") from None
    if "job_number" not in values:
        raise InvalidValue("the line has no job_number")
    for group in usage.values() if isinstance(usage := values.get("usage"), dict) else ():
        if isinstance(group, dict):
            values = group | values
    values.setdefault("pe_taskid", values.get("pe_task_id"))
    return _Entry._make(["" if (value := values.get(name)) is None else str(value) for name in _Entry._fields])


def _bytes(text: str, unit: int, name: str) -> int | None:
    """0 is written for a job that ended before it was first measured."""
    size = round(number(text, name) * unit) if text else 0
    return size if size > 0 else None


@lru_cache(maxsize=1024)
def _requests(category: str) -> tuple[float | None, int | None, int | None]:
    """The time, the memory for each slot and the GPUs in `-l h_rt=3600,mem_free=5G,gpu=1 -pe smp 4`."""
    asked = {name: value for name, value in _REQUEST.findall(category) if value[0].isdecimal()}
    limit = asked.get("h_rt") or asked.get("s_rt") or ""
    memory = next((asked[name] for name in _MEMORY_REQUESTS if name in asked), "")
    gpus = next((asked[name].partition(".")[0] for name in _GPU_REQUESTS if name in asked), "")
    return (
        clock_seconds(limit.replace("::", ":0:"), "h_rt") if re.fullmatch(r"[\d:.]*\d", limit) else None,
        size_bytes(memory, base=1000 if memory[-1:].islower() else 1024),
        count_in(gpus),
    )


def _outcome(failed: int, code: int, deleted: bool, over_limit: bool) -> Outcome:
    if not failed and not code:
        return spellings.COMPLETED
    if failed in _FAILURES:
        return _FAILURES[failed]
    if over_limit and (failed or code in _SIGNALS):
        return spellings.TIMED_OUT
    if deleted:
        return spellings.CANCELLED
    if failed == _LIMIT_ENFORCED:
        return spellings.FAILED  # the line does not say which limit
    if code in _SIGNALS:
        return spellings.SIGNALLED
    return spellings.EXITED_BADLY if code and failed in (0, _AFTER_THE_JOB) else spellings.FAILED
