"""Parquet for a site whose sums are in Trino, which can write files only into its own storage.

The chosen rows go from the database through a DuckDB file of their own, which lasts as long as the download is made.
"""

from collections.abc import Generator
from contextlib import closing
from pathlib import Path
from typing import IO

import duckdb

from guacs.protocol.errors import LimitExceeded, ServiceUnavailable
from guacs.store.columns import feed
from guacs.store.columns.duckdb_file import DuckDbFile, Position
from guacs.store.columns.folders import Folder
from guacs.store.columns.parquet import shown_runs
from guacs.store.database import Database
from guacs.store.dialects import among
from guacs.store.plans.scope import Scope
from guacs.store.tables import history

_RUNS_PER_READ = 1000
_CHARACTERS_PER_LOAD = 8 << 20


def parquet(
    database: Database, site_folder: Path, megabytes: int, scope: Scope, newest_first: bool, limit: int | None
) -> tuple[IO[bytes], int]:
    folder, nowhere = Folder.new(site_folder), Position("", 0, 0)
    try:
        with closing(DuckDbFile(folder.path, megabytes)) as file:
            file.create(nowhere)
            with closing(_pages(database, scope, newest_first, limit)) as pages:
                for page in pages:
                    file.add_runs(page)
            with file.snapshot() as chosen:
                return file.parquet(chosen, shown_runs(chosen, Scope(scope.view), newest_first, None))
    except duckdb.OutOfMemoryException:
        raise LimitExceeded(
            f"the download needs more than the site's {megabytes:,} MB (sum_megabytes); ask for a shorter period"
        ) from None
    except (duckdb.IOException, duckdb.FatalException, OSError) as error:
        raise ServiceUnavailable("the download cannot be set aside; the site's disk may be full") from error
    finally:
        folder.remove()


def _pages(database: Database, scope: Scope, newest_first: bool, limit: int | None) -> Generator[str, None, None]:
    with database.read() as rows:
        chosen, page = shown_runs(rows, scope, newest_first, limit).with_only_columns(history.c.id), ""
        for ids in rows.scalars(chosen.execution_options(yield_per=_RUNS_PER_READ)).partitions():
            page += ("\n" if page else "") + feed.runs_csv(rows, among(rows, history.c.id, ids))
            if len(page) > _CHARACTERS_PER_LOAD:
                yield page
                page = ""
        yield page
