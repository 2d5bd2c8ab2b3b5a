"""A line of Grid Engine's accounting file, as columns or as JSON."""

import json
import re
from operator import itemgetter
from typing import Any, NamedTuple

from guacs.protocol.errors import InvalidValue


class Entry(NamedTuple):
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
_pick = itemgetter(*map(_COLUMNS.index, Entry._fields))
_PE_TASK, _JOB_CLASS = map(_COLUMNS.index, ("pe_taskid", "job_class"))
_MIN_COLUMNS = _COLUMNS.index("maxvmem") + 1
_PADDING = [""] * len(_COLUMNS)
_GROUP, _PRIORITY, _PROJECT = map(_COLUMNS.index, ("group", "priority", "project"))
_SUN_WIDTHS = (_MIN_COLUMNS, _JOB_CLASS)
_NUMBER = r"[-+\d.eE]++"
# From the priority to the column before the category
_USAGE = re.compile(rf"(?::{_NUMBER}){{24}}(?::[^:]*+){{3}}(?::\d++){{2}}(?::{_NUMBER}){{3}}:")
# iow, pe_taskid, maxvmem and, since 6.2, the two columns on reservations
_AFTER_CATEGORY = re.compile(
    rf":(?={_NUMBER}:(NONE|\d+\.[A-Za-z][^:]*+|past_usage):{_NUMBER}(?:$|:\d++:{_NUMBER}($)?))"
)


def from_columns(line: str) -> Entry:
    cells = line.split(":")
    if len(cells) < _MIN_COLUMNS:
        raise InvalidValue(f"the line has {len(cells)} fields, where a job has {_MIN_COLUMNS} or more")
    if len(cells) not in _SUN_WIDTHS or cells[_PE_TASK] != "NONE" or not cells[_PROJECT][:1].isalpha():
        cells = _with_colons(line) or cells
    if len(cells) < len(_COLUMNS):
        cells[_JOB_CLASS:] = _PADDING
    return Entry._make(_pick(cells))


def _with_colons(line: str) -> list[str] | None:
    """The columns of a line whose group or category may hold colons. A login, a job's name and an account may not."""
    usage = _USAGE.search(line)
    names = line[: usage.start()].split(":") if usage else []
    if not usage or len(names) < _PRIORITY:
        return None
    spare = len(names) - _PRIORITY
    if names[-2].isdecimal():
        names[_GROUP : _GROUP + spare + 1] = [":".join(names[_GROUP : _GROUP + spare + 1])]
    else:
        names[_PRIORITY - 1 :] = [":".join(names[_PRIORITY - 1 :])]
    # Users type the category. A line that can be read as a job's own is one: a process's line is not charged.
    ends = list(_AFTER_CATEGORY.finditer(line, usage.end()))
    end = min(ends, key=lambda each: (each[1] != "NONE", each[2] is None), default=None)
    if end is None:
        return [*names, *line[usage.start() + 1 :].split(":")]
    return [*names, *usage[0][1:-1].split(":"), line[usage.end() : end.start()], *line[end.end() :].split(":")]


def from_json(line: str) -> Entry:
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
    return Entry._make(["" if (value := values.get(name)) is None else str(value) for name in Entry._fields])
