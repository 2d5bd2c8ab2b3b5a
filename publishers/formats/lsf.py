"""LSF's lsb.acct, which records only ends and changes of size.

    "JOB_FINISH" "6.0" 1773147600 41 1001 33554434 4 1773142200 0 0 1773144000 "alice" "short" "" "" "" "login" "" "" ""
    "" "1773142200.41" 0 1 "4*node1" 64 1.0 "kinetics" "./kinetics" 6990.5 10.0 0 0 -1 0 0 98 107 0 0 0 -1 0 0 0 0 0 -1
    "" "virology" 0 4 "" "" 0 1804 4652 "" "" "" "" 0 "" 0 "" -1 ""

A list is its length and then its items, and each release adds fields at the end. lsb.acct(5) has their names.
"""

import csv
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any, ClassVar

from guacs.protocol.errors import InvalidValue
from guacs.protocol.record import Record
from publishers.formats import spellings
from publishers.formats.base import Events, Format, Lines, LogFile, Unfinished
from publishers.formats.renamed import under_any_name
from publishers.formats.spellings import KIB, Outcome, clipped, ended, epoch_time, later_part, number, size_bytes, whole

_BEGINS = r'"[A-Z][A-Z_\d]+" +"\d'
_IS_ENTRY = re.compile(_BEGINS).match
# A reader's own dialect is taken as it is. Any other is checked anew for each line.
_DIALECT = csv.reader((), delimiter=" ", skipinitialspace=True).dialect

# Where fields lie in the line,
_END, _JOB, _PROCESSORS, _SUBMIT, _BEGIN, _START, _USER, _QUEUE, _REQUEST, _FROM_HOST, _ASKED_HOSTS = (
    2, 3, 6, 7, 8, 10, 11, 12, 13, 16, 22,
)  # fmt: skip
# after the list of execution hosts,
_STATE, _NAME, _COMMAND, _USER_CPU, _SYSTEM_CPU, _PROJECT, _WAIT_STATUS = 0, 2, 3, 4, 5, 24, 25
_TASK, _RESIDENT, _VIRTUAL, _SERVICE_CLASS, _EXIT_INFO, _SUBMIT_EXTENSIONS = 29, 30, 31, 35, 38, 53
# and after the list of each host's usage.
_RUN_LIMIT, _EFFECTIVE_REQUEST, _RUN_TIME = 0, 3, 13
_FIELDS_FOR_HOST = 6
# In a JOB_RESIZE
_RESIZED_TASK, _RESIZED_HOSTS = 4, 10

_MAX_ENTRY = 1 << 20
_DONE = 64
_EXIT_INFOS = {
    **dict.fromkeys((1, 2, 3, 13), spellings.PREEMPTED),
    **dict.fromkeys((5, 6, 12), spellings.TIMED_OUT),
    **dict.fromkeys((8, 9, 14, 15, 23, 27), spellings.CANCELLED),
    **dict.fromkeys((10, 11), spellings.REQUEUED),
    **dict.fromkeys((16, 20), spellings.OUT_OF_MEMORY),
    17: spellings.SIGNALLED,
    **dict.fromkeys((19, 26), spellings.NODE_FAILED),
}
_MEMORY = re.compile(r"rusage\[[^\]]*?\bmem=([\d.]+[KMGT]?B?)(/\w+)?", re.IGNORECASE)
_GPUS = re.compile(r"rusage\[[^\]]*?\bngpus(?:_physical|_excl_[pt]|_shared)?=(\d{1,9})[.\d]*(/\w+)?")


