"""Work that has yet to run, as people list it in a CSV."""

from pathlib import Path
from typing import NamedTuple

from guacs.protocol.csv_table import TableReader, read_table
from guacs.protocol.errors import InvalidValue
from guacs.protocol.record import FIELD, Record
from guacs.protocol.record_csv import record_of_row
from guacs.protocol.values import CODE

_MOST_ROWS = 100_000
_PRIORITY = "Priority"


class Pending(NamedTuple):
    job: Record
    priority: int


def read_pending(path: Path, needs_host: bool) -> list[Pending]:
    pending: list[Pending] = []
    for row in read_table(path, [*FIELD, _PRIORITY], ["ExecHost"] if needs_host else []):
        if len(pending) == _MOST_ROWS:
            raise InvalidValue(f"{path} has more than the limit of {_MOST_ROWS:,} rows; split it")
        priority = row.value(_PRIORITY, CODE) or 0
        row.cells.pop(_PRIORITY, None)
        if hosts := row.text("ExecHost"):
            row.cells["ExecHost"] = hosts.replace(",", " ")
        job = record_of_row(row)
        if needs_host and not job.exec_host:
            raise InvalidValue(f"{row.place}ExecHost is missing; name the host that this work is bound to")
        pending.append(Pending(job._replace(job_name=row.text("JobName"), command=row.text("Command")), priority))
    return pending


def unknown_columns(path: Path) -> list[str]:
    """Warnings about a file that `read_pending` accepts: a misspelt Priority would silently change the plan."""
    if not path.is_file():
        return []
    reader = TableReader([*FIELD, _PRIORITY], ())
    reader.survey(path.read_text(encoding="utf-8-sig", errors="replace")[: 1 << 16])
    return [f"{path}: {remark}" for remark in reader.remarks()]
