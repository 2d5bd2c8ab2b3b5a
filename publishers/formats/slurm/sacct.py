"""The output of `sacct`, with any columns, or its JSON. A job's row is followed by those of its steps.

JobID|User|State|ExitCode|Start|End|Elapsed|NCPUS|TotalCPU|MaxRSS|JobName
9|joao|COMPLETED|0:0|2026-12-25T12:16:04|2026-12-25T12:16:14|00:00:10|2|00:03.057||burn
9.0||COMPLETED|0:0|2026-12-25T12:16:05|2026-12-25T12:16:14|00:00:09|2|00:03.042|212848K|python3
"""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from typing import Any

from guacs.protocol.errors import InvalidValue
from guacs.protocol.events import Event
from guacs.protocol.record import Record
from publishers.formats.base import Events, Format, JsonList, Lines, LogFile
from publishers.formats.json_lists import BadJson, members
from publishers.formats.slurm.sacct_columns import Row
from publishers.formats.slurm.sacct_held import Held
from publishers.formats.slurm.sacct_json import rows_of
from publishers.formats.slurm.sacct_listing import MAX_NAME, Listing
from publishers.formats.slurm.sacct_polling import PolledSacct
from publishers.formats.slurm.sacct_readings import JOB_ID, STEP
from publishers.formats.slurm.sacct_runs import execution_of, run_of
from publishers.formats.slurm.terms import STATES, resources
from publishers.formats.spellings import frozen, thawed

_HEADER = r"(?i:(?:^|\r)[^{\r\n]{0,9000}?Job[ _]?ID(?![=: ]*\d))"
_NO_HEADER = rf"^(?=.*(?:^|[|,;\t ]){JOB_ID}{STEP}[|,;\t ])(?:.*[|,;\t ])?(?:{'|'.join(STATES)})(?:[|,;\t +]|$)"
_XDMOD = rf"^{JOB_ID}{STEP}(?:\|[^|\n]*+){{22}}"
_ASKS_FOR_GPUS = re.compile(r" (?:--gres[= ]\S*gpu|--gpus|-G ?\d)")
_GOES_ON = {"RESIZING", "REQUEUED", "REQUEUE_HOLD", "PREEMPTED", "NODE_FAIL"}


