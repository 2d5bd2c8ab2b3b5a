"""Our own operations on samples and executions."""

from datetime import datetime

from guacs.operations import correlation, monitoring
from guacs.operations.history import require_history
from guacs.protocol.errors import InvalidValue, LimitExceeded
from guacs.protocol.monitoring import MAX_SAMPLES
from guacs.protocol.record import Field
from guacs.protocol.samples import SampleReceipt
from guacs.protocol.values import TIME
from guacs.protocol.wire.correlation import allocation_xml, read_filters, read_metrics, read_points
from guacs.protocol.wire.executions import read_entry
from guacs.protocol.wire.markup import Element, child_text, tag
from guacs.protocol.wire.samples import read_readings, sample_receipt_xml
from guacs.protocol.wire.series import host_activity_xml, series_xml
from guacs.protocol.wire.unknown import Skipped
from guacs.service.batch import Batch
from guacs.service.soap.operation import Operation, Reply, Request, within

_NOW = Field("now", "now", 0, TIME)
_BOUNDS = ("start", "end")


def add_samples(request: Request) -> Reply:
    body, receipt, skipped = request.body, SampleReceipt(), Skipped()
    if (count := sum(len(reading) or 1 for reading in body)) > MAX_SAMPLES:
        raise LimitExceeded(f"the request has {count:,} samples, and the limit is {MAX_SAMPLES:,}; send several")
    monitoring.add_samples(request.call, read_readings(body, receipt, skipped), _NOW.parse(body.get("now")), receipt)
    return Reply(sample_receipt_xml(receipt), skipped.header_xml())


def add_executions(request: Request) -> Reply:
    skipped = Skipped()
    waiting = monitoring.add_executions(request.call, Batch(request.body[:], lambda _, each: read_entry(each, skipped)))
    return Reply(tag("g:AddExecutionsResponse", waiting=waiting), skipped.header_xml())


def remove_entry(request: Request) -> Reply:
    job_id, source, execution_id = (child_text(request.body, name) for name in ("JobId", "Source", "ExecutionId"))
    if job_id is None:
        raise InvalidValue("RemoveEntry needs a JobId")
    removed = monitoring.remove_entry(request.call, job_id, source, execution_id)
    return Reply(tag("g:RemoveEntryResponse", removed=removed))


def correlate(request: Request) -> Reply:
    allocations = correlation.correlate(request.call, read_filters(request.body))
    return Reply(within("g:CorrelateResponse", map(allocation_xml, allocations)))


def get_host_samples(request: Request) -> Reply:
    body = request.body
    if (host := child_text(body, "Host")) is None:
        raise InvalidValue("GetHostSamples needs a Host")
    series = correlation.host_samples(request.call, host, *_span(body), read_points(body), read_metrics(body))
    return Reply(within("g:GetHostSamplesResponse", map(series_xml, series)))


def get_reporting_hosts(request: Request) -> Reply:
    hosts = correlation.hosts_that_reported(request.call, *_span(request.body))
    return Reply(within("g:GetReportingHostsResponse", map(host_activity_xml, hosts)))


def _span(body: Element) -> tuple[datetime, datetime]:
    span = body.find("{*}Span")
    start, end = (Field(name, name, 0, TIME).parse(None if span is None else span.get(name)) for name in _BOUNDS)
    if not (start and end and start <= end):
        raise InvalidValue("the request needs a Span, with a start that is not after its end")
    return start, end


OPERATIONS = [
    Operation("g:AddSamples", add_samples, writes=True, routine=True, admit=monitoring.require_a_sampler),
    Operation("g:AddExecutions", add_executions, writes=True, routine=True, admit=monitoring.require_a_recorder),
    Operation("g:RemoveEntry", remove_entry, writes=True, admit=monitoring.require_a_recorder),
    Operation("g:Correlate", correlate, admit=require_history),
    Operation("g:GetHostSamples", get_host_samples, admit=correlation.require_whole_hosts),
    Operation("g:GetReportingHosts", get_reporting_hosts, admit=correlation.require_whole_hosts),
]
