"""The little that SQLite, PostgreSQL, DuckDB and Trino do differently."""

import json
import sqlite3
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from functools import lru_cache, partial
from itertools import chain
from typing import Any

from sqlalchemy import (
    ARRAY,
    JSON,
    BigInteger,
    ColumnElement,
    Connection,
    Dialect,
    Integer,
    Table,
    Text,
    any_,
    bindparam,
    false,
    func,
    literal,
    select,
)

from guacs.protocol.errors import GuacsError

MIN_SQLITE = (3, 26)
_ROWS_PER_STATEMENT = 100
# SQLite takes NaN as NULL. For each None, sqlite3 would first search for an adapter, at ten times the cost.
_SQLITE_NULL = float("nan")


def is_sqlite(connection: Connection) -> bool:
    return connection.dialect.name == "sqlite"


def check_sqlite() -> None:
    with closing(sqlite3.connect(":memory:")) as probe:
        try:
            probe.execute("SELECT json('0')")
        except sqlite3.OperationalError:
            found = f"{sqlite3.sqlite_version} without them"
        else:
            if sqlite3.sqlite_version_info >= MIN_SQLITE:
                return
            found = sqlite3.sqlite_version
    raise GuacsError(
        f"GUACS needs SQLite {'.'.join(map(str, MIN_SQLITE))} or later with its JSON functions, and this Python has "
        f"{found}; use a Python with a newer SQLite, or PostgreSQL"
    )


def execute_past_variable_limit(cursor: sqlite3.Cursor, statement: str, values: Sequence[Any], _: object) -> bool:
    """Run a statement with more values than SQLite takes, as a long XPath or policy can make. Says whether it did."""
    driver = cursor.connection
    if len(values) <= driver.getlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER):
        return False
    # SQLite spells each value itself, and our statements have no question mark but those for values.
    literals = [driver.execute("SELECT quote(?)", (value,)).fetchone()[0] for value in values]
    first, *pieces = statement.split("?")
    cursor.execute(first + "".join(f"({value}){piece}" for value, piece in zip(literals, pieces, strict=True)))
    return True


def is_duckdb(connection: Connection) -> bool:
    return connection.dialect.name == "duckdb"


def is_trino(connection: Connection) -> bool:
    return connection.dialect.name == "trino"


def contains(connection: Connection, text: ColumnElement[Any], part: ColumnElement[Any] | str) -> ColumnElement[bool]:
    """Unlike LIKE, this minds letter case in both databases and has no special characters."""
    return (func.instr if is_sqlite(connection) else func.strpos)(text, part) > literal(0)


def one_of(column: ColumnElement[Any], name: str, *, sqlite: bool) -> ColumnElement[bool]:
    """IN with the whole list as one parameter, since expanding thousands costs more than the query."""
    return _in_list(column, partial(bindparam, name), sqlite)


def among(connection: Connection, column: ColumnElement[Any], values: Iterable[Any]) -> ColumnElement[bool]:
    """IN for a list of any length. Both databases limit the parameters of a statement."""
    if is_trino(connection):
        return column.in_(listed) if (listed := list(values)) else false()
    return _in_list(column, partial(literal, list(values)), is_sqlite(connection))


def _in_list(column: ColumnElement[Any], parameter: Callable[..., Any], sqlite: bool) -> ColumnElement[bool]:
    if sqlite:
        return column.in_(select(func.json_each(parameter(type_=JSON)).table_valued("value").c.value))
    return column == any_(parameter(type_=ARRAY(BigInteger() if isinstance(column.type, Integer) else Text())))


def insert_rows(connection: Connection, table: Table, rows: Sequence[Sequence[Any]]) -> None:
    """Insert tuples that have every column, in the table's order."""
    if is_sqlite(connection):
        _insert_in_sqlite(connection, table, rows, "")
    elif len(rows) < _ROWS_PER_STATEMENT:
        _insert_in_postgresql(connection, table, rows, "")
    else:
        _copy(connection.connection.driver_connection, _target(table), rows)


