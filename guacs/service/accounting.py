"""Our own operations on the history: finding jobs, summing usage, and keeping a copy in step."""

import base64
import hashlib
import struct

from cryptography.fernet import Fernet, InvalidToken

from guacs.protocol.changes import ChangePage, change_page_xml, running_job_xml
from guacs.protocol.errors import InvalidValue, LimitExceeded
from guacs.protocol.events import JOB_HISTORY, Topic
from guacs.protocol.markup import child_text, is_true
from guacs.protocol.record import FIELDS
from guacs.protocol.selection import read_selection
from guacs.protocol.usage import SUMS, Summary, field_of_key, key_named, summary_xml
from guacs.protocol.view import Action, View
from guacs.service.faults import Refusal
from guacs.service.operation import Operation, Reply, Request, number_in, within
from guacs.store import changelog, history
from guacs.store.running import running_jobs
from guacs.store.summaries import summarize

_MOST_KEYS = 8
_USUAL_CHANGES, _MOST_CHANGES = 1000, 10_000
_ALL = 2**62
_CURSOR = struct.Struct("!16sQQ")  # the view's fingerprint, and the position; then how many fields the record had
_FIELDS_OF_FIRST_CURSORS = 28  # which do not say


def find_jobs(request: Request) -> Reply:
    view, body = request.require(Action.READ, JOB_HISTORY), request.body
    records = history.records(
        request.runtime.database,
        request.scope(view, read_selection(body.find("{*}Selection"))),
        newest_first=is_true(child_text(body, "NewestFirst")),
        offset=number_in(body, "Offset", 0),
        limit=number_in(body, "Limit", _ALL),
    )
    request.fields = view.fields
    return Reply(within("g:FindJobsResponse", request.history_xml(records)))


def summarize_usage(request: Request) -> Reply:
    view, site = request.require(Action.READ, JOB_HISTORY), request.runtime.site
    by = tuple(key_named(key.text or "") for key in request.body.iterfind("{*}GroupBy"))
    if len(by) > _MOST_KEYS:
        raise LimitExceeded(f"the request has {len(by):,} keys to group by, and the limit is {_MOST_KEYS}")
    if len(set(by)) < len(by):
        raise InvalidValue(f"a key to group by is given twice in {', '.join(by)}")
    selection = read_selection(request.body.find("{*}Selection"))
    zone = selection.zone(site.zone).key
    groups = summarize(request.runtime.database, request.scope(view, selection), by, zone)
    request.records = len(groups)
    summed = (needs for needs in SUMS.values() if view.fields.issuperset(needs))
    request.fields = set(map(field_of_key, by)).union(*summed)
    return Reply(summary_xml(Summary(by, groups, zone, site.currency)))


def get_running_jobs(request: Request) -> Reply:
    starts = request.require(Action.SUBSCRIBE, Topic.STARTED)
    progress = request.view(Action.SUBSCRIBE, Topic.CURRENT_STATUS)
    jobs = running_jobs(request.runtime.database, starts, progress)
    request.records, request.fields = len(jobs), starts.fields | progress.fields
    return Reply(within("g:GetRunningJobsResponse", map(running_job_xml, jobs)))


def get_changes(request: Request) -> Reply:
    """A cursor is encrypted, since a position in the log would count hidden changes, and is tied to its view."""
    view, database = request.require(Action.READ, JOB_HISTORY), request.runtime.database
    limit = min(number_in(request.body, "Limit", _USUAL_CHANGES) or _USUAL_CHANGES, _MOST_CHANGES)
    cipher = Fernet(base64.urlsafe_b64encode(database.key("change cursors")))
    epoch = changelog.epoch(database, view)
    if text := child_text(request.body, "Cursor"):
        try:
            packed = cipher.decrypt(text.encode())
        except InvalidToken:
            raise InvalidValue("the Cursor is not one that this site gave out") from None
        given_for, *position = _CURSOR.unpack_from(packed)
        if given_for != _fingerprint(view, epoch, int(packed[_CURSOR.size :] or _FIELDS_OF_FIRST_CURSORS)):
            cause = "what you may see has changed, or the site was restored from a backup or forgot a person"
            raise Refusal("g:StaleCursorFault", f"{cause}; drop your copy and start again with no Cursor")
    else:
        with database.read() as connection:
            position = [0, changelog.head(connection)]
    changes, reached, more = changelog.history_changes(database, view, changelog.Cursor(*position), limit)
    request.records, request.fields = len(changes), view.fields
    packed = _CURSOR.pack(_fingerprint(view, epoch, len(FIELDS)), *reached) + b"%d" % len(FIELDS)
    cursor = cipher.encrypt(packed).decode()
    return Reply(change_page_xml(ChangePage(changes, cursor, more)))


def _fingerprint(view: View, epoch: int, field_count: int) -> bytes:
    """Fields that are newer than a cursor do not count: any value of theirs comes in a later change."""
    old = {field.name for field in FIELDS[:field_count]}
    grants = sorted(repr((sorted(each.fields & old), sorted(each.pseudonyms & old), each.rows)) for each in view.grants)
    return hashlib.blake2b(repr((grants, epoch)).encode() + view.pseudonym_key, digest_size=16).digest()


OPERATIONS = [
    Operation("g:FindJobs", find_jobs),
    Operation("g:SummarizeUsage", summarize_usage),
    Operation("g:GetRunningJobs", get_running_jobs),
    Operation("g:GetChanges", get_changes),
]
