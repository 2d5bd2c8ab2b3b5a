from pathlib import Path

import pytest

from guacs.protocol.selection import Selection
from tests.publishers.formats.rig_jobs import check_htcondor_jobs
from tests.support.rig import run_in_box
from tests.support.site import Site


@pytest.mark.slow
@pytest.mark.skipif(not Path("/opt/guacs-htcondor/installed").exists(), reason="needs .ci/install-htcondor")
def test_publishers_follow_a_real_htcondor_pool_through_its_history_and_its_event_log(tmp_path):
    site, out = Site(tmp_path / "site"), tmp_path / "out"
    run_in_box("htcondor.sh", out, host="condor.example.org", site=site)

    with site:
        client = site.client()
        for source in ("history", "events"):
            check_htcondor_jobs(list(client.records(Selection(source=source))), out / "jobs.tsv")
        assert client.running_jobs() == []
