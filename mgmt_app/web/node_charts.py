"""One node's series, sorted into charts that each have one unit."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import tzinfo

from guacs.protocol.samples import metric_named
from guacs.protocol.series import Series
from mgmt_app.web import charts

# Each metric's chart and its name there, in the order shown
_PLACES = {
    "job_cpu": ("Cores kept busy", "This job"),
    "job_memory": ("Memory", "This job"),
    **{
        f"capacity.{kind}_{resource}": (f"Capacity: {resource}", kind.title())
        for resource in ("cores", "memory")
        for kind in ("configured", "free", "granted")
    },
    "cpu": ("CPU of the whole node", "In use"),
    "iowait": ("CPU of the whole node", "Waiting for disks"),
    "memory_used": ("Memory", "Whole node"),
    "memory": ("Share of the node's memory", "Memory"),
    "swap": ("Share of the node's memory", "Swap"),
    "job_disk_read": ("Disks", "Read by this job"),
    "job_disk_write": ("Disks", "Written by this job"),
    "disk_read": ("Disks", "Read, whole node"),
    "disk_write": ("Disks", "Written, whole node"),
    "network_in": ("Network of the whole node", "Received"),
    "network_out": ("Network of the whole node", "Sent"),
}
_RANKS = {metric: rank for rank, metric in enumerate(_PLACES)}
_CAPACITY_NOTE = "Free of outside load, and granted to the scheduler"
_MAX_CHARTS = 16


def node_charts(series: Iterable[Series], zone: tzinfo) -> list[charts.Chart]:
    lines: defaultdict[str, dict[str, Series]] = defaultdict(dict)
    for each in sorted(series, key=lambda one: (_RANKS.get(one.metric, len(_RANKS)), len(one.metric), one.metric)):
        if each.points and each.metric != "cores":
            title, name = _place(each)
            lines[title][name] = each
    return [_chart(title, named, zone) for title, named in list(lines.items())[:_MAX_CHARTS]]


def _place(series: Series) -> tuple[str, str]:
    if series.metric in _PLACES:
        return _PLACES[series.metric]
    if series.metric.startswith("cpu."):
        return "CPU of each core", series.metric
    return series.metric, "Whole node" if series.whole_node else "This job"


def _chart(title: str, series: dict[str, Series], zone: tzinfo) -> charts.Chart:
    metric = next(iter(series.values())).metric
    if metric.startswith("capacity.") and metric in _PLACES:
        unit = "B" if metric.endswith("_memory") else "cores"
        return charts.samples(title, series, unit, zone, note=_CAPACITY_NOTE, steps=True)
    return charts.samples(title, series, metric_named(metric).unit, zone)
