from pathlib import Path

import pytest

from guacs.protocol.selection import Selection
from tests.publishers.formats.reading import records
from tests.publishers.formats.rig_jobs import check_htcondor_jobs
from tests.support.rig import run_in_box
from tests.support.site import Site


@pytest.mark.slow
@pytest.mark.skipif(not Path("/opt/guacs-htcondor/installed").exists(), reason="needs .ci/install-htcondor")
@pytest.mark.parametrize("followed", ["spool/history", "log/EventLog"])
def test_a_publisher_follows_a_real_htcondor_pool(tmp_path, followed):
    site, out = Site(tmp_path / "site"), tmp_path / "out"
    out.mkdir()
    (out / "followed").write_text(followed)
    run_in_box("htcondor.sh", out, host="condor.example.org", site=site)

    with site:
        client = site.client()
        check_htcondor_jobs(list(client.records(Selection(source="htcondor"))), out / "jobs.tsv")
        assert client.running_jobs() == []

    history = records("htcondor", out / "history")
    assert set(records("htcondor", out / "history.json")) == set(history)
    assert ends(records("htcondor", out / "epoch_history")) == ends(history)


def ends(runs):
    return {run.job_id: (run.user_name, run.processors, run.status, run.exit_code) for run in runs if run.start_time}
