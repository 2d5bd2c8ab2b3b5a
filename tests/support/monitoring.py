"""Fixtures for the tests of agents, samples and their analysis."""

import os
import subprocess

import pytest

from tests.support.site import Site


@pytest.fixture(autouse=True)
def outside_any_job(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    for name in [name for name in os.environ if name.startswith(("SLURM_", "PBS_", "LSB_", "SGE_", "GUACS_JOB"))]:
        monkeypatch.delenv(name)


@pytest.fixture(scope="session")
def shared_site(tmp_path_factory):
    """One service for the tests that keep to jobs and hosts of their own."""
    with Site(tmp_path_factory.mktemp("monitoring") / "site") as running:
        yield running


@pytest.fixture
def start(tmp_path):
    """Starts a process that ends with the test. Its `log` has its output."""
    started = []

    def start(*command, **options):
        log = tmp_path / f"process-{len(started)}.log"
        with log.open("wb") as output:
            streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
            started.append(subprocess.Popen(list(map(str, command)), **streams | options))
        started[-1].log = log
        return started[-1]

    yield start
    for process in started:
        process.terminate()
    for process in started:
        process.wait(60)
