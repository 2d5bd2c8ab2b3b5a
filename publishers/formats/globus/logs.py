"""Globus GRAM5. A job's facts lie in four logs, and any of them may be missing or late:

gatekeeper    JMA 2026/12/25 12:16:55 GATEKEEPER_JM_ID 2026-12-25.12:16:54.01.01 has GRAM_SCRIPT_JOB_ID 149 manager type fork
scheduler     001;1798211817;38317f98-0076-11f2-9259-054161534a35:155;8;0
job manager   ts=2026-12-25T15:17:16.071059Z id=234 event=gram.job.end gramid=/1744/9056/ job_status=4 status=-8
audit         "https://gram.example.org:38445/1744/9056/","149","/C=BR/O=Example Grid/CN=Alice Souza","alice",...
"""  # noqa: E501

import re
from collections.abc import Iterator
from datetime import datetime
from typing import Any, cast

from guacs.protocol.errors import InvalidValue
from guacs.protocol.events import Event, Topic
from publishers.formats.base import Documents, Events, Format, Lines, LogFile, Rows
from publishers.formats.globus.audit import Audit, audit_of_file, audit_of_row
from publishers.formats.globus.job import Job, Request, Run, Submission
from publishers.formats.globus.text import unescaped_subject
from publishers.formats.renamed import under_any_name
from publishers.formats.spellings import count_in, whole

_GATEKEEPER = re.compile(
    r"JMA (?P<time>\S+ \S+) GATEKEEPER_JM_ID (?P<manager_id>\S+) (?:for (?P<subject>.*) on (?P<host>\S*)"
    r"|mapped to (?P<user>\S+) .*|has GRAM_SCRIPT_JOB_ID (?P<scheduler_id>\S+) manager type (?P<manager>\S+))\s*"
)
_SCHEDULER_EVENT = re.compile(r"001;(\d{1,11});(.+);(\d{1,9});(-?\d{1,10})\s*")
_PAIR = re.compile(r'(\w+)=(?:"([^"]*)"|(\S*))')
_FORK_PROCESS = re.compile(r"([0-9a-f-]{36}):\d+")
_ACTIVE, _ENDED_STATES = 2, (4, 8)

# How long a followed job waits for its other logs, in seconds
_WAIT_TO_START, _WAIT_AFTER_AUDIT, _WAIT_FOR_AUDIT, _WAIT_FOR_EXIT = 2, 5, 20, 60
_MAX_JOBS = 20_000
_REPEAT_SECONDS = 60  # a line up to this long after a job's end is about that job; a later one reuses its id


def _under(names: tuple[str, ...], *folders: str) -> tuple[str, ...]:
    """So that /var, /var/log, /var/lib/globus or a copy of their files can be given."""
    return tuple(f"{folder}{name}" for folder in ("", *folders) for name in names)


_LOG_FOLDERS = ("globus/", "log/", "log/globus/")
_LIB_FOLDERS = ("globus/", "lib/globus/")


