"""OurGrid 4. The record is the replica: its broker logs the start and any failure, and the peer logs the end.

broker   2026-12-25 12:26:16,017 [SP10] org.ourgrid... DEBUG: [alice@grid.example.org/BROKER] Executing replica: 1.1.1,
         Worker: worker2@grid.example.org/WORKER/WORKER/1390475436925522241
peer     2026-12-25 12:26:18,842 [SP10] org.ourgrid... DEBUG: [peer-a@grid.example.org/PEER] Received a replica
         accounting from the user [alice@...] referring to the local worker [worker2@...], ...: cpu=2240.0, data=0.0.
"""

import hashlib
import re
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import TypedDict

from guacs.protocol.errors import InvalidValue
from guacs.protocol.events import Event, Topic
from guacs.protocol.record import Record
from publishers.formats.base import Events, Format, Lines, LogFile, UnreadableFile
from publishers.formats.renamed import under_any_name
from publishers.formats.spellings import number, whole

# The first level in the line is its own. A later one is part of a message, which may repeat what a user typed.
_LINE = re.compile(r"(\d{4}-\d\d-\d\d \d\d:\d\d:\d\d),(\d{3}) \[(?>.*?\] \S+ +([A-Z]+): )\[([^\]/]+)/\w+\] (.*)")
_NUMBER = r"(\d+(?:\.\d+)?(?:E-?\d+)?)"
_ACCOUNTING = re.compile(
    rf"Received an? (aborted )?replica accounting from the user \[([^\]/]+).*? worker \[(.+?)\].*cpu={_NUMBER}, data={_NUMBER}"  # noqa: E501
)
_EXECUTING = re.compile(r"Executing replica: (\d+\.\d+\.\d+), Worker: (\S+)")
_FAILED = re.compile(r"Grid process FAILED (\d+\.\d+\.\d+)\.(?:.*exit value indicates error: (-?\d+))?")
_JOB = re.compile(r"Job \[(\d+)\] was (added|cancelled)")

_SKEW_SECONDS = 5  # between the broker's clock and the peer's, and between their logs
_RECENT_ENDS = 200
_MAX_WORKERS = 20_000
_NEEDS_DEBUG = (
    "these OurGrid logs have no job events, as at the packaged log level; "
    "set the logger org.ourgrid to debug on the broker and on the peer"
)


class _Replica(TypedDict):
    broker: str
    id: str
    worker: str
    start: float
    submitted: float | None


class _Accounting(TypedDict):
    time: float
    aborted: bool
    milliseconds: float  # the log calls this cpu, but it is wall-clock time, and 0 where the command did not finish
    data: int


class _End(TypedDict):
    replica: _Replica
    accounting: _Accounting
    paired: float | None
    reported: str | None


_DATED = r"(?=\d{4}-\d\d-\d\d )(?s:.*?)"  # a first line with a date, and whatever follows


def _log_of(component: str) -> str:
    return (
        rf"^\d{{4}}-\d\d-\d\d \S+ \[.*\] (?:org\.ourgrid\.{component.lower()}\.|\S+ +[A-Z]+: \[[^\]/]+/{component}\])"
    )


