"""HTCondor's history files, and its event logs, which tell a job's story in numbered entries.

001 (041.000.000) 2026-03-10 12:00:00 Job executing on host: <10.0.0.7:9618?alias=node1>
...
005 (041.000.000) 2026-03-10 13:00:00 Job terminated.
    (1) Normal termination (return value 0)
        Usr 0 00:58:10, Sys 0 00:00:04  -  Run Remote Usage
...
"""

import calendar
import re
from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import Any

from guacs.protocol.errors import InvalidValue
from guacs.protocol.events import Event
from publishers.formats import spellings
from publishers.formats.base import Documents, Events, Format, Lines, LogFile, Unfinished
from publishers.formats.htcondor.ads import HOLD_OUTCOMES, Ad, finished_job, host_of_slot
from publishers.formats.renamed import under_any_name
from publishers.formats.spellings import KIB, MIB, Outcome, ended, number, started, thawed

_BEGINS = r"\d{3} \(-?\d+\.-?\d+\.-?\d+\) "
_HEAD = re.compile(
    r"(\d{3}) \((-?\d{1,18})\.(-?\d{1,18})\.-?\d+\) (?:(\d{4}-\d\d-\d\d)|(\d\d)/(\d\d)(?:/(\d{1,18}))?)[ T]"
    r"(\d\d:\d\d:\d\d)(?:\.\d+)?(Z|[+-]\d\d:?\d\d)?"
)
_SUBMITTED, _EXECUTING, _EVICTED, _TERMINATED, _IMAGE_SIZE, _SHADOW_FAILED = "000", "001", "004", "005", "006", "007"
_ABORTED, _SUSPENDED, _RESUMED, _HELD, _LOST = "009", "010", "011", "012", "024"
_KINDS = {_SUBMITTED, _EXECUTING, _EVICTED, _TERMINATED, _IMAGE_SIZE, _SHADOW_FAILED}
_KINDS |= {_ABORTED, _SUSPENDED, _RESUMED, _HELD, _LOST}

_ADDRESS = re.compile(r"host: <(?:[^>]*\balias=([\w.-]+)|(\[[^\]]*\]|[^:>?]+))")
_SLOT = re.compile(r"SlotName: (\S+)")
_NODE = re.compile(r"DAG Node: (.+)")
_GRANTED = re.compile(r"^\s+(Cpus|GPUs) = (\d{1,18})$", re.MULTILINE | re.IGNORECASE)
_IMAGE = re.compile(r"updated: (\d{1,18})\b")
_RESIDENT = re.compile(r"\b(\d{1,18})\s+-\s+ResidentSetSize")
_RETURNED = re.compile(r"return value (-?\d{1,18})\b")
_CPU_TIME = r"(\d{1,9}) (\d\d):(\d\d):(\d\d)"
_CPU = re.compile(rf"Usr {_CPU_TIME}, Sys {_CPU_TIME}\s+-\s+Run Remote Usage")
_TRAFFIC = re.compile(r"\b(\d{1,18})\s+-\s+Run Bytes")
_RESOURCE = re.compile(r"^\s+(Cpus|Gpus|Disk|Memory|TimeSlotBusy)\b[^:\n]*:([ \t\d.]*)", re.MULTILINE | re.IGNORECASE)
_HOLD_CODE = re.compile(r"Code (\d{1,18}) Subcode")
_CLOCK_UNITS = (86400, 3600, 60, 1) * 2
_REASON_FOLLOWS_WITHIN = 10  # seconds from an eviction to the removal or hold that caused it

Job = dict[str, Any]  # "job" holds fields that outlast a run, and "run" those of the run under way; both are frozen
_FINISHED_AD = r"(?=(?:.+\n)*JobStatus = [34]\n)(?:[\w.]+ = .*\n)+"


