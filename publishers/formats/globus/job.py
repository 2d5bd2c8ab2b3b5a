"""One GRAM5 job, as the facts from its four logs add up. Times are seconds since 1970, to be kept as JSON."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import TypedDict

from guacs.protocol.record import Record
from publishers.formats.globus.audit import Audit

_CANCELLED_BY_USER = -8
_FAILED = 4  # as a job's state, in every log
_MAX_ID = 512


class Request(TypedDict, total=False):
    """What is filed under the gramid."""

    audit: Audit
    scheduler_id: str
    submitted: int
    ended: int
    state: int
    error: int
    exit_code: int
    reported_end: int


class Submission(TypedDict):
    scheduler_id: str
    manager: str
    time: int  # by the gatekeeper's local clock, so the last choice
    user_name: str | None
    grid_id: str | None
    from_host: str | None


class Run(TypedDict, total=False):
    """What is filed under the scheduler's id. The fork scheduler reports each process of a job apart."""

    gramid: str
    submission: Submission
    began: dict[str, int]
    exits: dict[str, tuple[int, int, int]]  # time, state and exit code
    reported_start: bool
    reported_end: int


@dataclass
class Job:
    gramid: str | None
    request: Request
    run: Run

    @property
    def scheduler_id(self) -> str | None:
        submission = self.run.get("submission")
        processes = self.run.get("began", {}) | self.run.get("exits", {})
        return (
            self.request.get("scheduler_id")
            or (submission and submission["scheduler_id"])
            or ",".join(processes)
            or None
        )

    @property
    def is_fork(self) -> bool:
        described = self.request.get("audit") or self.run.get("submission")
        return described is not None and described["manager"] == "fork"

    @property
    def has_scheduler_events(self) -> bool:
        return "began" in self.run or "exits" in self.run

    @property
    def has_exited(self) -> bool:
        exits = self.run.get("exits", {})
        return bool(exits) and len(exits) >= len((self.scheduler_id or "").split(","))

    @property
    def was_killed(self) -> bool:
        return any(state == _FAILED for _, state, _ in self.run.get("exits", {}).values())

    @property
    def was_stopped(self) -> bool:
        """Killed or cancelled. Where GRAM polls, only the audit record shows it."""
        audit = self.request.get("audit")
        return self.was_killed or bool(audit and audit["scheduler_id"] and not audit["succeeded"])

    @property
    def is_fully_told(self) -> bool:
        audit = self.request.get("audit")
        if not audit or not (audit["succeeded"] or "ended" in self.request):
            return False
        return not audit["scheduler_id"] or (self.has_exited and "submission" in self.run)

    @property
    def start(self) -> int | None:
        if began := self.run.get("began"):
            return min(began.values())
        if not (self.is_fork and self.scheduler_id):  # which alone starts a job as soon as it is submitted
            return None
        audit, submission = self.request.get("audit"), self.run.get("submission")
        return self.request.get("submitted") or (audit and audit["queued"]) or (submission and submission["time"])

    @property
    def end(self) -> int | None:
        """Once reported it stays, so that a late log only adds to the record."""
        if reported := self.run.get("reported_end") or self.request.get("reported_end"):
            return reported
        if self.has_exited:
            return max(time for time, _, _ in self.run["exits"].values())
        audit = self.request.get("audit")
        return self.request.get("ended") or (audit["filed"] if audit else None)

    def started(self) -> Record:
        job_id = self.scheduler_id or self.gramid or ""
        record = Record(
            job_id=job_id if len(job_id) <= _MAX_ID else job_id.partition(",")[0], start_time=_time(self.start)
        )
        if audit := self.request.get("audit"):
            record = record._replace(submit_time=_time(audit["created"]), **audit["fields"])
            if audit["scheduler_id"] and (queued := audit["queued"]):  # when staging was over
                record = record._replace(eligible_time=_time(min(queued, self.start or queued)))
            if self.is_fork and self.scheduler_id:
                record = record._replace(exec_host=audit["host"])
        if (known := self.run.get("submission")) and record.user_name in (None, known["user_name"]):
            record = record.filled_from(
                Record(user_name=known["user_name"], grid_id=known["grid_id"], from_host=known["from_host"])
            )
        if self.is_fork and self.scheduler_id:
            record = record.filled_from(Record(num_nodes=1, processors=self.scheduler_id.count(",") + 1))
        return record

    def finished(self, end: int, *, timed: bool) -> Record:
        start = self.start and min(self.start, end)
        status, reason, exit_code = self._outcome()
        return self.started()._replace(
            start_time=_time(start),
            end_time=_time(end),
            wall_time=end - start if start and timed else None,
            status=status,
            end_reason=reason,
            exit_code=exit_code,
        )

    def _outcome(self) -> tuple[str, str | None, int | None]:
        exits = self.run.get("exits", {}).values()
        if self.request.get("error") == _CANCELLED_BY_USER:
            return "aborted", "cancelled", None
        if self.was_killed:
            return "failed", "signal" if self.is_fork else None, None
        exit_code = max((code for _, _, code in exits), key=abs, default=self.request.get("exit_code"))
        if exit_code:
            return "failed", "exit", exit_code
        audit = self.request.get("audit")
        if self.request.get("state") == _FAILED or (audit and not audit["succeeded"]):
            return "failed", None, exit_code
        return "completed", None if exit_code is None else "exit", exit_code


def _time(seconds: int | None) -> datetime | None:
    return None if seconds is None else datetime.fromtimestamp(seconds, UTC)
