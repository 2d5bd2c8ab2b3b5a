"""Derived information as rows: exact for programs, and with units for people."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from guacs.protocol.samples import metric_named
from guacs.runtime.units import quantity
from mgmt_app.analysis.levels import Item, in_order, over
from mgmt_app.analysis.statistics import Statistics
from mgmt_app.analysis.waste import Efficiency, Imbalance

_FIGURE_UNITS = {"Seconds": "s", "CpuSeconds": "s", "ResidentMemory": "B"}
_HEADLINE_METRICS = ("job_cpu", "job_memory", "cpu", "memory")
_SCOPES = {True: "whole node", False: "job", None: None}

Table = tuple[list[str], list[Sequence[object]]]


class Row(NamedTuple):
    """One figure or metric, of one item or of a selection. A finding has only a `note`."""

    level: str
    job_id: str | None = None
    execution: str | None = None
    node: str | None = None
    figure: str | None = None
    scope: str | None = None
    unit: str | None = None
    values: int | None = None
    mean: float | None = None
    std_dev: float | None = None
    min: float | None = None
    max: float | None = None
    sum: float | None = None
    coverage: float | None = None
    note: str | None = None


COLUMNS = [name.title().replace("_", "") for name in Row._fields]


def item_rows(item: Item, *, figures: bool = True) -> Iterator[Row]:
    execution = item.execution.execution_id if item.execution else None
    heading = Row(item.level, item.allocation.record.job_id, execution, item.node)
    for name, value in item.figures.items() if figures else ():
        yield _filled(heading, name, None, Statistics.of_values([value]))
    for usage in item.usage:
        yield _filled(heading, usage.metric, usage.whole_node, usage.statistics)._replace(coverage=usage.coverage)


def selection_rows(items: Sequence[Item]) -> Iterator[Row]:
    for (name, whole_node), statistics in over(items).items():
        yield _filled(Row(f"{items[0].level}s"), name, whole_node, statistics)


def _filled(row: Row, name: str, whole_node: bool | None, of: Statistics) -> Row:
    unit = _FIGURE_UNITS.get(name) if whole_node is None else metric_named(name).unit or None
    row = row._replace(figure=name, scope=_SCOPES[whole_node], unit=unit, values=of.count)
    return row._replace(mean=of.mean, std_dev=of.deviation, min=of.minimum, max=of.maximum, sum=of.sum)


def readable(rows: Sequence[Row]) -> Table:
    def shown(row: Row) -> list[object]:
        numbers = (quantity(each or 0, row.unit or "") for each in (row.mean, row.std_dev, row.min, row.max, row.sum))
        return [row.execution, row.node, row.figure, row.scope, row.values, *numbers, _percent(row.coverage)]

    names = ["Execution", "Node", "Figure", "Scope", "Values", "Mean", "StdDev", "Min", "Max", "Sum", "Coverage"]
    return _without_empty_columns(names, [shown(row) for row in rows])


def side_by_side(items: Sequence[Item], *, every_metric: bool, exact: bool) -> Table:
    """A row for each item, with its parameters, its time and its mean use of each resource."""
    metrics = in_order((each.metric, each.whole_node) for item in items for each in item.usage)
    metrics = [key for key in metrics if every_metric or key[0].partition(".")[0] in _HEADLINE_METRICS]
    parameters = [
        {**item.allocation.parameters, **(item.execution.parameters if item.execution else {})} for item in items
    ]
    extras = sorted({name for each in parameters for name in each})
    rows = []
    for item, own in zip(items, parameters, strict=True):
        record, execution, figures = item.allocation.record, item.execution, item.figures
        subject = execution or record
        means = {(each.metric, each.whole_node): each.statistics.mean for each in item.usage}
        coverage = max((each.coverage for each in item.usage), default=None)
        rows.append(
            [
                *(record.job_id, execution and execution.execution_id, item.node, record.user_name),
                *((execution.application, execution.arguments) if execution else (record.job_name, None)),
                *(own.get(name) for name in extras),
                *(subject.start_time, subject.exit_code, item.seconds),
                *(figures.get(name) for name in ("Nodes", "Processors", "Executions")),
                *(_mean(means.get(key), key[0], exact) for key in metrics),
                coverage if exact else _percent(coverage),
            ]
        )
    names = ["JobId", "Execution", "Node", "UserName", "Application", "Arguments", *(f"[{name}]" for name in extras)]
    names += ["StartTime", "ExitCode", "Seconds", "Nodes", "Processors", "Executions"]
    of_job = " (per node)" if not exact and any(len(item.nodes) > 1 for item in items) else ""
    names += [name + (" (node)" if whole_node else of_job) for name, whole_node in metrics]
    return _without_empty_columns([*names, "Coverage"], rows)


def idle_table(idle: Sequence[Efficiency]) -> Table:
    names = ["JobId", "UserName", "Running", "ExecHost", "Processors", "Efficiency", "IdleCoreHours", "Basis"]
    rows: list[Sequence[object]] = []
    for each in idle:
        record, hours = each.allocation.record, each.idle_core_hours and round(each.idle_core_hours, 2)
        who = (record.job_id, record.user_name, each.allocation.running, record.exec_host, record.processors)
        rows.append([*who, round(each.share, 3), hours, each.basis, each.coverage and round(each.coverage, 3)])
    return [*names, "Coverage"], rows


def imbalance_table(unbalanced: Sequence[Imbalance]) -> Table:
    rows: list[Sequence[object]] = []
    for each in unbalanced:
        record = each.allocation.record
        busiest, *_, quietest = ((name, round(load, 2)) for name, load in each.loads.items())
        scope = _SCOPES[each.whole_node]
        rows.append([record.job_id, record.user_name, round(each.lost, 3), each.metric, scope, *busiest, *quietest])
    return ["JobId", "UserName", "Lost", "Metric", "Scope", "Busiest", "Highest", "Quietest", "Lowest"], rows


def _mean(value: float | None, metric: str, exact: bool) -> object:
    return value if exact or value is None else quantity(value, metric_named(metric).unit)


def _percent(share: float | None) -> str | None:
    return None if share is None else f"{share:.0%}"


def _without_empty_columns(names: list[str], rows: Sequence[Sequence[object]]) -> Table:
    kept = [index for index in range(len(names)) if not rows or any(row[index] is not None for row in rows)]
    return [names[index] for index in kept], [[row[index] for index in kept] for row in rows]
