"""Slurm's own logs: ends from the jobcomp/filetxt log, starts and suspensions from slurmctld.log.

    [2026-12-25T12:16:01.254] sched: Allocate JobId=6 NodeList=node01 #CPUs=1 Partition=batch

    JobId=4 UserId=alice(1001) GroupId=alice(1001) Name=fails JobState=FAILED Partition=batch TimeLimit=525600
    StartTime=2026-12-25T12:15:58 EndTime=2026-12-25T12:15:59 NodeList=node01 NodeCnt=1 ProcCnt=1 WorkDir=/home/alice
    ReservationName= Tres=cpu=1,mem=100M,node=1,billing=1 Account=kinetics QOS=normal WcKey= Cluster=example
    SubmitTime=2026-12-25T12:15:58 EligibleTime=2026-12-25T12:15:58 DerivedExitCode=0:0 ExitCode=3:0

A jobcomp entry is one line. Nothing in it is escaped, so only the fixed order of its keys tells where a name ends.
"""

import re
from datetime import datetime

from guacs.protocol.errors import InvalidValue
from guacs.protocol.record import Record
from publishers.formats.base import Events, Format, Lines, LogFile, Unfinished
from publishers.formats.renamed import under_any_name
from publishers.formats.slurm.terms import ending, hosts, time_limit, trackable, unknown_state
from publishers.formats.spellings import FAILED, count_in, ended, started

_ENTRY_BEGINS = r"JobId=\d+ UserId="
_BEFORE_NAME = re.compile(r"JobId=(\d+) UserId=([^(]*)\((\d+)\) (?:GroupId=([^(]*)\(\d+\) )?Name=", re.ASCII)
_AFTER_NAME = re.compile(
    r" JobState=([^ ]+) Partition=([^ ]*) TimeLimit=([^ ]+) StartTime=([^ ]+) EndTime=([^ ]+) NodeList=([^ ]*) "
    r"NodeCnt=([0-9]+)(?: ProcCnt=([0-9]+))?"
)
# What Slurm has added after WorkDir since 17.11
_LATER_KEYS = re.compile(
    r" (Tres|Gres)=([^ ]*) Account=([^ ]*) QOS=.* SubmitTime=([^ ]+) EligibleTime=[^ ]+"
    r"(?: ArrayJobId=(\d+) ArrayTaskId=(\d+))?(?: (?:Het|Pack)JobId=(\d+) (?:Het|Pack)JobOffset=(\d+))?"
    r".* ExitCode=(\d+:\d+)",
    re.ASCII,
)
_NO_TASK = "4294967294"
_NO_TIME = ("Unknown", "unknown", "None")

_STAMP = re.compile(r"\[?(\d{4}-\d\d-\d\dT[\d:.]+(?:Z|[+-]\d\d:?\d\d)?)")
_CONTROLLER_SAYS = r"slurmctld version|_slurm_rpc_(submit|allocate|suspend)|(Allocate|Started) JobI"
_JOB = r"JobI[dD]=(?P<job>\d+(?:[_+]\d+)?)(?: ?\(\d+\))?"
_ALLOCATED = re.compile(
    rf"(?:Allocate|_slurm_rpc_allocate_resources:?) {_JOB} NodeList=(?P<nodes>\S+)"
    r"(?: #CPUs=(?P<cpus>\d+))?(?: Partition=(?P<partition>\S+))?"
)
_BACKFILLED = re.compile(rf"Started {_JOB}(?: in (?P<partition>\S+))? on (?P<nodes>\S+)")
_PAUSED = re.compile(r"_slurm_rpc_suspend\((?P<action>suspend|resume)\) for (?:JobId=)?(?P<job>[\d_+]+)\S* usec")


