"""Real load, real schedulers. The tests themselves are in the boxed_*.py files, each run in order inside a box."""

import os

import pytest

from tests.mgmt_app.capacity.box import run_python_in_box
from tests.mgmt_app.capacity.zookeeper import needs_zookeeper
from tests.peers.yarn.peer import build
from tests.support.needs import programs, root


@pytest.fixture
def run_boxed(tmp_path):
    root()
    programs("taskset")
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("needs two cores")

    def run(name, share=()):
        options = ("-x", "-q", "--tb=short", "--durations=0", "-p", "no:cacheprovider")
        run_python_in_box(tmp_path, "-m", "pytest", *options, f"tests/mgmt_app/capacity/boxed_{name}.py", share=share)

    return run


@pytest.mark.slow
def test_the_collector_tells_outside_load_from_the_schedulers_own(run_boxed):
    run_boxed("collector")


@pytest.mark.slow
def test_yarn_starts_as_many_containers_as_really_fit(run_boxed):
    programs("javac", "mvn")
    needs_zookeeper()
    run_boxed("yarn", share=[build()])


@pytest.mark.slow
def test_slurm_starts_as_many_jobs_as_really_fit(run_boxed):
    programs("slurmctld", "slurmd", "sbatch", "munged")
    run_boxed("slurm")
