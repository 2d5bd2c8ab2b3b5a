"""What agents on the simulated stations would have measured, worked out from the jobs that ran there."""

import math
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from random import Random

from guacs.protocol.record import Record
from guacs.protocol.samples import Sample
from mgmt_app.demo.campaign import STATIONS, Job, share_left_to_grid

_CORES = 32
_MEMORY = 128 << 30
_IDLE_CORES, _IDLE_MEMORY = 0.2, 3 << 30
_SHARE_OF_FIRST = 0.75
_FLOOR = 0.25  # of a station, which the grid keeps however busy its owner is


def readings(site: str, jobs: Sequence[Job], since: datetime, until: datetime, interval: int) -> Iterator[Sample]:
    """One reading of each station, and of each job on it, for every whole interval after `since`."""
    step = timedelta(seconds=interval)
    for host in STATIONS[site]:
        random = Random(f"{host} {since}")
        runs = [run for _, run in jobs if _share(run, host) and (run.end_time or since) > since]
        for number in range(1, (until - since) // step + 1):
            moment = since + number * step
            owners = 1 - share_left_to_grid(moment)
            busy = (_IDLE_CORES + owners * _CORES) * random.uniform(0.95, 1.05)
            memory, traffic = _IDLE_MEMORY + owners * _MEMORY, 0.0
            for run in runs:
                if run.start_time and run.end_time and run.start_time < moment <= run.end_time:
                    progress = (moment - run.start_time) / (run.end_time - run.start_time)
                    share = _share(run, host)
                    cores, resident = share * _cores(run, progress, random), share * _resident(run, progress)
                    yield Sample(host, moment, "job_cpu", round(cores, 2), interval, run.job_id, run.source)
                    yield Sample(host, moment, "job_memory", round(resident), interval, run.job_id, run.source)
                    busy, memory = busy + cores, memory + resident
                    traffic += (run.network or 0) / (run.wall_time or 1) * random.uniform(0.3, 1.7)
            node = {
                "cores": _CORES,
                "cpu": min(100 * busy / _CORES, 100),
                "memory": min(100 * memory / _MEMORY, 100),
                "memory_used": min(memory, _MEMORY),
                "network_in": traffic,
                **_capacity(moment),
            }
            yield from (Sample(host, moment, metric, round(value, 1), interval) for metric, value in node.items())


def _share(run: Record, host: str) -> float:
    """A job on two stations does most of its work on the first."""
    hosts = (run.exec_host or "").split()
    if host not in hosts:
        return 0
    return 1 if len(hosts) == 1 else _SHARE_OF_FIRST if host == hosts[0] else 1 - _SHARE_OF_FIRST


def _capacity(moment: datetime) -> dict[str, float]:
    free = share_left_to_grid(moment)
    shares = {"configured": 1, "free": free, "granted": max(free, _FLOOR)}
    sizes = {"cores": _CORES, "memory": _MEMORY}
    return {f"capacity.{kind}_{name}": int(shares[kind] * sizes[name]) for kind in shares for name in sizes}


def _cores(run: Record, progress: float, random: Random) -> float:
    mean = (run.cpu_time or 0) / (run.wall_time or 1)
    return min(mean * (1 + 0.05 * math.sin(25 * progress) + random.gauss(0, 0.02)), run.processors or 1)


def _resident(run: Record, progress: float) -> float:
    return (run.resident_memory or 0) * (1 - 0.7 * math.exp(-6 * progress))
