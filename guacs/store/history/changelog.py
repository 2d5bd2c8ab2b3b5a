"""Read the change log. Notifications and GetChanges are both cursors on it."""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

from sqlalchemy import JSON, ColumnElement, Connection, bindparam, cast, delete, func, select, type_coerce

from guacs.protocol.capacity import NODE_CAPACITY, NodeCapacity
from guacs.protocol.changes import Change
from guacs.protocol.events import STATUS_OF_TOPIC, Topic
from guacs.protocol.record import FIELDS, Record
from guacs.protocol.view import View
from guacs.store.database import Database
from guacs.store.dialects import is_sqlite
from guacs.store.history.runs import RECORD_COLUMNS
from guacs.store.paging import MAX_CHARACTERS, characters_in, read_page
from guacs.store.rows import from_json, from_row, from_seconds, to_row
from guacs.store.tables import changes, history, site

END_TOPICS = [topic.value for topic in STATUS_OF_TOPIC]
# What is no part of the history, and is kept only until it has been delivered
PASSING_TOPICS = [Topic.STARTED.value, Topic.CURRENT_STATUS.value, NODE_CAPACITY]
PAGE = 1000
_PRUNE_STEP = 100_000
_IDS_PER_STATEMENT = 900

_ENTRIES = select(*RECORD_COLUMNS, *changes.c).outerjoin_from(changes, history, changes.c.id == history.c.id)
_NEW_AND_OLD = (-2, -1)  # their places in those rows
_TO_NOTIFY = (
    _ENTRIES.where(changes.c.id > bindparam("after"), changes.c.id <= bindparam("last"), changes.c.notify)
    .order_by(changes.c.id)
    .limit(PAGE)
)
_HEAD = select(site.c.last_change)


class LogEntry(NamedTuple):
    """What it holds leaves only through `through`, which needs a view."""

    id: int
    topic: str
    time: int
    whole_new: Record | NodeCapacity | None
    whole_old: Record | None

    def through(self, view: View) -> tuple[Record | None, Record | NodeCapacity | None] | None:
        """The old and new values as the view shows them, or None where it shows no change."""
        if isinstance(self.whole_new, NodeCapacity):
            return (None, self.whole_new) if view else None
        old, new = (side and view.cut(side) for side in (self.whole_old, self.whole_new))
        return None if old == new else (old, new)


class Page(NamedTuple):
    """The entries that subscribers are told of, from those with ids above `after` and up to `last`."""

    after: int
    entries: list[LogEntry]
    last: int


class Cursor(NamedTuple):
    """A copy is told of the runs from before it `began` as they are now: not their old values, nor deleted ones."""

    after: int
    began: int


def head(connection: Connection) -> int:
    return int(connection.scalar(_HEAD) or 0)


def epoch(database: Database, view: View) -> int:
    """A number that changes whenever the log cannot bring a copy of this view up to date.

    That is after a restore, and after forgetting someone if that renamed a run or may have moved it out of the view.
    """
    with database.read() as connection:
        row = connection.execute(select(site.c.restored, site.c.erasures, site.c.renamings)).one()
    return int(row.restored + row.renamings + (row.erasures if any(grant.rows for grant in view.grants) else 0))


def retractions(database: Database) -> tuple[int, ...]:
    """It changes with each restore, and whenever someone is forgotten."""
    with database.read() as connection:
        return tuple(connection.execute(select(site.c.restored, site.c.erasures)).one())


def to_notify(database: Database, after: int) -> Page:
    with database.read() as connection:
        last = head(connection)
        rows, is_cut = read_page(connection, _TO_NOTIFY, {"after": after, "last": last}, _NEW_AND_OLD)
    entries = [_entry(row) for row in rows]
    return Page(after, entries, entries[-1].id if is_cut or len(entries) == PAGE else max(last, after))


def newest_first(database: Database, topic: str, since: int) -> Iterator[LogEntry]:
    """Without the entries of runs that have been deleted since."""
    before: list[ColumnElement[bool]] = []
    while True:
        with database.read() as connection:
            page = _ENTRIES.where(changes.c.topic == topic, changes.c.notify, changes.c.time >= since, *before)
            page = page.order_by(changes.c.id.desc()).limit(PAGE if before else 10)
            rows, _ = read_page(connection, page, also=_NEW_AND_OLD)
            entries = [_entry(row) for row in rows if row.job_id or row.old or topic not in END_TOPICS]
            entries = [each for each in entries if not _corrects_a_deleted_run(connection, each)]
        if not rows:
            return
        yield from entries
        before = [changes.c.id < rows[-1].id]


