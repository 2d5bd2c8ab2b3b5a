"""Slurm's own logs: ends from the jobcomp/filetxt log, starts and suspensions from slurmctld.log."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

from guacs.protocol.errors import InvalidValue
from guacs.protocol.events import Event
from guacs.protocol.record import Record
from publishers.formats.base import Events, HeldEvents, InvalidEntry, Lines, LogFile, Unfinished
from publishers.formats.renamed import under_any_name
from publishers.formats.slurm import jobcomp_entries as entries
from publishers.formats.slurm import slurmctld_order as order
from publishers.formats.slurm.jobcomp_times import Times, times_of
from publishers.formats.slurm.slurmctld import Slurmctld
from publishers.formats.slurm.terms import Resources, ending, gres_gpus, hosts, resources, time_limit, unknown_state
from publishers.formats.spellings import FAILED, count_in, ended, frozen, thawed

_ASKS_FOR_GPUS = re.compile(r" Tres=\S*gres/gpu[=:]")
_NOT_KNOWN = frozenset({"", "unknown", "(null)"})
_UNKNOWN = Resources()
_MAX_NAME = 1024
_MAX_ENTRY = 1 << 16  # of several lines; Slurm allows a few thousand characters of free text
_FIRST_YEAR_OF_LATER_KEYS = "2019"  # by which sites had left the releases before 17.11


class Slurm(Slurmctld):
    """The latest entry waits in `state["entry"]`, since the next line may show that its end was a user's text."""

    _looked_at: datetime | None = None
    _held: Record | None = None

    @property
    def state(self) -> dict[str, Any]:
        """The held record becomes JSON only when it is asked for."""
        if self._held:
            self._state["entry"]["record"] = frozen(self._held)
        return self._state

    @state.setter
    def state(self, state: dict[str, Any]) -> None:
        values = state.get("entry", {}).get("record")
        self._state, self._held = state, values and thawed(values)

    def recall(self, table: str, key: str, *, forget: bool = False) -> Any:
        entries = self._state.get(table, {})
        return entries.pop(key, None) if forget else entries.get(key)

    @Lines(files=("*comp*",), looks_like=f"^{entries.BEGINS}", begins=entries.BEGINS, is_cut_short=entries.is_cut_short)
    def completions(self, text: str, file: LogFile) -> Events:
        if entry := entries.plain_entry(text):
            return self._completion(entry, text, file)
        if entries.opens_entry(text):
            return self._completion(self._entry_in(text, file), text, file)
        whole = self._with_held_entry(text, file)
        try:
            return self._completion(self._entry_in(whole, file), whole, file)
        except InvalidValue as error:
            raise InvalidEntry(str(error), whole) from None

    renamed_completions = under_any_name(completions, entries.BEGINS)

    def _entry_in(self, text: str, file: LogFile) -> entries.Entry:
        entry = entries.entry_in(text, may_be_old="has_later_keys" not in file.state)
        if not entry or not (entry.kind or self._is_old(entry, file)):
            raise Unfinished(_MAX_ENTRY)
        return entry

    def _completion(self, entry: entries.Entry, text: str, file: LogFile) -> Events:
        if entry.kind:
            file.state["has_later_keys"] = True
        # This also notes the run's suspensions.
        starts = self._settled_starts() if order.is_waiting(self._state) else []
        record = self._record(entry, file)
        earlier = self._release(starts)
        file.state["last_job"], self._held = entry.raw_id, record
        self._state["entry"] = {"job": entry.raw_id, "text": text, "origin": [file.name, file.line]}
        return earlier

    def flush(self, now: datetime | None) -> Iterable[Event]:
        """Slurm writes an entry all at once, so the one at the end of the log is whole."""
        self._looked_at = now
        return self._release(self._settled_starts())

    def _release(self, starts: list[Event]) -> list[Event]:
        record, self._held = self._held, None
        if not record:
            return starts
        self._state["entry"].pop("record", None)
        return HeldEvents(starts + ended(record), *self._state["entry"]["origin"])

    def _with_held_entry(self, line: str, file: LogFile) -> str:
        """A line that ends an entry but begins none is the rest of the one before."""
        held = self._state.get("entry")
        is_damaged_entry = "UserId=" in line and "GroupId=" in line
        if held and held["job"] == file.state.get("last_job") and not is_damaged_entry and entries.closes_entry(line):
            del self._state["entry"]
            self._held = None
            return f"{held['text']}\n{line}"
        raise InvalidValue("the line is not a jobcomp entry, which begins with JobId, UserId, GroupId and Name")

    def _is_old(self, entry: entries.Entry, file: LogFile) -> bool:
        """Whether a line that ends in its WorkDir is a whole entry, and not one whose folder holds a newline."""
        if entry.end < _FIRST_YEAR_OF_LATER_KEYS or "is_old" in file.state:
            return True
        before, later_keys, _ = file.head.partition(" ReservationName=")
        if later_keys and before.count(" WorkDir=") <= 2:
            return False
        file.state["is_old"] = True
        return True

    def _record(self, entry: entries.Entry, file: LogFile) -> Record | None:
        if entry.state == "REVOKED":  # the copy of a job that another cluster of the federation ran
            return None
        job = entry.job_id
        # Slurm logs a requeued run after it has put the job back in the queue.
        outcome, code = ending("REQUEUED" if entry.state == "PENDING" else entry.state, entry.exit_code)
        if outcome is None:
            self.warn(unknown_state(entry.state))
            outcome = FAILED
        if "UserId=" in entry.name:
            self.warn(f"the name of job {job} holds the beginning of an entry; the job counts for its own user")
        exec_host = hosts(entry.node_list)
        times = times_of(entry, file, bool(exec_host), lambda: self.recall("repeated_hour", job) or (), self._looked_at)
        ran, start, wall_time = times.start is not None, times.start, None
        if ran and (entry.state == "RESIZING" or ("resizes" in self._state and self.recall("resizes", entry.raw_id))):
            marks = self.recall("resizes", entry.raw_id) or []
            if times.end.timestamp() in marks:  # a size that lasted no time must not replace the one before it
                last = Record(job_id=job, end_time=times.end, status=outcome[0], exit_code=code, end_reason=outcome[1])
                return None if entry.state == "RESIZING" else last
            if entry.state == "RESIZING":
                start = self._start_of_size(entry, times, marks)
        if start:
            wall_time = (times.end - start).total_seconds()
            if "pauses" in self._state:
                wall_time -= self._seconds_suspended(job, entry.raw_id, start, times.end)
            if "starts" in self._state and self.recall("starts", job) == start.timestamp():
                self.recall("starts", job, forget=True)
        nodes, cpus, limit, asked = _request(entry.nodes, entry.cpus, entry.limit, entry.kind, entry.resources)
        given = self._allocation(entry, asked, nodes, cpus, file) if ran else _UNKNOWN
        return Record(
            job_id=job,
            job_name=entry.name[:_MAX_NAME] or None,
            user_name=entry.user or entry.uid,
            project_name=(entry.group or None) if entry.account in _NOT_KNOWN else entry.account,
            queue=entry.partition or None,
            exec_host=exec_host,
            start_time=start,
            end_time=times.end,
            wall_time=wall_time,
            processors=cpus or None if ran else None,
            num_nodes=nodes or None if ran else None,
            status=outcome[0],
            submit_time=times.submit,
            requested_time=limit,
            requested_memory=asked.memory,
            gpus=given.gpus,
            exit_code=code,
            end_reason=outcome[1],
            cluster=None if entry.cluster in _NOT_KNOWN else entry.cluster,
            qos=None if entry.qos in _NOT_KNOWN else entry.qos,
            eligible_time=times.eligible,
            gpu_model=given.gpu_model,
            billing=given.billing,
        )

    def _allocation(
        self, entry: entries.Entry, asked: Resources, nodes: int | None, cpus: int | None, file: LogFile
    ) -> Resources:
        """Tres is what was asked for. It says nothing of a job that got more, as with --exclusive."""
        if entry.kind == "Gres":
            gpus, model = gres_gpus(entry.resources, nodes)
            return Resources(gpus=gpus, gpu_model=model)
        tracks_gpus = self._tracks_gpus(entry.cluster, asked, file)
        if asked.cpus not in (None, cpus) or asked.nodes not in (None, nodes):
            return _UNKNOWN
        has_none = asked.gpus is None and entry.resources and "gres/gpu=" not in entry.resources
        return asked._replace(gpus=0) if has_none and tracks_gpus else asked

    def _tracks_gpus(self, cluster: str, asked: Resources, file: LogFile) -> bool:
        """Slurm names a job's GPUs only where gres/gpu is in AccountingStorageTRES, as any one job with GPUs shows."""
        known = self._state.setdefault("clusters_with_gpus", [])
        if cluster in known:
            return True
        found = asked.gpus is not None
        if not found and file.reopen and cluster not in (searched := file.state.setdefault("searched_for_gpus", [])):
            searched.append(cluster)
            with file.reopen() as lines:
                with_gpus = (line for line in lines if "gres/gpu" in line and _ASKS_FOR_GPUS.search(line))
                found = any(f" Cluster={cluster} " in line for line in with_gpus)
        if found:
            known.append(cluster)
        return found

    def _start_of_size(self, entry: entries.Entry, times: Times, marks: list[float]) -> datetime | None:
        """Since 21.08, a RESIZING entry has the moment of the change as its StartTime too."""
        job, end = entry.job_id, times.end.timestamp()
        self._add("resizes", entry.raw_id, end)
        if times.start != times.end:
            return times.start
        known = [*marks, *(self.recall("resized_starts", job) or ()), self.recall("starts", job)]
        submitted = times.submit.timestamp() if times.submit else 0
        if earlier := [time for time in known if time and submitted <= time <= end]:
            return datetime.fromtimestamp(max(earlier), UTC)
        self.warn(f"job {job} changed its size, and jobcomp does not say how long it ran before; add slurmctld.log")
        return None


@lru_cache(maxsize=4096)
def _request(
    nodes: str, cpus: str, minutes: str, kind: str, listed: str
) -> tuple[int | None, int | None, float | None, Resources]:
    limit = time_limit((count_in(minutes) or 0) * 60.0)
    return count_in(nodes), count_in(cpus), limit, resources(listed) if kind == "Tres" else _UNKNOWN
