"""Read the finished jobs a page at a time."""

import base64
import hashlib
import struct
from typing import NamedTuple

from cryptography.fernet import Fernet, InvalidToken

from guacs.operations.call import Call
from guacs.operations.history import require_history
from guacs.protocol.errors import InvalidValue
from guacs.protocol.record import Record
from guacs.protocol.selection import Selection
from guacs.store.history import runs
from guacs.store.history.runs import Place

DEFAULT_JOBS, MAX_JOBS = 1000, 10_000
# The question's fingerprint, EndTime and the run's id. The JobId follows, and every view shows that.
_CURSOR = struct.Struct("!16sqq")


class JobPage(NamedTuple):
    jobs: list[Record]
    cursor: str | None  # of the next page


def page_of_jobs(
    call: Call, selection: Selection, cursor: str | None, limit: int | None, *, newest_first: bool = False
) -> JobPage:
    """A cursor is a place in the order, so arrivals shift no page. It is encrypted, since an id counts hidden runs."""
    view, database = require_history(call), call.context.database
    cipher = Fernet(base64.urlsafe_b64encode(database.key("page cursors")))
    question = hashlib.blake2b(repr((call.caller.name, selection, newest_first)).encode(), digest_size=16).digest()
    start = _place(cipher, cursor, question) if cursor else None
    size = min(limit or DEFAULT_JOBS, MAX_JOBS)
    jobs, last = runs.records_after(database, call.scope(view, selection), start, size, newest_first=newest_first)
    call.records, call.fields = len(jobs), view.fields
    if last is None:
        return JobPage(jobs, None)
    return JobPage(jobs, cipher.encrypt(_CURSOR.pack(question, last.end_time, last.id) + last.job_id.encode()).decode())


def _place(cipher: Fernet, cursor: str, question: bytes) -> Place:
    try:
        packed = cipher.decrypt(cursor.encode())
    except InvalidToken:
        raise InvalidValue("the cursor is not one that this site gave out for a page of jobs") from None
    given_for, end_time, run_id = _CURSOR.unpack_from(packed)
    if given_for != question:
        raise InvalidValue("the cursor is for another caller, filter or order; repeat the first page's filters")
    return Place(end_time, packed[_CURSOR.size :].decode(), run_id)
