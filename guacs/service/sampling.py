"""The operations by which agents, prologs and `guacs run` report."""

import time
from collections.abc import Iterable, Iterator
from dataclasses import replace

from guacs.protocol.errors import InvalidEvent, InvalidValue, LimitExceeded, quoted
from guacs.protocol.events import Topic
from guacs.protocol.executions import read_entry
from guacs.protocol.markup import child_text, tag
from guacs.protocol.monitoring import MOST_SAMPLES
from guacs.protocol.properties import EXECUTION, NODE_SAMPLES
from guacs.protocol.record import Field
from guacs.protocol.samples import Sample, SampleReceipt, read_readings, sample_receipt_xml
from guacs.protocol.unknown import Skipped
from guacs.protocol.values import TIME, format_time
from guacs.protocol.view import Action
from guacs.service.operation import Operation, Reply, Request
from guacs.store.executions import Writer, remove_execution, remove_open_run, store_executions
from guacs.store.samples import DAY, store_samples

_NOW = Field("now", "now", 0, TIME)


def add_samples(request: Request) -> Reply:
    request.require(Action.WRITE, NODE_SAMPLES)
    runtime, now, receipt = request.runtime, time.time(), SampleReceipt()
    if (count := sum(len(reading) or 1 for reading in request.body)) > MOST_SAMPLES:
        raise LimitExceeded(f"the request has {count:,} samples, and the limit is {MOST_SAMPLES:,}; send several")
    if senders_now := _NOW.parse(request.body.get("now")):
        receipt.skew = int(senders_now.timestamp()) - int(now)
    skipped = Skipped()
    samples = list(_timely(read_readings(request.body, receipt, skipped), now, runtime.samples.keep_days, receipt))
    with runtime.database.write() as connection:
        store_samples(connection, samples, receipt)
    return Reply(sample_receipt_xml(receipt), skipped.header_xml())


def _timely(samples: Iterable[Sample], now: float, keep_days: int, receipt: SampleReceipt) -> Iterator[Sample]:
    for sample in samples:
        age = now - sample.time.timestamp()
        if -DAY <= age <= keep_days * DAY:
            yield sample
        else:
            cause = "over a day ahead; set its clock" if age < 0 else f"older than the {keep_days} days that are kept"
            receipt.reject(f"{quoted(sample.host)}: {format_time(sample.time)} is {cause}")


def add_executions(request: Request) -> Reply:
    writer, runtime = _writer(request), request.runtime
    if len(request.body) > (limit := runtime.limits.events_a_request):
        raise LimitExceeded(f"the request has {len(request.body):,} entries, and the limit is {limit:,}; send several")
    entries, skipped = [], Skipped()
    for index, element in enumerate(request.body):
        try:
            entry = read_entry(element, skipped)
        except InvalidValue as error:
            raise InvalidEvent(index, str(error)) from None
        entries.append(entry if entry.source else replace(entry, source=writer.name))
    with runtime.database.write() as connection:
        waiting = store_executions(connection, runtime.database, entries, writer)
    return Reply(tag("g:AddExecutionsResponse", waiting=waiting), skipped.header_xml())


def remove_entry(request: Request) -> Reply:
    writer, body = _writer(request), request.body
    job_id, source = child_text(body, "JobId"), child_text(body, "Source") or writer.name
    if (execution_id := child_text(body, "ExecutionId")) is None:
        request.require(Action.WRITE, Topic.STARTED)
    if job_id is None:
        raise InvalidValue("RemoveEntry needs a JobId")
    with request.runtime.database.write() as connection:
        if execution_id:
            removed = remove_execution(connection, job_id, source, execution_id, writer)
        else:
            removed = remove_open_run(connection, job_id, source, writer.name)
    return Reply(tag("g:RemoveEntryResponse", removed=removed))


def _writer(request: Request) -> Writer:
    return Writer(request.caller.name, request.caller.user, request.require(Action.WRITE, EXECUTION))


OPERATIONS = [
    Operation("g:AddSamples", add_samples, writes=True, routine=True),
    Operation("g:AddExecutions", add_executions, writes=True, routine=True),
    Operation("g:RemoveEntry", remove_entry, writes=True),
]
