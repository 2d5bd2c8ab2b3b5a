"""Find one person, and anonymise them in everything that is stored, keeping the totals."""

import re
import secrets
import time
from collections.abc import Iterator
from dataclasses import astuple, dataclass

from sqlalchemy import Connection, Text, func, or_, select

from guacs.protocol.disclosure import SIGNED_ON, signed_on_user
from guacs.protocol.record import Record
from guacs.store import audit, callers, projects
from guacs.store.bank import erasure as bank_erasure
from guacs.store.database import Database
from guacs.store.dialects import contains, upsert_rows
from guacs.store.history import erasure
from guacs.store.history.aliases import ALIAS_PREFIX, Aliases, spellings
from guacs.store.history.amendments import open_runs_of
from guacs.store.history.runs import RECORD_COLUMNS
from guacs.store.monitoring import executions
from guacs.store.rows import from_row, to_seconds
from guacs.store.tables import (
    forgotten,
    forgotten_runs,
    forgotten_words,
    history,
    metadata,
    pull_points,
    source_writers,
    subscriptions,
)

_BETWEEN_PARTS_OF_A_SUBJECT = re.compile(r"[/,]\s*(?=\w+=)")


@dataclass(frozen=True)
class Person:
    """`names` are the one asked for and, for a login, the GridIds that its runs have.

    `logins` are all that they ran under, of which a pool's are other people's too. `former` are values that only the
    change log still has.
    """

    names: list[str]
    logins: set[str]
    finished: list[Record]
    running: list[Record]
    former: list[Record]
    callers: list[str]
    leads: list[str]  # their own logins that lead a project
    alias: str | None  # if they were forgotten before
    is_mentioned: bool  # in the audit log, a subscription or the bank

    @property
    def is_found(self) -> bool:
        return bool(self.finished or self.running or self.former or self.callers or self.leads or self.is_mentioned)


def find(connection: Connection, database: Database, name: str) -> Person:
    starts = open_runs_of(connection)
    grid_ids = {start.grid_id for start in starts if start.user_name == name}
    grid_ids.update(connection.scalars(select(history.c.grid_id).distinct().where(history.c.user_name == name)))
    names = [name, *sorted(each for each in grid_ids if each and each != name)]
    known = Aliases.load(connection, database, ())
    alias = next((known.by_digest[key][0] for key in map(known.digest, names) if key in known.by_digest), None)

    def is_theirs(run: Record) -> bool:
        if alias and run.user_name == alias:  # an earlier release left the name in some fields
            return run.user_name != name and any(has_word(value, name) for value in run._replace(source=None))
        return run.user_name == name or run.grid_id in names

    wanted = or_(history.c.user_name.in_([name, alias or name]), history.c.grid_id.in_(names))
    finished = list(filter(is_theirs, map(from_row, connection.execute(select(*RECORD_COLUMNS).where(wanted)))))
    running = list(filter(is_theirs, starts))
    former = [old for _, _, old in erasure.logged_records(connection) if old and is_theirs(old)]
    logins = {run.user_name for run in (*finished, *running) if run.user_name and run.user_name != alias}
    others = select(history.c.user_name).where(history.c.user_name.in_(logins), history.c.grid_id.not_in(names))
    shared = {*connection.scalars(others.distinct()), *(s.user_name for s in starts if s.grid_id not in (None, *names))}
    own_logins = {name} | (logins - shared)
    own, leads = _own_callers(connection, names, own_logins), sorted(own_logins & projects.by_lead(connection).keys())
    return Person(names, logins, finished, running, former, own, leads, alias, _is_mentioned(connection, name))


def has_word(value: object, name: str) -> bool:
    words = "|".join(map(re.escape, spellings(name)))
    is_text = isinstance(value, str) and not name.isdigit()
    return is_text and re.search(rf"(?<![^\W_])(?:{words})(?![^\W_])", str(value), re.IGNORECASE) is not None


