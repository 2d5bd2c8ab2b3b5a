"""Report the start and the end of an allocation, from a scheduler's prolog and epilog."""

import hashlib
import json
import sys
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from guacs.protocol.client import Client
from guacs.protocol.errors import ServiceUnavailable
from guacs.protocol.events import Event, Topic
from guacs.protocol.executions import AllocationParameters
from guacs.protocol.record import FIELD, Record, parse_record
from guacs.protocol.values import format_time
from guacs.runtime.state_files import remove_drafts, replace_text
from publishers.agent.jobs.recording import requests_for
from publishers.agent.spool import Spool
from publishers.formats.slurm.terms import hosts

_FILES_PER_CALL = 200
_SECONDS_AN_END_IS_KEPT = 3600
_SLURM_VARIABLES = {
    "UserName": "SLURM_JOB_USER",
    "JobName": "SLURM_JOB_NAME",
    "ProjectName": "SLURM_JOB_ACCOUNT",
    "Queue": "SLURM_JOB_PARTITION",
    "ExecHost": "SLURM_JOB_NODELIST",
}


def described(texts: Mapping[str, str | None], environment: Mapping[str, str]) -> Record:
    """A record from fields by name, with the rest from Slurm's variables. Hosts may be written as n[01-04],m7."""
    record = parse_record(texts.items())
    record = record.filled_from(parse_record((name, environment.get(key)) for name, key in _SLURM_VARIABLES.items()))
    if record.exec_host and (listed := hosts(",".join(record.exec_host.split()))):
        return record._replace(exec_host=listed, num_nodes=record.num_nodes or len(listed.split()))
    return record


def start_event(record: Record) -> Event:
    return Event(Topic.STARTED, record._replace(start_time=record.start_time or _now()))


def end_event(record: Record, noted: Record) -> Event:
    end, began = record.end_time or noted.end_time or _now(), record.start_time or noted.start_time
    status = record.status or ("failed" if record.exit_code else "completed")
    wall_time = (
        (end - began).total_seconds() if record.wall_time is None and began and began <= end else record.wall_time
    )
    return Event.ended(record._replace(start_time=began, end_time=end, status=status, wall_time=wall_time))


def report(client: Client, event: Event, parameters: Mapping[str, str], spool: Spool) -> None:
    """After whatever waits, so that a start always precedes its end. If the service is away, this waits too."""
    record, entries = event.record, []
    if parameters:
        time = record.end_time or record.start_time or _now()
        entries.append(
            AllocationParameters(job_id=str(record.job_id), source=record.source, time=time, parameters=parameters)
        )
    requests = requests_for([event], entries)
    try:
        spool.send(client, _FILES_PER_CALL)
        for request in requests:
            client.connection.call(request)
    except ServiceUnavailable as error:
        spool.keep(requests)
        warn(f"{error}; the report waits in {spool.folder} for the next prolog or epilog")


class Times:
    """When an allocation began and ended, kept on disk, since a publisher may read nothing back.

    The start gives the epilog a WallTime. The end makes an epilog that runs twice report the same run.
    """

    def __init__(self, folder: Path, record: Record) -> None:
        name = hashlib.sha256(repr((record.source, record.job_id)).encode()).hexdigest()[:32]
        self._open, self._ended = folder / f"{name}.open-1", folder / f"{name}.ended-1"

    def recall(self) -> Record:
        for path in (self._open, self._ended):
            with suppress(OSError):
                return parse_record(item for item in json.loads(path.read_text()).items() if item[0] in FIELD)
        return Record()

    def note(self, record: Record) -> None:
        times = {"StartTime": record.start_time, "EndTime": record.end_time}
        path, other = (self._ended, self._open) if record.end_time else (self._open, self._ended)
        try:
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            replace_text(path, json.dumps({name: format_time(each) for name, each in times.items() if each}))
            other.unlink(missing_ok=True)
            remove_drafts(path.parent)
            now = path.stat().st_mtime  # by the clock of the file system, which may be another machine's
            for old in path.parent.glob("*.ended-1"):
                with suppress(FileNotFoundError):
                    if old.stat().st_mtime < now - _SECONDS_AN_END_IS_KEPT:
                        old.unlink()
        except OSError as error:
            warn(f"cannot write in {path.parent}: {error.strerror}; give --state")


def warn(message: str) -> None:
    print(f"warning: {message}", file=sys.stderr)


def _now() -> datetime:
    return datetime.now(UTC).replace(microsecond=0)
