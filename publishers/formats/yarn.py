"""Hadoop YARN: the application summaries in the ResourceManager's log, or in a file of their own.

    2026-03-10 13:00:00,120 INFO org.apache.hadoop.yarn.server.resourcemanager.RMAppManager$ApplicationSummary:
    appId=application_1773100000000_0041,name=count,user=alice,queue=default,state=FINISHED,appMasterHost=node1,
    startTime=1773143990000,launchTime=1773144000000,finishTime=1773147600000,finalStatus=SUCCEEDED,vcoreSeconds=14400

An application's containers come and go, so Processors, Gpus and RequestedMemory are its averages, rounded.
Billing is the average of its vcores, not rounded.
"""

import re
from decimal import Decimal

from guacs.protocol.errors import InvalidValue
from guacs.protocol.record import Record
from publishers.formats import spellings
from publishers.formats.base import Events, Format, Lines, LogFile
from publishers.formats.renamed import under_any_name
from publishers.formats.spellings import MIB, Outcome, clipped, ended, epoch_time, split_pairs, started, whole

_SUMMARY = "appId=application_"
_OWNER = re.compile(r",user=[^,]*,queue=")
_PAIR_BEGINS = re.compile(r",(?=\w+=)")
_GPU_SECONDS = re.compile(r"\b(\d{1,18}) yarn\.io/gpu-seconds")
# Other loggers repeat what users typed, so a message counts only where it follows its own logger's name.
_LOGGER = re.compile(
    r"(?>.{0,200}?\b(?:INFO|WARN|ERROR|FATAL|DEBUG|TRACE)\b)[ :|\]-]*+(?:\[[^\]]*\][ :|-]*)?"
    r"\[?([\w.$]++)\]?(?: \((?:[^()]|\(\d*\))*+\))?(?::\d+)?[ :|-]*+"
)
_DEFAULT_LOGGER = " INFO org.apache.hadoop.yarn.server.resourcemanager.RMAppManager$ApplicationSummary: "
_STAMP_LENGTH = len("2026-03-10 13:00:00,120")
_STAMP = re.compile(r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d")
_RUNNING = re.compile(r"(application_\d+_\d+) State change from ACCEPTED to RUNNING")
_ABSENT = ("", "N/A", "null")


class Yarn(Format):
    scheduler = "yarn"

    @Lines(
        files=("*resourcemanager*.log", "*appsummary*"),
        looks_like=rf"{_SUMMARY}|\bresourcemanager\.[\w.$]+|Starting ResourceManager",
    )
    def log(self, line: str, file: LogFile) -> Events:
        if line.startswith(_SUMMARY):
            # Among stamped lines, a bare one is the rest of a message, such as a failed application's diagnostics.
            return None if file.state.get("stamped") else ended(_record(_pairs(line)))
        if line[:4].isdecimal():
            file.state["stamped"] = True
        if line.startswith(_DEFAULT_LOGGER + _SUMMARY, _STAMP_LENGTH) and line[0].isdecimal():
            return ended(_record(_pairs(line[_STAMP_LENGTH + len(_DEFAULT_LOGGER) :])))
        if (_SUMMARY not in line and "to RUNNING" not in line) or not (logger := _LOGGER.match(line)):
            return None
        message = line[logger.end() :]
        if logger[1].endswith("ApplicationSummary") and message.startswith(_SUMMARY):
            return ended(_record(_pairs(message)))
        if logger[1].endswith("RMAppImpl") and (running := _RUNNING.match(message)) and (stamp := _STAMP.match(line)):
            return started(Record(job_id=running[1], start_time=file.logged_time(stamp[0])))
        return None

    renamed_log = under_any_name(
        log, rf"{_SUMMARY}|\d{{4}}-\d\d-\d\d (?s:.*?)( {_SUMMARY}|\.resourcemanager\.[\w.$]+: )"
    )


def _pairs(summary: str) -> dict[str, str]:
    """While the line is split, NUL and SOH stand for the commas and backslashes that it escapes."""
    summary = summary.replace("\\\\", "\1").replace("\\,", "\0")
    pairs = summary.split(",")
    try:
        if len(values := split_pairs(pairs)) == len(pairs) and pairs[2].startswith("user="):
            return values
    except (ValueError, IndexError):
        pass
    # The name has a bare comma, or the line is cut short.
    owners = [found.start() for found in _OWNER.finditer(summary)]
    application, _, name = summary[: owners[-1] if owners else 0].partition(",name=")
    rest = _PAIR_BEGINS.split(summary[owners[-1] + 1 :] if owners else summary)
    values = split_pairs(rest[::-1])  # the first of a key counts
    return values | {"appId": application.partition("=")[2], "name": name} if owners else values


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
    gpus = None
    if resources := values.get("resourceSeconds"):
        gpus = (_average(int(found[1]), wall) or 0) if (found := _GPU_SECONDS.search(resources)) else 0
    submitted = values.get("submitTime") or (accepted if "launchTime" in values or not ran else None)
    status, reason = _outcome(values.get("state"), values.get("finalStatus"))
    return Record(
        job_id=values.get("appId"),
        job_name=clipped(_text(values, "name"), "JobName"),
        user_name=_text(values, "user"),
        queue=clipped(_text(values, "queue"), "Queue"),
        exec_host=host and host.partition("/")[0],
        start_time=epoch_time(launch) if ran else None,
        end_time=epoch_time(finish),
        wall_time=wall,
        processors=_average(core_seconds, wall),
        status=status,
        submit_time=epoch_time(submitted, "submitTime"),
        requested_memory=_average(memory_seconds * MIB, wall),
        gpus=gpus,
        end_reason=reason,
        billing=_exact_average(core_seconds / wall) if wall and core_seconds > 0 else None,
    )


def _text(values: dict[str, str], key: str) -> str | None:
    text = values.get(key, "")
    if "\\" in text:
        text = text.replace("\\=", "=").replace("\\n", "\n").replace("\\r", "\r")
    text = text.replace("\0", ",").replace("\1", "\\")
    return None if text in _ABSENT else text


def _average(unit_seconds: int, wall: float | None) -> int | None:
    return max(1, round(unit_seconds / wall)) if wall and unit_seconds > 0 else None


def _exact_average(vcores: float) -> Decimal | None:
    return Decimal(f"{vcores:.6f}") if vcores < 1e12 else None


def _outcome(state: str | None, final_status: str | None) -> Outcome:
    """`state` is YARN's view and `finalStatus` the application's own, which some never give."""
    if "KILLED" in (state, final_status):
        return spellings.CANCELLED
    return spellings.FAILED if "FAILED" in (state, final_status) else ("completed", None)