def _is_mentioned(connection: Connection, name: str) -> bool:
    if name in bank_erasure.distinct(connection, *bank_erasure.USER_COLUMNS):
        return True
    columns = (audit.audit.c.request, metadata.tables["subscriptions"].c.terms, *bank_erasure.TEXT_COLUMNS)
    texts = (
        text for each in columns for text in connection.scalars(select(each).where(contains(connection, each, name)))
    )
    return any(has_word(text, name) for text in texts)


def _own_callers(connection: Connection, names: list[str], logins: set[str]) -> list[str]:
    def parts(subject: str) -> set[str]:
        return set(_BETWEEN_PARTS_OF_A_SUBJECT.split(subject.casefold())) - {""}

    subjects = list(map(parts, names))
    everyone = callers.registrations(connection).values()
    own = [each.name for each in everyone if each.login in logins or any(parts(s) in subjects for s in each.subjects)]
    return own + sorted(name for name in _signed_on(connection) if signed_on_user(name) in logins)


def _signed_on(connection: Connection) -> set[str]:
    """Those who came by single sign-on are in no list, and are known only by what they left."""
    columns = (audit.audit.c.caller, subscriptions.c.owner, pull_points.c.owner, source_writers.c.caller)
    asked = (select(column).where(column.startswith(SIGNED_ON)).distinct() for column in columns)
    return {name for statement in asked for name in connection.scalars(statement)}


def forget(database: Database, name: str) -> str:
    """The alias that now stands for the person. What was deleted stays in the files until they are compacted."""
    with callers.changing(database) as connection:
        person = find(connection, database, name)
        # Someone forgotten twice keeps one alias, so that publishing the first runs again changes nothing.
        alias = person.alias or ALIAS_PREFIX + secrets.token_hex(4)
        _remember(connection, Aliases.load(connection, database, ()), person, alias)
        for caller in person.callers:
            callers.remove(connection, caller)
            callers.rename_writer(connection, caller, alias)
            audit.disown(connection, caller, alias)
        projects.remove_leads(connection, person.leads)
        audit.record_command(connection, "forget", alias, records=len(person.finished))
        erasure.erase(connection, Aliases.load(connection, database), [alias])
        executions.remove_owned(connection, name)
        callers.new_edition(connection)
    return alias


def _remember(connection: Connection, known: Aliases, person: Person, alias: str) -> None:
    runs = [*person.finished, *person.running]
    times = (moment for run in (*runs, *person.former) for moment in (run.start_time, run.end_time) if moment)
    earlier = (until for each, until in known.by_digest.values() if each == alias)
    until = max([int(time.time()), *map(to_seconds, times), *earlier])
    upsert_rows(connection, forgotten, [(known.digest(each), alias, until) for each in person.names])
    words = {known.word(word) for each in (*person.names, *person.logins) for word in spellings(each)}
    upsert_rows(connection, forgotten_words, [(digest, alias, length) for length, digest in words])
    # A deleted run may be published again. One that was corrected to another person is no longer theirs.
    jobs = executions.Jobs(connection, (run.job_id for run in person.former))
    runs += [run for run in person.former if not jobs.has_runs(run.job_id, run.source)]
    traces = {(each.job, each.digest): astuple(each) for each in (known.trace_of(run, alias) for run in runs)}
    upsert_rows(connection, forgotten_runs, list(traces.values()))


def remaining(connection: Connection, names: list[str]) -> Iterator[str]:
    """The tables that still have one of these names as a word, which is then part of something that is not theirs."""
    for table in metadata.sorted_tables:
        for column in (column for column in table.columns if isinstance(column.type, Text)):
            found = or_(*(contains(connection, func.lower(column), func.lower(name)) for name in names))
            texts = connection.scalars(select(column).where(found).distinct().limit(1000))
            if any(has_word(text, name) for text in texts for name in names):
                yield f"{table.name}.{column.name}"
