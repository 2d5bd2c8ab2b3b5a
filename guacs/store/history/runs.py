"""Read finished runs."""

from collections.abc import Iterator
from itertools import chain
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, select, tuple_

from guacs.protocol.record import FIELDS, Record
from guacs.store.database import Database
from guacs.store.paging import MAX_CHARACTERS, characters_in, read_page
from guacs.store.plans.projection import Projection
from guacs.store.plans.scope import Scope
from guacs.store.rows import from_row
from guacs.store.snapshots import ROWS_PER_PAGE, Page, read_rows
from guacs.store.tables import history

RECORD_COLUMNS = [history.c[field.attribute] for field in FIELDS]
DOCUMENT_ORDER = (history.c.end_time, history.c.job_id, history.c.id)


class Place(NamedTuple):
    """Where a run stands in DOCUMENT_ORDER."""

    end_time: int
    job_id: str
    id: int


def records(
    database: Database, scope: Scope, *, newest_first: bool = False, offset: int = 0, limit: int | None = None
) -> Iterator[Record]:
    """The records as the view shows them, by EndTime and JobId, all as they were at one moment."""
    for row in read_rows(database, lambda connection: _pages(connection, scope, newest_first, offset, limit)):
        if (record := scope.view.cut(from_row(row))) is not None:
            yield record


def records_after(
    database: Database, scope: Scope, start: Place | None, limit: int, *, newest_first: bool = False
) -> tuple[list[Record], Place | None]:
    """The next records, fewer where their text is long, and, if more follow, the last one's place."""
    shown: list[Record] = []
    characters, last = 0, None
    with database.read() as connection:
        rows: Iterator[Any] = chain.from_iterable(_pages(connection, scope, newest_first, 0, limit + 1, start))
        for count, row in enumerate(rows):
            if last and (count == limit or characters > MAX_CHARACTERS):
                return shown, Place(last.end_time, last.job_id, last.id)
            last = row
            if (record := scope.view.cut(from_row(row))) is not None:
                shown.append(record)
                characters += characters_in([record])  # only what the caller sees may decide where a page ends
    return shown, None


def _pages(
    connection: Connection, scope: Scope, newest_first: bool, offset: int, limit: int | None, start: Place | None = None
) -> Iterator[Page]:
    order = [column.desc() if newest_first else column for column in DOCUMENT_ORDER]
    conditions = scope.conditions(Projection(connection, history, scope.view))
    after = _beyond(start, newest_first) if start else []
    while limit is None or limit > 0:
        size = ROWS_PER_PAGE if limit is None else min(ROWS_PER_PAGE, limit)
        page = select(*RECORD_COLUMNS, history.c.id).where(*after, *conditions).order_by(*order)
        rows, is_cut = read_page(connection, page.limit(size).offset(offset))
        yield rows
        if len(rows) < size and not is_cut:
            return
        offset, limit = 0, None if limit is None else limit - len(rows)
        after = _beyond(rows[-1], newest_first)


def _beyond(row: Any, backwards: bool) -> list[ColumnElement[bool]]:
    key, last = tuple_(*DOCUMENT_ORDER), tuple_(row.end_time, row.job_id, row.id)
    # The plain comparison lets the index on user and time serve as well.
    if backwards:
        return [history.c.end_time <= row.end_time, key < last]
    return [history.c.end_time >= row.end_time, key > last]
