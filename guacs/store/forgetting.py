"""Anonymise one person in everything that is stored, keeping the totals."""

import secrets
import time
from dataclasses import dataclass

from sqlalchemy import Connection, bindparam, or_, select, update

from guacs.protocol.capacity import NODE_CAPACITY
from guacs.protocol.events import TOPIC_OF_STATUS
from guacs.protocol.record import Record
from guacs.store import audit, executions
from guacs.store.aliases import ALIAS_PREFIX, Aliases
from guacs.store.amendments import open_runs_of
from guacs.store.database import Database
from guacs.store.dialects import upsert_rows
from guacs.store.edits import StoredRun
from guacs.store.ingest import RUNS, editing, stored_run
from guacs.store.rows import from_json, to_json, to_seconds
from guacs.store.tables import changes, forgotten, history, open_runs


@dataclass(frozen=True)
class Person:
    """`names` are the one asked for and, for a login, the GridIds that its runs have."""

    names: list[str]
    finished: list[StoredRun]
    running: list[Record]


def find(connection: Connection, name: str) -> Person:
    starts = open_runs_of(connection)
    grid_ids = {start.grid_id for start in starts if start.user_name == name}
    grid_ids.update(connection.scalars(select(history.c.grid_id).distinct().where(history.c.user_name == name)))
    names = [name, *sorted(each for each in grid_ids if each and each != name)]
    rows = connection.execute(RUNS.where(or_(history.c.user_name == name, history.c.grid_id.in_(names))))
    running = [start for start in starts if start.user_name == name or start.grid_id in names]
    return Person(names, [stored_run(row) for row in rows], running)


def forget(database: Database, name: str) -> str:
    """The alias that now stands for the person."""
    alias = ALIAS_PREFIX + secrets.token_hex(4)
    with database.write() as connection:
        person = find(connection, name)
        known = Aliases.load(connection, database)
        digests = [known.digest(each) for each in person.names]
        # Someone forgotten twice keeps one alias, so that publishing the first runs again changes nothing.
        alias = next((known.by_digest[digest][0] for digest in digests if digest in known.by_digest), alias)
        until = max([int(time.time()), *(to_seconds(end) for run in person.finished if (end := run.record.end_time))])
        upsert_rows(connection, forgotten, [(digest, alias, until) for digest in digests])
        aliases = Aliases.load(connection, database)
        executions.anonymise_runs(
            connection, [*(run.record for run in person.finished), *person.running], aliases.apply
        )
        executions.remove_waiting(connection, name)
        with editing(connection, notify=False) as edits:
            for run in person.finished:
                run.record = aliases.apply(run.record)
                edits.changed_runs[run.id] = run
                # With no old value, which would name the person, a partner's copy takes it as a replacement.
                edits.log(TOPIC_OF_STATUS[run.record.status or ""], run.record)
        _rewrite_open_runs(connection, aliases)
        _rewrite_log(connection, aliases)
        for each in reversed(person.names):
            audit.scrub(connection, each, alias)
    database.compact()
    return alias


def _rewrite_open_runs(connection: Connection, aliases: Aliases) -> None:
    for job_id, source, start_json, progress_json, *rest in connection.execute(select(open_runs)).all():
        start = from_json(start_json)
        if (anonymous := aliases.apply(start)) != start:
            progress = progress_json and to_json(aliases.apply(from_json(progress_json).filled_from(start)))
            upsert_rows(connection, open_runs, [(job_id, source, to_json(anonymous), progress, *rest)])


def _rewrite_log(connection: Connection, aliases: Aliases) -> None:
    with_values = select(changes.c.id, changes.c.new, changes.c.old).where(
        changes.c.topic != NODE_CAPACITY, or_(changes.c.new.is_not(None), changes.c.old.is_not(None))
    )
    rewritten = []
    for key, *sides in connection.execute(with_values):
        new, old = (side and to_json(aliases.apply(from_json(side))) for side in sides)
        if [new, old] != sides:
            rewritten.append({"key": key, "new": new, "old": old})
    if rewritten:
        connection.execute(update(changes).where(changes.c.id == bindparam("key")), rewritten)