class OurGrid(Format):
    """The peer is read first: whatever explains one of its lines is in the broker's log by then."""

    scheduler = "ourgrid"
    _FILES = ("*.log", "log", "*/*.log", "*/log")

    @Lines(files=_FILES, looks_like=_log_of("PEER") + r"|^\d{4}-.* com\.mchange\.")
    def peer(self, line: str, file: LogFile) -> Events:
        parts = self._parts(line, "peer")
        if not parts or "replica accounting" not in parts[5] or not parts[5].startswith("Received"):
            return None
        if not (said := _ACCOUNTING.match(parts[5])):
            raise InvalidValue("the replica accounting lacks its user, worker, cpu= or data=")
        aborted, broker, worker, milliseconds, data = said.groups()
        accounting = _Accounting(
            time=_seconds(parts, file),
            aborted=bool(aborted),
            milliseconds=number(milliseconds, "cpu"),
            data=round(number(data, "data")),
        )
        return () if self._queue("accountings", f"{broker} {worker}", accounting, accounting["time"]) else None

    renamed_peer = under_any_name(peer, _DATED + _log_of("PEER"))

    @Lines(files=_FILES, looks_like=_log_of("BROKER"))
    def broker(self, line: str, file: LogFile) -> Events:
        if not (parts := self._parts(line, "broker")):
            return None
        broker, message = parts[4], parts[5]
        if said := _EXECUTING.match(message):
            submitted = self.recall("added", f"{broker} {said[1].partition('.')[0]}")
            replica = _Replica(
                broker=broker, id=said[1], worker=said[2], start=_seconds(parts, file), submitted=submitted
            )
            is_new = self._queue("replicas", f"{broker} {said[2]}", replica, replica["start"])
            return [Event(Topic.STARTED, _started(replica))] if is_new else None
        if said := _FAILED.match(message):
            self._note(f"{broker} {said[1]}", _seconds(parts, file), said[2] and whole(said[2], "the exit value"))
        elif not (said := _JOB.match(message)):
            return None
        elif said[2] == "added":
            self.remember("added", f"{broker} {said[1]}", _seconds(parts, file), most=5000)
        else:
            self._note(f"{broker} {said[1]}", _seconds(parts, file), None)
        return ()

    renamed_broker = under_any_name(broker, _DATED + _log_of("BROKER"))

    @Lines(files=_FILES, looks_like=_log_of("WORKER"))
    def worker(self, line: str, file: LogFile) -> Events:
        """A worker's log names no replica. It is accepted so that all of a grid's logs can be given at once."""
        return None

    renamed_worker = under_any_name(worker, _DATED + _log_of("WORKER"))

    def flush(self, now: datetime | None) -> Iterator[Event]:
        ends: list[_End] = self.state.setdefault("ends", [])
        for worker in self.state.pop("news", ()):
            ends += self._pairs(worker)
        for end in ends:
            status, reason, exit_code = self._outcome(end["replica"], end["accounting"])
            if now and status == "completed" and not end["accounting"]["milliseconds"]:
                # It looks like a failure or a cancellation that the broker's log has yet to tell.
                paired = end["paired"] = end["paired"] or now.timestamp()
                if now.timestamp() - paired < _SKEW_SECONDS:
                    continue
            if status != end["reported"]:
                end["reported"] = status
                yield Event.ended(_finished(end)._replace(status=status, end_reason=reason, exit_code=exit_code))
        ends[:-_RECENT_ENDS] = [end for end in ends[:-_RECENT_ENDS] if not end["reported"]]
        for name in ("replicas", "accountings", "setbacks"):
            table = self.state.get(name, {})
            for oldest in list(table)[:-_MAX_WORKERS] if len(table) > _MAX_WORKERS else ():
                del table[oldest]
        self._check_levels(final=now is None)

    def _parts(self, line: str, component: str) -> re.Match[str] | None:
        if parts := _LINE.match(line):
            has_debug = self.state.setdefault("has_debug", {})
            has_debug[component] = has_debug.get(component) or parts[3] == "DEBUG"
            if parts[5].startswith("Operation add job"):
                self.state["has_jobs"] = True
        return parts

    def _check_levels(self, final: bool) -> None:
        has_debug = self.state.get("has_debug", {})
        if has_debug and not all(has_debug.values()):
            if final:
                raise UnreadableFile(_NEEDS_DEBUG)
            if self.state.get("has_jobs"):
                self.warn(_NEEDS_DEBUG)
        elif final and len(has_debug) == 1:
            self.warn("a replica starts in the broker's log and ends in the peer's; give both")

    def _queue(self, table: str, worker: str, item: _Replica | _Accounting, time: float) -> bool:
        """False for a line that has been seen before."""
        if time <= (self.recall(f"paired {table}", worker) or 0):
            return False
        queue = self.state.setdefault(table, {}).setdefault(worker, [])
        if any(time == (each.get("start") or each.get("time")) for each in queue[-50:]):
            return False
        queue.append(item)
        self.state.setdefault("news", {})[worker] = None
        return True

    def _note(self, subject: str, time: float, exit_code: object) -> None:
        """A replica's failure or a job's cancellation. Ids restart with the broker, so there may be several."""
        setbacks = self.state.setdefault("setbacks", {})
        setbacks[subject] = [*setbacks.pop(subject, [])[-999:], [time, exit_code]]

    def _pairs(self, worker: str) -> Iterator[_End]:
        """A worker runs one replica at a time, so each accounting belongs to the start before it."""
        replicas = sorted(self.recall("replicas", worker, forget=True) or [], key=lambda each: -each["start"])
        accountings = sorted(self.recall("accountings", worker, forget=True) or [], key=lambda each: -each["time"])
        while replicas and accountings:
            time = accountings[-1]["time"]
            if time < replicas[-1]["start"] - _SKEW_SECONDS:
                accountings.pop()  # of a replica that started before this log did
            elif len(replicas) > 1 and time > replicas[-2]["start"] + _SKEW_SECONDS:
                replicas.pop()  # it was never accounted
            else:
                self.remember("paired replicas", worker, replicas[-1]["start"], most=2000)
                self.remember("paired accountings", worker, time, most=2000)
                yield _End(replica=replicas.pop(), accounting=accountings.pop(), paired=None, reported=None)
        for table, rest in (("replicas", replicas), ("accountings", accountings)):
            if rest:
                self.state[table][worker] = rest[::-1]

    def _outcome(self, replica: _Replica, accounting: _Accounting) -> tuple[str, str | None, int | None]:
        if accounting["aborted"]:
            return "aborted", "cancelled", None
        start, end = replica["start"], accounting["time"]
        for time, exit_code in self.recall("setbacks", f"{replica['broker']} {replica['id']}") or ():
            if start <= time <= end + _SKEW_SECONDS:
                return "failed", None if exit_code is None else "exit", exit_code
        for time, _ in self.recall("setbacks", f"{replica['broker']} {replica['id'].partition('.')[0]}") or ():
            if start <= time <= end + (0 if accounting["milliseconds"] else _SKEW_SECONDS):
                return "aborted", "cancelled", None
        return "completed", "exit", 0


