"""What a node should be granted, and why."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from mgmt_app.capacity.scheduler import Node, Size

SilenceRule = Literal["restore", "hold", "floor"]


class Target(NamedTuple):
    size: Size
    reason: str


@dataclass(frozen=True)
class Rules:
    min_cores: int
    max_cores: int | None
    silent_after: float
    when_silent: SilenceRule
    min_memory: int = 0
    max_memory: int | None = None
    grow: bool = False
    scale_memory: bool = False

    def target(self, node: Node, free: Size | None, silence: float) -> Target | None:
        """None leaves the node as it is. `free` is its last report, if there is one, made `silence` seconds ago."""
        if silence < self.silent_after:
            return None if free is None else self._following(node, free)
        reason = f"no report for {silence:.0f} s"
        if self.when_silent == "restore":
            return Target(node.configured, reason) if free is None else self._bounded(node, node.configured, reason)
        if self.when_silent == "floor" and free is not None:
            return self._bounded(node, Size(0, 0), reason)
        return None

    def _following(self, node: Node, free: Size) -> Target:
        reason, configured = f"{free} free", node.configured
        wanted = free if self.grow else Size(min(free.cores, configured.cores), min(free.memory, configured.memory))
        cores = min(max(wanted.cores, self.min_cores), self.max_cores or configured.cores)
        if self.scale_memory and cores < configured.cores:
            share = configured.memory * cores // configured.cores
            if share < wanted.memory:
                wanted, reason = wanted._replace(memory=share), f"{reason}; memory scaled to the cores"
        return self._bounded(node, wanted, reason)

    def _bounded(self, node: Node, wanted: Size, reason: str) -> Target:
        # A floor never lifts a small node above its configuration.
        floor = Size(min(self.min_cores, node.configured.cores), min(self.min_memory, node.configured.memory))
        raised = Size(max(wanted.cores, floor.cores), max(wanted.memory, floor.memory))
        size = Size(_at_most(raised.cores, self.max_cores), _at_most(raised.memory, self.max_memory))
        if raised != wanted:
            reason += "; held at the floor"
        if size != raised:
            reason += "; held at the ceiling"
        return Target(size, reason)


def _at_most(amount: int, ceiling: int | None) -> int:
    return amount if ceiling is None else min(amount, ceiling)
