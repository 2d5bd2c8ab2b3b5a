"""Take forgotten people out of every table. It goes by digests, so that a restore can do it too."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache

from sqlalchemy import Connection, bindparam, or_, select, update

from guacs.protocol.capacity import NODE_CAPACITY
from guacs.protocol.events import TOPIC_OF_STATUS
from guacs.protocol.identity import key_of
from guacs.protocol.record import Record
from guacs.store import audit, callers, projects, subscriptions
from guacs.store.bank import erasure as bank_erasure
from guacs.store.dialects import among
from guacs.store.history import rewrites
from guacs.store.history.aliases import Aliases
from guacs.store.history.amendments import open_runs_of
from guacs.store.history.ingest import RUNS, editing, stored_run
from guacs.store.monitoring import executions
from guacs.store.rows import from_json, to_json
from guacs.store.tables import changes, history, open_runs, project_leads, site

# A test holds every table to be in one of these.
ERASED_TABLES = {
    *("history", "open_runs", "changes", "executions", "sample_blocks", "subscriptions", "audit", "project_leads"),
    "bank_expired_usage",
    *("bank_entries", "bank_grants", "bank_pending", "bank_lines", "bank_carries", "bank_refunds"),
    *("callers", "pull_points", "source_writers"),  # with the person's own caller
}
IMPERSONAL_TABLES = {
    *("site", "callers_edition", "write_probe", "capacities", "host_days", "rewrites", "installations", "projects"),
    "bank_months",
    *("forgotten", "forgotten_words", "forgotten_runs"),  # only digests
}

_ROWS_PER_PAGE = 500
_XPATH_LITERAL = re.compile(r"""'[^']*'|"[^"]*\"""")
# Not the alias, which would tell the subscriber whose records have it.
_NOBODY = "(forgotten)"


def erase(connection: Connection, aliases: Aliases, people: Collection[str]) -> None:
    """`people` are the aliases of those whom this database may still name."""
    names = select(history.c.id, history.c.job_id, history.c.user_name, history.c.grid_id)
    rows = connection.execute(names.execution_options(yield_per=10 * _ROWS_PER_PAGE))
    ids = [key for key, *texts in rows if aliases.may_concern(*texts)]
    logins = bank_erasure.distinct(connection, history.c.user_name)
    _erase_runs(connection, aliases, ids, open_runs_of(connection))
    logins -= bank_erasure.distinct(connection, history.c.user_name)
    _erase_log(connection, aliases)
    # A copy's file still has the text of runs that were corrected or deleted.
    rewrites.outdate_copies(connection)
    others = _similar_names(connection, aliases, people)

    @lru_cache(maxsize=4096)
    def scrub(text: str, put: str | None = None) -> str:
        for alias in people:
            text = aliases.scrub(text, alias, put=put, spare=others)
        return text

    executions.remove_waiting(connection, lambda text: scrub(text) != text)
    leads = {login: aliases.by_digest.get(aliases.digest(login)) for login in projects.by_lead(connection)}
    projects.remove_leads(connection, [login for login, found in leads.items() if found and found[0] in people])
    _erase_subscriptions(connection, lambda text: scrub(text, _NOBODY))
    bank_erasure.erase(connection, aliases, people, logins, others)
    audit.scrub(connection, scrub, callers.registrations(connection))


def erase_jobs(connection: Connection, aliases: Aliases, job_ids: Collection[str]) -> None:
    """For a few jobs that have just turned out to be a forgotten person's."""
    ids = connection.scalars(select(history.c.id).where(among(connection, history.c.job_id, job_ids))).all()
    starts = connection.scalars(select(open_runs.c.start).where(among(connection, open_runs.c.job_id, job_ids)))
    if _erase_runs(connection, aliases, ids, map(from_json, starts)):
        _erase_log(connection, aliases)
        bank_erasure.erase_refunds(connection, aliases)


