"""What a command costs."""

import os
import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float


def peak_megabytes(pid: int) -> float:
    """The most that has been resident, or 0 for a process that has ended."""
    with suppress(OSError):
        for line in Path(f"/proc/{pid}/status").read_text().splitlines():
            if line.startswith("VmHWM:"):
                return int(line.split()[1]) * 1024 / 1e6
    return 0


def cost_of(command: Sequence[str | Path], environment: dict[str, str] | None = None, status: int = 0) -> Cost:
    began, most = time.perf_counter(), 0.0
    process = subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    # The kernel's own account of a child's memory includes ours, from before the child ran its program.
    while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
        most = max(most, peak_megabytes(process.pid))
        time.sleep(0.01)
    process.returncode = os.waitstatus_to_exitcode(ended[1])
    if process.returncode != status:
        raise subprocess.CalledProcessError(process.returncode, command)
    return Cost(time.perf_counter() - began, ended[2].ru_utime + ended[2].ru_stime, most)
