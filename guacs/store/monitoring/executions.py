"""Store executions, and tell which run of a job each belongs to."""

import json
import math
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, Connection, delete, exists, func, select, update

from guacs.protocol.errors import AccessDenied, InvalidValue, quoted
from guacs.protocol.executions import FOLLOWS, AllocationParameters, Execution
from guacs.protocol.hosts import node_of
from guacs.protocol.identity import differ, key_of
from guacs.protocol.record import Record
from guacs.protocol.view import View
from guacs.store.database import Database
from guacs.store.dialects import among, upsert_rows
from guacs.store.history import sources
from guacs.store.history.aliases import Aliases
from guacs.store.history.runs import RECORD_COLUMNS
from guacs.store.monitoring.blocks import BLOCK_SECONDS
from guacs.store.monitoring.tables import executions, sample_blocks
from guacs.store.rows import MILLISECONDS, from_json, from_row, from_seconds, to_seconds
from guacs.store.tables import history, open_runs

_FORGOTTEN = "forgotten-"
_NAMELESS = {"application": None, "arguments": None, "parameters": None}
_CLOCK_SLACK = 60  # an execution is timed on a node, and its job by the scheduler
_JOBS_PER_STATEMENT = 500
_FAR_SECONDS = 2**62
_KEY = [column.name for column in executions.primary_key]
_JOBLESS = [
    ~exists().where(runs.c.job_id == executions.c.job_id, runs.c.source == executions.c.source)
    for runs in (history, open_runs)
]

Row = dict[str, Any]
_Job = tuple[str | None, str | None]  # JobId and Source


@dataclass(frozen=True)
class Writer:
    """A caller, with its view for writing executions."""

    name: str
    user: str | None
    view: View

    @property
    def is_restricted(self) -> bool:
        return all(grant.rows for grant in self.view.grants)


def span_of(run: Record) -> tuple[float, float]:
    """In seconds since 1970. An open run has no end."""
    end = to_seconds(run.end_time) if run.end_time else math.inf
    return to_seconds(run.start_time) if run.start_time else end - round(run.wall_time or 0), end


def _end(run: Record) -> float:
    return run.end_time.timestamp() if run.end_time else math.inf


def _key_in_cluster(row: Row) -> tuple[Any, ...]:
    return row["start_time"], row["execution_id"], row["owner"]


