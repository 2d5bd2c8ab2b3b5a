"""The file that examples/slurm/job_submit.lua reads: a heading, and a tab-separated line for each limit."""

import time
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from guacs.protocol.errors import GuacsError, printable
from guacs.runtime.state_files import replace_text

_FORMAT = "guacs-limits-1"


class Line(NamedTuple):
    """An empty `uid` or `project` means anyone's. `checked` is when `room` was last known, in seconds since 1970.

    `origin` tells the limit apart from others, so that its figures can be kept while it cannot be checked.
    """

    origin: str
    uid: str
    project: str
    measure: str
    room: str
    checked: str
    name: str
    state: str


def read_lines(path: Path) -> list[Line] | None:
    """None before the first writing."""
    try:
        heading, *lines = path.read_text(encoding="utf-8", errors="replace").split("\n")
    except FileNotFoundError:
        return None
    if not heading and not lines:
        return None
    rows = [line.split("\t") for line in lines if line]
    if heading.split("\t")[0] != _FORMAT or any(len(row) != len(Line._fields) for row in rows):
        raise GuacsError(f"{path} is not a file of limits, so it was left alone; name another, or remove it")
    return [Line(*row) for row in rows]


def write_lines(path: Path, lines: Iterable[Line], when_away: str, grace: int) -> None:
    # The filter reads on only when the heading has changed.
    heading = (_FORMAT, str(time.time_ns()), when_away, str(grace))
    replace_text(path, "".join("\t".join(map(printable, row)) + "\n" for row in (heading, *lines)), shared=True)