class Lsf(Format):
    scheduler = "lsf"
    choices: ClassVar[Mapping[str, Sequence[str]]] = {"unit": ("MB", "KB", "GB", "TB")}  # LSF_UNIT_FOR_LIMITS

    @Lines(files=("lsb.acct*", "*lsb.acct*"), looks_like=f"^{_BEGINS}", begins=_BEGINS)
    def accounting(self, line: str, file: LogFile) -> Events:
        if not _IS_ENTRY(line):
            raise InvalidValue('the line does not begin as those of lsb.acct do, such as "JOB_FINISH" "10.1"')
        if line.count('"') % 2:
            raise Unfinished(_MAX_ENTRY)  # a command may hold a newline
        if not line.startswith(('"JOB_FINISH" ', '"JOB_RESIZE" ')):
            return None
        try:
            cells = next(csv.reader((line,), _DIALECT))
            if cells[0] == "JOB_RESIZE":
                return self._note_resize(cells)
            record = self._record(cells)
            resizes = self.recall("resized", record.job_id or "", forget=True)
            return [event for part in _parts(record, resizes) for event in ended(part)] if resizes else ended(record)
        except IndexError:
            raise InvalidValue("the line is cut short: it has fewer fields than its counts call for") from None
        except csv.Error as error:
            raise InvalidValue(f"the line's fields cannot be told apart: {error}") from None

    # lsb.events and lsb.stream are spelt alike, and the second repeats these entries.
    renamed_accounting = under_any_name(
        accounting, r'"(JOB_FINISH|JOB_RESIZE|EVENT_ADRSV_FINISH)" +"\d(?!(?s:.*)^"JOB_(NEW|START|STATUS))'
    )

    def _note_resize(self, cells: list[str]) -> Events:
        """The entry has the allocation that has just ended, but no queue or project: those come with the job's end."""
        task, job = cells[_RESIZED_TASK], cells[_JOB]
        job = job if task in ("0", "-1") else f"{job}_{task}"
        count = whole(cells[_RESIZED_HOSTS], "numExecHosts")
        until, allocation = whole(cells[_END], "the event time"), cells[_RESIZED_HOSTS + 1 :][:count]
        if len(allocation) < count:
            raise IndexError
        self.remember("resized", job, [*(self.recall("resized", job) or ()), [until, *_placement(*allocation)]])
        return []

    def _record(self, cells: list[str]) -> Record:
        count_at = _ASKED_HOSTS + 1 + whole(cells[_ASKED_HOSTS], "numAskedHosts")
        rest_at = count_at + 1 + whole(cells[count_at], "numExHosts")
        exec_host, hosts, slots = _placement(*cells[count_at + 1 : rest_at])
        rest = cells[rest_at:]
        job = cells[_JOB] if rest[_TASK] in ("0", "-1") else f"{cells[_JOB]}_{rest[_TASK]}"
        start, end = epoch_time(cells[_START], "startTime"), epoch_time(cells[_END], "the event time")
        limit, request, run_time = _later_fields(rest)
        wall = cpu = None
        if start and end:
            span = (end - start).total_seconds()
            wall = run_time if run_time and run_time < span else span  # runTime leaves out suspensions
            user, system = number(rest[_USER_CPU], "ru_utime"), number(rest[_SYSTEM_CPU], "ru_stime")
            cpu = round(user + system if system > 0 else user, 3) if user >= 0 else None
        processors = whole(cells[_PROCESSORS], "numProcessors")
        if slots > processors or (slots and self.recall("resized", job)):
            processors = slots
        virtual, resident = whole(rest[_VIRTUAL], "maxRSwap"), whole(rest[_RESIDENT], "maxRMem")
        (status, reason), code = _ending(rest, ran=bool(start))

        memory, gpus = None, 0
        request = request or cells[_REQUEST]
        if "rusage" in request:
            copies = {"/task": processors, "/job": 1}
            if asked := _MEMORY.search(request):
                size = size_bytes(asked[1], bare=size_bytes(f"1{self.options.get('unit', 'MB')}") or 1)
                memory = size and size * copies.get(asked[2], hosts or 1)
                memory = memory if memory and memory < 2**63 else None
            gpus = max((int(count) * copies.get(each, hosts or 1) for count, each in _GPUS.findall(request)), default=0)
        submit = epoch_time(cells[_SUBMIT], "submitTime")
        # A job that waits for another has no time in the line at which it stopped doing so.
        begin = epoch_time(cells[_BEGIN], "beginTime") if cells[_BEGIN] != "0" else None
        return Record(
            job_id=job,
            job_name=clipped(rest[_NAME], "JobName"),
            user_name=cells[_USER] or None,
            project_name=None if rest[_PROJECT] in ("", "default") else clipped(rest[_PROJECT], "ProjectName"),
            queue=cells[_QUEUE] or None,
            from_host=cells[_FROM_HOST] or None,
            exec_host=exec_host,
            start_time=start,
            end_time=end,
            cpu_time=cpu,
            wall_time=wall,
            processors=processors or None,
            num_nodes=hosts or None,
            memory=virtual * KIB if virtual > 0 else None,
            status=status,
            submit_time=submit,
            requested_time=limit,
            requested_memory=memory,
            resident_memory=resident * KIB if resident > 0 else None,
            gpus=gpus,
            exit_code=code,
            command=clipped(rest[_COMMAND], "Command"),
            end_reason=reason,
            qos=clipped(rest[_SERVICE_CLASS], "Qos") if len(rest) > _SERVICE_CLASS else None,
            eligible_time=begin if begin and submit and start and submit <= begin <= start else None,
        )


