"""What fuzzing found. A value that no scheduler writes costs at most its own entry, and the message names it."""

import re

import pytest

from tests.publishers.formats import lines
from tests.publishers.formats.reading import only, read

HUGE = "9" * 5000  # more digits than Python converts
TERMINATED = "(1) Normal termination (return value 0)"
UR = "<UsageRecord><LocalJobId>1</LocalJobId><StartTime>2026-03-10T12:00:00Z</StartTime>{}</UsageRecord>"
GRAM = "ts=2026-03-10T13:00:00Z id=1 event=gram.job.end gramid=/1/2/ job_status={}\n"

REJECTED = [
    ("pbs", lines.pbs(resources_used__cput=f"{HUGE[:400]}:00:00"), "cput .* is too long for a duration"),
    ("pbs", lines.pbs(exec_host=f"n1/0*{HUGE[:4200]}"), "is not a host with its slots"),
    ("lsf", lines.lsf(hosts=f'1 "{HUGE}*n1"'), "the slot count .* is too long"),
    ("gridengine", '{"job_number":' + "[" * 20_000 + "\n", "the line is not JSON"),
    ("gridengine", '{"job_number":1,"usage":[]}\n', "job 1 has no end time"),
    ("slurm", lines.jobcomp(nodes=f"n[1-{HUGE}]"), "is not a list of ranges"),
    ("slurm", "[9999-12-31T23:59:59] sched: Allocate JobId=6 NodeList=n1\n", "the time .*9999.* is out of range"),
    ("slurm", "[0001-01-01T00:00:00] sched: Allocate JobId=6 NodeList=n1\n", "the time .*0001.* is out of range"),
    ("swf", f"1 0 0 {HUGE[:14]} 4 1 1 4 1 1 1 3 2 7 1 1 -1 -1\n", "times are out of range"),
    ("swf", f"1 0 0 1 4 1 {HUGE[:300]} 4 1 -{HUGE[:300]} 1 3 2 7 1 1 -1 -1\n", "a field is out of range"),
    ("ur", UR.format("<WallDuration>P9999999D</WallDuration>"), "an end after the year 9999"),
    ("ur", UR.format(f'<Disk storageUnit="b">{HUGE[:400]}</Disk>'), "Disk .* is too long"),
    ("htcondor", lines.condor_event(5, "03/10 12:00:00", TERMINATED, "Cpus : 1.2.3"), 'Cpus "1.2.3" is not a number'),
    ("csv", f"JobId,EndTime\n1,31/03/2026{' ' * 60_000}x\n", "EndTime .* is too long for a time"),
    ("globus", GRAM.format("done"), 'job_status "done" is not a whole number'),
    ("globus", GRAM.format(8) + GRAM.format(8).replace("ts=", "t="), '"" is not a time'),
]


@pytest.mark.parametrize(("name", "log", "cause"), REJECTED, ids=[cause for *_, cause in REJECTED])
def test_the_entry_is_rejected_with_its_cause(name, log, cause):
    reading = read(name, log)
    assert reading.rejected == 1
    assert re.search(cause, reading.said)


KEPT = [
    ("pbs", lines.pbs(resources_used__vmem=f"{HUGE}kb"), "memory"),
    ("pbs", lines.pbs(resources_used__vmem=f"{HUGE[:400]}gb"), "memory"),
    ("slurm", lines.jobcomp(exit=f"{HUGE}:0"), "exit_code"),
    ("slurm", lines.jobcomp(tres=f"Tres=gres/gpu={HUGE}"), "gpus"),
    ("slurm", lines.jobcomp().replace("TimeLimit=120", f"TimeLimit={HUGE[:400]}"), "requested_time"),
    ("gridengine", lines.gridengine(category=f"-l gpu={HUGE}"), "gpus"),
]


@pytest.mark.parametrize(("name", "log", "attribute"), KEPT, ids=[f"{name} {field}" for name, _, field in KEPT])
def test_the_job_is_kept_without_a_lesser_value(name, log, attribute):
    assert getattr(only(name, log), attribute) is None
