"""Reads a log through the runner, as `guacs convert` does, and keeps what it says."""

import os
import tempfile
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from zoneinfo import ZoneInfo

from publishers.converting import finished_records
from publishers.log import Log
from publishers.report import Report
from publishers.tail.reader import Reader

CAPTURES = Path(__file__).parent / "captures"
CAPTURE_ZONE = "America/Sao_Paulo"
KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30


class QuietReport(Report):
    def __init__(self):
        super().__init__("test")
        self.messages = []

    def say(self, message):
        self.messages.append(message)


@dataclass
class Reading:
    records: list
    messages: list
    rejected: int
    is_clean: bool

    @property
    def said(self):
        return "\n".join(self.messages)


def utc(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC)


def _log(name, logs, files, zone, modified, options):
    folder = Path(files.enter_context(tempfile.TemporaryDirectory()))
    paths = []
    for number, log in enumerate(logs):
        if not isinstance(log, Path):
            (folder / f"log{number}").write_bytes(log.encode() if isinstance(log, str) else log)
            log = folder / f"log{number}"
            if modified:
                os.utime(log, (modified.timestamp(), modified.timestamp()))
        paths.append(log)
    return Log(name, tuple(paths), ZoneInfo(zone), options=options)


def read(name, *logs, zone="UTC", modified=None, **options):
    """Each log is a path, or a file's content."""
    report = QuietReport()
    with ExitStack() as files:
        found = list(finished_records(_log(name, logs, files, zone, modified, options), report, files))
    return Reading(found, report.messages, report.rejected, report.is_clean)


def records(name, *logs, **options):
    reading = read(name, *logs, **options)
    assert reading.is_clean, reading.said
    return reading.records


def only(name, *logs, **options):
    (record,) = records(name, *logs, **options)
    return record


def events(name, *logs, zone="UTC"):
    """Before any are merged."""
    with ExitStack() as files:
        reader = Reader(_log(name, logs, files, zone, None, {}), QuietReport())
        return [event for batch in reader.round() for event in batch.events]


def has(record, **expected):
    assert {name: getattr(record, name) for name in expected} == expected
