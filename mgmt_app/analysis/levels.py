"""Derived information at three levels: allocation, execution and node.

for allocation in Monitoring(client).correlate(Filters(last=10)):
    print(of_allocation(allocation).usage)
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime

from guacs.protocol.correlation import Allocation, Node
from guacs.protocol.executions import Execution
from guacs.protocol.hosts import node_of
from guacs.protocol.samples import METRICS, metric_named
from guacs.protocol.series import Point, Series
from mgmt_app.analysis.statistics import Statistics


@dataclass(frozen=True)
class Usage:
    """One metric's samples, from all of an item's nodes. `coverage` is the share of their time that was sampled."""

    metric: str
    whole_node: bool
    statistics: Statistics
    coverage: float

    @property
    def unit(self) -> str:
        return metric_named(self.metric).unit


@dataclass(frozen=True)
class Item:
    """An allocation, one of its executions, or one node during either. `nodes` hold just that period's points."""

    allocation: Allocation
    execution: Execution | None
    node: str | None
    period: tuple[datetime, datetime] | None
    seconds: float | None
    nodes: list[Node]
    usage: list[Usage]

    @property
    def level(self) -> str:
        return "node" if self.node else "execution" if self.execution else "allocation"

    @property
    def figures(self) -> dict[str, float]:
        """What is known of the item with no samples."""
        if self.node:
            return {}
        subject, record = self.execution or self.allocation.record, self.allocation.record
        hosts = len(self.nodes) or len((subject.exec_host or "").split()) or None
        figures = {
            "Seconds": self.seconds,
            "Nodes": hosts or record.num_nodes,
            "Processors": subject.processors,
            "Executions": None if self.execution else len(self.allocation.executions) or None,
            "CpuSeconds": subject.cpu_time,
            "ResidentMemory": subject.resident_memory,
        }
        return {name: value for name, value in figures.items() if value is not None}

    def use_of(self, metric: str) -> Usage | None:
        """The job's own use where both that and the whole node's are known."""
        return next((usage for usage in self.usage if usage.metric == metric), None)

    def total_of(self, metric: str) -> float | None:
        """Its nodes' means added up, if each has one. `use_of` gives the mean for one node."""
        means = [usage.statistics.mean for node in of_nodes(self) if (usage := node.use_of(metric))]
        return sum(means) if means and len(means) == len(self.nodes) else None


def of_allocation(allocation: Allocation) -> Item:
    record, period = allocation.record, allocation.period
    seconds = record.wall_time
    if period and (seconds is None or allocation.running):
        seconds = (period[1] - period[0]).total_seconds()
    return Item(allocation, None, None, period, seconds, allocation.nodes, _usage(allocation.nodes, period))


def of_executions(allocation: Allocation) -> list[Item]:
    return [_of_execution(allocation, execution) for execution in allocation.executions]


def of_nodes(item: Item) -> list[Item]:
    """Each node of an allocation or of an execution."""
    return [
        Item(item.allocation, item.execution, node.name, item.period, item.seconds, [node], _usage([node], item.period))
        for node in item.nodes
    ]


def over(items: Iterable[Item]) -> dict[tuple[str, bool | None], Statistics]:
    """Statistics over a selection, where each item counts once, with its figures and its mean of each metric.

    A key is a name and whether the metric is a whole node's. That is None for a figure.
    """
    figures: defaultdict[tuple[str, bool | None], list[float]] = defaultdict(list)
    means: defaultdict[tuple[str, bool], list[float]] = defaultdict(list)
    for item in items:
        for name, value in item.figures.items():
            figures[name, None].append(value)
        for usage in item.usage:
            means[usage.metric, usage.whole_node].append(usage.statistics.mean)
    for key in in_order(means):
        figures[key] = means[key]
    return {key: Statistics.of_values(values) for key, values in figures.items()}


def in_order(metrics: Iterable[tuple[str, bool]]) -> list[tuple[str, bool]]:
    """Names with their `whole_node`, each once: the job's own first, and a site's own metrics last."""
    ranks = {name: rank for rank, name in enumerate(METRICS)}

    def place(key: tuple[str, bool]) -> tuple[bool, int, int, str]:
        name, whole_node = key
        return whole_node, ranks.get(name.partition(".")[0], len(ranks)), len(name), name

    return sorted(set(metrics), key=place)


def _of_execution(allocation: Allocation, execution: Execution) -> Item:
    start, end = execution.start_time, execution.end_time
    seconds = (end - start).total_seconds() if start and end else None
    if not (start and allocation.period):
        return Item(allocation, execution, None, None, seconds, [], [])
    first, last = allocation.period
    period = max(start, first), max(start, first, min(end or last, last))
    after, until = (int(moment.timestamp()) for moment in period)
    hosts = {node_of(host.lower()) for host in (execution.exec_host or "").split()}
    nodes = []
    for node in [each for each in allocation.nodes if node_of(each.name.lower()) in hosts] or allocation.nodes:
        cut = (Series(each.metric, each.whole_node, _between(each.points, after, until)) for each in node.series)
        nodes.append(Node(node.name, [each for each in cut if each.points], node.skew))
    if seconds is None and allocation.running:
        seconds = until - after
    return Item(allocation, execution, None, period, seconds, nodes, _usage(nodes, period))


def _between(points: list[Point], after: int, until: int) -> list[Point]:
    inside = (point for point in points if after < point.first and point.last <= until)
    return [point._replace(covered=min(point.covered, point.last - after)) for point in inside]


def _usage(nodes: Sequence[Node], period: tuple[datetime, datetime] | None) -> list[Usage]:
    points: defaultdict[tuple[str, bool], list[Point]] = defaultdict(list)
    for node in nodes:
        for series in node.series:
            points[series.metric, series.whole_node] += series.points
    seconds = len(nodes) * max(1, (period[1] - period[0]).total_seconds() if period else 0)
    return [
        Usage(*key, Statistics.of_points(points[key]), min(1, sum(each.covered for each in points[key]) / seconds))
        for key in in_order(points)
    ]
