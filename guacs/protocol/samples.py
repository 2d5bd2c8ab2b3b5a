"""What a node measures, on its way to the service."""

import math
import re
from dataclasses import dataclass, field
from datetime import datetime
from functools import lru_cache
from typing import NamedTuple

from guacs.protocol.errors import InvalidValue, quoted
from guacs.protocol.record import Field
from guacs.protocol.values import text_kind

MAX_INTERVAL = 3600
SKEW_WORTH_A_WARNING = 5  # seconds
DEFAULT_INTERVAL = 60
_MAX_VALUE = 1e30  # so that sums of squares stay finite
_METRIC_NAME = re.compile(r"[A-Za-z_][\w.:-]{0,99}", re.ASCII)
# The usual names of network interfaces whose traffic is also counted at another, or never leaves the node: bonds,
# bridges, VLANs, tunnels, and the links of containers and guests. An InfiniBand partition, ib0.8001, counts its own.
STACKED_LINKS = (
    r"lo\d*|[^i].*\.\d+|(nm-|ovs-|cilium_|kube-).*|(bond|team|br|virbr|vmbr|xenbr|lx[cd]|docker|podman|cni|veth|vlan"
    r"|macvlan|macvtap|ipvlan|vxlan|genev|flannel|cali|tun|tap|vnet|wg|gre|sit|dummy|ifb).*"
)


class Metric(NamedTuple):
    """`field` is the field of the record that a view must show for this metric to be seen."""

    unit: str
    field: str | None
    meaning: str


METRICS = {
    "cpu": Metric("%", "CpuTime", "CPU in use, of all the node's cores"),
    "iowait": Metric("%", "CpuTime", "CPU idle while waiting for a disk"),
    "cores": Metric("cores", "Processors", "Cores that the node has"),
    "memory": Metric("%", "Memory", "Memory in use"),
    "memory_used": Metric("B", "Memory", "Memory in use"),
    "swap": Metric("%", "Memory", "Swap in use"),
    "disk_read": Metric("B/s", "Disk", "Read from disks"),
    "disk_write": Metric("B/s", "Disk", "Written to disks"),
    "network_in": Metric("B/s", "Network", "Received"),
    "network_out": Metric("B/s", "Network", "Sent"),
    "job_cpu": Metric("cores", "CpuTime", "Cores that the job kept busy"),
    "job_memory": Metric("B", "ResidentMemory", "The job's resident memory"),
    "job_disk_read": Metric("B/s", "Disk", "Read from disks by the job"),
    "job_disk_write": Metric("B/s", "Disk", "Written to disks by the job"),
}


def metric_named(name: str) -> Metric:
    """`cpu.3` is one core's `cpu`. A site's own metric has no unit."""
    return METRICS.get(name.partition(".")[0]) or Metric("", None, name)


class Sample(NamedTuple):
    """A value that stands for the `interval` seconds up to `time`, which is in whole seconds.

    With a `job_id` it is that job's own use. Without, it is the whole node's.
    """

    host: str
    time: datetime
    metric: str
    value: float
    interval: int = DEFAULT_INTERVAL
    job_id: str | None = None
    source: str | None = None


@dataclass
class SampleReceipt:
    """`problems` has the first few causes of rejection. `skew` is how many seconds the sender's clock is ahead."""

    added: int = 0
    duplicates: int = 0
    rejected: int = 0
    problems: list[str] = field(default_factory=list)
    skew: int | None = None

    def reject(self, cause: str, count: int = 1) -> None:
        self.rejected += count
        if len(self.problems) < 10 and cause not in self.problems:
            self.problems.append(cause)


HOST = Field("host", "host", 0, text_kind(256))


@lru_cache(maxsize=4096)
def check_metric(name: str) -> str:
    if not _METRIC_NAME.fullmatch(name):
        raise InvalidValue(f"{quoted(name)} is not a metric's name: up to 100 letters, digits and _ . : -")
    return name


def parse_value(metric: str, text: str | None) -> float:
    try:
        value = float(text or "")
    except ValueError:
        value = math.nan
    if not abs(value) <= _MAX_VALUE:
        raise InvalidValue(f"{metric} {quoted(text or '')} is not a number within ±{_MAX_VALUE:g}")
    return value
