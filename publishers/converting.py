"""A log's finished records, with no service."""

from collections.abc import Iterator
from contextlib import ExitStack

from guacs.protocol.errors import InvalidValue, counted
from guacs.protocol.record import Record
from publishers.log import Log
from publishers.merging import History
from publishers.report import Report
from publishers.tail.parsing import Rejection
from publishers.tail.reader import Reader


def finished_records(log: Log, report: Report, files: ExitStack) -> Iterator[Record]:
    """Reads the whole log before it returns. What does not fit in memory waits in temporary `files`."""
    history = History(files, log.reading)
    reader = Reader(log, report)
    for batch in reader.round():
        for rejection in batch.rejections:
            report.reject(rejection)
        for event, origin in zip(batch.events, batch.origins, strict=True):
            try:
                history.add(event, reader.completed(event.record), origin)
            except InvalidValue as error:
                report.reject(Rejection(*origin, str(error), None))
    return _reported(history, report)


def _reported(history: History, report: Report) -> Iterator[Record]:
    for record in history.records(lambda origin, cause: report.reject(Rejection(*origin, cause, None))):
        report.records += 1
        yield record
    if history.unfinished and not report.records:
        report.say(
            f"this has the starts of {counted(history.unfinished, 'job')} and no ends; "
            "unless they are all still running, also give the log in which the scheduler writes finished jobs"
        )
