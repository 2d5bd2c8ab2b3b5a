"""What ran inside an allocation. A job's record is the allocation, and only that counts as usage."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime


@dataclass(frozen=True, kw_only=True)
class Execution:
    """One run of an application. To be stored it needs `job_id`, `execution_id` and `start_time`.

    Those, the Source and the Cluster identify it. Sent again, the fields that it carries win and the others stay.
    `arguments` are the application's own parameters, and `parameters` any extra ones.
    """

    job_id: str | None = None
    source: str | None = None
    execution_id: str | None = None
    application: str | None = None
    arguments: str | None = None
    start_time: datetime | None = None
    end_time: datetime | None = None
    exit_code: int | None = None
    exec_host: str | None = None
    processors: int | None = None
    cpu_time: float | None = None
    resident_memory: int | None = None
    cluster: str | None = None
    parameters: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class AllocationParameters:
    """Extra parameters for the run of a job that was going on at `time`."""

    job_id: str
    source: str | None = None
    time: datetime
    parameters: Mapping[str, str]


# The field of the job's record whose kind each part has, and whose visibility it follows
FOLLOWS = {
    "job_id": "JobId",
    "source": "Source",
    "execution_id": "JobId",
    "application": "JobName",
    "arguments": "Command",
    "start_time": "StartTime",
    "end_time": "EndTime",
    "exit_code": "ExitCode",
    "exec_host": "ExecHost",
    "processors": "Processors",
    "cpu_time": "CpuTime",
    "resident_memory": "ResidentMemory",
    "cluster": "Cluster",
}
