"""Hadoop YARN: the application summaries in the ResourceManager's log, or in a file of their own.

    2026-03-10 13:00:00,120 INFO org.apache.hadoop.yarn.server.resourcemanager.RMAppManager$ApplicationSummary:
    appId=application_1773100000000_0041,name=count,user=alice,queue=default,state=FINISHED,appMasterHost=node1,
    startTime=1773143990000,launchTime=1773144000000,finishTime=1773147600000,finalStatus=SUCCEEDED,vcoreSeconds=14400

An application's containers come and go, so Processors, Gpus and RequestedMemory are its averages.
"""

import re

from guacs.protocol.errors import InvalidValue
from guacs.protocol.record import Record
from publishers.formats import spellings
from publishers.formats.base import Events, Format, Lines, LogFile
from publishers.formats.renamed import under_any_name
from publishers.formats.spellings import MIB, Outcome, ended, epoch_time, split_pairs, started, whole

_SUMMARY = "appId=application_"
_UNESCAPED_PAIR = re.compile(r"(\w+)=(.*?)(?=,\w+=|$)")
_GPU_SECONDS = re.compile(r"\b(\d{1,18}) yarn\.io/gpu-seconds")
_RUNNING = re.compile(
    r"(\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d).*RMAppImpl\b.* (application_\d+_\d+) State change from ACCEPTED to RUNNING"
)
_ABSENT = ("", "N/A", "null")


class Yarn(Format):
    scheduler = "yarn"

    @Lines(
        files=("*resourcemanager*.log", "*appsummary*"),
        looks_like=rf"{_SUMMARY}|\bresourcemanager\.[\w.$]+|Starting ResourceManager",
    )
    def log(self, line: str, file: LogFile) -> Events:
        if "application_" not in line:
            return None
        prefix, found, _ = line.partition(_SUMMARY)
        if found and (not prefix or "ApplicationSummary" in prefix):
            return ended(_record(_pairs(line[len(prefix) :])))
        if running := _RUNNING.match(line):
            return started(Record(job_id=running[2], start_time=file.logged_time(running[1])))
        return None

    renamed_log = under_any_name(
        log, rf"{_SUMMARY}|\d{{4}}-\d\d-\d\d (?s:.*?)( {_SUMMARY}|\.resourcemanager\.[\w.$]+: )"
    )


def _pairs(summary: str) -> dict[str, str]:
    """While the line is split, NUL and SOH stand for the commas and backslashes that it escapes."""
    try:
        return split_pairs(summary.replace("\\\\", "\1").replace("\\,", "\0").split(","))
    except ValueError:  # a name has a bare comma, or the line is cut short
        return dict(_UNESCAPED_PAIR.findall(summary))


def _record(values: dict[str, str]) -> Record:
    if "finishTime" not in values:
        raise InvalidValue("the summary is cut short: it has no finishTime")
    accepted, finish = whole(values.get("startTime", "0"), "startTime"), whole(values["finishTime"], "finishTime")
    # startTime is when the application joined the queue. Releases before 2.10 give no better start.
    launch = whole(values["launchTime"], "launchTime") if "launchTime" in values else accepted
    host = _text(values, "appMasterHost")
    core_seconds = whole(values.get("vcoreSeconds", "0"), "vcoreSeconds")
    if launch <= 0 and core_seconds > 0:
        launch = accepted  # its master ran outside YARN
    ran = 0 < launch <= finish and not (host is None and values.get("vcoreSeconds") == "0")
    wall = (finish - launch) / 1000 if ran else None
    memory_seconds = whole(values.get("memorySeconds", "0"), "memorySeconds")
    gpu_seconds = _GPU_SECONDS.search(values.get("resourceSeconds", ""))
    status, reason = _outcome(values.get("state"), values.get("finalStatus"))
    return Record(
        job_id=values.get("appId"),
        job_name=_text(values, "name"),
        user_name=_text(values, "user"),
        queue=_text(values, "queue"),
        exec_host=host and host.partition("/")[0],
        start_time=epoch_time(launch) if ran else None,
        end_time=epoch_time(finish),
        wall_time=wall,
        processors=_average(core_seconds, wall),
        status=status,
        submit_time=epoch_time(values.get("submitTime") or accepted, "submitTime"),
        requested_memory=_average(memory_seconds * MIB, wall),
        gpus=_average(int(gpu_seconds[1]), wall) if gpu_seconds else None,
        end_reason=reason,
    )


def _text(values: dict[str, str], key: str) -> str | None:
    text = values.get(key, "")
    text = text.replace("\\=", "=").replace("\0", ",").replace("\1", "\\")
    return None if text in _ABSENT else text


def _average(unit_seconds: int, wall: float | None) -> int | None:
    return max(1, round(unit_seconds / wall)) if wall and unit_seconds > 0 else None


def _outcome(state: str | None, final_status: str | None) -> Outcome:
    """`state` is YARN's view and `finalStatus` the application's own, which some never give."""
    if "KILLED" in (state, final_status):
        return spellings.CANCELLED
    return spellings.FAILED if "FAILED" in (state, final_status) else ("completed", None)