class Jobs:
    """The runs and executions of some JobIds: all, or the executions that began `during` a span and their runs."""

    def __init__(
        self,
        connection: Connection,
        job_ids: Iterable[str | None],
        also: Iterable[Record] = (),
        during: tuple[float, float] = (-math.inf, math.inf),
    ) -> None:
        self._runs: defaultdict[_Job, dict[str | None, list[Record]]] = defaultdict(dict)  # by Cluster, in order
        self._rows: defaultdict[_Job, dict[tuple[Any, ...], dict[str, Row]]] = defaultdict(dict)
        self._owned: dict[_Job, dict[tuple[Any, ...], list[Row]]] = {}
        ids = list(set(job_ids))
        runs: list[Record] = []
        since, until = (int(max(-_FAR_SECONDS, min(time, _FAR_SECONDS))) for time in during)
        # Adding nothing to a column keeps the planner on the index by JobId.
        finished = select(*RECORD_COLUMNS).where(
            history.c.end_time + 0 >= since - _CLOCK_SLACK,
            func.coalesce(history.c.start_time, since) <= until + _CLOCK_SLACK,
        )
        begun = select(executions).where(executions.c.start_time.between(since, until))
        for first in range(0, len(ids), _JOBS_PER_STATEMENT):
            some = ids[first : first + _JOBS_PER_STATEMENT]
            runs += map(from_row, connection.execute(finished.where(history.c.job_id.in_(some))))
            runs += map(from_json, connection.scalars(select(open_runs.c.start).where(open_runs.c.job_id.in_(some))))
            for row in connection.execute(begun.where(executions.c.job_id.in_(some))):
                stored = row._asdict()
                self._rows[row.job_id, row.source].setdefault(_key_in_cluster(stored), {})[row.cluster] = stored
        for run in sorted({key_of(run): run for run in (*runs, *also)}.values(), key=_end):
            self._runs[run.job_id, run.source].setdefault(run.cluster, []).append(run)

    @classmethod
    def of_runs(cls, connection: Connection, runs: Sequence[Record]) -> "Jobs":
        """Enough to tell these runs' executions, whether or not the runs are still stored."""
        times = [time for run in runs for time in span_of(run)]
        during = min(times, default=0) - _CLOCK_SLACK, max(times, default=0) + _CLOCK_SLACK
        return cls(connection, (run.job_id for run in runs), runs, during)

    def merge(self, row: Row) -> tuple[Row, Row | None]:
        """The row, with what it lacks from the one of the same identity, and that one if its key was another."""
        job = row["job_id"], row["source"]
        self._owned.pop(job, None)
        by_cluster = self._rows[job].setdefault(_key_in_cluster(row), {})
        if not row["cluster"] and len(by_cluster) == 1:
            row["cluster"] = next(iter(by_cluster))
        replaced = None if row["cluster"] in by_cluster else by_cluster.pop("", None)
        if before := replaced or by_cluster.get(row["cluster"]):
            if before["parameters"] and row["parameters"]:
                row["parameters"] = json.dumps(json.loads(before["parameters"]) | json.loads(row["parameters"]))
            row = {name: before[name] if value is None else value for name, value in row.items()}
        by_cluster[row["cluster"]] = row
        return row, replaced

    def run_of(self, row: Row) -> Record | None:
        """The run that was going on when the execution started or, failing that, the nearest."""
        time, hosts = row["start_time"], set((row["exec_host"] or "").split())

        def distance(run: Record) -> tuple[float, bool, float]:
            start, end = span_of(run)
            return max(start - time, time - end, 0), hosts.isdisjoint((run.exec_host or "").split()), -start

        near: list[Record] = []
        for cluster, runs in self._runs[row["job_id"], row["source"]].items():
            if not differ(cluster, row["cluster"] or None):
                near += runs[max(bisect_left(runs, time, key=_end) - 1, 0) : bisect_right(runs, time, key=_end) + 2]
        nearest = min(near, key=distance, default=None)
        return nearest if nearest and distance(nearest)[0] <= _CLOCK_SLACK else None

    def has_runs(self, job_id: str | None, source: str | None) -> bool:
        return bool(self._runs[job_id, source])

    def rows_of_job(self, job_id: str | None, source: str | None) -> list[Row]:
        rows = (row for by_cluster in self._rows[job_id, source].values() for row in by_cluster.values())
        return sorted(rows, key=lambda row: (row["start_time"], row["execution_id"]))

    def rows_of(self, run: Record) -> list[Row]:
        job = run.job_id, run.source
        if job not in self._owned:
            owned = self._owned[job] = {}
            for row in self.rows_of_job(*job):
                if owner := self.run_of(row):
                    owned.setdefault(key_of(owner), []).append(row)
        return self._owned[job].get(key_of(run), [])

    def contents(self, run: Record) -> tuple[dict[str, str], list[Execution]]:
        """A run's own parameters, and its executions in order."""
        parameters: dict[str, str] = {}
        found = []
        for row in self.rows_of(run):
            if row["owner"] in ("", run.user_name):
                execution = _execution(row | _NAMELESS if _is_forgotten(run) else row)
                if execution.execution_id:
                    found.append(execution)
                else:
                    parameters.update(execution.parameters)
        return parameters, found


