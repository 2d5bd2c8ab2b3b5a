"""Bring back a backup's accounts, but not what the site has since revoked or forgotten."""

import time
from collections.abc import Sequence
from contextlib import ExitStack

from sqlalchemy import Connection, Table, bindparam, delete, func, insert, select, update

from guacs.store import audit, revocations, tables
from guacs.store.copying import copy_tables
from guacs.store.database import Database
from guacs.store.history import erasure
from guacs.store.history.aliases import Aliases
from guacs.store.revocations import ACCESS_TABLES, FORGETTING_TABLES, Revocations

COMMAND = "database restore"

# These go back in time. A test holds every other table to be the audit log, or one of `revocations`.
REWOUND_TABLES = {
    *("site", "history", "open_runs", "changes", "executions", "capacities", "sample_blocks", "host_days"),
    *("rewrites", "installations", "projects", "write_probe", "bank_expired_usage"),
    *("bank_entries", "bank_grants", "bank_months", "bank_pending", "bank_lines", "bank_carries", "bank_refunds"),
}


def restore(
    draft: Database, target: Database, former: Database | None, saved: Revocations | None, label: str
) -> tuple[int, bool]:
    """Amend the draft, a scratch copy of the backup, and put it in the target's place in one transaction.

    `former` is the database that the site is leaving, if not the target. Returns the number of runs, and whether
    anything told of the site's decisions since the backup.
    """
    with ExitStack() as stack:
        writing, backup = stack.enter_context(target.write()), stack.enter_context(draft.write())
        live = [(target, writing), *([(former, stack.enter_context(former.read()))] if former else [])]
        own = revocations.read(backup)
        # Of equals the first wins: a live database has gone on since the backup, and the file is from before it.
        states = [(revocations.read(connection), _last_activity(connection)) for _, connection in live]
        states += [(own, _last_activity(backup)), *([(saved, -1)] if saved else [])]
        states.sort(key=lambda state: (state[0].changed_at, state[1]), reverse=True)
        of_site = [state for state, _ in states if state.resource_id == own.resource_id]
        _keep_access(backup, of_site)
        news = _keep_forgotten(backup, own, of_site)
        if any(news.values()):
            people = news[tables.forgotten] | news[tables.forgotten_words]
            erasure.erase(backup, Aliases.load(backup, draft), people)
        for database, connection in live:
            if database.resource_id != own.resource_id and (theirs := Aliases.load(connection, database)).by_digest:
                erasure.erase(backup, theirs, {alias for alias, _ in theirs.by_digest.values()})
            _keep_audit(backup, connection)
        runs = copy_tables(backup, writing)
        _skip_lost_changes(writing)
        audit.record_command(writing, COMMAND, label, records=runs)
    return runs, len(of_site) > 1


def _last_activity(connection: Connection) -> int:
    """It tells a site that has served since the backup from a standby that was only restored to."""
    latest = select(audit.audit.c.time).where(audit.audit.c.operation != COMMAND).order_by(audit.audit.c.time.desc())
    return connection.scalar(latest.limit(1)) or 0


def _keep_access(backup: Connection, states: Sequence[Revocations]) -> None:
    """All as in the newest state, but a Source that only older ones know keeps its writers."""
    rows = dict(states[0].rows)
    writers = rows[tables.source_writers.name] = list(rows[tables.source_writers.name])
    for state in states[1:]:
        claimed = {row["source"] for row in writers}
        writers += [row for row in state.rows[tables.source_writers.name] if row["source"] not in claimed]
    for table in ACCESS_TABLES:
        _replace(backup, table, rows[table.name])


def _keep_forgotten(backup: Connection, own: Revocations, states: Sequence[Revocations]) -> dict[Table, set[str]]:
    """Returns, for each table, the aliases that it says more of than the backup did."""
    news = {}
    for table in FORGETTING_TABLES:
        keys = [column.name for column in table.primary_key]
        merged = {tuple(row[key] for key in keys): row for state in states[::-1] for row in state.rows[table.name]}
        before = {tuple(row.values()) for row in own.rows[table.name]}
        news[table] = {row["alias"] for row in merged.values() if tuple(row.values()) not in before}
        _replace(backup, table, list(merged.values()))
    return news


def _replace(connection: Connection, table: Table, rows: list[dict[str, object]]) -> None:
    connection.execute(delete(table))
    if rows:
        connection.execute(insert(table), rows)


def _keep_audit(backup: Connection, live: Connection) -> None:
    """The live log's entries, and those of the backup that it lacks."""
    column = audit.audit.c
    older = column.id <= (backup.scalar(select(func.max(column.id))) or 0)
    twins = delete(audit.audit).where(older, column.time == bindparam("at"), column.operation == bindparam("what"))
    # The ids of deleted rows could be given out again, so the new rows go in first.
    for page in audit.pages(live, audit.Filter()):
        entries = [audit.Entry(*row[1:]) for row in page]
        audit.append(backup, entries)
        backup.execute(twins, [{"at": at, "what": what} for at, what in {(e.time, e.operation) for e in entries}])


def _skip_lost_changes(connection: Connection) -> None:
    """Partners have seen ids from after the backup, and would drop new messages that reused them."""
    microseconds = time.time_ns() // 1000
    connection.execute(update(tables.site).values(last_change=microseconds, restored=microseconds))
