import pytest

from guacs.protocol.selection import Selection
from tests.publishers.formats.reading import MIB, records
from tests.publishers.formats.rig_jobs import check_slurm_jobs
from tests.support.needs import programs
from tests.support.rig import BOX_ZONE, run_in_box
from tests.support.site import Site


@pytest.mark.slow
def test_publishers_follow_a_real_slurm_through_its_logs_and_through_sacct(tmp_path):
    programs("slurmctld", "slurmd", "slurmdbd", "sacct", "munged", "mariadbd")
    site, out = Site(tmp_path / "site"), tmp_path / "out"
    run_in_box("slurm.sh", out, host="slurm.example.org", site=site)

    with site:
        client = site.client()
        followed, polled = (list(client.records(Selection(source=source))) for source in ("logs", "polled"))
        assert client.running_jobs() == []
    check_slurm_jobs(followed, out / "jobs.tsv")
    (burn,) = check_slurm_jobs(polled, out / "jobs.tsv")["burn"]
    assert burn.cpu_time >= 0.5 and burn.resident_memory >= 50 * MIB
    check_slurm_jobs(records("sacct", out / "sacct-all.txt", zone=BOX_ZONE), out / "jobs.tsv")
    assert [(run.job_id, run.start_time, run.end_time) for run in followed] == [
        (run.job_id, run.start_time, run.end_time) for run in polled
    ]
