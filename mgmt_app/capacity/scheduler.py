"""What the capacity loop needs of a scheduler."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol, TypeVar

from guacs.protocol.errors import GuacsError, counted

MIB = 1 << 20


class SchedulerError(GuacsError):
    """The scheduler is away or refuses. The same request may work later."""


class Size(NamedTuple):
    """Memory is in bytes."""

    cores: int
    memory: int

    def __str__(self) -> str:
        return f"{counted(self.cores, 'core')} and {self.memory // MIB} MiB"


@dataclass(frozen=True)
class Node:
    """`granted` is what the scheduler hands out now. `hosts` are the names that the node's agent may go by."""

    name: str
    hosts: tuple[str, ...]
    configured: Size
    granted: Size


NodeT = TypeVar("NodeT", bound=Node)


class Scheduler(Protocol[NodeT]):
    def nodes(self) -> Sequence[NodeT]: ...

    def nearest(self, node: NodeT, wanted: Size) -> Size:
        """What this scheduler can make of a size."""

    def grant(self, node: NodeT, size: Size) -> None:
        """Apply a result of `nearest`, leaving running work alone."""
