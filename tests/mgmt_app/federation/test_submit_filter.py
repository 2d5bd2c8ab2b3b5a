import shutil
from pathlib import Path

import pytest

from tests.support.needs import CHECKOUT, programs
from tests.support.records import ended
from tests.support.rig import RIGS, run_in_box
from tests.support.site import guacs

QUOTAS = """
[[quota]]
project = "climate"
core_hours = 4
since = 2000-01-01

[[quota]]
user = "joao"
jobs = 0
period = "day"
"""
GRANTS = [
    ("virology", "--core-hours", 10, "--until", 3000),
    ("virology", "--gpu-hours", 2, "--until", 3000),
    ("physics", "--core-hours", 4, "--until", 3000),
    ("history", "--core-hours", 4, "--until", 2001),
]


@pytest.mark.slow
def test_real_slurm_admits_a_job_only_where_grants_and_quotas_have_room(site, federation_file, tmp_path):
    programs("slurmctld", "slurmd", "munged")
    site.client().publish(ended(name, project_name=name) for name in ("virology", "physics", "climate", "history"))
    site.stop()
    for grant in GRANTS:
        guacs("bank", "grant", *grant, "--since", 2000, "--site", site.folder)
    out = tmp_path / "out"
    out.mkdir()
    path = federation_file(("A", "http://127.0.0.1:8080/guacs", site.token("Operator")), more=QUOTAS)
    for file in (path, RIGS / "slurm-cluster.sh", CHECKOUT / "examples" / "slurm" / "job_submit.lua"):
        shutil.copy(file, out)

    run_in_box(Path(__file__).with_name("submit-filter.sh"), out, site=site)

    admitted = {path.stem for path in out.glob("*.status") if path.read_text() == "0\n"}
    said = {path.stem: path.read_text() for path in out.glob("*.said")}
    while_away = {"within-grace", "refuse-unlimited", "keep-room", "keep-unlimited"}
    while_away |= {"allow-room", "allow-spent", "allow-unlimited"}
    assert admitted == {"room", "small-array", "odd-account", "renamed", "granted", *while_away}, said
    for attempt, words in {
        "no-file": "Slurm cannot read /var/lib/guacs-quota/limits",
        "too-large": "6 left, and this job asks for 20.",
        "large-array": "this job asks for 1000.",
        "partitions-time": "this job asks for 10.",
        "gpus": "GPU-hours granted, 1 left, and this job asks for 4.",
        "spent": "Over quota: project physics has used 4 of the 4 core-hours granted",
        "spent-quota": "Over quota: project climate has used 4 of 4 core-hours",
        "lapsed": "the last grant of project history ended at 2001-01-01",
        "spent-user": "Over quota: user joao",
        "moved": "violates accounting",
        "enlarged": "violates accounting",
        "refuse-room": "Cannot check the grants of project virology",
        "keep-spent": "Over quota: project climate",
    }.items():
        assert words in said[attempt]
