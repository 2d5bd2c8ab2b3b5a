"""Put a forgotten person's alias in the bank's tables. No figure changes."""

from collections.abc import Collection

from sqlalchemy import Column, Connection, select, update

from guacs.store.bank import tables
from guacs.store.bank.lines import cancel_closing
from guacs.store.bank.refunds import described
from guacs.store.history.aliases import Aliases
from guacs.store.rows import from_json, from_seconds
from guacs.store.tables import history

_BY_PAYER = (tables.lines, tables.pending, tables.carries)
USER_COLUMNS = [table.c.user_name for table in _BY_PAYER]
TEXT_COLUMNS = [tables.entries.c.what, tables.entries.c.why]
_PROJECT_COLUMNS = [table.c.project for table in (*_BY_PAYER, tables.entries, tables.grants, tables.expired_usage)]


def distinct(connection: Connection, *columns: Column[str]) -> set[str]:
    return {text for column in columns for text in connection.scalars(select(column).distinct()) if text}


def erase(
    connection: Connection, aliases: Aliases, people: Collection[str], logins: Collection[str], spare: Collection[str]
) -> None:
    """After the runs are erased. `logins` were only ever these people's, and `spare` are others' similar names."""
    cancel_closing(connection)  # it may have read the name already

    def scrub(text: str) -> str:
        for alias in people:
            text = aliases.scrub(text, alias, spare=spare, numbers=False)
        return text

    for name in distinct(connection, *USER_COLUMNS):
        alias, until = aliases.by_digest.get(aliases.digest(name), (None, None))
        if alias is None and name in logins:
            alias = next((each for each in people if aliases.scrub(name, each) == each), None)
        for table in _BY_PAYER if alias in people else ():
            theirs = update(table).where(table.c.user_name == name)
            if until is not None and "for_month" in table.c:  # a later month is that of the login's next holder
                theirs = theirs.where(table.c.for_month <= f"{from_seconds(until + 86_400):%Y-%m}")
            connection.execute(theirs.where(table.c.project == name).values(project=alias))
            connection.execute(theirs.values(user_name=alias))
    spare = {*spare, *(name for name in distinct(connection, *USER_COLUMNS) if scrub(name) not in (name, *people))}
    # A project that is named after them keeps its name for as long as others' runs have it.
    if named := {name for name in distinct(connection, *_PROJECT_COLUMNS) if scrub(name) != name}:
        for name in named - distinct(connection, history.c.project_name):
            for column in _PROJECT_COLUMNS:
                connection.execute(update(column.table).where(column == name).values({column: scrub(name)}))
    for entry in connection.execute(select(tables.entries)).all():
        texts = {"who": scrub(entry.who), "what": scrub(entry.what), "why": entry.why and scrub(entry.why)}
        if list(texts.values()) != [entry.who, entry.what, entry.why]:
            connection.execute(update(tables.entries).filter_by(id=entry.id).values(texts))
    erase_refunds(connection, aliases)


def erase_refunds(connection: Connection, aliases: Aliases) -> None:
    for key, text in connection.execute(select(tables.refunds.c.entry, tables.refunds.c.record)).all():
        if (record := aliases.apply(named := from_json(text))) != named:
            connection.execute(update(tables.refunds).filter_by(entry=key).values(described(record)))
