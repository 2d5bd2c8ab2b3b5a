"""One DuckDB file, which can reach nothing outside its folder, and SQLAlchemy's way in to it."""

import json
import os
import threading
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, ClassVar, NamedTuple

import duckdb
from sqlalchemy import URL, ClauseElement, Column, Connection, Engine, Executable, NullPool, Select, Text, literal
from sqlalchemy.engine.default import DefaultDialect
from sqlalchemy.sql.compiler import SQLCompiler

from guacs.protocol.errors import LimitExceeded, ServiceUnavailable
from guacs.store.columns import feed
from guacs.store.columns.interface import earliest, open_runs

_MAX_THREADS = 4  # each needs memory of its own
_MAX_LINE = 8 << 20
_CSV = (
    "auto_detect = false, header = false, quote = '''', escape = '''', new_line = '\\n', nullstr = ['', 'NULL'], "
    f"allow_quoted_nulls = false, parallel = false, max_line_size = {_MAX_LINE}, buffer_size = {2 * _MAX_LINE}"
)
_PARQUET = "format parquet, use_tmp_file false, row_group_size 65536"


def _declared(columns: Sequence[Column[Any]]) -> dict[str, str]:
    return {each.name: "VARCHAR" if isinstance(each.type, Text) else "BIGINT" for each in columns}


_FED = _declared(feed.COLUMNS)
_TABLES = {"history": _FED | {earliest.name: "BIGINT"}, "open_runs": _declared(list(open_runs.columns))}
_EARLIEST = "least(start_time, end_time - (wall_time + 999) // 1000, end_time)"


class Position(NamedTuple):
    """The copy has the runs up to the id `added`, and the corrections and removals up to the change `rewritten`."""

    site: str
    added: int
    rewritten: int
    layout: str = json.dumps(_TABLES)