def _seconds(parts: re.Match[str], file: LogFile) -> float:
    return file.logged_time(parts[1]).timestamp() + int(parts[2]) / 1000


def _time(seconds: float) -> datetime:
    return datetime.fromtimestamp(int(seconds), UTC)


def _broker_name(address: str) -> str:
    """The address names the user, and policy can neither hide nor pseudonymise a JobId."""
    return f"{address.rpartition('@')[2]}-{hashlib.sha256(address.encode()).hexdigest()[:8]}"


def _started(replica: _Replica) -> Record:
    return Record(
        job_id=f"{replica['id']}.{_broker_name(replica['broker'])}",
        user_name=replica["broker"].partition("@")[0],
        grid_id=replica["broker"],
        exec_host=replica["worker"].partition("/")[0],
        submit_time=_time(replica["submitted"]) if replica["submitted"] else None,
        start_time=_time(replica["start"]),
        processors=1,
        num_nodes=1,
    )


def _finished(end: _End) -> Record:
    start, accounting = end["replica"]["start"], end["accounting"]
    time = max(accounting["time"], start)
    measured = accounting["milliseconds"] > 0
    return _started(end["replica"])._replace(
        end_time=_time(time),
        wall_time=round(accounting["milliseconds"] / 1000 if measured else time - start, 3),
        network=accounting["data"] if measured or accounting["data"] else None,
    )