class Globus(Format):
    """The logs are read in the reverse of the order in which they are written, so an audit record finds the rest."""

    scheduler = "globus"
    rough_times = True

    @Documents(files=_under(("*.gramaudit", "gram-audit/*.gramaudit"), *_LIB_FOLDERS), looks_like=r'\A"https?://')
    def audit_file(self, text: str, file: LogFile) -> Events:
        return self._audited(audit_of_file(text, file.name))

    renamed_audit_file = under_any_name(audit_file, r'"https?://[^"]*/\d+/\d+/",')

    @Rows(files=_under(("*audit-database", "*audit*.db", "*audit*.sqlite*"), *_LIB_FOLDERS), table="gram_audit_table")
    def audit_table(self, row: dict[str, Any], file: LogFile) -> Events:
        return self._audited(audit_of_row(row))

    renamed_audit_table = under_any_name(audit_table, r"SQLite format 3\x00(?s:.*?)gram_audit_table")

    @Lines(files=_under(("gram*.log",), *_LOG_FOLDERS), looks_like=r"^ts=\S+ id=\d+ event=")
    def job_manager(self, line: str, file: LogFile) -> Events:
        if " event=gram.job." not in line:
            return None
        pairs = {key: text or word for key, text, word in reversed(_PAIR.findall(line))}
        is_end = pairs.get("event") == "gram.job.end"
        if "gramid" not in pairs or not (is_end or "lrm_id" in pairs) or self.recall("closed", pairs["gramid"]):
            return None
        time = int(file.local_time(pairs.get("ts", "")).timestamp())
        if is_end:
            state, error = (whole(pairs.get(key, "0"), key) for key in ("job_status", "status"))
            facts = Request(ended=time, state=state, error=error)
            if (exit_code := count_in(pairs.get("exit_code"))) is not None:
                facts["exit_code"] = exit_code
        else:
            facts = Request(submitted=time, scheduler_id=pairs["lrm_id"])
        self._note(pairs["gramid"], facts)
        return ()

    renamed_job_manager = under_any_name(job_manager, r"ts=\S+ id=\d+ event=gram\.")

    @Lines(
        files=(*_under(("globus-*.log",), *_LOG_FOLDERS), *_under(("globus-seg-*/*",), *_LIB_FOLDERS), "[0-9]" * 8),
        looks_like=r"^001;\d+;.+;\d+;-?\d+",
    )
    def scheduler_events(self, line: str, file: LogFile) -> Events:
        if not (event := _SCHEDULER_EVENT.fullmatch(line)):
            raise InvalidValue("is not a scheduler event such as 001;1798211817;155;8;0")
        time, process, state, exit_code = int(event[1]), event[2], int(event[3]), int(event[4])
        if (state != _ACTIVE and state not in _ENDED_STATES) or (run := self._run(process, time)) is None:
            return None
        if state == _ACTIVE:
            run.setdefault("began", {}).setdefault(process, time)
        else:
            run.setdefault("exits", {}).setdefault(process, (time, state, exit_code))
        return ()

    renamed_scheduler_events = under_any_name(scheduler_events, r"001;\d+;.+;\d+;-?\d+$")

    @Lines(
        files=_under(("*gatekeeper*",), *_LOG_FOLDERS), looks_like=r"^JMA \d{4}/|^ ?PID: \d+ -- |^TIME: \w{3} \w{3} "
    )
    def gatekeeper(self, line: str, file: LogFile) -> Events:
        if not line.startswith("JMA "):
            return None
        if not (said := _GATEKEEPER.fullmatch(line)):
            if "GRAM_SCRIPT_JOB_ID" in line:
                raise InvalidValue("the line does not end as in: has GRAM_SCRIPT_JOB_ID 149 manager type fork")
            return None
        owner = self.recall("owners", said["manager_id"], forget=True) or {}
        if said["subject"]:
            owner |= {"subject": unescaped_subject(said["subject"]), "host": said["host"].removeprefix("::ffff:")}
        elif said["user"]:
            owner["user"] = said["user"]
        self.remember("owners", said["manager_id"], owner, most=500)
        if said["scheduler_id"]:
            time = int(file.logged_time(said["time"].replace("/", "-")).timestamp())
            if (run := self._run(said["scheduler_id"], time)) is not None:
                run["submission"] = Submission(
                    scheduler_id=said["scheduler_id"],
                    manager=said["manager"],
                    time=time,
                    user_name=owner.get("user"),
                    grid_id=owner.get("subject"),
                    from_host=owner.get("host") or None,
                )
        return ()

    renamed_gatekeeper = under_any_name(gatekeeper, r"(?=JMA | ?PID: |TIME: )(?s:.*?)GATEKEEPER")

    def flush(self, now: datetime | None) -> Iterator[Event]:
        waiting: dict[str, float | None] = self._table("waiting")
        for key, heard in list(waiting.items()):
            if now:
                heard = waiting[key] = heard or now.timestamp()
            job = self._job(key)
            waited = now.timestamp() - heard if now and heard else float("inf")
            yield from self._events(job, key, waited)
        for name in ("requests", "runs"):
            table = self._table(name)
            for oldest in list(table)[:-_MAX_JOBS] if len(table) > _MAX_JOBS else ():
                del table[oldest]

    def _events(self, job: Job, key: str, waited: float) -> Iterator[Event]:
        audit = job.request.get("audit")
        may_start = waited >= _WAIT_TO_START or ("began" in job.run and "submission" in job.run)
        is_over = bool(audit or (job.scheduler_id and job.end))
        if is_over and not job.is_fully_told and waited < _patience(job):
            may_start, is_over = may_start and "began" in job.run, False
        elif is_over or may_start:
            del self.state["waiting"][key]
        if (may_start or is_over) and job.start and not job.run.get("reported_start"):
            job.run["reported_start"] = True
            if job.start <= (job.end or job.start):
                yield Event(Topic.STARTED, job.started())
        if is_over and (end := job.end or (audit and (audit["queued"] or audit["created"]))):
            self._warn_about(job)
            yield Event.ended(job.finished(end, timed=job.end is not None))
            self._close(job, end)
        elif "ended" in job.request and not job.scheduler_id and waited == float("inf"):
            self.warn("the job manager's log names jobs that have no audit record; give the audit folder and database")

    def _warn_about(self, job: Job) -> None:
        if job.end is None:
            self.warn("some jobs are known only from the audit table, which has no end time: they end when queued")
        if job.scheduler_id and not job.has_scheduler_events and "exit_code" not in job.request:
            self.warn(
                "some jobs have no scheduler event (SEG) line, as when GRAM polls, so their exit code is unknown "
                "and one that exited with an error counts as completed; enable the SEG and give its log"
            )
        if job.was_stopped and "ended" not in job.request:
            self.warn(
                "some killed jobs have no line in the job manager's log, which alone tells a cancellation, "
                "so those not already stored as cancelled count as failed; give that log too"
            )

    def _close(self, job: Job, end: int) -> None:
        """With its audit record a job is over. The table repeats that record within the hour, so note its name."""
        job.run["reported_end"] = job.request["reported_end"] = end
        if job.gramid and "audit" in job.request:
            del self.state["requests"][job.gramid]
            self.remember("closed", job.gramid, end, 2 * _MAX_JOBS)
            if job.scheduler_id:
                key = _run_key(job.scheduler_id)
                if job.run is self._table("runs").get(key):
                    del self.state["runs"][key]
                self.remember("closed", key, end, 2 * _MAX_JOBS)

    def _audited(self, audit: Audit) -> Events:
        gramid = audit["gramid"]
        if self.recall("closed", gramid) or "audit" in (self.recall("requests", gramid) or {}):
            return None
        scheduler_id = audit["scheduler_id"]
        self._note(gramid, Request(audit=audit, scheduler_id=scheduler_id) if scheduler_id else Request(audit=audit))
        return ()

    def _note(self, gramid: str, facts: Request) -> None:
        self._table("requests").setdefault(gramid, {}).update(facts)
        waiting = self._table("waiting")
        waiting[gramid] = None
        if "scheduler_id" in facts:
            key = _run_key(facts["scheduler_id"])
            runs = self._table("runs")
            if runs.setdefault(key, {}).setdefault("gramid", gramid) != gramid:  # a process id, used again
                runs[key] = Run(gramid=gramid)
            self.recall("closed", key, forget=True)
            waiting.pop(key, None)

    def _run(self, scheduler_id: str, time: int) -> Run | None:
        """None for a line that comes again after its job was closed."""
        key = _run_key(scheduler_id)
        closed = self.recall("closed", key)
        if closed and (time <= closed + _REPEAT_SECONDS or _FORK_PROCESS.match(scheduler_id)):
            return None
        run: Run = self._table("runs").setdefault(key, {})
        self._table("waiting")[run["gramid"] if run.get("gramid") in self._table("requests") else key] = None
        return run

    def _job(self, key: str) -> Job:
        request = cast(Request | None, self.recall("requests", key))
        if request is None:
            return Job(None, {}, self.recall("runs", key) or Run())
        run: Run = self.recall("runs", _run_key(request.get("scheduler_id", ""))) or Run()
        return Job(key, request, run if run.get("gramid") == key else {})

    def _table(self, name: str) -> dict[str, Any]:
        return cast(dict[str, Any], self.state.setdefault(name, {}))


def _run_key(scheduler_id: str) -> str:
    """The same for each process of a fork job, and for the list of them all."""
    process = _FORK_PROCESS.match(scheduler_id)
    return process[1] if process else scheduler_id


def _patience(job: Job) -> int:
    if "audit" not in job.request:
        return _WAIT_FOR_AUDIT
    return _WAIT_FOR_EXIT if job.has_scheduler_events and not job.has_exited else _WAIT_AFTER_AUDIT
