"""The Standard Workload Format of the Parallel Workloads Archive: a header of comments, then 18 numbers a job.

    ; UnixStartTime: 1773144000
    ; Queue: 1 short
    7 120 30 3600 4 3400.5 2048 4 7200 4096 1 12 3 5 1 -1 -1 -1

-1 is unknown. CPU time and memory are averages for one processor. A job with no wait time starts when it is submitted,
and has no SubmitTime, which would claim a wait of 0.
"""

import re
from codecs import BOM_UTF8
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from datetime import UTC, datetime
from math import hypot
from pathlib import Path

from guacs.protocol.errors import InvalidValue, quoted
from guacs.protocol.record import Record
from publishers.formats.base import Events, Format, Input, Lines, LogFile
from publishers.formats.renamed import under_any_name
from publishers.formats.spellings import CANCELLED, FAILED, KIB, NO_OUTCOME, PREEMPTED, ended, whole

_FILES = ("*.swf",)
_COLUMNS = 18
_UNKNOWN = "-1"
_HEADER = re.compile(r";\s*(UnixStartTime|Preemption|Queue|Partition)\s*:\s*(\S+)\s*(\S*)", re.IGNORECASE)
_MAX_PROCS = re.compile(rb"^\s*;\s*MaxProcs\s*:[ \t]*([1-9]\d{0,8})(?![\d.,])", re.IGNORECASE | re.MULTILINE)
_MAX_HEADER = 1 << 16
_SUCCEEDED = ("completed", None)
_WHOLE_JOB = {"1": _SUCCEEDED, _UNKNOWN: NO_OUTCOME, "0": FAILED, "5": CANCELLED}
_PART_OF_JOB = {"2": PREEMPTED, "3": _SUCCEEDED, "4": FAILED}
_YEAR_1900, _YEAR_5000 = -2.2e9, 1e11  # in seconds since 1970


class Swf(Format):
    scheduler = "swf"

    @classmethod
    def stated_cores(cls, paths: Sequence[str]) -> set[int]:
        from publishers.tail.compression import DAMAGE
        from publishers.tail.finding import Finder

        finder, sizes = Finder({"trace": Input(files=_FILES)}, follow=False), set[int]()
        for path in (Path(each) for each in paths if each != "-"):
            # A pipe cannot be read twice, and is neither a file nor a folder.
            for found in [finder.named(path)] if path.is_file() else finder.in_folder(path):
                with suppress(OSError, *DAMAGE), found.open() as file:  # publishing reports it
                    sizes.update(map(int, _MAX_PROCS.findall(file.read(_MAX_HEADER).removeprefix(BOM_UTF8))))
        return sizes

    @Lines(files=_FILES, looks_like=r"^;\s*(Version|UnixStartTime)\s*:|^[ \t]*\d+([ \t]+-?[\d.]+){17}\s*$")
    def trace(self, line: str, file: LogFile) -> Events:
        cells = line.split()
        header = file.state
        if cells[0].startswith(";"):
            return _note_header(line, file)
        if len(cells) < _COLUMNS:
            raise InvalidValue(f"the line has {len(cells)} fields, where a job has {_COLUMNS}")
        job, *measures, state, user, group, program, queue, partition = cells[:16]
        try:
            submit, wait, run, allocated, cpu, memory, asked_cpus, asked_time, asked_memory = map(float, measures)
        except ValueError as error:
            raise InvalidValue(f"a field is not a number: {error}") from None
        if not hypot(submit, wait, run, allocated, cpu, memory, asked_cpus, asked_time, asked_memory) < 1e15:
            raise InvalidValue("a field is out of range")

        if outcome := _WHOLE_JOB.get(state):
            header["summed_up"] = job
        elif not (outcome := _PART_OF_JOB.get(state)):
            raise InvalidValue(f"the status {quoted(state)} is not one of -1 to 5")
        elif header.get("summed_up") == job or header.get("preemption") == "double":
            return None  # another line holds the whole job
        elif submit < 0:
            submit = self.recall("part_ended", job, forget=True) or submit
        is_dated = submit >= 0
        if is_dated:
            header["last_submit"] = submit
        else:  # jobs are listed in the order of their submission
            submit = header.get("last_submit", 0)
            self.warn(f"{file.name} has jobs with no submit time; each is placed just after the job before it")
        if "unixstarttime" not in header:
            self.warn(f"{file.name} has no UnixStartTime header, so its times count from 1970")

        submitted = header.get("unixstarttime", 0) + submit
        start = submitted + wait if wait > 0 else submitted
        ran = run >= 0
        end = start + run if ran else start
        if not _YEAR_1900 < submitted <= end < _YEAR_5000:
            raise InvalidValue("the job's times are out of range")
        if outcome is PREEMPTED:
            self.remember("part_ended", job, end - submitted + submit)
        processors = int(allocated) if allocated > 0 else int(asked_cpus) if asked_cpus > 0 else None
        asked_for = asked_cpus if asked_cpus > 0 else processors
        has_submit_time = is_dated and (wait >= 0 or not ran)
        executable = None if program == _UNKNOWN else program
        if queue != _UNKNOWN:
            queue_name = header.get(f"queue {queue}", queue)
        else:
            queue_name = None if partition == _UNKNOWN else header.get(f"partition {partition}", partition)
        return ended(
            Record(
                job_id=job,
                job_name=executable,
                user_name=None if user == _UNKNOWN else user,
                project_name=None if group == _UNKNOWN else group,
                queue=queue_name,
                start_time=datetime.fromtimestamp(int(start), UTC) if ran else None,
                end_time=datetime.fromtimestamp(int(end), UTC),
                cpu_time=round(cpu * processors, 3) if ran and cpu >= 0 and processors else None,
                wall_time=run if ran else None,
                processors=processors,
                status=outcome[0],
                submit_time=datetime.fromtimestamp(int(submitted), UTC) if has_submit_time else None,
                requested_time=asked_time if asked_time > 0 else None,
                requested_memory=int(asked_memory * asked_for * KIB) if asked_memory > 0 and asked_for else None,
                resident_memory=int(memory * processors * KIB) if memory >= 0 and processors else None,
                command=executable,
                end_reason=outcome[1],
            )
        )

    renamed_trace = under_any_name(
        trace, r"(?=;)(?=(?s:.*?)^;\s*(Version|UnixStartTime)\s*:)(;.*\n|\n)*[ \t]*\d+([ \t]+-?[\d.]+){17}\s*$"
    )


def trace_records(path: Path | str) -> Iterator[Record]:
    """The records that `guacs convert swf PATH` prints, in order of EndTime."""
    from publishers.converting import finished_records
    from publishers.log import Log
    from publishers.report import Report

    report = Report(Swf.scheduler)
    with ExitStack() as files:
        records = finished_records(Log(Swf.scheduler, (Path(path),), UTC), report, files)
        if not report.is_clean:
            raise InvalidValue(f"{path} could not be read whole; the causes are on standard error")
        yield from records


def _note_header(line: str, file: LogFile) -> Events:
    entry = _HEADER.search(line)
    if not entry:
        return None
    key, value, name = entry[1].lower(), entry[2], entry[3]
    if key == "unixstarttime":
        file.state[key] = whole(value, "UnixStartTime")
    elif key == "preemption":
        file.state[key] = value.lower()
    elif name:
        file.state[f"{key} {value}"] = name
    return None