def store_executions(
    connection: Connection, database: Database, entries: Sequence[Execution | AllocationParameters], writer: Writer
) -> int:
    """Entries all have a Source. Returns how many wait for their job."""
    if not writer.is_restricted:
        check_source(connection, {str(entry.source) for entry in entries}, writer.name)
    aliases = Aliases.load(connection, database, (entry.job_id for entry in entries))
    rows = [row | aliases.stored_names(row["job_id"], row["source"], row["cluster"]) for row in map(_row, entries)]
    times = [row["start_time"] for row in rows]
    jobs = Jobs(connection, (row["job_id"] for row in rows), during=(min(times, default=0), max(times, default=0)))
    changed: dict[tuple[Any, ...], tuple[Any, ...]] = {}
    waiting = 0
    for row in rows:
        known = jobs.run_of(row)
        waiting += known is None
        # Until the job is heard of, it is taken to be the caller's. If it proves not to be, the entry never shows.
        run = known or Record(job_id=row["job_id"], source=row["source"], user_name=writer.user)
        if writer.is_restricted:
            if writer.view.cut(run) is None or not (known or writer.user):
                raise AccessDenied(f"you may not add executions to job {quoted(row['job_id'])}: it is not yours")
            run = known or aliases.apply(run._replace(start_time=from_seconds(row["start_time"])))
            row["owner"] = run.user_name or ""
        merged, replaced = jobs.merge(_anonymous(row, run, aliases) if _is_forgotten(run) else row)
        if replaced:
            _delete(connection, [replaced])
            changed.pop(tuple(replaced[name] for name in _KEY), None)
        changed[tuple(merged[name] for name in _KEY)] = tuple(merged[column.name] for column in executions.c)
    upsert_rows(connection, executions, list(changed.values()))
    return waiting


def check_source(connection: Connection, names: set[str], caller: str) -> None:
    """As for events, but a Source that nobody has yet is left for its publisher to claim."""
    if taken := names & sources.writers(connection).keys():
        sources.claim(connection, taken, caller)


def remove_execution(connection: Connection, job_id: str, source: str, execution_id: str, writer: Writer) -> int:
    """Of the job's latest run that has it. A caller under row rules removes only what such callers added."""
    if not writer.is_restricted:
        check_source(connection, {source}, writer.name)
    jobs = Jobs(connection, [job_id])
    rows = [row for row in jobs.rows_of_job(job_id, source) if row["execution_id"] == execution_id]
    if writer.is_restricted:
        rows = [row for row in rows if row["owner"] and row["owner"] == writer.user]
    return _delete(connection, rows[-1:])


def remove_open_run(connection: Connection, job_id: str, source: str, caller: str) -> int:
    check_source(connection, {source}, caller)
    job = (open_runs.c.job_id == job_id, open_runs.c.source == source)
    if starts := connection.scalars(select(open_runs.c.start).where(*job)).all():
        remove_runs(connection, [from_json(start) for start in starts])
        return connection.execute(delete(open_runs).where(*job)).rowcount
    if connection.scalar(select(history.c.id).where(history.c.job_id == job_id, history.c.source == source).limit(1)):
        advice = "an administrator removes it with `guacs history delete`"
        raise InvalidValue(f"job {quoted(job_id)} has ended, and is part of the accounts; {advice}")
    return 0


def remove_runs(connection: Connection, runs: Sequence[Record]) -> None:
    """Delete these runs' executions, parameters and attributed samples, before or after deleting the runs."""
    jobs = Jobs.of_runs(connection, runs)
    has_samples = connection.scalar(select(sample_blocks.c.start).limit(1)) is not None
    for run in runs:
        _delete(connection, jobs.rows_of(run))
        if has_samples and run.exec_host:
            connection.execute(delete(sample_blocks).where(*_blocks_of(connection, run)))


