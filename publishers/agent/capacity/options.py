"""The options of `guacs agent` that make it report what the scheduler may use."""

import functools
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click

from guacs.runtime.options import Command


@dataclass(frozen=True)
class CapacitySettings:
    """With no `host`, it reports under this machine's host name."""

    host: str | None = None
    scheduler_processes: tuple[re.Pattern[str], ...] = ()
    cgroup: Path | None = None
    zookeeper: str | None = None
    zookeeper_auth: str | None = None


def capacity_options(command: Command) -> Command:
    """Gives the command `capacity`: a CapacitySettings, or None without --capacity."""

    @click.option("--capacity", is_flag=True, help="Also report the cores and memory that the scheduler may use.")
    @click.option(
        "--scheduler-process",
        metavar="REGEX",
        multiple=True,
        callback=_patterns,
        help="A command line that is the scheduler's own work, with its descendants. YARN and Slurm are known.",
    )
    @click.option(
        "--scheduler-cgroup",
        metavar="PATH",
        type=click.Path(path_type=Path),
        help="The control group whose limits bind the scheduler, such as /hadoop.slice. The default is the agent's.",
    )
    @click.option("--zookeeper", metavar="HOST:PORT,...", help="Report capacity to ZooKeeper instead of the service.")
    @click.option(
        "--zookeeper-auth", metavar="USER:PASSWORD", envvar="GUACS_ZOOKEEPER_AUTH", help="Or GUACS_ZOOKEEPER_AUTH."
    )
    @functools.wraps(command)
    def with_capacity(
        capacity: bool,
        scheduler_process: tuple[re.Pattern[str], ...],
        scheduler_cgroup: Path | None,
        zookeeper: str | None,
        zookeeper_auth: str | None,
        **others: Any,
    ) -> Any:
        if not capacity and (scheduler_process or scheduler_cgroup or zookeeper):
            raise click.UsageError("--scheduler-process, --scheduler-cgroup and --zookeeper need --capacity")
        collector = CapacitySettings(None, scheduler_process, scheduler_cgroup, zookeeper, zookeeper_auth)
        return command(capacity=collector if capacity else None, **others)

    return with_capacity


def _patterns(_context: click.Context, _option: click.Parameter, texts: tuple[str, ...]) -> tuple[re.Pattern[str], ...]:
    try:
        return tuple(map(re.compile, texts))
    except re.error as error:
        raise click.BadParameter(f"{error.pattern!r} is not a regular expression: {error}") from None