class HTCondor(Format):
    scheduler = "htcondor"

    @Lines(files=("*",), looks_like=rf"^{_BEGINS}\d", begins=_BEGINS, ends=r"\.\.\.\s*$")
    def events(self, entry: str, file: LogFile) -> Events:
        head = _HEAD.match(entry)
        if not head:
            raise InvalidValue("the entry does not begin as an event does, with a line such as 005 (041.000.000) DATE")
        kind, cluster, process = head.group(1, 2, 3)
        if kind not in _KINDS or int(cluster) <= 0 or int(process) < 0:
            return None  # cluster 0 is DAGMan's stand-in for a node that has no job
        self._note_reading("events")
        job_id, time = f"{int(cluster)}.{int(process)}", _time(head, file).timestamp()
        evicted = self.recall("evicted", job_id, forget=True)
        events = self._evictions_before(time - _REASON_FOLLOWS_WITHIN)
        job: Job = self.recall("jobs", job_id, forget=True) or {"job": {"job_id": job_id}}
        if evicted and kind in (_ABORTED, _HELD) and time - evicted["end_time"] <= _REASON_FOLLOWS_WITHIN:
            events += _ended(evicted, spellings.CANCELLED if kind == _ABORTED else _hold_outcome(entry))
        else:
            events += ended(thawed(evicted)) if evicted else []
            events += self._apply(kind, job, entry, time)
        if kind not in (_TERMINATED, _ABORTED):
            self.remember("jobs", job_id, job, most=100_000)
        return events

    @Lines(files=("*history*",), looks_like=r"^\*\*\* .*ClusterId|^\w+ = .*\n\n", ends=r"\*\*\*|\s*$")
    def history(self, entry: str, file: LogFile) -> Events:
        self._note_reading("history")
        record = finished_job(Ad(entry))
        return ended(record) if record else None

    renamed_history = under_any_name(history, rf"{_FINISHED_AD}(\*\*\* |\n)")

    @Documents(files=("history.*",), looks_like=r"^ClusterId = \d")
    def history_of_one_job(self, text: str, file: LogFile) -> Events:
        if not text.endswith("\n"):
            raise Unfinished
        return self.history(text, file)

    renamed_history_of_one_job = under_any_name(history_of_one_job, rf"{_FINISHED_AD}\Z")

    def flush(self, now: datetime | None) -> Iterable[Event]:
        return self._evictions_before(now.timestamp() - _REASON_FOLLOWS_WITHIN if now else float("inf"))

    def _note_reading(self, kind: str) -> None:
        if self.state.setdefault("reads", kind) != kind:
            self.warn("history files and event logs divide a job differently; reading both can count it twice")

    def _evictions_before(self, time: float) -> list[Event]:
        waiting = self.state.get("evicted", {})
        due = [job_id for job_id, run in waiting.items() if run["end_time"] < time]
        return [event for job_id in due for event in ended(thawed(waiting.pop(job_id)))]

    def _apply(self, kind: str, job: Job, entry: str, time: float) -> list[Event]:
        run = job.get("run")
        if kind == _SUBMITTED:
            job.pop("run", None)
            job["job"] |= _present(submit_time=time, from_host=_host(entry), job_name=_found(_NODE, entry))
        elif kind == _EXECUTING:
            return (_ended(_closed(job, "", time), spellings.REQUEUED) if run else []) + _begin(job, entry, time)
        elif kind == _TERMINATED:
            code = _found(_RETURNED, entry)
            outcome = spellings.COMPLETED if code == "0" else spellings.EXITED_BADLY if code else spellings.SIGNALLED
            return _ended(_closed(job, entry, time) | _present(exit_code=code and int(code)), outcome)
        elif kind == _ABORTED:
            return _ended(_closed(job, entry, time), spellings.CANCELLED)
        elif run is None:
            pass
        elif kind == _IMAGE_SIZE:
            for field, pattern in (("memory", _IMAGE), ("resident_memory", _RESIDENT)):
                if size := int(_found(pattern, entry) or 0) * KIB:
                    run[field] = max(size, run.get(field, 0))
        elif kind == _SUSPENDED:
            job.setdefault("suspended_at", time)
        elif kind == _RESUMED:
            job["paused"] = job.get("paused", 0) + time - job.pop("suspended_at", time)
        elif kind == _EVICTED:
            reason = "requeued" if "was requeued" in entry else "preempted"
            evicted = _closed(job, entry, time) | {"status": "aborted", "end_reason": reason}
            self.state.setdefault("evicted", {})[evicted["job_id"]] = evicted
        else:
            outcomes = {_HELD: _hold_outcome(entry), _LOST: spellings.NODE_FAILED, _SHADOW_FAILED: spellings.FAILED}
            return _ended(_closed(job, entry, time), outcomes[kind])
        return []


