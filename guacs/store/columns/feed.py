"""Read the rows for a copy, as text that the database itself has put together.

A row at a time would be slower, and would wait for the interpreter after each one while the service is busy.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, Text, case, cast, func, literal, select

from guacs.store.dialects import is_sqlite
from guacs.store.history.runs import RECORD_COLUMNS
from guacs.store.tables import history, open_runs, rewrites, site

COLUMNS = [history.c.id, *RECORD_COLUMNS]
RUNS_PER_PAGE = 20_000
_CHARACTERS_PER_PAGE = 8 << 20
_LONG_TEXTS = (history.c.job_name, history.c.exec_host, history.c.command)


class Head(NamedTuple):
    """The change log's last id. A copy that stands before `oldest` cannot follow it, and must be made again."""

    site: str
    last: int
    oldest: int


def head(connection: Connection) -> Head:
    identity, last, restored, oldest = connection.execute(
        select(site.c.resource_id, site.c.last_change, site.c.restored, site.c.oldest_copy)
    ).one()
    return Head(identity, last, max(restored, oldest))


def next_page(connection: Connection, after: int, last: int) -> int:
    """The id up to which the runs that follow make a page."""
    if last - after <= 100:
        return last
    size = RUNS_PER_PAGE
    while True:
        characters = sum(func.coalesce(func.length(each), 0) for each in _LONG_TEXTS)
        page = select(history.c.id, cast(characters, history.c.id.type).label("characters")).where(history.c.id > after)
        some = page.order_by(history.c.id).limit(size).subquery()
        count, reached, total = connection.execute(
            select(func.count(), func.max(some.c.id), func.sum(some.c.characters))
        ).one()
        if count <= 1 or total <= _CHARACTERS_PER_PAGE:
            return int(reached) if count == size else last
        size = max(1, count // 4)


def runs_csv(connection: Connection, condition: ColumnElement[bool]) -> str:
    """A line for each run. Text is in single quotes, and an unknown value is empty or NULL."""
    line: ColumnElement[Any]
    if is_sqlite(connection):
        line = func.printf(",".join("%Q" if isinstance(each.type, Text) else "%s" for each in COLUMNS), *COLUMNS)
    else:
        quoted = (
            literal("'").concat(func.replace(each, "'", "''")).concat("'") if isinstance(each.type, Text) else each
            for each in COLUMNS
        )
        line = func.concat_ws(",", *(func.coalesce(cast(each, Text), "") for each in quoted))
    return connection.scalar(select(func.aggregate_strings(line, "\n")).where(condition)) or ""


def rewritten(connection: Connection, after: int) -> tuple[int, Sequence[int]] | None:
    """The next changes of stored runs: the last one's id, and the runs that they corrected or removed."""
    later = select(rewrites.c.id, rewrites.c.run_ids).where(rewrites.c.id > after)
    rows = connection.execute(later.order_by(rewrites.c.id).limit(100))
    reached, ids = None, set[int]()
    for change, run_ids in rows.all():
        reached = change
        ids.update(map(int, run_ids.split()))
        if len(ids) >= RUNS_PER_PAGE // 10:
            break
    return None if reached is None else (reached, sorted(ids))


def count_open_runs(connection: Connection) -> int:
    return int(connection.scalar(select(func.count()).select_from(open_runs)) or 0)


def open_runs_json(connection: Connection) -> str:
    """A line for each: its start's object, with `reported` added."""
    reported = case((open_runs.c.progress.is_(None), "null"), else_=cast(open_runs.c.updated, Text))
    line = literal('{"reported":').concat(reported).concat(",").concat(func.substr(open_runs.c.start, 2))
    return connection.scalar(select(func.aggregate_strings(line, "\n"))) or ""


def count_runs(connection: Connection) -> int:
    """In the rows or in a copy."""
    return int(connection.scalar(select(func.count()).select_from(history)) or 0)


def fingerprint(connection: Connection) -> list[Any]:
    """Of the rows or of a copy. It tells a database that was swapped for another by hand."""
    newest = select(history.c.id, history.c.job_id, history.c.end_time).order_by(history.c.id.desc())
    return [count_runs(connection), *(connection.execute(newest.limit(1)).first() or ())]