def _parts(job: Record, resizes: list[list[Any]]) -> Iterator[Record]:
    """A record for each size that the job had. The last has its outcome and CPU time; suspensions are spread evenly."""
    start, end = job.start_time, job.end_time
    if not (start and end and start < end):
        yield job
        return
    running = (job.wall_time or 0) / (end - start).total_seconds()
    for until, exec_host, hosts, slots in resizes:
        if (resized := epoch_time(until)) and start < resized < end:
            yield job._replace(
                end_time=resized,
                wall_time=round((resized - start).total_seconds() * running, 3),
                exec_host=exec_host,
                num_nodes=hosts or None,
                processors=slots or None,
                cpu_time=None,
                status="completed",
                exit_code=None,
                end_reason=None,
            )
            start, job = resized, later_part(job, resized)
    yield job._replace(wall_time=round((end - start).total_seconds() * running, 3))


@lru_cache(maxsize=1024)
def _placement(*entries: str) -> tuple[str | None, int, int]:
    """The hosts, their count and the count of slots. A host is listed once for each slot, or as `16*host`."""
    hosts: dict[str, None] = {}
    slots = 0
    for entry in entries:
        count, _, host = entry.rpartition("*")
        hosts[host] = None
        slots += whole(count, "the slot count") if count else 1
    return " ".join(hosts) or None, len(hosts), slots


def _later_fields(rest: list[str]) -> tuple[float | None, str, float | None]:
    """The run limit, the effective request and the run time, in releases that have them where we expect."""
    if len(rest) <= _SUBMIT_EXTENSIONS:
        return None, "", None
    try:
        hosts_at = _SUBMIT_EXTENSIONS + 1 + 2 * int(rest[_SUBMIT_EXTENSIONS])
        later = rest[hosts_at + 1 + _FIELDS_FOR_HOST * int(rest[hosts_at]) :]
        limit, run_time = number(later[_RUN_LIMIT], "runLimit"), number(later[_RUN_TIME], "runTime")
    except (IndexError, ValueError):
        return None, "", None
    return limit if 0 < limit < 2**31 else None, later[_EFFECTIVE_REQUEST], run_time if run_time > 0 else None


def _ending(rest: list[str], ran: bool) -> tuple[Outcome, int | None]:
    if whole(rest[_STATE], "jStatus") & _DONE:
        return spellings.COMPLETED, 0
    code, signal = divmod(whole(rest[_WAIT_STATUS], "exitStatus"), 256)
    outcome = _EXIT_INFOS.get(whole(rest[_EXIT_INFO], "exitInfo")) if len(rest) > _EXIT_INFO else None
    if not ran:
        return outcome or spellings.CANCELLED, None
    if code > 0:
        return outcome or spellings.EXITED_BADLY, code
    return outcome or (spellings.SIGNALLED if signal else spellings.FAILED), None
