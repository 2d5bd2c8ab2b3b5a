"""The accounting file of Grid Engine: Sun's and its heirs', Univa's longer lines, and the JSON lines of version 9.

    short.q:node1:staff:alice:kinetics:41:sge:0:1773142200:1773144000:1773147600:0:0:3600:6990:10:104188:0:0:0:0:28001:
    0:0:0:24:0:0:0:41:549:virology:defaultdepartment:smp:4:0:7000.5:7.3:0.004:-l h_rt=7200 -pe smp 4:0:NONE:1891532:0:0

It records only ends.
"""

import re
from datetime import timedelta
from functools import lru_cache
from typing import NamedTuple

from guacs.protocol.errors import InvalidValue
from guacs.protocol.record import Record
from publishers.formats import spellings
from publishers.formats.base import Events, Format, Lines, LogFile
from publishers.formats.gridengine.lines import from_columns, from_json
from publishers.formats.renamed import under_any_name
from publishers.formats.spellings import (
    GIB,
    KIB,
    Outcome,
    clipped,
    ended,
    epoch_time,
    number,
    size_bytes,
    time_limit,
    whole,
)


class _Request(NamedTuple):
    seconds: float | None
    memory: int | None
    gpus: int | None
    gpu_model: str | None
    memory_limits: tuple[int | None, int | None]  # virtual and resident


# The reporting file has these lines too, after a time and a word.
_JOB_BEGINS = r"(?!\d+:[a-z_]+:)([^:\n]*:){5,40}\d+:[^:\n]*:-?\d+(:[\d.]+){3}:"

_NOTHING = ("", "NONE")
_DEFAULT_ACCOUNTS = ("", "NONE", "sge")
_LIMITS = re.compile(r"(?<!\S)-l (\S+)")
_GPU_COUNT = re.compile(r"(\d{1,9}(?:\.\d*)?|\.\d+)(?!\d)", re.ASCII)
_MODEL = re.compile(r"[\w.-]{1,64}")
_ENFORCERS = ("execd@", "qmaster@")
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
        entry = from_json(line) if line[0] == "{" else from_columns(line)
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
        failed = whole(entry.failed.partition(" ")[0] or "0", "failed")
        wall = number(entry.ru_wallclock, "ru_wallclock") if entry.ru_wallclock else None
        if end is None:
            if not entry.end_time and not (start and wall):
                raise InvalidValue(f"job {job} has no end time")
            if not (start and wall):
                return None  # it failed before it could start, and used nothing
            end = start + timedelta(seconds=int(wall))
        elif start is None:
            if failed or not wall or wall > end.timestamp() / 2:
                wall = None
            else:
                start = end - timedelta(seconds=int(wall))
        elif wall is None:
            wall = (end - start).total_seconds()
        slots = whole(entry.slots, "slots") if entry.slots else 0
        limit, memory, gpus, model, memory_limits = _requests(entry.category, slots or 1)
        code = whole(entry.exit_status or "0", "exit_status")
        virtual = _bytes(entry.maxvmem, 1, "maxvmem")
        resident = _bytes(entry.maxrss, 1, "maxrss") or _bytes(entry.ru_maxrss, KIB, "ru_maxrss")
        status, reason = spellings.COMPLETED
        if failed or code:
            peaks = zip((virtual, resident), memory_limits, strict=True)
            status, reason = _outcome(
                failed,
                code,
                entry.deleted_by,
                over_time=bool(limit and wall and wall >= limit),
                over_memory=any(peak and most and peak >= most for peak, most in peaks),
            )
        if entry.account not in _DEFAULT_ACCOUNTS:
            project = entry.account
        else:
            project = entry.group if entry.project in _NOTHING else entry.project
        return ended(
            Record(
                job_id=job,
                job_name=clipped(entry.job_name, "JobName"),
                user_name=entry.owner or None,
                project_name=clipped(project, "ProjectName"),
                queue=None if entry.qname in ("", "UNKNOWN") else entry.qname,
                from_host=None if entry.submit_host in _NOTHING else entry.submit_host,
                exec_host=" ".join(hosts) or None,
                start_time=start,
                end_time=end,
                cpu_time=round(cpu, 3) if start and cpu is not None else None,
                wall_time=wall,
                processors=slots or None,
                num_nodes=len(hosts) or None if tasks or slots == 1 or not parallel else None,
                memory=virtual,
                disk=_bytes(entry.io, GIB, "io"),
                status=status,
                submit_time=epoch_time(entry.submission_time, "submission_time"),
                requested_time=limit,
                requested_memory=memory,
                resident_memory=resident,
                gpus=gpus,
                exit_code=code if start and (code or not failed) else None,
                command=None if entry.submit_cmd_line in _NOTHING else clipped(entry.submit_cmd_line, "Command"),
                end_reason=reason,
                gpu_model=model,
            )
        )

    # The reporting file and the settings beside it have the same header.
    renamed_accounting = under_any_name(accounting, rf'(#.*\n|\n)*({_JOB_BEGINS}|\{{"job_number":)')


