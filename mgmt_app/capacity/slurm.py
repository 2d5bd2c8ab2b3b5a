"""Slurm, which cannot resize a running node: cores are withheld by reservations, and memory by draining.

Slurm holds all of the state. What is ours is known by its name or its reason.
"""

import itertools
import os
import re
import subprocess
import time
from collections import defaultdict
from dataclasses import dataclass

from mgmt_app.capacity.scheduler import MIB, Node, SchedulerError, Size

_RESERVATION_PREFIX = "guacs-capacity-"
_OUR_RESERVATION = re.compile(rf"^ReservationName=({_RESERVATION_PREFIX}(\S+)-\d+) ", re.MULTILINE)
_DRAIN_PREFIX = "guacs capacity:"
_NO_REASON = "none"
_COLUMNS = ("NodeList", "NodeHost", "CPUs", "Threads", "Memory", "AllocMem", "StateLong", "Reason")
_TIMEOUT_SECONDS = 60
_NOT_RESPONDING = "*"
_PING_SECONDS = 3


@dataclass(frozen=True)
class SlurmNode(Node):
    """Its cores are Slurm's CPUs, which are threads. A reservation takes all the threads of one core."""

    threads_per_core: int
    allocated_memory: int
    reservations: tuple[str, ...]
    withdrawn_by_others: bool


class Slurm:
    """A node is drained while its memory is under the share `drain_below` of RealMemory, or jobs hold all of it."""

    def __init__(self, drain_below: float) -> None:
        self._drain_below = drain_below

    def nodes(self) -> list[SlurmNode]:
        reservations = defaultdict(list)
        for name, node in _OUR_RESERVATION.findall(_run("scontrol", "--oneliner", "show", "reservations")):
            reservations[node].append(name)
        return [_node(row, reservations) for row in _rows()]

    def nearest(self, node: SlurmNode, wanted: Size) -> Size:
        configured = node.configured
        withheld = max(0, configured.cores - wanted.cores) // node.threads_per_core * node.threads_per_core
        too_little = wanted.memory < self._drain_below * configured.memory
        all_taken = 0 < node.allocated_memory >= wanted.memory and wanted.memory < configured.memory
        drained = (too_little or all_taken) and not node.withdrawn_by_others
        if node.withdrawn_by_others or (drained and node.granted.memory == 0):
            withheld = min(withheld, configured.cores - node.granted.cores)  # Slurm reserves nothing on such a node
        return Size(configured.cores - withheld, 0 if drained else configured.memory)

    def grant(self, node: SlurmNode, size: Size) -> None:
        """Cores can be reserved only after a drain is lifted, or before it is made."""
        if size.memory > node.granted.memory:
            _change_state(node, _DRAIN_PREFIX, "State=UNDRAIN")  # RESUME would also revive a node that is down
            if size.cores < node.granted.cores:
                _await_ping(node)
        try:
            _keep_reservations(node, (node.configured.cores - size.cores) // node.threads_per_core)
        finally:
            if size.memory < node.granted.memory:
                _change_state(node, _NO_REASON, "State=DRAIN", f"Reason={_DRAIN_PREFIX} too little free memory")


def _keep_reservations(node: SlurmNode, count: int) -> None:
    """One for each core, since a reservation of cores cannot be resized."""
    names = (f"{_RESERVATION_PREFIX}{node.name}-{number}" for number in itertools.count(1))
    unused = (name for name in names if name not in node.reservations)
    settings = ("CoreCnt=1", "Flags=IGNORE_JOBS", "StartTime=now", "Duration=infinite", "Users=root")
    for name in itertools.islice(unused, max(0, count - len(node.reservations))):
        _run("scontrol", "create", "reservation", f"ReservationName={name}", f"Nodes={node.name}", *settings)
    for name in node.reservations[count:]:
        _run("scontrol", "delete", f"ReservationName={name}")


def _change_state(node: SlurmNode, expected_reason: str, *settings: str) -> None:
    """Looks again first, since a long pass gives an administrator time to drain the node."""
    if not all(row["Reason"].startswith(expected_reason) for row in _rows(f"--nodes={node.name}")):
        raise SchedulerError("someone else has just changed its state")
    _run("scontrol", "update", f"NodeName={node.name}", *settings)


def _await_ping(node: SlurmNode) -> None:
    """After a drain, Slurm reserves nothing until the node has answered it, which takes about a second."""
    deadline = time.monotonic() + _PING_SECONDS
    while any(_NOT_RESPONDING in row["StateLong"] for row in _rows(f"--nodes={node.name}")):
        if time.monotonic() > deadline:
            return
        time.sleep(0.05)


def _rows(*options: str) -> list[dict[str, str]]:
    """One for each node, though sinfo has one for each of its partitions."""
    columns = ",".join(f"{column}:|" for column in _COLUMNS)
    # Without --local, a federation's sinfo may list the other clusters' nodes too.
    lines = _run("sinfo", "--local", "--all", "--Node", "--noheader", f"--Format={columns}", *options).splitlines()
    cells = (line.removesuffix("|").split("|", len(_COLUMNS) - 1) for line in dict.fromkeys(lines))
    return [dict(zip(_COLUMNS, row, strict=True)) for row in cells if len(row) == len(_COLUMNS)]


def _node(row: dict[str, str], reservations: dict[str, list[str]]) -> SlurmNode:
    name, threads = row["NodeList"], int(row["Threads"])
    configured = Size(int(row["CPUs"]), int(row["Memory"]) * MIB)
    ours = tuple(reservations.get(name, ()))
    drained_by_us = row["Reason"].startswith(_DRAIN_PREFIX)
    return SlurmNode(
        name=name,
        hosts=(row["NodeHost"], name),
        configured=configured,
        granted=Size(configured.cores - len(ours) * threads, 0 if drained_by_us else configured.memory),
        threads_per_core=threads,
        allocated_memory=int(row["AllocMem"]) * MIB,
        reservations=ours,
        withdrawn_by_others=row["Reason"] != _NO_REASON and not drained_by_us,
    )


def _run(*command: str) -> str:
    # These variables would filter or reshape the output.
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("SINFO_", "SCONTROL_"))}
    try:
        done = subprocess.run(
            command, env=environment, capture_output=True, text=True, errors="replace", timeout=_TIMEOUT_SECONDS
        )
    except FileNotFoundError:
        raise SchedulerError(f"{command[0]} is not on the PATH; run this where Slurm's commands are") from None
    except subprocess.TimeoutExpired:
        raise SchedulerError(f"Slurm did not answer {command[0]} within {_TIMEOUT_SECONDS} s") from None
    if done.returncode:
        said = " ".join((done.stderr or done.stdout).partition("\nNote,")[0].split())
        advice = "; run this as root or as SlurmUser" if re.search("permission denied|Invalid user id", said) else ""
        raise SchedulerError(f"{' '.join(command[:4])} failed: {said}{advice}")
    return done.stdout
