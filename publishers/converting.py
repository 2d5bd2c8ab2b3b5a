"""A log's finished records, with no service."""

from collections.abc import Iterator
from contextlib import ExitStack

from guacs.protocol.errors import InvalidValue
from guacs.protocol.record import Record
from publishers.log import Log
from publishers.merging import History
from publishers.parsing import Rejection
from publishers.reader import Reader
from publishers.report import Report


def finished_records(log: Log, report: Report, files: ExitStack) -> Iterator[Record]:
    """Reads the whole log before it returns. What does not fit in memory waits in temporary `files`."""
    history = History(files)
    reader = Reader(log, report)
    for batch in reader.round():
        for rejection in batch.rejections:
            report.reject(rejection)
        for event, origin in zip(batch.events, batch.origins, strict=True):
            try:
                history.add(event, reader.completed(event.record))
            except InvalidValue as error:
                report.reject(Rejection(*origin, str(error), None))
    return _counted(history.records(), report)


def _counted(records: Iterator[Record], report: Report) -> Iterator[Record]:
    for record in records:
        report.records += 1
        yield record
