"""The whole node's use of its resources."""

import re
import time
from collections.abc import Collection
from pathlib import Path
from typing import Any

import psutil

from guacs.protocol.samples import STACKED_LINKS, Sample
from publishers.agent.meters.ticks import Tick

_STACKED_DISKS = ("dm-", "md", "loop", "zram", "ram")  # their traffic is counted at the disks beneath, or is none
_WHOLE_DISKS = Path("/sys/block")
_LINKS = Path("/sys/class/net")


class NodeMeter:
    def __init__(self, host: str, per_core: bool) -> None:
        self._host, self._per_core = host, per_core
        self._time, self._cpus, self._traffic = time.monotonic(), self._read_cpus(), _read_traffic()

    def read(self, tick: Tick) -> list[Sample]:
        now, cpus, traffic = time.monotonic(), self._read_cpus(), _read_traffic()
        memory, swap = psutil.virtual_memory(), psutil.swap_memory()
        values: dict[str, float] = {}
        for name in cpus.keys() & self._cpus.keys():
            total, idle, iowait = (new - old for new, old in zip(cpus[name], self._cpus[name], strict=True))
            if total > 0:
                values[name] = _percent(total - idle - iowait, total)
                if name == "cpu":
                    values["iowait"] = _percent(iowait, total)
        if cores := psutil.cpu_count():
            values["cores"] = cores
        values["memory_used"] = memory.total - memory.available
        values["memory"] = _percent(values["memory_used"], memory.total)
        values["swap"] = swap.percent
        for name, counters in traffic.items():
            before = self._traffic[name]
            # Device by device, so that one which comes, goes or is reset spoils no rate.
            if moved := [max(0, count - before[device]) for device, count in counters.items() if device in before]:
                values[name] = round(sum(moved) / (now - self._time))
        self._time, self._cpus, self._traffic = now, cpus, traffic
        return [Sample(self._host, tick.time, metric, value, tick.interval) for metric, value in values.items()]

    def _read_cpus(self) -> dict[str, tuple[float, float, float]]:
        cores = psutil.cpu_times(percpu=True) if self._per_core else []
        named = {"cpu": psutil.cpu_times(), **{f"cpu.{number}": core for number, core in enumerate(cores)}}
        return {name: _total_idle_and_iowait(times) for name, times in named.items()}


def _total_idle_and_iowait(times: Any) -> tuple[float, float, float]:
    counted_twice = getattr(times, "guest", 0) + getattr(times, "guest_nice", 0)
    return sum(times) - counted_twice, times.idle, getattr(times, "iowait", 0)


def _read_traffic() -> dict[str, dict[str, int]]:
    disks = psutil.disk_io_counters(perdisk=True, nowrap=False)
    disks = {name: each for name, each in disks.items() if not name.startswith(_STACKED_DISKS)}
    if _WHOLE_DISKS.is_dir():
        disks = {name: each for name, each in disks.items() if (_WHOLE_DISKS / name).exists()}
    counters = psutil.net_io_counters(pernic=True, nowrap=False)
    links = {name: counters[name] for name in _outer_links(counters)}
    return {
        "disk_read": {name: each.read_bytes for name, each in disks.items()},
        "disk_write": {name: each.write_bytes for name, each in disks.items()},
        "network_in": {name: each.bytes_recv for name, each in links.items()},
        "network_out": {name: each.bytes_sent for name, each in links.items()},
    }


def _outer_links(names: Collection[str]) -> list[str]:
    """The interfaces by which traffic leaves the node. Bonds, bridges and VLANs count the same bytes again."""
    if cards := [name for name in names if (_LINKS / name / "device").exists()]:
        # A guest's card may also count what its passed-through one carries.
        return [name for name in cards if not (_LINKS / name / "master" / "device").exists()]
    # A container has no card.
    unstacked = (name for name in names if not any((_LINKS / name).glob("lower_*")))
    return [name for name in unstacked if not re.fullmatch(STACKED_LINKS, name)]


def _percent(part: float, whole: float) -> float:
    return round(min(100, max(0, 100 * part / whole)), 1)