def insert_columns(connection: Connection, table: Table, columns: Sequence[Sequence[Any]]) -> None:
    """As `insert_rows`, and quicker for a large batch: a column that is all None, as many are, is left out."""
    count = len(columns[0]) if columns else 0
    if count < _ROWS_PER_STATEMENT:
        return insert_rows(connection, table, list(zip(*columns, strict=True)))
    nones = [column.count(None) for column in columns]
    kept = [place for place, absent in enumerate(nones) if absent < count]
    target = _target(table, tuple(kept))
    driver: Any = connection.connection.driver_connection
    if not is_sqlite(connection):
        return _copy(driver, target, zip(*(columns[place] for place in kept), strict=True))
    filled = (
        [_SQLITE_NULL if each is None else each for each in columns[place]] if nones[place] else columns[place]
        for place in kept
    )
    return _execute_in_steps(driver, target, len(kept), list(chain.from_iterable(zip(*filled, strict=True))), "")


def upsert_rows(connection: Connection, table: Table, rows: Sequence[Sequence[Any]], add: Sequence[str] = ()) -> None:
    """Insert tuples. Where one's key exists it replaces that row or, given `add`, adds to just those columns."""
    insert = _insert_in_sqlite if is_sqlite(connection) else _insert_in_postgresql
    insert(connection, table, rows, _on_conflict(table, tuple(add)))


@lru_cache
def _on_conflict(table: Table, add: tuple[str, ...]) -> str:
    keys = ", ".join(f'"{column.name}"' for column in table.primary_key)
    updates = [f'"{name}" = {table.name}."{name}" + excluded."{name}"' for name in add] or [
        f'"{column.name}" = excluded."{column.name}"' for column in table.columns if not column.primary_key
    ]
    return f" ON CONFLICT ({keys}) DO UPDATE SET {', '.join(updates)}"


@lru_cache
def _target(table: Table, places: tuple[int, ...] | None = None) -> str:
    names = (f'"{column.name}"' for place, column in enumerate(table.columns) if places is None or place in places)
    return f"{table.name} ({', '.join(names)})"


def _insert_in_sqlite(connection: Connection, table: Table, rows: Sequence[Sequence[Any]], ending: str) -> None:
    values = [_SQLITE_NULL if value is None else value for row in rows for value in row]
    _execute_in_steps(connection.connection.driver_connection, _target(table), len(table.columns), values, ending)


def _execute_in_steps(driver: Any, target: str, width: int, values: list[Any], ending: str) -> None:
    # Many rows a statement: sqlite3 gives up the interpreter at each one, and a busy thread is slow to hand it back.
    step = width * min(_ROWS_PER_STATEMENT, driver.getlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER) // width)
    for start in range(0, len(values), step):
        some = values[start : start + step]
        driver.execute(_values_statement(target, width, len(some) // width, ending), some)


@lru_cache(maxsize=256)
def _values_statement(target: str, width: int, rows: int, ending: str) -> str:
    marks = f"({','.join('?' * width)})"
    return f"INSERT INTO {target} VALUES {','.join([marks] * rows)}{ending}"


def _copy(driver: Any, target: str, rows: Iterable[Sequence[Any]]) -> None:
    with driver.cursor() as cursor, cursor.copy(f"COPY {target} FROM STDIN") as copy:
        for row in rows:
            copy.write_row(row)


def _insert_in_postgresql(connection: Connection, table: Table, rows: Sequence[Sequence[Any]], ending: str) -> None:
    # As one JSON parameter, since psycopg writes arrays value by value in Python.
    if rows:
        values = json.dumps(list(map(tuple, rows)), default=lambda data: "\\x" + data.hex())
        connection.exec_driver_sql(_json_statement(table, connection.dialect) + ending, (values,))


@lru_cache
def _json_statement(table: Table, dialect: Dialect) -> str:
    types = (column.type.compile(dialect).partition(" COLLATE")[0] for column in table.columns)
    values = ", ".join(f"(cells ->> {place})::{name}" for place, name in enumerate(types))
    return f"INSERT INTO {_target(table)} SELECT {values} FROM jsonb_array_elements(%s::jsonb) AS cells"
