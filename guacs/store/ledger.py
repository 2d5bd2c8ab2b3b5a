"""The rules of identity: what each event does to the runs of its job. Nothing here touches the database."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import timedelta
from decimal import Decimal
from typing import Any

from guacs.protocol.events import TOPIC_OF_STATUS, Event, Receipt, Topic
from guacs.protocol.record import Record

# Two clocks differ by a multiple of the step, and by no more than the span.
ZONE_SPAN = timedelta(hours=26)
_ZONE_STEP = timedelta(minutes=15)

Job = tuple[str | None, str | None]  # JobId and Source
Pricing = Callable[[Record], Decimal | None]


@dataclass(slots=True)
class Run:
    """A finished run. `stored` is its record as the database has it, and None for one that is new."""

    record: Record
    id: int
    stored: Record | None = None
    priced: bool = False


@dataclass(slots=True)
class OpenRun:
    start: Record
    progress: Record | None = None

    @property
    def record(self) -> Record:
        return self.progress.filled_from(self.start) if self.progress else self.start


@dataclass(slots=True)
class Entry:
    """One line of the change log. `run` is the run that it added or corrected."""

    id: int
    topic: str
    new: Record | None
    old: Record | None = None
    run: Run | None = None


@dataclass
class Ledger:
    """Give it the stored runs of the jobs concerned, apply events, and save what it marks as changed."""

    last_change: int
    price: Pricing | None = None
    finished: defaultdict[str | None, list[Run]] = field(default_factory=lambda: defaultdict(list))  # by JobId
    open: dict[Job, OpenRun] = field(default_factory=dict)
    stored_open: set[Job] = field(default_factory=set)
    changed_runs: dict[int, Run] = field(default_factory=dict)
    deleted_runs: list[Run] = field(default_factory=list)
    changed_open: set[Job] = field(default_factory=set)
    entries: list[Entry] = field(default_factory=list)
    receipt: Receipt = field(default_factory=Receipt)

    def apply(self, event: Event) -> Record | None:
        """The finished record that results, if the event changed one."""
        if event.topic is Topic.STARTED:
            return self._start(event.record)
        if event.topic is Topic.CURRENT_STATUS:
            self._progress(event.record)
            return None
        return self._end(event)

    def correct(self, run: Run, record: Record) -> Record | None:
        if record == run.record:
            return None
        if record.charge != run.record.charge:
            run.priced = False
        elif self.price and (run.priced or record.charge is None):
            # Only a change of usage changes a price here. A change of tariff waits for `guacs history reprice`.
            charge = self.price(record)
            if charge != self.price(run.record):
                record, run.priced = record._replace(charge=charge), charge is not None
        self.log(TOPIC_OF_STATUS[record.status or ""], record, run.record).run = run
        run.record = record
        self.changed_runs[run.id] = run
        self.receipt.corrected += 1
        return record

    def drop_round_trips(self) -> None:
        """A log can tell one run twice, with different values. Sent again, it ends where it began, and is no news."""
        same = {key for key, run in self.changed_runs.items() if run.record == run.stored}
        if same:
            kept = [entry for entry in self.entries if not (entry.run and entry.run.id in same)]
            self.receipt.corrected -= len(self.entries) - len(kept)
            self.receipt.unchanged += len(self.entries) - len(kept)
            self.entries = kept
            self.changed_runs = {key: run for key, run in self.changed_runs.items() if key not in same}

    def delete(self, run: Run) -> None:
        self.log(TOPIC_OF_STATUS[run.record.status or ""], None, run.record)
        self.deleted_runs.append(run)

    def log(self, topic: str, new: Record | None, old: Record | None = None) -> Entry:
        self.last_change += 1
        self.entries.append(entry := Entry(self.last_change, str(topic), new, old))
        return entry

    def _start(self, start: Any) -> Record | None:
        runs: Any = self.finished.get(start.job_id, ())
        later = [run for run in runs if run.record.source == start.source and run.record.end_time >= start.start_time]
        if later:
            run = min(later, key=lambda each: each.record.end_time)
            if run.record.start_time not in (None, start.start_time):
                return None
            return self.correct(run, run.record.filled_from(start))
        job = (start.job_id, start.source)
        opened: Any = self.open.get(job)
        if opened is None or opened.start.start_time < start.start_time:
            self.open[job] = OpenRun(start)
            self.log(Topic.STARTED, start)
            self.changed_open.add(job)
        elif (
            opened.start.start_time == start.start_time and (merged := start.filled_from(opened.start)) != opened.start
        ):
            self.log(Topic.STARTED, merged, opened.start)
            opened.start = merged
            self.changed_open.add(job)
        return None

    def _progress(self, progress: Record) -> None:
        job = (progress.job_id, progress.source)
        opened = self.open.get(job)
        if opened is None or progress.start_time not in (None, opened.start.start_time):
            return
        merged = progress.filled_from(opened.progress) if opened.progress else progress
        if merged != opened.progress:
            opened.progress = merged
            self.log(Topic.CURRENT_STATUS, opened.record)
            self.changed_open.add(job)

    def _end(self, event: Event) -> Record | None:
        end: Any = event.record
        runs = self.finished[end.job_id]
        for run in runs:
            if run.record.end_time == end.end_time and run.record.source == end.source:
                corrected = self.correct(run, end.filled_from(run.record))
                self.receipt.unchanged += corrected is None
                return corrected
        job = (end.job_id, end.source)
        opened: Any = self.open.get(job)
        if opened and opened.start.start_time <= end.end_time:
            end = end.filled_from(opened.start)
            del self.open[job]
            self.changed_open.add(job)
        if runs:
            self.receipt.suspect += any(run.stored and _look_alike(run.stored, end) for run in runs)
        charge = self.price(end) if self.price and end.charge is None else None
        if charge is not None:
            end = end._replace(charge=charge)
        entry = self.log(event.topic, end)
        entry.run = self.changed_runs[entry.id] = Run(end, entry.id, priced=charge is not None)
        runs.append(entry.run)
        self.receipt.added += 1
        return entry.new


def _look_alike(stored: Any, new: Any) -> bool:
    """Whether two runs of one JobId differ as the same run would under another Source or time zone."""
    shift = abs(new.end_time - stored.end_time)
    same_run = (stored.user_name, stored.wall_time, stored.status) == (new.user_name, new.wall_time, new.status)
    # A requeued job can repeat itself to the second, but it keeps its submit time.
    requeued = shift and new.submit_time is not None and new.submit_time == stored.submit_time
    return same_run and not requeued and shift <= ZONE_SPAN and not shift % _ZONE_STEP
