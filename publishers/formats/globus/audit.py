"""GRAM5's audit record, written when a job ends: first as a file of 16 quoted fields, later as a row of a table."""

import re
import shlex
from datetime import UTC, datetime
from typing import Any, TypedDict

from guacs.protocol.errors import InvalidValue, quoted
from publishers.formats.base import Unfinished
from publishers.formats.globus.text import rsl_attributes, unescaped_subject
from publishers.formats.spellings import count_in

_COLUMNS = (
    *("job_grid_id", "local_job_id", "subject_name", "username", "idempotence_id", "creation_time", "queued_time"),
    *("stage_in_grid_id", "stage_out_grid_id", "clean_up_grid_id", "globus_toolkit_version", "resource_manager_type"),
    *("job_description", "success_flag", "finished_flag", "gateway_user"),
)
_CONTACT = re.compile(r"https?://(.+?)(?::\d+)?(/\d+/\d+)/?")
_CTIME = re.compile(r"\w{3} (\w{3}) +(\d+) (\S+) UTC (\d{4})")
_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_FILED = re.compile(r"(\d{8})T(\d\d)\D?(\d\d)\D?(\d\d)-[^/]*$")


class Audit(TypedDict):
    gramid: str
    scheduler_id: str | None
    manager: str
    host: str
    succeeded: bool
    created: int | None
    queued: int | None
    filed: int | None  # from the file's name
    fields: dict[str, Any]  # of the record


def audit_of_file(text: str, name: str) -> Audit:
    cells = re.findall(r'"([^"]*)"', text)
    if len(cells) < len(_COLUMNS) - 1 or not text.rstrip().endswith('"') or text.count('"') % 2:
        raise Unfinished
    row = {column: cell.replace("&quot;", '"') for column, cell in zip(_COLUMNS, cells, strict=False) if cell != "NULL"}
    audit = audit_of_row(row)
    if filed := _FILED.search(name):
        audit["filed"] = _seconds("{}T{}{}{}".format(*filed.groups()))
    return audit


def audit_of_row(row: dict[str, Any]) -> Audit:
    contact = _CONTACT.fullmatch(row.get("job_grid_id") or "")
    if not contact:
        raise InvalidValue(f"{quoted(str(row.get('job_grid_id')))} is not a job's contact URL")
    fields = {"user_name": row.get("username"), "grid_id": unescaped_subject(row.get("subject_name") or "") or None}
    return Audit(
        gramid=f"{contact[2]}/",
        scheduler_id=row.get("local_job_id") or None,
        manager=row.get("resource_manager_type") or "",
        host=contact[1],
        succeeded=str(row.get("success_flag")).lower() in ("true", "1", "t"),
        created=_seconds(row.get("creation_time")),
        queued=_seconds(row.get("queued_time")),
        filed=None,
        fields=fields | _requested(rsl_attributes(row.get("job_description") or "")),
    )


def _requested(rsl: dict[str, list[str]]) -> dict[str, Any]:
    def text(name: str) -> str | None:
        return " ".join(rsl.get(name, ())).strip() or None

    def number(name: str, unit: int = 1) -> int | None:
        count = count_in(text(name))
        return count and count * unit

    command = [*rsl.get("executable", ()), *rsl.get("arguments", ())]
    return {
        "job_name": text("name") or text("jobname"),
        "project_name": text("project"),
        "queue": text("queue"),
        "processors": number("count") or 1,
        "num_nodes": number("hostcount"),
        "requested_time": number("maxwalltime", 60) or number("maxtime", 60),
        "requested_memory": number("maxmemory", 1 << 20),
        "command": shlex.join(command)[:65_536] or None,
    }


def _seconds(text: str | None) -> int | None:
    """The files spell a time `Fri Dec 25 15:16:54 UTC 2026`, and the table `2026-12-25 15:16:54`."""
    if not text:
        return None
    try:
        match = _CTIME.fullmatch(text)
        iso = f"{match[4]}-{_MONTHS.index(match[1]) + 1:02}-{match[2]:0>2} {match[3]}" if match else text
        return int(datetime.fromisoformat(iso).replace(tzinfo=UTC).timestamp())
    except ValueError:
        raise InvalidValue(f"{quoted(text)} is not a time") from None
