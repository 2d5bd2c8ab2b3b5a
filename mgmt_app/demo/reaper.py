"""Outlives a stage that is killed outright, to end its processes and remove its folder.

It reads the id of each process from its standard input, which closes when the stage is gone.
"""

import shutil
import sys
from contextlib import suppress

import psutil

_SECONDS_TO_DIE = 5


def _reap(folder: str) -> None:
    parts = []
    for line in sys.stdin:
        with suppress(psutil.NoSuchProcess):
            parts.append(psutil.Process(int(line)))
    for part in parts:
        # psutil signals no process that has merely taken over the id.
        with suppress(psutil.NoSuchProcess):
            part.kill()
    psutil.wait_procs([part for part in parts if part.is_running()], _SECONDS_TO_DIE)
    shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    _reap(sys.argv[1])
