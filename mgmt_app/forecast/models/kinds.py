"""What a record says about a job before it runs, and which earlier runs count as its like."""

from collections.abc import Hashable
from typing import NamedTuple

from guacs.protocol.record import Record


class Kinds(NamedTuple):
    """The groups that a job belongs to, narrowest first. None where the record lacks what defines the group."""

    on_host: Hashable
    same_job: Hashable
    same_request: Hashable
    same_work: Hashable
    same_owner: Hashable
    same_queue: Hashable


KIND_NAMES = Kinds(
    on_host="this work on this host",
    same_job="this user's jobs of the same name, request and size",
    same_request="this user's jobs with the same request",
    same_work="jobs of the same name",
    same_owner="this user's jobs",
    same_queue="jobs with the same queue and request",
)


def kinds_of(job: Record) -> Kinds:
    owner, request, work = owner_of(job), request_of(job), job.job_name or job.command
    # A scheduler picks the host after submission. Only work that waits in no queue has its host in advance.
    host = job.exec_host if job.submit_time is None else None
    return Kinds(
        on_host=(job.job_name, job.command, host) if work and host else None,
        same_job=(owner, job.job_name, job.command, request, job.processors) if owner or work else None,
        same_request=(owner, request) if owner and request else None,
        same_work=work,
        same_owner=owner,
        same_queue=(job.queue, request),
    )


def owner_of(job: Record) -> str | None:
    return job.user_name or job.grid_id


def request_of(job: Record) -> float | None:
    """Schedulers write 0 for no limit."""
    return job.requested_time or None


def run_time(job: Record) -> float | None:
    """Seconds, also where a view withholds WallTime. None for a job that has not ended, or never ran."""
    if job.end_time is None:
        return None
    if job.wall_time is not None:
        return job.wall_time if job.wall_time > 0 else None
    if job.start_time is not None and job.end_time > job.start_time:
        return (job.end_time - job.start_time).total_seconds()
    return None


def arrival(job: Record) -> float | None:
    """When the job became known, which is when its forecast is made, in seconds since 1970."""
    if known := job.submit_time or job.start_time:
        return known.timestamp()
    if job.end_time and job.wall_time:
        return float(int(job.end_time.timestamp() - job.wall_time))
    return None
