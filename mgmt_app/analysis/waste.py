"""Allocations that hold cores idle, and jobs whose nodes work unevenly. A gap in the samples is never idleness."""

from collections.abc import Iterable
from dataclasses import dataclass

from guacs.protocol.correlation import Allocation
from mgmt_app.analysis.levels import Item, Usage, of_allocation, of_nodes

CPU_METRICS = ("job_cpu", "cpu", "cores")  # all that this module needs from Correlate, with points=1
ENOUGH_COVERAGE = 0.5
IDLE_BELOW = 0.1
MIN_SECONDS = 60
_UNBALANCED_FROM = 0.25
_QUIET_NODE_BELOW = 0.5
_TOO_QUIET_TO_COMPARE = {"job_cpu": 0.1, "cpu": 5.0}


@dataclass(frozen=True)
class Efficiency:
    """The share of its cores' time that an allocation used.

    `basis` is "job samples", "record" (CpuTime) or "whole nodes". The last counts every process, so it is a ceiling.
    """

    allocation: Allocation
    share: float
    basis: str
    coverage: float | None
    idle_core_hours: float | None


@dataclass(frozen=True)
class Imbalance:
    """`lost` is 1 - mean / busiest: the share of the work that was not done while the busiest node set the pace.

    `loads` is each well-sampled node's mean of `metric`, the busiest first.
    """

    allocation: Allocation
    metric: str
    whole_node: bool
    loads: dict[str, float]
    lost: float

    @property
    def is_uneven(self) -> bool:
        """One idle node of many loses little of the whole, and is a fault all the same."""
        return self.lost >= _UNBALANCED_FROM or min(self.loads.values()) < _QUIET_NODE_BELOW * max(self.loads.values())


def efficiency(allocation: Allocation) -> Efficiency | None:
    item, record = of_allocation(allocation), allocation.record
    nodes, cores = of_nodes(item), record.processors
    estimates: list[tuple[float, str, float | None]] = []
    if cores and (own := _on_every_node(nodes, "job_cpu")):
        estimates.append((sum(each.statistics.mean for each in own) / cores, "job samples", _coverage(own)))
    else:
        if cores and record.wall_time and record.cpu_time is not None:
            estimates.append((record.cpu_time / record.wall_time / cores, "record", None))
        if whole := _on_every_node(nodes, "cpu"):
            estimates.append((_ceiling(whole, nodes, cores), "whole nodes", _coverage(whole)))
    if not estimates:
        return None
    share, basis, coverage = min(estimates, key=lambda each: each[0])
    idle = max(0, 1 - share) * cores * item.seconds / 3600 if cores and item.seconds else None
    return Efficiency(allocation, share, basis, coverage, idle)


def idle_allocations(allocations: Iterable[Allocation], below: float = IDLE_BELOW) -> list[Efficiency]:
    """Those of a minute or more that used less than this share of their cores, the most wasteful first."""
    lasting = (each for each in allocations if (of_allocation(each).seconds or 0) >= MIN_SECONDS)
    idle = [each for each in map(efficiency, lasting) if each and each.share < below]
    return sorted(idle, key=lambda each: -(each.idle_core_hours or 0))


def imbalance(item: Item) -> Imbalance | None:
    """None unless two or more nodes were sampled well, and one of them was working."""
    nodes = of_nodes(item)
    own, whole = (_well_sampled(nodes, metric) for metric in ("job_cpu", "cpu"))
    metric, usage = ("job_cpu", own) if len(own) >= len(whole) else ("cpu", whole)
    loads = dict(sorted(((name, each.statistics.mean) for name, each in usage.items()), key=lambda pair: -pair[1]))
    if len(loads) < 2 or (busiest := max(loads.values())) < _TOO_QUIET_TO_COMPARE[metric]:
        return None
    return Imbalance(item.allocation, metric, metric == "cpu", loads, 1 - sum(loads.values()) / len(loads) / busiest)


def unbalanced_allocations(allocations: Iterable[Allocation]) -> list[Imbalance]:
    """The most uneven first."""
    found = (imbalance(of_allocation(allocation)) for allocation in allocations)
    return sorted((each for each in found if each and each.is_uneven), key=lambda each: -each.lost)


def _well_sampled(nodes: list[Item], metric: str) -> dict[str, Usage]:
    usage = {str(node.node): node.use_of(metric) for node in nodes}
    return {name: each for name, each in usage.items() if each and each.coverage >= ENOUGH_COVERAGE}


def _on_every_node(nodes: list[Item], metric: str) -> list[Usage]:
    usage = _well_sampled(nodes, metric)
    return list(usage.values()) if len(usage) == len(nodes) else []


def _coverage(usage: list[Usage]) -> float:
    return sum(each.coverage for each in usage) / len(usage)


def _ceiling(cpu: list[Usage], nodes: list[Item], cores: int | None) -> float:
    sizes = [size.statistics.mean for node in nodes if (size := node.use_of("cores"))]
    if cores and len(sizes) == len(nodes):
        return min(1, sum(each.statistics.mean / 100 * size for each, size in zip(cpu, sizes, strict=True)) / cores)
    return sum(each.statistics.mean for each in cpu) / 100 / len(cpu)
