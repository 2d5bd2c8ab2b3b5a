"""Which processes are the scheduler's own work."""

import contextlib
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import psutil

_DAEMON_NAMES = frozenset({"slurmd", "slurmstepd", "slurmctld"})
_DAEMON_CLASSES = frozenset(
    {
        "org.apache.hadoop.yarn.server.nodemanager.NodeManager",
        "org.apache.hadoop.yarn.server.resourcemanager.ResourceManager",
        "org.apache.hadoop.hdfs.server.datanode.DataNode",
    }
)
_JOB_CGROUP = re.compile(r"/slurm[^/]*/uid_\d+/job_\d+|slurmstepd\.scope/|/container_(e\d+_)?\d+_\d+_\d+_\d+")


def is_schedulers(pid: int, patterns: Sequence[re.Pattern[str]]) -> bool:
    """Judged by the process alone. Its control group and environment give away a job that has left its parent."""
    with contextlib.suppress(psutil.Error, OSError):
        process = psutil.Process(pid)
        arguments = process.cmdline()
        if process.name() in _DAEMON_NAMES or not _DAEMON_CLASSES.isdisjoint(arguments):
            return True
        command = " ".join(arguments)
        # The shell that started the agent has the pattern itself in its command line.
        if "--scheduler-process" not in command and any(pattern.search(command) for pattern in patterns):
            return True
        if _JOB_CGROUP.search(Path(f"/proc/{pid}/cgroup").read_text(errors="replace")):
            return True
        return _is_a_jobs(process.environ())
    return False


def _is_a_jobs(environment: Mapping[str, str]) -> bool:
    # Not SLURM_JOB_ID, which the shell of an salloc also has.
    return "SLURMD_NODENAME" in environment or environment.get("CONTAINER_ID", "").startswith("container_")
