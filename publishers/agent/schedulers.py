"""Which job a process is in, by the variables that its scheduler set. Ids are spelt as the log formats spell them."""

from collections.abc import Mapping
from typing import NamedTuple

OWN_JOB = "GUACS_JOB_ID"  # set by `guacs run` for a job of its own


class Job(NamedTuple):
    """`scheduler` is its publisher's default Source, and None for a job of `guacs run`."""

    id: str
    scheduler: str | None


def job_of(environment: Mapping[str, str]) -> Job | None:
    """A scheduler comes first, since a job inherits the variables of whatever submitted it."""
    get = environment.get
    if job := get("SLURM_JOB_ID"):
        return Job(_task(get("SLURM_ARRAY_JOB_ID"), get("SLURM_ARRAY_TASK_ID")) or job, "slurm")
    if job := get("PBS_JOBID"):
        return Job(job, "pbs")
    if job := get("LSB_JOBID"):
        return Job(_task(job, get("LSB_JOBINDEX", "").lstrip("0")) or job, "lsf")
    if (job := get("JOB_ID")) and get("SGE_ROOT"):
        return Job(_task(job, get("SGE_TASK_ID")) or job, "gridengine")
    if job := get(OWN_JOB):
        return Job(job, None)
    return None


def _task(job: str | None, task: str | None) -> str | None:
    return f"{job}_{task}" if job and task and task.isdecimal() else None
