"""What agents on the simulated stations would have measured, worked out from the jobs that ran there."""

import math
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from random import Random

from guacs.protocol.record import Record
from guacs.protocol.samples import Sample
from mgmt_app.demo.campaign import STATIONS, Job

_CORES = 32
_MEMORY = 128 << 30
_IDLE_CORES, _IDLE_MEMORY = 0.2, 3 << 30


def readings(site: str, jobs: Sequence[Job], since: datetime, until: datetime, interval: int) -> Iterator[Sample]:
    """One reading of each station, and of each job on it, for every whole interval after `since`."""
    step = timedelta(seconds=interval)
    for host in STATIONS[site]:
        random = Random(f"{host} {since}")
        runs = [run for _, run in jobs if run.exec_host == host and (run.end_time or since) > since]
        for number in range(1, (until - since) // step + 1):
            moment = since + number * step
            busy, memory, traffic = _IDLE_CORES * random.uniform(0.5, 1.5), float(_IDLE_MEMORY), 0.0
            for run in runs:
                if run.start_time and run.end_time and run.start_time < moment <= run.end_time:
                    progress = (moment - run.start_time) / (run.end_time - run.start_time)
                    cores, resident = _cores(run, progress, random), _resident(run, progress)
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
            }
            yield from (Sample(host, moment, metric, round(value, 1), interval) for metric, value in node.items())


def _cores(run: Record, progress: float, random: Random) -> float:
    mean = (run.cpu_time or 0) / (run.wall_time or 1)
    return min(mean * (1 + 0.05 * math.sin(25 * progress) + random.gauss(0, 0.02)), run.processors or 1)


def _resident(run: Record, progress: float) -> float:
    return (run.resident_memory or 0) * (1 - 0.7 * math.exp(-6 * progress))
