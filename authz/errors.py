"""Why a policy was refused, and where."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from authz import names


@dataclass(frozen=True, slots=True)
class Source:
    """A place in a policy file. Line 0 stands for the file as a whole."""

    file: Path
    line: int = 0

    def __str__(self) -> str:
        return f"{self.file}:{self.line}" if self.line else str(self.file)


@dataclass(frozen=True, slots=True)
class Problem:
    source: Source
    cause: str
    status: str = names.SYNTAX_ERROR

    def __str__(self) -> str:
        return f"{self.source}: {self.cause}"


class PolicyError(Exception):
    """Policies were refused. The message has one `file:line: cause` for each problem."""

    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = tuple(dict.fromkeys(problems))
        super().__init__("\n".join(map(str, self.problems)))
