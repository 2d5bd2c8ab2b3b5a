"""What ran inside the simulated jobs, as Slurm's steps or `guacs run` would have recorded it."""

from collections.abc import Iterator
from datetime import timedelta

from guacs.protocol.executions import Execution
from guacs.protocol.record import Record

# Each step's share of its job's time
_STEPS = {
    "virus-dynamics": {"sample-parameters": 0.1, "integrate": 0.8, "summarise": 0.1},
    "genome-assembly": {"trim-reads": 0.2, "assemble": 0.6, "polish": 0.2},
}


def steps(run: Record) -> Iterator[Execution]:
    """Those of a job that completed."""
    if run.status != "completed" or not (start := run.start_time):
        return
    for number, (application, share) in enumerate(_STEPS.get(run.job_name or "", {}).items()):
        end = start + timedelta(seconds=int(share * (run.wall_time or 0)))
        yield Execution(
            job_id=run.job_id,
            source=run.source,
            execution_id=str(number),
            application=application,
            start_time=start,
            end_time=end,
            exit_code=0,
            exec_host=run.exec_host,
            processors=run.processors,
        )
        start = end
