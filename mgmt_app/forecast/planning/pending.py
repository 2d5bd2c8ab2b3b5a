"""Work that has yet to run, as people list it in a CSV."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from guacs.protocol.errors import InvalidValue, quoted
from guacs.protocol.record import FIELD, Record
from guacs.protocol.values import CODE
from guacs.tabular.csv_table import Layout, read_table
from guacs.tabular.record_csv import record_of_row
from guacs.tabular.table_row import loose_name

_MAX_ROWS = 100_000
_PRIORITY = "Priority"
_KINDS = {name: field.kind for name, field in FIELD.items()} | {_PRIORITY: CODE}


class Pending(NamedTuple):
    job: Record
    priority: int


def read_pending(path: Path, needs_host: bool, warn: Callable[[str], None]) -> list[Pending]:
    pending: list[Pending] = []
    for row in read_table(path, Layout(_KINDS, ["ExecHost"] if needs_host else [], comments=needs_host), warn):
        if len(pending) == _MAX_ROWS:
            raise InvalidValue(f"{path} has more than the limit of {_MAX_ROWS:,} rows; split it")
        priority = row.value(_PRIORITY, CODE) or 0
        row.cells.pop(_PRIORITY, None)
        row.cells["ExecHost"] = (row.name("ExecHost") or "").replace(",", " ").replace(";", " ")
        job = record_of_row(row)
        if needs_host and not job.exec_host:
            raise InvalidValue(f"{row.place}ExecHost is missing; name the host that this work is bound to")
        pending.append(Pending(job._replace(job_name=row.name("JobName"), command=row.text("Command")), priority))
    return pending


def misspellings(pending: list[Pending], known: Iterable[Record]) -> Iterator[str]:
    """Warnings of names that nearly match others. Node1 would be planned as if node1's work were not in its way."""
    spellings: dict[tuple[str, str], dict[str, None]] = {}
    for job in known:
        for field, name in _names(job):
            spellings.setdefault((field, loose_name(name)), {})[name] = None
    for field, name in dict.fromkeys(pair for each in pending for pair in _names(each.job)):
        others = spellings.setdefault((field, loose_name(name)), {name: None})
        if name not in others:
            yield f"warning: {field} {quoted(name)} is not taken for {quoted(next(iter(others)))}; spell them the same"


def _names(job: Record) -> Iterator[tuple[str, str]]:
    yield from (("ExecHost", host) for host in (job.exec_host or "").split())
    if job.job_name:
        yield "JobName", job.job_name
