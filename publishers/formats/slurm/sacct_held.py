"""A job that waits for its steps, which alone say how much memory and disk it used."""

from dataclasses import dataclass, field
from typing import Any

from guacs.protocol.events import Event
from guacs.protocol.record import Record
from publishers.formats.slurm.sacct_columns import Row
from publishers.formats.slurm.sacct_runs import UNKNOWN, step_usage
from publishers.formats.slurm.terms import numbers_in
from publishers.formats.spellings import ended, frozen, started, thawed


@dataclass(slots=True)
class Held:
    job_id: str  # as sacct wrote it
    cluster: str = ""
    record: Record | None = None  # None where the row gives no event
    cpu_is_given: bool = False
    end: str = ""
    is_sent: bool = False
    length: int = 0  # of its row
    usage: dict[str, float] = field(default_factory=dict)
    usage_before_last_step: dict[str, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if "_[" in self.job_id:
            self._tasks()  # so that a bad range is refused at its own line

    def add_step(self, step: Row) -> None:
        if not (self.record and self.record.end_time):
            return
        self.usage_before_last_step, usage = self.usage, self.usage.copy()
        for name, size in step_usage(step).items():
            before = usage.get(name, 0)
            usage[name] = (
                UNKNOWN if UNKNOWN in (size, before) else before + size if name == "disk" else max(before, size)
            )
        if self.cpu_is_given and self.record.cpu_time is None:
            usage["cpu_time"] = 0.0
        self.usage, self.is_sent = usage, False

    def withdraw_step(self) -> None:
        self.usage = self.usage_before_last_step

    def events(self) -> list[Event]:
        """They are given once, and again if a step has come since."""
        record = self.record
        if record is None or self.is_sent:
            return []
        self.is_sent = True
        if self.usage:
            known: dict[str, Any] = {name: None if size == UNKNOWN else size for name, size in self.usage.items()}
            record = record._replace(**known)
        make = ended if record.end_time else started
        if "_[" not in self.job_id or not (tasks := self._tasks()):
            return make(record)
        return [event for task in tasks for event in make(record._replace(job_id=f"{record.job_id}_{task}"))]

    def _tasks(self) -> list[str]:
        """An array that never ran stays one record, under its bare id."""
        if not self.record or not (self.record.start_time or self.record.wall_time):
            return []
        return numbers_in(self.job_id.partition("_[")[2].rstrip("]").partition("%")[0])

    def to_json(self) -> dict[str, Any]:
        return {
            "id": self.job_id,
            "cluster": self.cluster,
            "record": self.record and frozen(self.record),
            "cpu_is_given": self.cpu_is_given,
            "is_sent": self.is_sent,
            "usage": self.usage,
        }

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> "Held":
        values = saved["record"] or {}
        usage = saved.get(
            "usage", {name: values[name] for name in ("resident_memory", "memory", "disk") if name in values}
        )
        return cls(
            saved["id"],
            saved.get("cluster", ""),
            thawed(values) if values else None,
            saved.get("cpu_is_given", False),
            is_sent=saved["is_sent"],
            usage=usage,
            usage_before_last_step=usage,
        )
