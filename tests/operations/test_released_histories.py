"""The last release's own code publishes logs. After the upgrade, publishing them again adds no record."""

import os
import subprocess

import pytest

from tests.publishers.logs import EXAMPLES, ZONE
from tests.support.needs import shared
from tests.support.release import Release
from tests.support.site import Site, guacs

pytestmark = pytest.mark.slow

REAL_LOGS = [
    ("slurm", "slurm"),
    ("sacct", "sacct/slurm2sql-2.psv"),
    ("pbs", "pbs/gratia-unl-torque-20110908"),
    ("gridengine", "gridengine/ocs-9.0.jsonl"),
    ("lsf", "lsf/gratia-lsb.acct.1"),
    ("htcondor", "htcondor/lsst-tiny_success.log"),
    ("globus", "globus/polling"),
]


@pytest.mark.parametrize("real", [False, True], ids=["examples", "real logs"])
def test_logs_that_the_release_published_add_no_record(tmp_path, real):
    if real:
        logs = [(name, shared(f"logs/{path}")) for name, path in REAL_LOGS]
    else:
        logs = [(name, EXAMPLES / name) for name in ("globus", "ourgrid")]
    commands = [("publish", name, path, "--timezone", ZONE, "--source", name) for name, path in logs]
    release, folder = Release(tmp_path), tmp_path / "site"
    release.run("init", folder, "--name", "University A", "--timezone", "UTC")
    token = release.run("caller", "add", "admin", "--role", "Administrator", "--site", folder).strip()

    def environment(site):
        return {**os.environ, "GUACS_URL": site.url, "GUACS_TOKEN": token}

    def runs(site):
        return sorted((each.source, each.job_id, each.end_time) for each in site.client(token=token).records())

    with Site(folder, exists=True, program=release.guacs) as site:
        for command in commands:
            subprocess.run([*release.guacs, *command], env=environment(site), check=True)
        before = runs(site)
    assert {source for source, *_ in before} == {name for name, _ in logs}
    with Site(folder, exists=True) as site:
        assert runs(site) == before
        for number, command in enumerate(commands):
            guacs(*command, "--state", tmp_path / f"state{number}", env=environment(site))
        assert runs(site) == before
