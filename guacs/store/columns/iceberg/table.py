"""The statements that make, fill, tidy and drop the Iceberg table."""

import hashlib
import json
import re
import secrets
from contextlib import suppress
from dataclasses import dataclass

import msgspec

from guacs.protocol.errors import ServiceUnavailable
from guacs.store.columns.iceberg.dialect import text_literal
from guacs.store.columns.iceberg.server import Server
from guacs.store.columns.iceberg.steps import COLUMNS, Mark, Step

_NAME = re.compile(r"runs_[0-9a-f]{8}_[0-9a-f]{8}")
_EARLIEST = "coalesce(least(start_time, {0}, end_time), least(start_time, end_time), least({0}, end_time), end_time)"
_EARLIEST = _EARLIEST.format("end_time - (wall_time + 999) / 1000")
_STORED = COLUMNS | {"earliest": "bigint"}
_KEPT = "1h"  # snapshots, for the sums that still read them
_SMALL_FILE = "4MB"  # less than a full step makes, so that a new table is not written twice


@dataclass(frozen=True)
class Table:
    """No name is used twice, so a statement for a table that was dropped cannot reach its successor."""

    server: Server
    name: str

    @classmethod
    def listed(cls, server: Server) -> list["Table"]:
        """Other tables in the schema are not ours."""
        found = f"SELECT table_name FROM information_schema.tables WHERE table_schema = {text_literal(server.schema)}"
        return [cls(server, name) for (name,) in server.run(found) if _NAME.fullmatch(name)]

    @classmethod
    def create(cls, server: Server, site: str) -> "Table":
        table = cls(server, _prefix(site) + secrets.token_hex(4))
        columns = ", ".join(f'"{name}" {kind}' for name, kind in _STORED.items())
        server.run(f'CREATE SCHEMA IF NOT EXISTS "{server.schema}"')
        table._run(f"CREATE TABLE {table.name} ({columns}) WITH (format_version = 2, partitioning = ARRAY['step'])")
        return table

    def is_of(self, site: str) -> bool:
        """And of this release's columns."""
        return self.name.startswith(_prefix(site))

    def snapshot(self) -> int:
        [(latest,)] = self.server.run(f"SELECT snapshot_id FROM \"{self.name}$refs\" WHERE name = 'main'")
        return int(latest)

    def has_snapshot(self, snapshot: int) -> bool:
        return bool(self.server.run(f'SELECT 1 FROM "{self.name}$snapshots" WHERE snapshot_id = {snapshot:d}'))

    def mark(self, snapshot: int, since_step: int) -> Mark | None:
        marks = f"{self.name} FOR VERSION AS OF {snapshot:d} WHERE step >= {since_step:d} AND mark IS NOT NULL"
        [(latest,)] = self.server.run(f"SELECT max_by(mark, step) FROM {marks}")
        return msgspec.json.decode(latest, type=Mark) if latest else None

    def as_of(self, snapshot: int, step: int) -> str:
        """A WITH clause for the tables of the copy's interface."""
        rows = f"SELECT * FROM {self.name} FOR VERSION AS OF {snapshot:d} WHERE step ="
        return f"WITH history AS ({rows} 0), open_runs AS ({rows} {step:d} AND mark IS NULL)"

    def take(self, step: Step) -> None:
        """One commit, or none if another has taken this step.

        That can be a process that was killed, whose statement lives on in Trino. If its commit came first, the last
        condition leaves no rows. If it comes meanwhile, Iceberg refuses a MERGE, as it would not an INSERT.
        A clause to DELETE would make Trino read every column of the table, and not only `id`.
        """
        names = [f'"{name}"' for name in _STORED]
        merge = f"""
            MERGE INTO {self.name} AS old
            USING (
                SELECT *, {_EARLIEST} AS earliest
                FROM TABLE({self.server.rows_catalog}.system.query(query => {text_literal(step.statement)}))
                WHERE (SELECT count(*) FROM {self.name} WHERE step >= {step.number:d}) = 0
            ) AS new
            ON old.id = new.id AND {step.stretches}
            WHEN MATCHED THEN UPDATE SET {", ".join(f"{name} = new.{name}" for name in names)}
            WHEN NOT MATCHED THEN
                INSERT ({", ".join(names)}) VALUES ({", ".join(f"new.{name}" for name in names)})"""
        # Left to itself, Trino would hold the table's ids in memory, and not the step's.
        self._run(merge, join_distribution_type="PARTITIONED")

    def tidy(self, step: int) -> None:
        """Join small files, rewrite those with deleted runs, and remove what no recent snapshot has."""
        self._run(f"DELETE FROM {self.name} WHERE step <> 0 AND step < {step:d}")
        self._run(f"ALTER TABLE {self.name} EXECUTE optimize(file_size_threshold => '{_SMALL_FILE}')")
        for procedure in ("expire_snapshots", "remove_orphan_files"):
            statement = f"ALTER TABLE {self.name} EXECUTE {procedure}(retention_threshold => '{_KEPT}')"
            self._run(statement, **{f"{self.server.catalog}.{procedure}_min_retention": _KEPT})

    def drop(self) -> None:
        """With its snapshots and its whole folder, once nothing writes there."""
        writers = f"source = '{self.name}' AND state NOT IN ('FINISHED', 'FAILED')"
        for (query,) in self.server.run(f"SELECT query_id FROM system.runtime.queries WHERE {writers}"):
            with suppress(ServiceUnavailable):  # it may just have ended
                self.server.run(f"CALL system.runtime.kill_query({text_literal(query)}, 'its table is dropped')")
        try:
            self.server.run(f"DROP TABLE IF EXISTS {self.name}", may_stop=False)
        except ServiceUnavailable as error:
            # Trino forgets a table before it deletes the files, so a second attempt may find nothing to drop.
            raise ServiceUnavailable(f"{error}; delete the folder {self.name}* from Trino's storage") from error

    def _run(self, statement: str, **session: str) -> None:
        self.server.run(statement, source=self.name, may_stop=True, **session)


def _prefix(site: str) -> str:
    return f"runs_{hashlib.sha256(json.dumps([site, _STORED]).encode()).hexdigest()[:8]}_"
