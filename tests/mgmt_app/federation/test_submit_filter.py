import shutil
from pathlib import Path

import pytest

from tests.support.needs import CHECKOUT, programs
from tests.support.records import ended
from tests.support.rig import RIGS, run_in_box

QUOTAS = """
[[quota]]
project = "virology"
core_hours = 10
since = 2000-01-01

[[quota]]
project = "physics"
core_hours = 4
since = 2000-01-01

[[quota]]
user = "joao"
jobs = 0
period = "day"
"""


@pytest.mark.slow
def test_real_slurm_admits_a_job_only_where_the_quota_is_known_to_have_room(site, federation_file, tmp_path):
    programs("slurmctld", "slurmd", "munged")
    site.client().publish([ended(1), ended(2, project_name="physics")])
    site.stop()
    out = tmp_path / "out"
    out.mkdir()
    path = federation_file(("A", "http://127.0.0.1:8080/guacs", site.token("Operator")), more=QUOTAS)
    for file in (path, RIGS / "slurm-cluster.sh", CHECKOUT / "examples" / "slurm" / "job_submit.lua"):
        shutil.copy(file, out)

    run_in_box(Path(__file__).with_name("submit-filter.sh"), out, site=site)

    admitted = {path.stem for path in out.glob("*.status") if path.read_text() == "0\n"}
    said = {path.stem: path.read_text() for path in out.glob("*.said")}
    assert admitted == {"room", "small-array", "odd-account"}, said
    assert "this job asks for 1,000" in said["large-array"]
    assert "this job asks for 20" in said["too-large"]
    assert "Over quota: project physics has used 4 of 4 core-hours" in said["spent"]
    assert "Over quota: user joao" in said["spent-user"]
    assert "violates accounting" in said["moved"]
    assert "Cannot check the quota of project virology. A is down" in said["service-down"]
