"""Run an expression that has no plan. lxml cannot be interrupted, so it gets a process of its own."""

import json
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from tempfile import TemporaryFile
from typing import IO

from guacs.protocol.errors import LimitExceeded, ServiceUnavailable
from guacs.protocol.events import JOB_HISTORY
from guacs.protocol.record import FIELDS, Record
from guacs.protocol.wire.records import record_xml
from guacs.query.document import CLOSING, OPENING
from guacs.query.program import Program
from guacs.query.reach import Place, Reach
from guacs.query.worker import TOO_LARGE
from guacs.store.database import Database
from guacs.store.history.runs import records
from guacs.store.plans.scope import Scope
from guacs.store.plans.totals import Totals

MAX_RECORDS = 100_000
MAX_BYTES = 64 << 20
MAX_MEMORY = 1 << 30
MAX_SECONDS = 10
MAX_AT_ONCE = 2

_ADVICE = (
    "narrow it with a first predicate on g:JobHistory, such as [g:UserName='alice'] or "
    "[g:seconds(g:EndTime) >= g:seconds('2026-03-01')], and keep other records out of its predicates"
)
_turns = threading.BoundedSemaphore(MAX_AT_ONCE)


def run(program: Program, reach: Reach, database: Database, scope: Scope | None, others: str) -> Iterator[Record | str]:
    """The document holds the scope's records, if there is a scope, and then `others`."""
    if scope:
        with database.read() as connection:
            if Totals(connection).exceeds(scope, MAX_RECORDS):
                raise _passed(f"{MAX_RECORDS:,} records")
    job = {"program": asdict(program), "seconds": MAX_SECONDS, "memory": MAX_MEMORY, "result_bytes": 2 * MAX_BYTES}
    # Files keep the service small, and let a slow reader hold neither a process nor a turn.
    with TemporaryFile() as kept, TemporaryFile() as results:
        with _turn(), TemporaryFile() as request:
            request.write(f"{json.dumps(job)}\n{OPENING}".encode())
            for record in records(database, scope) if scope else ():
                request.write(record_xml(JOB_HISTORY, _with_only(reach.fields, record)).encode())
                if request.tell() > MAX_BYTES:
                    raise _passed(f"{MAX_BYTES >> 20} MB of records")
                if reach.result & Place.RECORD:
                    pickle.dump(record, kept)
            request.write(f"{others}{CLOSING}".encode())
            _work(request, results)
        yield from _read(results, kept)


def _with_only(names: set[str] | None, record: Record) -> Record:
    if names is None:
        return record
    return Record._make([value if field.name in names else None for field, value in zip(FIELDS, record, strict=True)])


@contextmanager
def _turn() -> Iterator[None]:
    if not _turns.acquire(timeout=MAX_SECONDS):
        raise ServiceUnavailable(f"{MAX_AT_ONCE} queries that cannot run as SQL are running already; try again")
    try:
        yield
    finally:
        _turns.release()


def _work(request: IO[bytes], results: IO[bytes]) -> None:
    request.seek(0)
    command = [sys.executable, "-P", "-m", "guacs.query.worker"]
    try:
        status = subprocess.run(command, stdin=request, stdout=results, timeout=MAX_SECONDS, check=False).returncode
    except subprocess.TimeoutExpired:
        status = -signal.SIGALRM
    if status == -signal.SIGALRM:
        raise _passed(f"{MAX_SECONDS} s")
    if status == TOO_LARGE:
        raise _passed(f"{MAX_MEMORY >> 20:,} MB of memory or {2 * MAX_BYTES >> 20} MB of results")
    if status:
        raise ServiceUnavailable(f"the process that ran the XPath ended with status {status}; try again")


def _read(results: IO[bytes], kept: IO[bytes]) -> Iterator[Record | str]:
    results.seek(0)
    kept.seek(0)
    passed = 0
    for result in map(json.loads, results):
        if isinstance(result, str):
            yield result
            continue
        for _ in range(result - passed):
            pickle.load(kept)
        passed = result + 1
        yield pickle.load(kept)


def _passed(limit: str) -> LimitExceeded:
    return LimitExceeded(f"this XPath cannot run as SQL, and passed the limit of {limit} for those; {_ADVICE}")