class Sacct(Format):
    """Jobs are held back while later lines may add steps to them, or show them to be a part of another's name."""

    scheduler = "slurm"

    def __init__(self) -> None:
        super().__init__()
        self._listing: Listing | None = None
        self._held: list[Held] = []
        self._was_step: str | None = None

    @property
    def state(self) -> dict[str, Any]:
        """The held jobs become JSON only when it is asked for."""
        self._state["held"] = [job.to_json() for job in self._held]
        return self._state

    @state.setter
    def state(self, state: dict[str, Any]) -> None:
        self._state = state
        self._held = [Held.from_json(job) for job in state.get("held") or filter(None, [state.pop("job", None)])]

    @JsonList(key="jobs", looks_like=r'\A\s*\{(?s:.*?)(?:"jobs"\s*:\s*\[|"(?i:slurm)"\s*:\s*\{)')
    def json_output(self, job: Any, file: LogFile) -> Events:
        row, *steps = rows_of(job)
        held = self._job(row, file, lambda _: _rows_in_json(file))
        for step in steps:
            self._step(step, held, file)
        return held.events() or None

    @Lines(looks_like=f"{_HEADER}|{_XDMOD}|{_NO_HEADER}", command=PolledSacct, saved_by_people=True, has_free_text=True)
    def output(self, line: str, file: LogFile) -> Events:
        listing = self._listing
        if listing is None or listing.file is not file:
            listing = self._listing = Listing(file, self.warn, self._withdraw)
        if (row := listing.row(line)) is None:
            return []
        if "." in row.job_id and not self._is_job_with_a_point(row, listing):
            return self._step_in_listing(row, listing)
        if "." in row.job_id:
            row = row._replace(job_id=row.job_id.partition(".")[0])
        self._was_step = None
        try:
            job = self._job(row, file, listing.rows_with_gpus, listing.columns.has_gres)
        except InvalidValue:
            self._held.append(Held(row.job_id, row.cluster))  # so that its steps go to no other run
            raise
        job.length = len(line)
        self._held.append(job)
        # A name can hide rows only as far as its greatest length, and only a step can give that away.
        events = self._release(MAX_NAME if "has_steps" in file.state and listing.may_be_forged else 0)
        return events or (None if job.record is None else [])

    def flush(self, now: datetime | None) -> Iterable[Event]:
        """The last job stays, since a file that grows may yet bring a step of it."""
        events = self._release(0)
        return events + self._held[0].events() if self._held else events

    def _release(self, characters: int) -> list[Event]:
        """All but the last job, and those that lie within so many characters of it."""
        held, events = self._held, []
        while len(held) > 1 and (not characters or sum(job.length for job in held[1:-1]) > characters):
            events += held.pop(0).events()
        return events

    def _withdraw(self) -> None:
        if not self._was_step:
            del self._held[-1:]
        elif self._held and self._was_step.partition(".")[0] == self._held[-1].job_id:
            self._held[-1].withdraw_step()
        if self._was_step and self.executions:
            last = self.executions[-1]
            if f"{last.job_id}.{last.execution_id}" == self._was_step:
                self.executions.pop()

    def _is_job_with_a_point(self, row: Row, listing: Listing) -> bool:
        """pandas may write job 41 as 41.0, which is also the name of its first step. But a step has no user."""
        job, _, step = row.job_id.partition(".")
        has_user = listing.columns.has.user == "user" and row.user
        is_first = not self._held or self._held[-1].job_id != job or self._held[-1].end != row.end
        return bool(step == "0" and has_user and is_first and listing.columns.separator != "|")

    def _step_in_listing(self, step: Row, listing: Listing) -> Events:
        job_id, held = step.job_id.partition(".")[0], self._held
        listing.file.state["has_steps"] = True
        self._was_step = step.job_id
        for place in reversed(range(len(held))):
            job = held[place]
            if job.job_id != job_id or step.cluster not in ("", job.cluster or step.cluster):
                continue
            if place < len(held) - 1 and listing.may_be_forged:
                doubtful = ", ".join(each.job_id for each in held[place:])
                del held[place:]
                raise InvalidValue(
                    f"step {step.job_id} does not follow its job, so the rows between may be text in that job's name, "
                    f"and jobs {doubtful} were left out; list them again, unsorted, with sacct --json"
                )
            self._step(step, job, listing.file)
            return [] if job.record else None
        self._step(step, None, listing.file)
        return None

    def _step(self, step: Row, job: Held | None, file: LogFile) -> None:
        if job:
            job.add_step(step)
        if self.executions is None:
            return
        try:
            if execution := execution_of(step, file):
                self.executions.append(execution)
        except InvalidValue as error:
            # The job's own usage needs none of this, and must not be lost with it.
            self.warn(f"step {step.job_id} is not recorded as an execution: {error}")

    def _job(self, row: Row, file: LogFile, others: Callable[[str], Iterable[Row]], has_gres: bool = False) -> Held:
        """`others` gives the file's rows that may show GPUs on a cluster."""
        record = run_of(row, file, self.warn, has_gres)
        if record is not None:
            if record.gpus:
                self._note_gpus(row)
            elif record.gpus is None and record.start_time and row.allocated_tres:
                if self._tracks_gpus(row, file, others):
                    record = record._replace(gpus=0)
                elif row.command and _ASKS_FOR_GPUS.search(row.command):
                    self.warn("jobs ask for GPUs that Slurm does not record; add gres/gpu to AccountingStorageTRES")
            if record.wall_time and not record.processors:
                self.warn(f"{file.name} does not say how many cores its jobs had; add AllocCPUS to sacct's --format")
            if row.state in _GOES_ON or not record.wall_time:
                record = self._after_earlier_run(row, record)
        return Held(row.job_id, row.cluster, record, cpu_is_given=bool(row.total_cpu), end=row.end)

    def _after_earlier_run(self, row: Row, record: Record) -> Record:
        """A job that is resized or requeued may end in that same second. Then its last row only says how it ended."""
        key = f"{row.cluster} {row.job_id}"
        if record.wall_time:
            self.remember("went_on", key, frozen(record), most=500)
        elif (values := self._state.get("went_on", {}).get(key)) and thawed(values).end_time == record.end_time:
            ending = {"status": record.status, "end_reason": record.end_reason, "exit_code": record.exit_code}
            return thawed(values | ending).filled_from(record)
        return record

    def _note_gpus(self, row: Row) -> None:
        if _shows_gpus(row) and row.cluster not in (known := self._state.setdefault("clusters_with_gpus", [])):
            known.append(row.cluster)

    def _tracks_gpus(self, row: Row, file: LogFile, others: Callable[[str], Iterable[Row]]) -> bool:
        """Slurm names a job's GPUs only where gres/gpu is in AccountingStorageTRES, as any one job with GPUs shows."""
        if row.cluster in self._state.get("clusters_with_gpus", ()):
            return True
        if row.cluster not in (searched := file.state.setdefault("searched_for_gpus", [])):
            searched.append(row.cluster)
            for other in others(row.cluster):
                if other.cluster == row.cluster and _shows_gpus(other):
                    self._note_gpus(other)
                    return True
        return False


def _shows_gpus(row: Row) -> bool:
    return bool(resources(row.allocated_tres).gpus or resources(row.requested_tres).gpus)


def _rows_in_json(file: LogFile) -> Iterator[Row]:
    if file.reopen:
        with file.reopen() as text, suppress(BadJson):
            for job, _ in members(text, "jobs"):
                with suppress(InvalidValue):
                    yield rows_of(job | {"steps": []} if isinstance(job, dict) else job)[0]
