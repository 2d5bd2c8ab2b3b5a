"""HTCondor's event logs, which tell a job's story in numbered entries.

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

import msgspec

from guacs.protocol.errors import InvalidValue
from guacs.protocol.events import Event
from publishers.formats import spellings
from publishers.formats.base import Events, Format, LogFile
from publishers.formats.htcondor.ads import HOLD_OUTCOMES, host_of_slot
from publishers.formats.spellings import KIB, MIB, Outcome, ended, number, started, thawed

BEGINS = r"\d{3} \(-?\d+\.-?\d+\.-?\d+\) "
_HEAD = re.compile(
    r"(\d{3}) \((-?\d{1,18})\.(-?\d{1,18})\.-?\d+\) (?:(\d{4}-\d\d-\d\d)|(\d\d)/(\d\d)(?:/(\d{1,18}))?)[ T]"
    r"(\d\d:\d\d:\d\d)(?:\.\d+)?(Z|[+-]\d\d:?\d\d)?"
)
_SUBMITTED, _EXECUTING, _EVICTED, _TERMINATED, _IMAGE_SIZE, _SHADOW_FAILED = "000", "001", "004", "005", "006", "007"
_ABORTED, _SUSPENDED, _RESUMED, _HELD, _LOST = "009", "010", "011", "012", "024"
_NODE_EXECUTING, _NODE_TERMINATED = "014", "015"
_KINDS = {_SUBMITTED, _EXECUTING, _EVICTED, _TERMINATED, _IMAGE_SIZE, _SHADOW_FAILED}
_KINDS |= {_ABORTED, _SUSPENDED, _RESUMED, _HELD, _LOST, _NODE_EXECUTING, _NODE_TERMINATED}

# Notes, reasons and the path of a core file are typed by users. So a pattern matches only a whole line, and only in the
# kinds of entry that have it; where typed text may come before it, the last match counts.
_ADDRESS = re.compile(r"host: <(?:[^>]*\balias=([\w.-]+)|(\[[^\]]*\]|[^:>?]+))")
_SLOT = re.compile(r"^\s+SlotName: (\S+)", re.MULTILINE)
_NODE_NUMBER = re.compile(r" Node (\d{1,9}) ")
_GPU_MODEL = re.compile(r'^\s+GPUs_\w+ = \[.*?\bDeviceName = "([^"\n]{1,256})"', re.MULTILINE)
_NODE = re.compile(r"DAG Node: (.+)")
_GRANTED = re.compile(r"^\s+(Cpus|GPUs) = (\d{1,18})$", re.MULTILINE | re.IGNORECASE)
_IMAGE = re.compile(r"updated: (\d{1,18})\b")
_RESIDENT = re.compile(r"\b(\d{1,18})\s+-\s+ResidentSetSize")
_RETURNED = re.compile(r"\A.*\n\s*\(1\) Normal termination \(return value (-?\d{1,18})\)")
_CPU_TIME = r"(\d{1,9}) (\d\d):(\d\d):(\d\d)"
_CPU = re.compile(rf"\n[ \t]*Usr {_CPU_TIME}, Sys {_CPU_TIME}\s+-\s+Run Remote Usage")
_TRAFFIC = re.compile(r"\n[ \t]*(\d{1,18})\s+-\s+Run Bytes (\w+)")
_RESOURCE = re.compile(r"^\s+(Cpus|Gpus|Disk|Memory|TimeSlotBusy)\b[^:\n]*:([ \t\d.]*)", re.MULTILINE | re.IGNORECASE)
_HOLD_CODE = re.compile(r"\n[ \t]*Code (\d{1,18}) Subcode")
_SIZES = ("processors", "gpus", "requested_memory")
_CLOCK_UNITS = (86400, 3600, 60, 1) * 2
_MAX_JOBS = 500_000
_REASON_FOLLOWS_WITHIN = 10  # seconds from an eviction to the removal or hold that caused it

Job = dict[str, Any]  # "job" holds fields that outlast a run, and "run" those of the run under way; both are frozen
_PACKED = msgspec.json.Decoder(Job)


class EventLogs(Format):
    """The part of the format `htcondor` that reads them."""

    def read_event(self, entry: str, file: LogFile) -> Events:
        head = _HEAD.match(entry)
        if not head:
            raise InvalidValue("the entry does not begin as an event does, with a line such as 005 (041.000.000) DATE")
        kind, cluster, process = head.group(1, 2, 3)
        if kind not in _KINDS or int(cluster) <= 0 or int(process) < 0:
            return None  # cluster 0 is DAGMan's stand-in for a node that has no job
        job_id, time = f"{int(cluster)}.{int(process)}", _time(head, file).timestamp()
        evicted = self.recall("evicted", job_id, forget=True)
        events = self._evictions_before(time - _REASON_FOLLOWS_WITHIN)
        job = _unpacked(self.recall("jobs", job_id, forget=True) or {"job": {"job_id": job_id}})
        if evicted and kind in (_ABORTED, _HELD) and time - evicted["end_time"] <= _REASON_FOLLOWS_WITHIN:
            events += _ended(evicted, spellings.CANCELLED if kind == _ABORTED else _hold_outcome(entry))
        else:
            events += ended(thawed(evicted)) if evicted else []
            events += self._apply(kind, job, entry, time)
        if kind not in (_TERMINATED, _ABORTED):
            if len(self.state.get("jobs", ())) == _MAX_JOBS:
                self.warn(f"over {_MAX_JOBS:,} jobs have no end yet; the oldest will have only what their ends tell")
            self.remember("jobs", job_id, msgspec.json.encode(job).decode(), most=_MAX_JOBS)
        return events

    def flush(self, now: datetime | None) -> Iterable[Event]:
        return self._evictions_before(now.timestamp() - _REASON_FOLLOWS_WITHIN if now else float("inf"))

    def _evictions_before(self, time: float) -> list[Event]:
        waiting = self.state.get("evicted", {})
        due = [job_id for job_id, run in waiting.items() if run["end_time"] < time]
        return [event for job_id in due for event in ended(thawed(waiting.pop(job_id)))]

    def _apply(self, kind: str, job: Job, entry: str, time: float) -> list[Event]:
        run = job.get("run")
        if kind == _SUBMITTED:
            job.pop("run", None)
            job.pop("nodes", None)
            job["job"] |= _present(submit_time=time, from_host=_address(entry), job_name=_found(_NODE, entry))
        elif kind == _EXECUTING:
            return (_ended(_closed(job, "", time), spellings.REQUEUED) if run else []) + _begin(job, entry, time)
        elif kind in (_NODE_EXECUTING, _NODE_TERMINATED):
            return _note_node(job, entry, time, starts=kind == _NODE_EXECUTING)
        elif kind == _TERMINATED:
            code = _found(_RETURNED, entry)
            outcome = spellings.COMPLETED if code == "0" else spellings.EXITED_BADLY if code else spellings.SIGNALLED
            return _ended(_closed(job, entry, time) | _present(exit_code=code and int(code)), outcome)
        elif kind == _ABORTED:
            return _ended(_closed(job, "", time), spellings.CANCELLED)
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
            return _ended(_closed(job, "", time) | (_traffic(entry) if kind == _SHADOW_FAILED else {}), outcomes[kind])
        return []


def _unpacked(job: Job | str) -> Job:
    """A job waits as JSON, in a quarter of the memory. A saved state may also hold it as it is."""
    return _PACKED.decode(job) if isinstance(job, str) else job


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
    return host_of_slot(slot) if slot else _address(entry)


def _address(entry: str) -> str | None:
    return _found(_ADDRESS, entry.partition("\n")[0])


def _hold_outcome(entry: str) -> Outcome:
    return HOLD_OUTCOMES.get(int(["0", *_HOLD_CODE.findall(entry)][-1]), spellings.REQUEUED)


def _ended(run: dict[str, Any], outcome: Outcome) -> list[Event]:
    return ended(thawed(run | {"status": outcome[0], "end_reason": outcome[1]}))


def _slot(entry: str) -> dict[str, Any]:
    """What an entry about a start says of the slot. Older releases give only its address."""
    granted = {name.lower(): int(count) for name, count in _GRANTED.findall(entry)}
    cores, gpus = granted.get("cpus"), granted.get("gpus", 0 if granted else None)
    model = _found(_GPU_MODEL, entry) if gpus else None
    return _present(exec_host=_host(entry), processors=cores, gpus=gpus, gpu_model=model)


def _begin(job: Job, entry: str, time: float) -> list[Event]:
    job["run"] = {"start_time": time, "num_nodes": 1} | _slot(entry)
    return started(thawed(job["job"] | job["run"] | _over_nodes(job.get("nodes"), {})))


def _note_node(job: Job, entry: str, time: float, starts: bool) -> list[Event]:
    """A parallel job has a slot for each of its nodes, and its own entries describe one of them."""
    node = _found(_NODE_NUMBER, entry) or "0"
    again = starts and "run" in job and node in job.get("nodes", ())
    events = _ended(_closed(job, "", time), spellings.REQUEUED) if again else []
    nodes = job.setdefault("nodes", {})
    nodes[node] = _slot(entry) if starts else _allocated(_table(entry)) | nodes.get(node, {})
    return events


def _over_nodes(nodes: dict[str, dict[str, Any]] | None, usual: dict[str, Any]) -> dict[str, Any]:
    """The whole of a parallel job. A node of unknown size has the `usual` one."""
    if not nodes:
        return {}
    slots = [usual | slot for slot in nodes.values()]
    hosts = dict.fromkeys(slot["exec_host"] for slot in nodes.values() if "exec_host" in slot)
    whole = slots[0] | _present(exec_host=" ".join(hosts) or None, num_nodes=len(hosts) or len(slots))
    for field in _SIZES:
        if known := [slot[field] for slot in slots if field in slot]:
            whole[field] = sum(known) + known[0] * (len(slots) - len(known))
    return whole


def _table(entry: str) -> dict[str, list[float]]:
    """A row is usage, request and allocation, of which the first or the first two may be blank."""
    last_rows = {name.lower(): (name, cells) for name, cells in _RESOURCE.findall(entry)}
    return {
        key: numbers
        for key, (name, cells) in last_rows.items()
        if (numbers := [number(cell, name) for cell in cells.split()])
    }


def _allocated(rows: dict[str, list[float]]) -> dict[str, int]:
    if "cpus" not in rows:
        return {"gpus": int(rows["gpus"][-1])} if "gpus" in rows else {}
    return {"processors": int(rows["cpus"][-1]), "gpus": int(rows.get("gpus", [0])[-1])}


def _traffic(entry: str) -> dict[str, int]:
    counts = {direction: int(count) for count, direction in _TRAFFIC.findall(entry)}
    return {"network": sum(counts.values())} if counts else {}


def _closed(job: Job, entry: str, time: float) -> dict[str, Any]:
    """The run that has just ended, which is taken out of the job. `entry` is the one with its usage, if any."""
    run: dict[str, Any] = job["job"] | job.pop("run", {}) | {"end_time": time} | _traffic(entry)
    paused = job.pop("paused", 0) + time - job.pop("suspended_at", time)
    if cpu := _CPU.findall(entry):
        run["cpu_time"] = float(sum(int(part) * unit for part, unit in zip(cpu[-1], _CLOCK_UNITS, strict=True)))
    rows = _table(entry)
    for field, count in _allocated(rows).items():
        run[field] = max(count, run.get(field, 0))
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
    if nodes := job.pop("nodes", None):
        run |= _over_nodes(nodes, {field: run[field] for field in _SIZES if field in run})
    return run