class DuckDbFile:
    """One thread at a time may write, while any number read."""

    def __init__(self, folder: Path, megabytes: int) -> None:
        self._path, self._page = folder / "copy.duckdb", folder / "page"
        for left_by_a_crash in folder.glob("*.parquet"):
            left_by_a_crash.unlink()
        settings = {
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "memory_limit": f"{megabytes}MB",
            "threads": min(_MAX_THREADS, len(os.sched_getaffinity(0))),
            "temp_directory": str(folder / "spill"),
        }
        self._writer = duckdb.connect(str(self._path), config=settings)  # type: ignore[arg-type]
        self._path.chmod(0o600)
        self._writer.execute(f"SET allowed_directories = [{_quoted(folder)}]")
        self._writer.execute("SET enable_external_access = false; SET lock_configuration = true")
        self._readers = self._writer.cursor()
        self._engine = Engine(NullPool(self._new_reader), _Dialect(), URL.create("duckdb"), hide_parameters=True)

    @property
    def exists(self) -> bool:
        return self._path.exists()

    def position(self) -> Position:
        [row] = self._writer.execute("SELECT * FROM position").fetchall()
        return Position(*row)

    def create(self, position: Position) -> None:
        with self.writing(position):
            for name, columns in _TABLES.items():
                self._writer.execute(f"CREATE TABLE {name} ({', '.join(map(' '.join, columns.items()))})")
            self._writer.execute(
                "CREATE TABLE position AS SELECT ? site, 0::BIGINT added, 0::BIGINT rewritten, ? layout",
                [position.site, position.layout],
            )

    @contextmanager
    def writing(self, position: Position) -> Iterator[None]:
        """A transaction that brings the copy to this position."""
        self._writer.begin()
        try:
            yield
            self._writer.execute(f"UPDATE position SET added = {position.added:d}, rewritten = {position.rewritten:d}")
        except BaseException:
            self._writer.rollback()
            raise
        self._writer.commit()

    def add_runs(self, csv: str) -> None:
        page = f"read_csv({_quoted(self._page)}, columns = {_FED}, {_CSV})"
        self._load(csv, f"INSERT INTO history SELECT *, {_EARLIEST} FROM {page}")

    def remove_runs(self, ids: Sequence[int]) -> None:
        if ids:
            listed = "SELECT unnest(from_json(?, '[\"BIGINT\"]'))"
            within = f"id BETWEEN {min(ids):d} AND {max(ids):d}"
            self._writer.execute(f"DELETE FROM history WHERE {within} AND id IN ({listed})", [json.dumps(ids)])

    def replace_open_runs(self, lines: str) -> None:
        self._writer.execute("DELETE FROM open_runs")
        options = f"format = 'newline_delimited', columns = {_TABLES['open_runs']}"
        self._load(lines, f"INSERT INTO open_runs SELECT * FROM read_json({_quoted(self._page)}, {options})")

    def _load(self, lines: str, statement: str) -> None:
        if lines:
            self._page.touch(0o600)
            self._page.write_bytes(f"{lines}\n".encode())
            self._writer.execute(statement)
            self._page.unlink()

    def snapshot(self) -> Connection:
        """It sees the copy as it is now, until it is closed."""
        connection = self._engine.connect()
        connection.exec_driver_sql("BEGIN; SELECT 1 FROM position").all()
        return connection

    def parquet(self, connection: Connection, rows: Select[Any]) -> tuple[IO[bytes], int]:
        """The file has a name only while DuckDB writes it."""
        path = self._path.with_name(f"{uuid.uuid4().hex}.parquet")
        try:
            count = connection.execute(_ToParquet(rows, path)).scalar_one()
            return path.open("rb"), count
        except (duckdb.IOException, OSError) as error:
            if path.name in str(error):  # so the copy itself is sound
                raise ServiceUnavailable("the download cannot be set aside; the site's disk may be full") from error
            raise
        finally:
            path.unlink(missing_ok=True)

    @contextmanager
    def limited(self, connection: Connection, seconds: float | None, what: str, advice: str) -> Iterator[None]:
        reader: Any = connection.connection.driver_connection
        done = threading.Event()

        def interrupt() -> None:
            done.wait(seconds)
            # An interrupt between two statements is lost.
            while not done.is_set():
                reader.interrupt()
                done.wait(0.05)

        watcher = threading.Thread(target=interrupt, daemon=True)
        watcher.start()
        try:
            yield
        except duckdb.InterruptException:
            raise LimitExceeded(f"the {what} passed the limit of {seconds:g} s; {advice}") from None
        finally:
            done.set()
            watcher.join()

    def close(self) -> None:
        self._readers.close()
        self._writer.close()

    def _new_reader(self) -> Any:
        return _Reader(self._readers.cursor())


def _quoted(path: Path) -> str:
    return "'" + str(path).replace("'", "''") + "'"


class _Reader:
    """A connection whose cursors share its transaction. DuckDB's own are new connections."""

    def __init__(self, connection: duckdb.DuckDBPyConnection) -> None:
        self._connection = connection

    def __getattr__(self, name: str) -> Any:
        return getattr(self._connection, name)

    def cursor(self) -> "_Reader":
        return self

    def close(self) -> None:
        """The connection ends with the last reference to it."""

    def rollback(self) -> None:
        """So does its transaction."""


class _ToParquet(Executable, ClauseElement):
    __visit_name__ = "to_parquet"
    inherit_cache = False

    def __init__(self, rows: Select[Any], path: Path) -> None:
        self.rows, self.path = rows, path


class _Compiler(SQLCompiler):
    def visit_to_parquet(self, copy: _ToParquet, **options: Any) -> str:
        rows = self.process(copy.rows.subquery(), **options)
        return f"COPY ({rows}) TO {self.process(literal(str(copy.path)), **options)} ({_PARQUET})"

    def visit_floordiv_binary(self, binary: Any, operator: Any, **options: Any) -> str:
        return f"({self.process(binary.left, **options)} // {self.process(binary.right, **options)})"


class _Dialect(DefaultDialect):
    """Standard SQL. With no driver module to compare them with, SQLAlchemy passes DuckDB's errors on as they are."""

    name = driver = "duckdb"
    default_paramstyle = "numeric_dollar"
    statement_compiler = _Compiler
    supports_statement_cache = supports_native_boolean = supports_native_decimal = True
    loaded_dbapi: ClassVar[Any] = type("NoErrors", (), {"Error": type("Error", (Exception,), {})})