def _time(head: re.Match[str], file: LogFile) -> datetime:
    date, month, day, year, clock, offset = head.group(4, 5, 6, 7, 8, 9)
    if year:
        date = f"{int(year) % 2000 + 2000}-{month}-{day}"
    elif not date:
        # The entry is from the last such day before the file was written to. A day's grace allows for a wrong zone.
        latest = file.modified + timedelta(days=1)
        likely = latest.year - ((int(month), int(day)) > (latest.month, latest.day))
        while (month, day) == ("02", "29") and not calendar.isleap(likely):
            likely -= 1
        date = f"{likely}-{month}-{day}"
    return file.logged_time(f"{date}T{clock}{offset or ''}")


def _found(pattern: re.Pattern[str], entry: str) -> str | None:
    found = pattern.search(entry)
    return found[found.lastindex or 0] if found else None


def _present(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def _host(entry: str) -> str | None:
    slot = _found(_SLOT, entry)
    return host_of_slot(slot) if slot else _found(_ADDRESS, entry)


def _hold_outcome(entry: str) -> Outcome:
    return HOLD_OUTCOMES.get(int(_found(_HOLD_CODE, entry) or 0), spellings.REQUEUED)


def _ended(run: dict[str, Any], outcome: Outcome) -> list[Event]:
    return ended(thawed(run | {"status": outcome[0], "end_reason": outcome[1]}))


def _begin(job: Job, entry: str, time: float) -> list[Event]:
    granted = {name.lower(): int(count) for name, count in _GRANTED.findall(entry)}
    job["run"] = _present(
        start_time=time, exec_host=_host(entry), num_nodes=1, processors=granted.get("cpus"), gpus=granted.get("gpus")
    )
    return started(thawed(job["job"] | job["run"]))


def _closed(job: Job, entry: str, time: float) -> dict[str, Any]:
    """The run that this entry ends, which is taken out of the job."""
    run: dict[str, Any] = job["job"] | job.pop("run", {}) | {"end_time": time}
    paused = job.pop("paused", 0) + time - job.pop("suspended_at", time)
    if cpu := _CPU.search(entry):
        run["cpu_time"] = float(sum(int(part) * unit for part, unit in zip(cpu.groups(), _CLOCK_UNITS, strict=True)))
    if traffic := _TRAFFIC.findall(entry):
        run["network"] = sum(map(int, traffic))
    # A row is usage, request and allocation, of which the first or the first two may be blank.
    rows = {
        name.lower(): numbers
        for name, cells in _RESOURCE.findall(entry)
        if (numbers := [number(cell, name) for cell in cells.split()])
    }
    for name, field in (("cpus", "processors"), ("gpus", "gpus")):
        if name in rows:
            run[field] = int(rows[name][-1])
    if len(rows.get("memory", ())) > 1:
        *used, asked, _ = rows["memory"]
        run["requested_memory"] = int(asked * MIB)
        # Usage is rounded up to a MiB, and may be later than the last exact size.
        if used and (used[0] - 1) * MIB >= run.get("resident_memory", 0):
            run["resident_memory"] = int(used[0] * MIB)
    if len(rows.get("disk", ())) > 2:
        run["disk"] = int(rows["disk"][0] * KIB)
    if "start_time" in run:
        run["wall_time"] = max(0.0, time - run["start_time"] - paused)
    elif "timeslotbusy" in rows:  # its start is in a log that we have not read
        run["wall_time"] = rows["timeslotbusy"][0]
    return run