class Slurm(Format):
    scheduler = "slurm"

    @Lines(files=("*slurmctld*",), looks_like=r"\A(?!JobId=)(?s:.*?)^\[?\d{4}-\d\d-\d\dT[\d:.+Z-]+\]? ")
    def controller(self, line: str, file: LogFile) -> Events:
        if not (stamp := _STAMP.match(line)):
            return None
        time = file.logged_time(stamp[1])
        if pause := _PAUSED.search(line):
            marks = self.recall("pauses", pause["job"]) or []
            self.remember("pauses", pause["job"], [*marks, [time.timestamp(), pause["action"] == "suspend"]], most=2000)
            return []
        start = "JobI" in line and (_ALLOCATED.search(line) or _BACKFILLED.search(line))
        if not start or not (nodes := hosts(start["nodes"])):
            return None
        cpus = start.groupdict().get("cpus")
        return started(
            Record(
                job_id=start["job"],
                queue=start["partition"],
                exec_host=nodes,
                start_time=time,
                processors=count_in(cpus),
                num_nodes=nodes.count(" ") + 1,
            )
        )

    renamed_controller = under_any_name(
        controller,
        rf"{_STAMP.pattern}(?s:.*?)({_CONTROLLER_SAYS})",
    )

    @Lines(files=("*comp*",), looks_like=f"^{_ENTRY_BEGINS}", begins=_ENTRY_BEGINS)
    def completions(self, line: str, file: LogFile) -> Events:
        head = _BEFORE_NAME.match(line)
        if not head:
            raise InvalidValue("the line is not a jobcomp entry, which begins with JobId, UserId, GroupId and Name")
        entry = _after_name(line)
        raw_id, user, uid, group = head.groups()
        job, name = raw_id, line[head.end() : entry.start()]
        state, partition, limit, start, end, node_list, nodes, cpus = entry.groups()

        node_count = count_in(nodes)
        account = submit = memory = gpus = None
        exit_code = ""
        later_at = line.rfind(" ReservationName=", entry.end())
        if later_at > 0:
            if not (later := _LATER_KEYS.search(line, later_at)):
                raise InvalidValue("the entry is cut short: it has no ExitCode")
            kind, resources, account, submit, array, task, leader, offset, exit_code = later.groups()
            memory, gpus = trackable(resources)
            if gpus and kind == "Gres":
                gpus *= node_count or 0
            if task and task != _NO_TASK:
                job = f"{array}_{task}"
            elif offset and leader != "0":
                job = f"{leader}+{offset}"
            file.state["has_later_keys"] = True
        elif "has_later_keys" in file.state or not line.startswith(" WorkDir=", entry.end()):
            raise Unfinished  # WorkDir may hold a newline

        # Slurm logs a requeued run after it has put the job back in the queue.
        outcome, code = ending("REQUEUED" if state == "PENDING" else state, exit_code)
        if outcome is None:
            self.warn(unknown_state(state))
            outcome = FAILED
        exec_host = hosts(node_list)
        start_time, end_time, wall_time = None, file.logged_time(end), None
        if exec_host and start not in _NO_TIME:
            start_time, end_time = _span(start, end, end_time, file)
            wall_time = (end_time - start_time).total_seconds()
            if self.state and (pauses := self._pauses(job, raw_id)):
                wall_time -= _seconds_paused(pauses, start_time.timestamp(), end_time.timestamp())
        return ended(
            Record(
                job_id=job,
                job_name=name or None,
                user_name=user or uid,
                project_name=account if account and account not in ("unknown", "(null)") else group or None,
                queue=partition or None,
                exec_host=exec_host,
                start_time=start_time,
                end_time=end_time,
                wall_time=wall_time,
                processors=count_in(cpus) or None if start_time else None,
                num_nodes=node_count or None if start_time else None,
                status=outcome[0],
                submit_time=file.local_time(submit) if submit and submit not in _NO_TIME else None,
                requested_time=time_limit((count_in(limit) or 0) * 60.0),
                requested_memory=memory,
                gpus=gpus if start_time else None,
                exit_code=code,
                end_reason=outcome[1],
            )
        )

    renamed_completions = under_any_name(completions, _ENTRY_BEGINS)

    def _pauses(self, job: str, raw_id: str) -> list[tuple[float, bool]]:
        """The log names a job as the administrator did: by either of its ids, or by its whole array."""
        names = {job, raw_id, job.partition("_")[0]}
        return sorted(mark for name in names for mark in self.recall("pauses", name) or ())


def _after_name(line: str) -> re.Match[str]:
    """Sought from the right, since a name may look like these keys."""
    at = len(line)
    while (at := line.rfind(" JobState=", 0, at)) > 0:
        if entry := _AFTER_NAME.match(line, at):
            return entry
    raise Unfinished  # a name may hold a newline


def _span(start: str, end: str, logged_end: datetime, file: LogFile) -> tuple[datetime, datetime]:
    """jobcomp has no elapsed time to settle the repeated autumn hour, but its lines are in the order of their ends."""
    span = file.local_span(start, logged_end)
    return span if span[0] <= span[1] else file.local_span(start, end)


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
