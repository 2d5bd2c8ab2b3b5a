"""What the agent was asked to measure."""

import re
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from publishers.agent.meters.attribution import SLURM_GROUPS, JobMeter
from publishers.agent.meters.ganglia import GangliaMeter
from publishers.agent.meters.node import NodeMeter
from publishers.agent.meters.own_metrics import OwnMeter
from publishers.agent.meters.ticks import Meter


@dataclass(frozen=True, kw_only=True)
class Measures:
    """Named as the options are."""

    per_core: bool
    no_jobs: bool
    no_node: bool
    job_cgroup: re.Pattern[str] | None
    source: str | None
    metrics_command: tuple[str, ...]
    metrics_file: tuple[Path, ...]
    ganglia: tuple[str, int] | None
    ganglia_metric: tuple[str, ...]

    def meters(self, host: str, warn: Callable[[str], None]) -> list[Meter]:
        origins: list[Path | str] = [*self.metrics_command, *self.metrics_file]
        meters: list[Meter] = [OwnMeter(host, origin, warn) for origin in origins]
        if self.ganglia:
            return [GangliaMeter(self.ganglia, self.ganglia_metric), *meters]
        if not self.no_node:
            meters.append(NodeMeter(host, self.per_core))
        if not self.no_jobs and sys.platform == "linux":
            meters.append(JobMeter(host, self.source, self.job_cgroup or SLURM_GROUPS))
        return meters
