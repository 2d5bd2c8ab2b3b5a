"""What the table lacks, as one statement that Trino puts to PostgreSQL, so that a step is of one moment."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from sqlalchemy import Column, Connection, Text, exists, or_, select

from guacs.store.columns import feed
from guacs.store.columns.iceberg.dialect import text_literal
from guacs.store.columns.interface import open_runs
from guacs.store.tables import history, rewrites

RUNS_PER_STEP = 500_000
_RUNS_PER_REWRITE = 500  # as deletions and retention note them
# A step looks only at stretches of ids: around the corrections that are known, and around the newest runs.
_STRETCH, _RECENT_IDS, _MOST_STRETCHES = 1000, 100_000, 200
_WIDER, _MOST_MISSES = 100, 7  # after each miss, until one stretch has every id


def _kind(column: Column[Any]) -> str:
    return "varchar" if isinstance(column.type, Text) else "bigint"


_OF_OPEN_RUNS = {each.name: _kind(each) for each in open_runs.columns}
# `step` is 0 for finished runs, and -1 where one was deleted.
# Each step also adds a row with its `mark` and, if they were asked for, all open runs.
COLUMNS = {"step": "bigint", "mark": "varchar", "id": "bigint", **_OF_OPEN_RUNS}


class Goal(NamedTuple):
    """A moment of the database. Open runs can expire with no change in the log, so their number tells it too."""

    last: int
    open_runs: int | None


@dataclass(frozen=True)
class Mark:
    """After `step`, the table has the runs up to the id `added`, and the corrections up to the change `rewritten`.

    `moment` was the log's last change. The table `is_whole` if it lacks nothing of then. `newest` is the id, JobId
    and EndTime of its last run. `misses` counts the steps running that met corrections outside their stretches.
    """

    step: int
    moment: int
    added: int
    rewritten: int
    is_whole: bool = False
    misses: int = 0
    open_runs: int | None = None
    newest: tuple[int, str, int] | None = None

    def can_follow(self, rows: Connection, head: feed.Head) -> bool:
        return head.oldest <= self.rewritten and self.moment <= head.last and self._is_of_this_history(rows)

    def has_reached(self, goal: Goal, rows: Connection) -> bool:
        if not self.is_whole:
            return False
        if goal.open_runs is not None:
            return self.open_runs is not None and (self.moment, -self.open_runs) >= (goal.last, -goal.open_runs)
        news = or_(exists().where(history.c.id > self.added), exists().where(rewrites.c.id > self.rewritten))
        return self.moment >= goal.last or not rows.scalar(select(news))

    def _is_of_this_history(self, rows: Connection) -> bool:
        """It tells a database that was swapped for another by hand."""
        if not self.newest:
            return True
        run, after = history.c, self.rewritten
        if (
            rows.execute(select(run.id, run.job_id, run.end_time).where(run.id == self.newest[0])).first()
            == self.newest
        ):
            return True
        listed = (" " + rewrites.c.run_ids + " ").contains(f" {self.newest[0]} ")
        return bool(rows.scalar(select(exists().where(rewrites.c.id > after, listed))))


class Step(NamedTuple):
    """`statement` gives COLUMNS. `stretches` is a condition on `old.id` that holds for each run that it changes."""

    number: int
    stretches: str
    statement: str


def next_step(rows: Connection, site: str, at: Mark, size: int, with_open_runs: bool) -> Step:
    """Of about `size` runs at most. It has no rows if the history was restored or rewritten meanwhile."""
    last_run = _page_end(rows, history.c.id, at.added, size)
    last_rewrite = _page_end(rows, rewrites.c.id, at.rewritten, max(100, size // _RUNS_PER_REWRITE))
    touched = (
        "SELECT DISTINCT id FROM (SELECT unnest(string_to_array(run_ids, ' '))::bigint AS id FROM rewrites "
        f"WHERE id > {at.rewritten:d}{_up_to(last_rewrite)}) AS listed WHERE id <= {at.added:d}"
    )
    stretches = _stretches(rows, touched, at)
    is_last = last_run is None and last_rewrite is None
    with_open_runs, number = with_open_runs and is_last, at.step + 1
    mark = {
        "step": number,
        "moment": "last_change",
        "added": last_run or "last_change",
        "rewritten": f"CASE WHEN missed THEN {at.rewritten:d} ELSE {last_rewrite or 'last_change'} END",
        "is_whole": f"{is_last} AND NOT missed",
        "misses": f"CASE WHEN missed THEN {min(at.misses + 1, _MOST_MISSES):d} ELSE 0 END",
        "open_runs": "(SELECT count(*) FROM open_runs)" if with_open_runs else "NULL",
        "newest": "(SELECT json_build_array(id, job_id, end_time) FROM history "
        f"WHERE true{_up_to(last_run)} ORDER BY id DESC LIMIT 1)",
    }
    as_json = f"json_build_object({', '.join(f'{text_literal(name)}, {value}' for name, value in mark.items())})"
    fields = {name: f'"{name}"' for name in _OF_OPEN_RUNS if name != "reported"}
    finished = {"step": "CASE WHEN job_id IS NULL THEN -1 ELSE 0 END", "id": "id", **fields}
    parts = [
        _select("now", step=str(number), mark=as_json),
        _select(f"history WHERE id > {at.added:d}{_up_to(last_run)}", **finished),
        _select(f"touched AS old LEFT JOIN history USING (id) WHERE {stretches}", **finished),
    ]
    if with_open_runs:
        start = ", ".join(f'"{name}" {_OF_OPEN_RUNS[name]}' for name in fields)
        opened = {name: f"opened.{value}" for name, value in fields.items()}
        reported = "CASE WHEN progress IS NOT NULL THEN updated END"
        source = f"open_runs, json_to_record(start::json) AS opened({start})"
        parts.append(_select(source, step=str(number), reported=reported, **opened))
    statement = f"""
        WITH touched AS ({touched}), now AS (
            SELECT last_change, EXISTS (SELECT FROM touched AS old WHERE NOT {stretches}) AS missed FROM site
            WHERE resource_id = {text_literal(site)} AND greatest(restored, oldest_copy) <= {at.rewritten:d}
                AND last_change >= {at.moment:d})
        SELECT * FROM ({" UNION ALL ".join(parts)}) AS step WHERE EXISTS (SELECT FROM now)"""
    return Step(number, stretches, statement)


def _stretches(rows: Connection, touched: str, at: Mark) -> str:
    """They have a margin, for the corrections that come before Trino reads the step."""
    width = _STRETCH * _WIDER**at.misses
    recent = at.added - max(_RECENT_IDS, width)
    while True:
        older = f"SELECT DISTINCT id / {width:d} FROM ({touched}) AS touched WHERE id < {recent:d}"
        places = rows.exec_driver_sql(f"{older} LIMIT {_MOST_STRETCHES + 1}").scalars().all()
        if len(places) <= _MOST_STRETCHES:
            around = (f" OR old.id BETWEEN {(place - 1) * width} AND {(place + 2) * width}" for place in places)
            return f"(old.id >= {recent:d}{''.join(around)})"
        width *= 4


def _select(source: str, /, **values: str) -> str:
    columns = (f'({values.get(name, "NULL")})::{kind} AS "{name}"' for name, kind in COLUMNS.items())
    return f"SELECT {', '.join(columns)} FROM {source}"


def _page_end(rows: Connection, key: Column[int], after: int, size: int) -> int | None:
    """None for the last page, which takes all that there is by the time that Trino reads it."""
    return rows.scalar(select(key).where(key > after).order_by(key).offset(size - 1).limit(1))


def _up_to(last: int | None) -> str:
    return "" if last is None else f" AND id <= {last:d}"
