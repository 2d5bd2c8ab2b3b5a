"""One transaction's changes to runs, with their prices and their entries in the change log. No SQL is here."""

from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal

from guacs.protocol.events import TOPIC_OF_STATUS, Reading, Receipt, Topic
from guacs.protocol.identity import Run
from guacs.protocol.record import Record
from guacs.protocol.runs import OpenRun, Runs

Pricing = Callable[[Record], Decimal | None]
OpenKey = tuple[str | None, str | None, str]  # JobId, Source and Cluster, which is empty where not known


@dataclass(slots=True, eq=False)
class StoredRun(Run):
    """`stored` is its record as the database has it, and None for one that is new."""

    id: int = 0
    stored: Record | None = None
    priced: bool = False


@dataclass(slots=True)
class Entry:
    """One line of the change log. `run` is the run that it added or corrected."""

    id: int
    topic: str
    new: Record | None
    old: Record | None = None
    run: StoredRun | None = None


def open_key(start: Record) -> OpenKey:
    return start.job_id, start.source, start.cluster or ""


class Edits(Runs):
    """Give it the stored runs of the jobs concerned, apply events, and save what it marks as changed."""

    def __init__(self, last_change: int, price: Pricing | None = None, reading: Reading | None = None) -> None:
        super().__init__(reading)
        self.last_change, self.price = last_change, price
        self.stored_open: set[OpenKey] = set()
        self.changed_open: dict[OpenKey, OpenRun | None] = {}
        self.changed_runs: dict[int, StoredRun] = {}
        self.deleted_runs: list[StoredRun] = []
        self.entries: list[Entry] = []
        self.receipt = Receipt()

    def new_run(self, record: Record) -> StoredRun:
        charge = self.price(record) if self.price and record.charge is None else None
        if charge is not None:
            record = record._replace(charge=charge)
        entry = self.log(TOPIC_OF_STATUS[record.status or ""], record)
        run = entry.run = StoredRun(record, self.zone, False, entry.id, None, charge is not None)
        self.changed_runs[entry.id] = run
        self.receipt.added += 1
        return run

    def correct(self, run: StoredRun, record: Record) -> None:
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

    def set_start(self, opened: OpenRun, start: Record, *, is_new: bool) -> None:
        self.log(Topic.STARTED, start, None if is_new else opened.start)
        self.changed_open[open_key(opened.start)] = None
        opened.start = start
        self.changed_open[open_key(start)] = opened

    def set_progress(self, opened: OpenRun, progress: Record) -> None:
        opened.progress = progress
        self.log(Topic.CURRENT_STATUS, opened.record)
        self.changed_open[open_key(opened.start)] = opened

    def remove_open(self, opened: OpenRun) -> None:
        super().remove_open(opened)
        self.changed_open[open_key(opened.start)] = None

    def drop_round_trips(self) -> None:
        """A log can tell one run twice, with different values. Sent again, it ends where it began, and is no news."""
        same = {key for key, run in self.changed_runs.items() if run.record == run.stored}
        if same:
            kept = [entry for entry in self.entries if not (entry.run and entry.run.id in same)]
            self.receipt.corrected -= len(self.entries) - len(kept)
            self.receipt.unchanged += len(self.entries) - len(kept)
            self.entries = kept
            self.changed_runs = {key: run for key, run in self.changed_runs.items() if key not in same}

    def delete(self, run: StoredRun) -> None:
        self.log(TOPIC_OF_STATUS[run.record.status or ""], None, run.record)
        self.deleted_runs.append(run)

    def log(self, topic: str, new: Record | None, old: Record | None = None) -> Entry:
        self.last_change += 1
        self.entries.append(entry := Entry(self.last_change, str(topic), new, old))
        return entry