def _corrects_a_deleted_run(connection: Connection, entry: LogEntry) -> bool:
    if entry.whole_old is None or entry.topic not in END_TOPICS:
        return False
    run = to_row(entry.whole_new if isinstance(entry.whole_new, Record) else entry.whole_old)
    stored = select(history.c.id).filter_by(job_id=run.job_id, source=run.source, end_time=run.end_time)
    return connection.scalar(stored) is None


def history_changes(database: Database, view: View, cursor: Cursor, limit: int) -> tuple[list[Change], Cursor, bool]:
    """Up to `limit` changes that the view shows, the cursor that they reach, and whether there are more."""
    found: list[Change] = []
    characters = 0
    while True:
        with database.read() as connection:
            page = _ENTRIES.where(changes.c.id > cursor.after, changes.c.topic.in_(END_TOPICS))
            rows, is_cut = read_page(connection, page.order_by(changes.c.id).limit(PAGE), also=_NEW_AND_OLD)
        for row in rows:
            entry = _entry(row)
            if entry.id <= cursor.began:
                entry = entry._replace(whole_new=from_row(row) if row.job_id else None, whole_old=None)
            seen: Any = entry.through(view)
            if seen and (len(found) == limit or characters > MAX_CHARACTERS):
                return found, cursor, True
            if seen:
                found.append(Change(*seen))
                characters += characters_in(seen)
            cursor = Cursor(entry.id, cursor.began)
        if len(rows) < PAGE and not is_cut:
            return found, cursor, False


def last_before(connection: Connection, time: int, after: int) -> int:
    """The id of the last entry written before that time, or `after` if none follows it."""
    newer = select(changes.c.id).where(changes.c.id > after, changes.c.time >= time).order_by(changes.c.id).limit(1)
    first_newer = connection.scalar(newer)
    return head(connection) if first_newer is None else int(first_newer) - 1


def prune(connection: Connection, topic: str, after: int, last: int) -> int:
    """Delete a topic's entries from one step of the range, and say how far that got. Ids leap at a restore."""
    step = select(changes.c.id).where(changes.c.id > after).order_by(changes.c.id).offset(_PRUNE_STEP).limit(1)
    reached = min(last, connection.scalar(step) or last)
    connection.execute(delete(changes).where(changes.c.id.between(after + 1, reached), changes.c.topic == topic))
    return reached


def drop_superseded(database: Database, after: int, last: int) -> None:
    """Of the status messages in this range, keep each run's latest. It has all that the earlier ones left standing."""
    statuses = (changes.c.id.between(after + 1, last), changes.c.topic == Topic.CURRENT_STATUS.value)
    with database.read() as connection:
        record = (type_coerce if is_sqlite(connection) else cast)(changes.c.new, JSON)
        run = [record[name].as_string() for name in ("job_id", "source", "cluster", "start_time")]
        age = func.row_number().over(partition_by=run, order_by=changes.c.id.desc())
        ranked = select(changes.c.id, age.label("age")).where(*statuses).subquery()
        ids = connection.scalars(select(ranked.c.id).where(ranked.c.age > 1)).all()
    for start in range(0, len(ids), _IDS_PER_STATEMENT):
        with database.write() as connection:
            connection.execute(delete(changes).where(changes.c.id.in_(ids[start : start + _IDS_PER_STATEMENT])))


def count_after(connection: Connection, cursor: int) -> int:
    pending = select(func.count()).where(changes.c.id > cursor, changes.c.notify)
    return int(connection.scalar(pending) or 0)


def _entry(row: Any) -> LogEntry:
    change_id, topic, time, _, new, old = row[len(FIELDS) :]
    if topic == NODE_CAPACITY:
        return LogEntry(change_id, topic, time, NodeCapacity(**json.loads(new), time=from_seconds(time)), None)
    if new is None and old is None:
        return LogEntry(change_id, topic, time, from_row(row), None)
    return LogEntry(change_id, topic, time, new and from_json(new), old and from_json(old))
