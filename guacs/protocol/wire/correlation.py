"""The request and the reply of Correlate as XML."""

from guacs.protocol.correlation import DEFAULT_POINTS, MAX_ALLOCATIONS, MAX_POINTS, Allocation, Filters, Node
from guacs.protocol.errors import InvalidValue, quoted, suggestion
from guacs.protocol.record import FIELD, Field
from guacs.protocol.samples import check_metric
from guacs.protocol.values import COUNT
from guacs.protocol.wire.executions import entry_xml, parameters_xml, read_execution, read_parameters
from guacs.protocol.wire.markup import Element, child_text, is_true, leaf, local_name, tag
from guacs.protocol.wire.namespaces import G
from guacs.protocol.wire.records import read_record, record_xml
from guacs.protocol.wire.selection import read_selection, selection_xml
from guacs.protocol.wire.series import read_series, read_skew, read_span, series_xml, span_xml

_CHILDREN = ("Selection", "Application", "ExitCode", "Last", "Metric", "Points", "Running")


def metrics_xml(metrics: tuple[str, ...]) -> str:
    return "".join(leaf("g:Metric", metric) for metric in metrics)


def read_metrics(request: Element) -> tuple[str, ...]:
    return tuple(check_metric((each.text or "").strip()) for each in request.iterfind("{*}Metric"))


def read_points(request: Element) -> int:
    return _bounded(request, "Points", DEFAULT_POINTS, MAX_POINTS)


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
        last=_bounded(request, "Last", Filters.last, MAX_ALLOCATIONS),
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