def anonymise_runs(connection: Connection, runs: Sequence[Record], aliases: Aliases) -> None:
    """Strip what could name a person from the executions and samples of runs, which are as yet unchanged."""
    jobs = Jobs.of_runs(connection, runs)
    for run in runs:
        renamed, rows = aliases.apply(run), jobs.rows_of(run)
        _delete(connection, rows)
        stripped = {
            (row["start_time"], row["execution_id"], bool(row["owner"])): _anonymous(row, renamed, aliases)
            | {"owner": row["owner"] and renamed.user_name}
            for row in rows
            if row["execution_id"] and row["owner"] in ("", run.user_name)
        }
        upsert_rows(connection, executions, [tuple(row.values()) for row in stripped.values()])
        if renamed.job_id != run.job_id:
            of_job = (sample_blocks.c.job_id == run.job_id, sample_blocks.c.source.in_(["", run.source]))
            connection.execute(update(sample_blocks).where(*of_job).values(job_id=renamed.job_id))


def _anonymous(row: Row, run: Record, aliases: Aliases) -> Row:
    # The record's rules for a JobId and an ExecHost serve for the execution's.
    clean = aliases.apply(Record(job_id=row["execution_id"], exec_host=row["exec_host"], user_name=run.user_name))
    names = {"job_id": run.job_id, "cluster": row["cluster"] and (run.cluster or row["cluster"])}
    return row | _NAMELESS | names | {"execution_id": clean.job_id, "exec_host": clean.exec_host}


def remove_owned(connection: Connection, user: str) -> None:
    """After `anonymise_runs`: delete what a person added for jobs that the service never heard of."""
    connection.execute(delete(executions).where(executions.c.owner == user))


def remove_waiting(connection: Connection, names_someone: Callable[[str], bool]) -> None:
    """Delete the executions that await their job, and have such a text."""
    rows = (row._asdict() for row in connection.execute(select(executions).where(*_JOBLESS)))
    texts = ("job_id", "cluster", "execution_id", "owner", *_NAMELESS)
    _delete(connection, [row for row in rows if any(row[name] and names_someone(row[name]) for name in texts)])


def remove_jobless(connection: Connection, before: int) -> None:
    """Delete the executions from before then whose job has no run."""
    connection.execute(delete(executions).where(executions.c.start_time < before, *_JOBLESS))


def _blocks_of(connection: Connection, run: Record) -> list[ColumnElement[bool]]:
    start, end = span_of(run)
    return [
        among(connection, sample_blocks.c.node, {node_of(host) for host in (run.exec_host or "").lower().split()}),
        sample_blocks.c.job_id == run.job_id,
        sample_blocks.c.source.in_(["", run.source]),
        sample_blocks.c.start.between(int(start) - BLOCK_SECONDS + 1, int(min(end, _FAR_SECONDS))),
    ]


def _delete(connection: Connection, rows: Sequence[Row]) -> int:
    for row in rows:
        connection.execute(delete(executions).where(*(executions.c[name] == row[name] for name in _KEY)))
    return len(rows)


def _is_forgotten(run: Record) -> bool:
    return (run.user_name or "").startswith(_FORGOTTEN)


def _row(entry: Execution | AllocationParameters) -> Row:
    if isinstance(entry, AllocationParameters):
        names = {"job_id": entry.job_id, "source": entry.source, "execution_id": ""}
        return _row(Execution(**names, start_time=entry.time, parameters=entry.parameters))  # type: ignore[arg-type]
    return {name: getattr(entry, name) for name in FOLLOWS} | {
        "owner": "",
        "cluster": entry.cluster or "",
        "start_time": entry.start_time and to_seconds(entry.start_time),
        "end_time": entry.end_time and to_seconds(entry.end_time),
        "cpu_time": None if entry.cpu_time is None else round(entry.cpu_time * MILLISECONDS),
        "parameters": json.dumps(dict(entry.parameters)) if entry.parameters else None,
    }


def _execution(row: Row) -> Execution:
    converted = {
        "cluster": None,  # its run has it
        "start_time": from_seconds(row["start_time"]),
        "end_time": row["end_time"] and from_seconds(row["end_time"]),
        "cpu_time": row["cpu_time"] and row["cpu_time"] / MILLISECONDS,
        "parameters": json.loads(row["parameters"] or "{}"),
    }
    return Execution(**{name: row[name] for name in FOLLOWS} | converted)
