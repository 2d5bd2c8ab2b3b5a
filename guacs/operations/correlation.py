"""Read samples: for the jobs that a caller may see, or for whole hosts."""

import time
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

from guacs.operations.call import Call
from guacs.operations.context import Context
from guacs.protocol.correlation import Allocation, Filters, Node
from guacs.protocol.errors import AccessDenied, LimitExceeded, ServiceUnavailable
from guacs.protocol.events import JOB_HISTORY, Topic
from guacs.protocol.properties import EXECUTION, NODE_SAMPLES
from guacs.protocol.record import Record
from guacs.protocol.series import HostActivity, Series
from guacs.protocol.view import Action
from guacs.store.monitoring.allocations import Views, chosen_allocations, shown_fields
from guacs.store.monitoring.executions import span_of
from guacs.store.monitoring.prometheus import Inquiry
from guacs.store.monitoring.series import Window, activity, read_series, reporting_hosts
from guacs.store.rows import from_seconds, to_seconds

_MAX_POINTS_PER_REPLY = 500_000


class _Reader:
    """Reads the nodes of one request, within its limits. Stored samples come first, and Prometheus fills in."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._deadline = time.monotonic() + context.limits.query_seconds
        self.inquiry = Inquiry(self._deadline)
        self._points = 0
        self.trouble: str | None = None

    def nodes(self, hosts: Sequence[str], window: Window, run: Record | None = None) -> list[Node]:
        nodes = [self._counted(self._stored(host, window, run)) for host in hosts]
        lacking = [node.name for node in nodes if not any(each.metric == "cpu" for each in node.series)]
        if not (self._context.prometheus and lacking) or self.trouble:
            return nodes
        try:
            theirs, skews = self._context.prometheus.series(lacking, window, self.inquiry)
        except ServiceUnavailable as error:
            self.trouble = str(error)
            return nodes
        for index, node in enumerate(nodes):
            stored = {each.metric for each in node.series if each.whole_node}
            if extra := [each for each in theirs.get(node.name, ()) if each.metric not in stored]:
                self._counted(Node(node.name, extra))
                nodes[index] = Node(node.name, [*node.series, *extra], node.skew or skews.get(node.name))
        return nodes

    def _stored(self, host: str, window: Window, run: Record | None) -> Node:
        with self._context.database.read() as connection:
            series, skew = read_series(connection, host, window)
            own, own_skew = read_series(connection, host, window, run.job_id, run.source) if run else ([], None)
        return Node(host, own + series, own_skew if skew is None else skew)

    def _counted(self, node: Node) -> Node:
        self._points += sum(len(each.points) for each in node.series)
        if self._points > _MAX_POINTS_PER_REPLY or time.monotonic() > self._deadline:
            limits = f"{_MAX_POINTS_PER_REPLY:,} points or {self._context.limits.query_seconds:g} s"
            raise LimitExceeded(f"the request passed the limit of {limits}; ask for fewer jobs, metrics or points")
        return node


def correlate(call: Call, filters: Filters) -> list[Allocation]:
    history = call.require(Action.READ, JOB_HISTORY)
    samples, executions = (call.view(Action.READ, name) for name in (NODE_SAMPLES, EXECUTION))
    starts, progress = (call.view(Action.SUBSCRIBE, topic) for topic in (Topic.STARTED, Topic.CURRENT_STATUS))
    for name, value in (("JobName", filters.application), ("ExitCode", filters.exit_code)):
        if value is not None and name not in executions.fields:
            history.require(name)
    views = Views(call.scope(history, filters.selection), starts, progress, executions)
    reader, found = _Reader(call.context), []
    for run, allocation in chosen_allocations(call.context.database, views, filters):
        if filters.points:
            allocation = _with_nodes(allocation, run, shown_fields(samples, run)[0], filters, reader)
        found.append(allocation)
    call.records, call.fields = len(found), history.fields | samples.fields | executions.fields
    return found


def _with_nodes(
    allocation: Allocation, run: Record, fields: frozenset[str], filters: Filters, reader: _Reader
) -> Allocation:
    # The times of its samples would give away when a job ran.
    if not fields >= {"StartTime", "EndTime"}:
        return replace(allocation, warnings=["this site's policy does not show you this job's samples"])
    began, ended = span_of(run)
    start, end = int(began), int(time.time() if allocation.running else ended)
    if not run.exec_host or end < start:
        return allocation
    times = (moment for each in allocation.executions for moment in (each.start_time, each.end_time))
    cuts = tuple(to_seconds(moment) for moment in times if moment)
    nodes = reader.nodes(run.exec_host.split(), Window(start, end, filters.points, fields, filters.metrics, cuts), run)
    if "ExecHost" not in fields or allocation.record.exec_host != run.exec_host:
        nodes = [replace(node, name=f"node {number}") for number, node in enumerate(nodes, 1)]
    warnings = [each for each in (reader.trouble, reader.inquiry.warning) if each]
    return replace(allocation, period=(from_seconds(start), from_seconds(end)), nodes=nodes, warnings=warnings)


def host_samples(
    call: Call, host: str, start: datetime, end: datetime, points: int, metrics: tuple[str, ...]
) -> list[Series]:
    fields, reader = require_whole_hosts(call), _Reader(call.context)
    [node] = reader.nodes([host], Window(to_seconds(start), to_seconds(end), points, fields, metrics))
    if reader.trouble and not node.series:
        raise ServiceUnavailable(reader.trouble)
    if reader.inquiry.warning:  # this reply has no place for one, and a gap would look like a node that was down
        raise ServiceUnavailable(reader.inquiry.warning)
    call.records, call.fields = len(node.series), fields
    return node.series


def hosts_that_reported(call: Call, since: datetime, until: datetime) -> list[HostActivity]:
    call.fields = require_whole_hosts(call)
    start, end, prometheus = to_seconds(since), to_seconds(until), call.context.prometheus
    with call.context.database.read() as connection:
        hosts = {each.host: each for each in reporting_hosts(connection, start, end)}
    inquiry = Inquiry(time.monotonic() + call.context.limits.query_seconds)
    scraped = prometheus.hosts(start, end, inquiry) if prometheus else ()
    if inquiry.warning:
        raise ServiceUnavailable(inquiry.warning)
    for theirs in scraped:
        ours = hosts.get(theirs.host, theirs)
        spans = ([to_seconds(first), to_seconds(last)] for first, last in (*ours.spans, *theirs.spans))
        hosts[theirs.host] = activity(theirs.host, spans, start, end, ours.skew)
    call.records = len(hosts)
    return [hosts[name] for name in sorted(hosts)]


def require_whole_hosts(call: Call) -> frozenset[str]:
    # A record with no fields passes no row rule.
    fields, _ = shown_fields(call.require(Action.READ, NODE_SAMPLES), Record())
    if "ExecHost" not in fields:
        raise AccessDenied(
            "reading whole hosts needs a grant of NodeSamples with no row rule that shows ExecHost; "
            "Correlate gives the samples of the jobs that you may see"
        )
    return fields
