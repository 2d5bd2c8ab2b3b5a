import re

import pytest

from tests.publishers.formats.reading import MIB, records
from tests.publishers.formats.rig_jobs import check_slurm_jobs
from tests.support.needs import programs
from tests.support.rig import BOX_ZONE, run_in_box
from tests.support.site import Site


@pytest.mark.slow
def test_publishers_follow_a_real_slurm_through_its_logs_and_through_sacct(tmp_path):
    programs("slurmctld", "slurmd", "slurmdbd", "sacct", "munged", "mariadbd", "faketime")
    site, out = Site(tmp_path / "site"), tmp_path / "out"
    run_in_box("slurm.sh", out, host="slurm.example.org", site=site)

    with site:
        client = site.client()
        stored = list(client.records())
        assert client.running_jobs() == []
        groups = client.summarize(["user", "project"], measures=["CoreHours"]).groups
    (burn,) = check_slurm_jobs(stored, out / "jobs.tsv")["burn"]
    assert burn.cpu_time >= 0.5 and burn.resident_memory >= 50 * MIB
    for name in ("logs.log", "polled.log"):
        said = (out / name).read_text()
        assert re.search(r": [1-9]\d+ records.* 0 rejected", said), said
    for log in (("slurm", out / "slurmctld.log", out / "jobcomp.log"), ("sacct", out / "sacct-all.txt")):
        alone = records(*log, zone=BOX_ZONE)
        check_slurm_jobs(alone, out / "jobs.tsv")
        assert times(alone) == times(stored)
    # To the second: both count every run of a requeued job, and leave out the time that a job was suspended.
    reported = (line.split("|") for line in (out / "sreport.txt").read_text().splitlines())
    core_seconds = {each.keys: round(each.sums["CoreHours"].value * 3600) for each in groups}
    assert core_seconds == {(login, account): int(used) for login, account, used in reported}


def times(runs):
    return {(run.job_id, run.start_time, run.end_time) for run in runs}
