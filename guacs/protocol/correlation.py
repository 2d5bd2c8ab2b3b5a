"""Correlate: allocations, each with its executions and with what its nodes measured meanwhile."""

from dataclasses import dataclass, field
from datetime import datetime

from guacs.protocol.errors import InvalidValue, quoted, suggestion
from guacs.protocol.executions import Execution, entry_xml, parameters_xml, read_execution, read_parameters
from guacs.protocol.markup import Element, child_text, is_true, leaf, local_name, tag
from guacs.protocol.namespaces import G
from guacs.protocol.record import FIELD, Field, Record
from guacs.protocol.record_xml import read_record, record_xml
from guacs.protocol.samples import check_metric
from guacs.protocol.selection import EVERYTHING, Selection, read_selection, selection_xml
from guacs.protocol.series import Series, read_series, read_skew, read_span, series_xml, span_xml
from guacs.protocol.values import COUNT

MOST_ALLOCATIONS = 1000
MOST_POINTS = 10_000
USUAL_POINTS = 300
_CHILDREN = ("Selection", "Application", "ExitCode", "Last", "Metric", "Points", "Running")


@dataclass(frozen=True, kw_only=True)
class Filters:
    """The `last` allocations that meet every filter, running ones first and then by latest EndTime.

    `application` and `exit_code` choose executions. Where none passes, the job's own JobName, Command and ExitCode
    may, and it comes with no executions. `metrics` are those wanted, or all. A series has about `points` points; with
    0, no samples are read.
    """

    selection: Selection = EVERYTHING
    application: str | None = None
    exit_code: int | None = None
    last: int = 20
    metrics: tuple[str, ...] = ()
    points: int = USUAL_POINTS
    running: bool = True


@dataclass(frozen=True)
class Node:
    """`name` is the host's, or "node 1" and so on where ExecHost is hidden. `skew` is as in HostActivity."""

    name: str
    series: list[Series]
    skew: int | None = None


@dataclass(frozen=True)
class Allocation:
    """`period` is what the nodes' samples were read for. It is None, with no nodes, where they were not read.

    A sample belongs to a period if its time is after the start and not after the end. No point of a series lies
    across the start or end of an execution, unless it was thinned. `warnings` say what could not be read.
    """

    record: Record
    running: bool = False
    parameters: dict[str, str] = field(default_factory=dict)
    executions: list[Execution] = field(default_factory=list)
    period: tuple[datetime, datetime] | None = None
    nodes: list[Node] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def metrics_xml(metrics: tuple[str, ...]) -> str:
    return "".join(leaf("g:Metric", metric) for metric in metrics)


def read_metrics(request: Element) -> tuple[str, ...]:
    return tuple(check_metric((each.text or "").strip()) for each in request.iterfind("{*}Metric"))


def read_points(request: Element) -> int:
    return _bounded(request, "Points", USUAL_POINTS, MOST_POINTS)


def filters_xml(filters: Filters) -> str:
    parts = [
        selection_xml(filters.selection),
        leaf("g:Application", filters.application),
        leaf("g:ExitCode", filters.exit_code),
        leaf("g:Last", filters.last),
        metrics_xml(filters.metrics),
        leaf("g:Points", filters.points),
        leaf("g:Running", filters.running),
    ]
    return tag("g:Correlate", "".join(parts))


def read_filters(request: Element) -> Filters:
    for child in request:
        if (name := local_name(child)) not in _CHILDREN:
            raise InvalidValue(f"{quoted(name)} is not a filter of Correlate; {suggestion(name, _CHILDREN)}")
    return Filters(
        selection=read_selection(request.find("{*}Selection")),
        application=child_text(request, "Application"),
        exit_code=FIELD["ExitCode"].parse(child_text(request, "ExitCode")),
        last=_bounded(request, "Last", Filters.last, MOST_ALLOCATIONS),
        metrics=read_metrics(request),
        points=read_points(request),
        running=is_true(child_text(request, "Running") or "true"),
    )


def _bounded(request: Element, name: str, usual: int, most: int) -> int:
    number: int | None = Field(name, name, 0, COUNT).parse(child_text(request, name))
    if number is not None and number > most:
        raise InvalidValue(f"{name} is {number:,}, and the limit is {most:,}")
    return usual if number is None else number


def allocation_xml(allocation: Allocation) -> str:
    nodes = (
        tag("g:Node", "".join(map(series_xml, node.series)), name=node.name, skew=node.skew)
        for node in allocation.nodes
    )
    parts = [
        record_xml("Job", allocation.record),
        parameters_xml(allocation.parameters),
        *map(entry_xml, allocation.executions),
        span_xml(*allocation.period) if allocation.period else "",
        *nodes,
        *(leaf("g:Warning", warning) for warning in allocation.warnings),
    ]
    return tag("g:Allocation", "".join(parts), running=allocation.running)


def read_allocation(element: Element) -> Allocation:
    return Allocation(
        record=read_record(element.findall(f"{G}Job")[0]),
        running=is_true(element.get("running")),
        parameters=read_parameters(element),
        executions=[read_execution(each) for each in element.iterfind(f"{G}Execution")],
        period=next(map(read_span, element.iterfind(f"{G}Span")), None),
        nodes=[
            Node(node.get("name", ""), list(map(read_series, node.iterfind(f"{G}Series"))), read_skew(node))
            for node in element.iterfind(f"{G}Node")
        ],
        warnings=[warning.text or "" for warning in element.iterfind(f"{G}Warning")],
    )
