"""Correlate: allocations, each with its executions and with what its nodes measured meanwhile."""

from dataclasses import dataclass, field
from datetime import datetime

from guacs.protocol.executions import Execution
from guacs.protocol.record import Record
from guacs.protocol.selection import EVERYTHING, Selection
from guacs.protocol.series import Series

MAX_ALLOCATIONS = 1000
MAX_POINTS = 10_000
DEFAULT_POINTS = 300


@dataclass(frozen=True, kw_only=True)
class Filters:
    """The `last` allocations that meet every filter, running ones first and then by latest EndTime.

    `application` and `exit_code` choose executions. Where none passes, the job's own JobName, Command and ExitCode
    may, and it comes with no executions. `metrics` are those wanted, or all. A series has about `points` points; with
    0, no samples are read.
    """

    selection: Selection = EVERYTHING
    application: str | None = None
    exit_code: int | None = None
    last: int = 20
    metrics: tuple[str, ...] = ()
    points: int = DEFAULT_POINTS
    running: bool = True


@dataclass(frozen=True)
class Node:
    """`name` is the host's, or "node 1" and so on where ExecHost is hidden. `skew` is as in HostActivity."""

    name: str
    series: list[Series]
    skew: int | None = None


@dataclass(frozen=True)
class Allocation:
    """`period` is what the nodes' samples were read for. It is None, with no nodes, where they were not read.

    A sample belongs to a period if its time is after the start and not after the end. No point of a series lies
    across the start or end of an execution, unless it was thinned. `warnings` say what could not be read.
    """

    record: Record
    running: bool = False
    parameters: dict[str, str] = field(default_factory=dict)
    executions: list[Execution] = field(default_factory=list)
    period: tuple[datetime, datetime] | None = None
    nodes: list[Node] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
