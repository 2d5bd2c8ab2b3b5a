"""Which job a process is in, by its scheduler's daemon and variables. Ids are spelt as the log formats spell them."""

import os
from collections.abc import Mapping
from contextlib import suppress
from itertools import count, takewhile
from pathlib import Path
from typing import NamedTuple

from guacs.protocol.errors import InvalidValue
from publishers.agent.meters.processes import step_job_above
from publishers.formats.slurm.terms import hosts

OWN_JOB = "GUACS_JOB_ID"  # set by `guacs run` for a job of its own


class Job(NamedTuple):
    """`scheduler` is its publisher's default Source, and None for a job of `guacs run`."""

    id: str
    scheduler: str | None


def own_job() -> Job | None:
    """The job that this process is in."""
    if plain_id := step_job_above(Path("/proc"), os.getpid()):
        return Job(slurm_id(os.environ, plain_id), "slurm")
    return job_of(os.environ)


def job_of(environment: Mapping[str, str]) -> Job | None:
    """A scheduler comes first, since a job inherits the variables of whatever submitted it."""
    get = environment.get
    if plain_id := plain_slurm_id(environment):
        return Job(slurm_id(environment, plain_id), "slurm")
    if job := get("PBS_JOBID"):
        return Job(job, "pbs")
    if job := get("LSB_JOBID"):
        return Job(_task(job, get("LSB_JOBINDEX", "").lstrip("0")) or job, "lsf")
    if (job := get("JOB_ID")) and get("SGE_ROOT"):
        return Job(_task(job, get("SGE_TASK_ID")) or job, "gridengine")
    if job := get(OWN_JOB):
        return Job(job, None)
    return None


def plain_slurm_id(environment: Mapping[str, str]) -> str | None:
    """The number that Slurm's daemons use. Every part of a heterogeneous job has the first one's SLURM_JOB_ID."""
    job, parts = environment.get("SLURM_JOB_ID"), _parts(environment)
    if parts[:1] == [job]:
        for offset, part in enumerate(parts):
            with suppress(InvalidValue):
                nodes = hosts(environment.get(f"SLURM_JOB_NODELIST_HET_GROUP_{offset}", "")) or ""
                if environment.get("SLURMD_NODENAME") in nodes.split():
                    return part
    return job


def slurm_id(environment: Mapping[str, str], plain_id: str) -> str:
    """What the logs call that job: 40_2 in an array, and 123+1 in a heterogeneous job."""
    get, parts = environment.get, _parts(environment)
    if plain_id in parts:
        return f"{parts[0]}+{parts.index(plain_id)}"
    if get("SLURM_JOB_ID") != plain_id:
        return plain_id
    if (leader := get("SLURM_HET_JOB_ID")) and (offset := get("SLURM_HET_JOB_OFFSET")):  # in a prolog or an epilog
        return f"{leader}+{offset}"
    return _task(get("SLURM_ARRAY_JOB_ID"), get("SLURM_ARRAY_TASK_ID")) or plain_id


def _parts(environment: Mapping[str, str]) -> list[str]:
    return list(takewhile(bool, (environment.get(f"SLURM_JOB_ID_HET_GROUP_{offset}", "") for offset in count())))


def _task(job: str | None, task: str | None) -> str | None:
    return f"{job}_{task}" if job and task and task.isdecimal() else None
