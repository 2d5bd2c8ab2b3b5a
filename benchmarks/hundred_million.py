"""A hundred million runs in the columnar copy alone, against ten million. The rows would take hours to store."""

import multiprocessing
import os
import shutil
import tempfile
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

import duckdb

from benchmarks.figures import Figure
from benchmarks.histories import SHIFT, TIMES, site_with
from benchmarks.processes import peak_megabytes
from benchmarks.queries import median_ms
from guacs.operations.settings import Limits
from guacs.protocol.view import WHOLE_VIEW
from guacs.store.columns.duckdb_file import DuckDbFile
from guacs.store.columns.folders import COPIES
from guacs.store.columns.interface import earliest
from guacs.store.columns.question import Question
from guacs.store.columns.summaries import summarize
from guacs.store.database import Database
from guacs.store.plans.scope import Scope

_ZONE = ZoneInfo("UTC")


def measure(scale: float) -> Iterator[Figure]:
    size = round(1_000_000 * scale)
    with site_with(size) as site, tempfile.TemporaryDirectory() as scratch:
        [middle] = site.client().query(f"/*/g:JobHistory[{size // 2}]")
        site.stop()
        [original] = (site.folder / COPIES).glob("*/copy.duckdb")
        results = []
        for times in (10, 100):
            (folder := Path(scratch, str(times))).mkdir()
            _multiply(shutil.copyfile(original, folder / original.name), size, times)
            yield Figure(f"The copy of {size * times:,} runs", (folder / original.name).stat().st_size / 1e6, "MB")
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
                results.append(fresh.submit(_ask, site.folder, folder, middle.end_time).result())
    (small, answer, _), (large, same_answer, megabytes) = results
    assert answer == same_answer != []
    for name, most in (("One month by user", 10), ("One year by day", None), ("All time by Source", None)):
        yield Figure(f"{name} at {100 * size:,}", large[name], "ms", small[name], "at a tenth", at_most=most)
    yield Figure("The peak memory of a process that makes those sums", megabytes, "MB", at_most=1000)


def _multiply(file: Path, last_id: int, times: int) -> None:
    steps = {"id": last_id, **dict.fromkeys([*TIMES, earliest.name], int(SHIFT.total_seconds()))}
    moved = ", ".join(f"{name} + $1::BIGINT * {step} AS {name}" for name, step in steps.items())
    with duckdb.connect(file) as copy:
        for turn in range(1, times):
            copy.execute(f"INSERT INTO history SELECT * REPLACE ({moved}) FROM history WHERE id <= {last_id}", [turn])


class _AsItStands:
    """A copy that follows no rows."""

    def __init__(self, folder: Path) -> None:
        self._file = DuckDbFile(folder, Limits().sum_megabytes)

    def ask(self, question: Any, **_: object) -> Any:
        with self._file.snapshot() as connection:
            return question(connection)


def _ask(site: Path, folder: Path, moment: datetime) -> tuple[dict[str, float], object, float]:
    since = moment.replace(day=1, hour=0, minute=0, second=0)
    columns = _AsItStands(folder)
    with closing(Database.open("sqlite:///guacs.db", site)) as database:

        def asking(key: str, days: int | None = None) -> Any:
            scope = Scope(WHOLE_VIEW, since=since, until=since + timedelta(days)) if days else Scope(WHOLE_VIEW)
            question = Question(scope, [key], ["CoreHours", "CpuHours"], _ZONE, 0)
            return lambda: summarize(database, columns, question, _ZONE)[0]

        sums = {
            "One month by user": asking("UserName", 31),
            "One year by day": asking("day", 365),
            "All time by Source": asking("Source"),
        }
        milliseconds = dict(zip(sums, median_ms(*sums.values(), rounds=5), strict=True))
        return milliseconds, sums["One month by user"](), peak_megabytes(os.getpid())