def _erase_runs(connection: Connection, aliases: Aliases, ids: Sequence[int], starts: Iterable[Record]) -> bool:
    """Says whether any had something to erase."""
    changed = [start for start in starts if aliases.apply(start) != start]
    executions.anonymise_runs(connection, changed, aliases)
    for start in changed:
        _erase_open_run(connection, aliases, start)
    is_changed, is_renamed = bool(changed), False
    for first in range(0, len(ids), _ROWS_PER_PAGE):
        page = connection.execute(RUNS.where(among(connection, history.c.id, ids[first : first + _ROWS_PER_PAGE])))
        runs = [run for run in map(stored_run, page) if aliases.apply(run.record) != run.record]
        executions.anonymise_runs(connection, [run.record for run in runs], aliases)
        with editing(connection, notify=False, billed=False) as edits:
            for run in runs:
                named, run.record = run.record, aliases.apply(run.record)
                is_changed, is_renamed = True, is_renamed or key_of(named) != key_of(run.record)
                edits.changed_runs[run.id] = run
                # With no old value, which would name the person, a partner's copy takes it as a replacement.
                edits.log(TOPIC_OF_STATUS[run.record.status or ""], run.record)
    if is_changed:
        counts = {"erasures": site.c.erasures + 1, "renamings": site.c.renamings + int(is_renamed)}
        connection.execute(update(site).values(counts))
        rewrites.outdate_copies(connection)
    return is_changed


def _erase_open_run(connection: Connection, aliases: Aliases, start: Record) -> None:
    key = {"job_id": start.job_id, "source": start.source, "cluster": start.cluster or ""}
    progress = connection.scalar(select(open_runs.c.progress).filter_by(**key))
    anonymous = aliases.apply(start)
    connection.execute(
        update(open_runs)
        .filter_by(**key)
        .values(
            job_id=anonymous.job_id,
            cluster=anonymous.cluster or "",
            start=to_json(anonymous),
            progress=progress and to_json(aliases.apply(from_json(progress).filled_from(start))),
        )
    )


def logged_records(connection: Connection) -> Iterator[tuple[int, Record | None, Record | None]]:
    """The id, new value and old value of each entry of the change log that holds a record of its own."""
    with_values = select(changes.c.id, changes.c.new, changes.c.old).where(
        changes.c.topic != NODE_CAPACITY, or_(changes.c.new.is_not(None), changes.c.old.is_not(None))
    )
    page, after = with_values.order_by(changes.c.id).limit(_ROWS_PER_PAGE), 0
    while rows := connection.execute(page.where(changes.c.id > after)).all():
        yield from ((key, new and from_json(new), old and from_json(old)) for key, new, old in rows)
        after = rows[-1].id


def _erase_log(connection: Connection, aliases: Aliases) -> None:
    rewrite = update(changes).where(changes.c.id == bindparam("key"))
    for key, *sides in logged_records(connection):
        new, old = (side and aliases.apply(side) for side in sides)
        if [new, old] != sides:
            connection.execute(rewrite, {"key": key, "new": new and to_json(new), "old": old and to_json(old)})


def _similar_names(connection: Connection, aliases: Aliases, people: Collection[str]) -> set[str]:
    """Other people's names that contain a forgotten one, as ana.silva does ana."""
    names = {name for start in open_runs_of(connection) for name in (start.user_name, start.grid_id)}
    for column in (history.c.user_name, history.c.grid_id, callers.callers.c.login, project_leads.c.login):
        names.update(connection.scalars(select(column).distinct()))
    theirs = (name for name in names if name and aliases.digest(name) not in aliases.by_digest)
    return {name for name in theirs if any(aliases.scrub(name, alias) != name for alias in people)}


def _erase_subscriptions(connection: Connection, scrub: Callable[[str], str]) -> None:
    """A filter goes on working for everyone else whom it names."""
    subscriptions.remove_expired(connection, created_before=0)
    for each in subscriptions.live(connection):
        terms = each.terms
        filters = [(_XPATH_LITERAL.sub(lambda text: scrub(text[0]), xpath), names) for xpath, names in terms.filters]
        if [xpath for xpath, _ in filters] == [xpath for xpath, _ in terms.filters]:
            continue
        if any(scrub(text) != text for text in (terms.consumer, terms.consumer_headers)):
            subscriptions.remove(connection, [each.id])  # it was made for this person, and cannot be readdressed
        else:
            subscriptions.change_terms(connection, each.id, replace(terms, filters=filters))