def _bytes(text: str, unit: int, name: str) -> int | None:
    """0 is written for a job that ended before it was first measured."""
    size = round(number(text, name) * unit) if text else 0
    return size if size > 0 else None


@lru_cache(maxsize=1024)
def _requests(category: str, slots: int) -> _Request:
    """Of a category such as `-l h_rt=3600,mem_free=5G,gpu=1 -pe smp 4`. Users type it, so an odd one costs no job."""
    asked: dict[str, str] = {}
    for pair in ",".join(_LIMITS.findall(category.partition("-soft ")[0])).split(","):
        name, _, value = pair.partition("=")
        asked.setdefault(name, value)

    def size(*names: str) -> int | None:
        for text in filter(None, map(asked.get, names)):
            if for_slot := size_bytes(text, base=1000 if text[-1].islower() else 1024):
                return for_slot * slots if for_slot * slots < 2**63 else None
        return None

    hard, soft = (time_limit(asked.get(name, "").replace("::", ":0:")) for name in ("h_rt", "s_rt"))
    gpus = max(_gpus(asked.get(name, "0"), slots) for name in _GPU_REQUESTS)
    model = asked.get("gpu_type") or asked.get("gpu_model") or ""
    return _Request(
        seconds=hard or soft,
        memory=size(*_MEMORY_REQUESTS),
        gpus=gpus or (None if any(asked.get(name, "0").strip("0.") for name in _GPU_REQUESTS) else 0),
        gpu_model=model if gpus and _MODEL.fullmatch(model) else None,
        memory_limits=(size("h_vmem", "s_vmem"), size("h_rss", "m_mem_free")),
    )


def _gpus(request: str, slots: int) -> int:
    """Where GPUs are a consumable for each slot, users ask for a share of one, as a decimal that may be cut short."""
    amount = float(found[1]) if (found := _GPU_COUNT.match(request)) else 0.0
    return int(amount) if amount.is_integer() else max(1, round(amount * slots))


def _outcome(failed: int, code: int, deleted_by: str, over_time: bool, over_memory: bool) -> Outcome:
    if failed in _FAILURES:
        return _FAILURES[failed]
    if over_time and (failed or code in _SIGNALS):
        return spellings.TIMED_OUT
    enforced = deleted_by.startswith(_ENFORCERS)
    if deleted_by not in _NOTHING and not enforced:
        return spellings.CANCELLED
    if enforced or failed == _LIMIT_ENFORCED:
        return spellings.OUT_OF_MEMORY if over_memory else spellings.FAILED  # the line does not say which limit
    if code in _SIGNALS:
        return spellings.SIGNALLED
    return spellings.EXITED_BADLY if code and failed in (0, _AFTER_THE_JOB) else spellings.FAILED
