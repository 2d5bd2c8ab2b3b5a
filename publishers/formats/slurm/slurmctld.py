"""The controller's log, which gives starts, and notes for the ends that jobcomp gives, such as suspensions.

[2026-12-25T12:16:01.254] sched: Allocate JobId=6 NodeList=node01 #CPUs=1 Partition=batch
"""

import re
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any

from guacs.protocol.events import Event
from guacs.protocol.record import Record
from publishers.formats.base import Events, Format, Lines, LogFile
from publishers.formats.renamed import under_any_name
from publishers.formats.slurm import slurmctld_order as order
from publishers.formats.slurm.terms import hosts
from publishers.formats.spellings import count_in, started

_STAMP = re.compile(r"\[?(\d{4}-\d\d-\d\dT[\d:.]+(?:Z|[+-]\d\d:?\d\d)?)")
_CONTROLLER_SAYS = r"slurmctld version|_slurm_rpc_(submit|allocate|suspend)|(Allocate|Started) JobI"
# A message counts only from the start of its line: errors quote what users typed, such as a partition's name.
_BEFORE_MESSAGE = (
    r"\]?(?: \S+ slurmctld(?:\[\d+\])?:| +\[?\d+(?:: *[\w-]+ +0x\w+ *)?\]?)? +"
    r"(?:(?:sched|sched/\w+|backfill|slurmctld|_start_job|HETJOB|BACKFILL): +)*"
)
_JOB = r"JobI[dD]=(?P<job>\d+(?:[_+]\d+)?)(?: ?\(\d+\))?"
_ALLOCATED = re.compile(
    rf"{_BEFORE_MESSAGE}(?:Allocate|_slurm_rpc_allocate_resources:?) {_JOB} NodeList=(?P<nodes>\S+)"
    r"(?: #CPUs=(?P<cpus>\d+))?(?: Partition=(?P<partition>\S+))?"
)
_BACKFILLED = re.compile(rf"{_BEFORE_MESSAGE}Started {_JOB}(?: in (?P<partition>\S+))? on (?P<nodes>\S+)")
_PAUSED = re.compile(
    rf"{_BEFORE_MESSAGE}_slurm_rpc_suspend\((?P<action>suspend|resume)\) for (?:JobId=)?(?P<job>[\d_+]+)\S* usec"
)
_RESIZED = re.compile(
    rf"(?:(?:setting nodes|set nodes|set node count) to \S+ for|Removing failed node \S+ from) {_JOB}"
)
_ENDED = re.compile(rf"{_BEFORE_MESSAGE}(?:_job_complete:|Time limit exhausted for|\S+ REQUEST_KILL_JOB) {_JOB}")
_VERSION = re.compile(rf"{_BEFORE_MESSAGE}slurmctld version (\d\d\.\d\d)\S* started on cluster ([^\s(]+)")
_FIRST_WITH_SILENT_BACKFILL = "26.05"

_Message = dict[str, Any]  # what a line of slurmctld.log says, as JSON


class Slurmctld(Format):
    scheduler = "slurm"

    @Lines(files=("*slurmctld*",), looks_like=r"\A(?!JobId=)(?s:.*?)^\[?\d{4}-\d\d-\d\dT[\d:.+Z-]+\]? ")
    def controller(self, line: str, file: LogFile) -> Events:
        if not (stamp := _STAMP.match(line)):
            return None
        time = file.logged_time(stamp[1])
        message = self._message(line, stamp, time, file)
        if not order.is_near_refusal(self.state, line):
            return self._act_on(message) if message else None
        exact_time = time.timestamp() + datetime.fromisoformat(stamp[1]).microsecond / 1e6
        events = self._believed(order.watch(self.state, line, exact_time, message))
        return events or ([] if message else None)

    def _message(self, line: str, stamp: re.Match[str], time: datetime, file: LogFile) -> _Message | None:
        at = stamp.end()
        if "_slurm_rpc_suspend" in line and (pause := _PAUSED.match(line, at)):
            return {"job": pause["job"], "pause": [time.timestamp(), pause["action"] == "suspend"]}
        if "slurmctld version" in line and (version := _VERSION.match(line, at)):
            if not order.is_near_refusal(self.state, line):
                file.state["cluster"] = version[2]
            return {"version": version[1]}
        if "JobI" not in line:
            return None
        message: _Message = {}
        start = _ALLOCATED.match(line, at) or _BACKFILLED.match(line, at)
        first, second = file.readings(stamp[1])
        if first is not second and (named := start or _ENDED.match(line, at)):
            message = {"job": named["job"], "repeated_hour": time.timestamp()}
        if start and (nodes := hosts(start["nodes"])):
            cpus = count_in(start.groupdict().get("cpus"))
            values = [time.timestamp(), start["partition"], nodes, cpus, file.state.get("cluster")]
            message |= {"job": start["job"], "start": values}
        elif "node" in line and (resized := _RESIZED.search(line)):
            message = {"job": resized["job"], "resized": True}
        return message or None

    def _believed(self, verdicts: Iterable[tuple[_Message, bool]]) -> list[Event]:
        events = []
        for message, is_believed in verdicts:
            if is_believed:
                events += self._act_on(message)
            elif "job" in message:
                self.warn(
                    f"slurmctld.log has a line on job {message['job']} that is out of order beside a refused request; "
                    "it was left out, since a user may have typed it"
                )
        return events

    def _act_on(self, message: _Message) -> list[Event]:
        if "version" in message:
            if message["version"] >= _FIRST_WITH_SILENT_BACKFILL:
                self.warn(
                    f"Slurm {message['version']} logs the jobs that backfill starts only with DebugFlags=Hetjob and "
                    "SlurmctldDebug=verbose; without those, follow sacct too, or they show only once they end"
                )
            return []
        job = message["job"]
        if "pause" in message:
            self._add("pauses", job, message["pause"])
        if "repeated_hour" in message:
            self._add("repeated_hour", job, message["repeated_hour"], most=20_000)
        if "resized" in message and (began := self.recall("starts", job)):
            self._add("resized_starts", job, began)  # which an import would forget before it needs it
        if "start" not in message:
            return []
        time, partition, nodes, cpus, cluster = message["start"]
        self.remember("starts", job, int(time))
        return started(
            Record(
                job_id=job,
                queue=partition,
                exec_host=nodes,
                start_time=datetime.fromtimestamp(time, UTC),
                processors=cpus,
                num_nodes=nodes.count(" ") + 1,
                cluster=cluster,
            )
        )

    renamed_controller = under_any_name(
        controller,
        rf"{_STAMP.pattern}(?s:.*?)({_CONTROLLER_SAYS})",
    )

    def _settled_starts(self) -> list[Event]:
        return self._believed(order.settle(self.state))

    def _add(self, table: str, job: str, mark: Any, most: int = 2000) -> None:
        if mark not in (marks := self.recall(table, job) or []):
            self.remember(table, job, [*marks, mark], most)

    def _seconds_suspended(self, job: str, raw_id: str, start: datetime, end: datetime) -> float:
        """The log names a job as the administrator did: by either of its ids, or by its whole array."""
        names = {job, raw_id, job.partition("_")[0]}
        marks = sorted(mark for name in names for mark in self.recall("pauses", name) or ())
        return _seconds_paused(marks, start.timestamp(), end.timestamp())


def _seconds_paused(marks: list[tuple[float, bool]], start: float, end: float) -> float:
    total, since = 0.0, None
    for time, suspends in marks:
        if not start <= time <= end:
            continue
        if not suspends and since is not None:
            total, since = total + time - since, None
        elif suspends and since is None:
            since = time
    return total if since is None else total + end - since
