"""What the jobs of tests/rigs/slurm.sh and htcondor.sh do, as checks on their records."""

from tests.publishers.formats.reading import MIB, has

_COMMON_ENDS = {
    "ok": [("completed", "exit", 0)],
    "fails": [("failed", "exit", 3)],
    "signalled": [("failed", "signal", None)],
    "held": [("aborted", "cancelled", None)],
}


def _by_name(runs, jobs_file, ends):
    ids = dict(line.split("\t") for line in jobs_file.read_text().splitlines())
    ordered = sorted(runs, key=lambda run: (run.job_id, run.end_time))
    jobs = {name: [run for run in ordered if run.job_id.partition("_")[0] == job] for name, job in ids.items()}
    assert {name: [(r.status, r.end_reason, r.exit_code) for r in found] for name, found in jobs.items()} == ends
    assert len(runs) == sum(map(len, ends.values()))
    has(jobs["held"][0], start_time=None, wall_time=None)
    return jobs


def check_htcondor_jobs(runs, jobs_file):
    jobs = _by_name(runs, jobs_file, _COMMON_ENDS | {"removed": [("aborted", "cancelled", None)]})
    has(jobs["ok"][0], processors=2, requested_memory=100 * MIB, exec_host="condor.example.org")
    assert jobs["ok"][0].wall_time >= 2 and jobs["removed"][0].start_time


def check_slurm_jobs(runs, jobs_file):
    """Returns each job's runs by its name."""
    succeeded, odd_name = _COMMON_ENDS["ok"], "simulação | JobState=FAILED\\nrun 2"
    forged = "a\\nJobId=999 UserId=bob(1002) GroupId=bob(1002) Name=b"
    ends = _COMMON_ENDS | dict.fromkeys((odd_name, forged, "burn", "paused"), succeeded)
    ends |= {"sweep": [*succeeded, ("failed", "exit", 1)], "again": [("aborted", "requeued", None), *succeeded]}
    jobs = _by_name(runs, jobs_file, ends | {"cancelled": [("aborted", "cancelled", None)]})
    assert jobs[odd_name][0].job_name == odd_name.replace("\\n", "\n")
    has(jobs["burn"][0], user_name="joao", project_name="kinetics", queue="short", exec_host="node01", processors=2)
    has(jobs[forged][0], user_name="joao", project_name="kinetics", cluster="example", qos="normal", billing=1)
    has(jobs["burn"][0], requested_time=300, requested_memory=500 * MIB)
    (paused,) = jobs["paused"]
    assert paused.wall_time <= (paused.end_time - paused.start_time).total_seconds() - 2
    return jobs
