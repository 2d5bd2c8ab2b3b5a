"""Each node's last report, and how long ago it came."""

import time
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from guacs.protocol.capacity import NodeCapacity
from mgmt_app.capacity.scheduler import Size


@dataclass(frozen=True)
class Report:
    capacity: NodeCapacity
    heard_at: float

    @property
    def free(self) -> Size:
        return Size(self.capacity.cores, self.capacity.memory)


class Reports:
    def __init__(self) -> None:
        self._by_short_name: dict[str, dict[str, Report]] = defaultdict(dict)
        self._started_at = time.monotonic()

    def update(self, capacities: Iterable[NodeCapacity]) -> None:
        """A capacity with no time is alive by being there. The service's clock is trusted only at first sight."""
        for capacity in capacities:
            host = capacity.host.lower()
            namesakes = self._by_short_name[_short(host)]
            before = namesakes.get(host)
            if before is None and capacity.time:
                age = max(0.0, time.time() - capacity.time.timestamp())
                namesakes[host] = Report(capacity, time.monotonic() - age)
            elif before is None or capacity.time is None or capacity != before.capacity:
                namesakes[host] = Report(capacity, time.monotonic())

    def find(self, hosts: Iterable[str]) -> Report | None:
        """The latest under any of these names. node1 stands for node1.example.org, if for no other."""
        found = []
        for host in map(str.lower, hosts):
            namesakes = self._by_short_name.get(_short(host), {})
            found += [namesakes[name] for name in (host, _short(host)) if name in namesakes]
            if host == _short(host) and len(namesakes.keys() - {host}) == 1:
                found += namesakes.values()
        return max(found, key=lambda report: report.heard_at, default=None)

    def silence(self, report: Report | None) -> float:
        return time.monotonic() - (report.heard_at if report else self._started_at)


def _short(host: str) -> str:
    is_address = host.replace(".", "").isdigit()
    return host if is_address else host.partition(".")[0]
