"""What tests/rigs/slurm-polling.sh publishes from a real Slurm."""

import json
from types import SimpleNamespace

import pytest

from tests.support.needs import programs
from tests.support.rig import run_in_box
from tests.support.site import Site

pytestmark = pytest.mark.slow
FORGED = "a|b\n99|99|fake|example|bob|physics|bob|batch|normal|COMPLETED|0:0\n\ufffdc"


@pytest.fixture(scope="module")
def poll(tmp_path_factory):
    programs("slurmctld", "slurmd", "slurmdbd", "sacct", "munged", "mariadbd", "setpriv")
    folder = tmp_path_factory.mktemp("polling")
    out = folder / "out"
    run_in_box("slurm-polling.sh", out, host="slurm.example.org", site=Site(folder / "site"), seconds=400)

    def result(name, status=0):
        said = (out / f"{name}.log").read_text()
        assert int((out / f"{name}.status").read_text()) == status, said
        records = [json.loads(line) for line in (out / f"{name}.json").read_text().splitlines()]
        jobs = {record["JobName"]: record for record in records}
        assert len(jobs) == len(records)
        return SimpleNamespace(jobs=jobs, said=said)

    return result


def test_a_step_that_ended_before_the_window_counts(poll):
    assert poll("steps").jobs["long"]["CpuTime"] >= 0.5
    assert poll("clock").jobs["long"] == poll("steps").jobs["long"]


def test_no_name_passes_for_a_row(poll):
    assert {name: job["UserName"] for name, job in poll("steps").jobs.items()} == {"long": "alice", FORGED: "joao"}


def test_since_goes_back_before_the_saved_mark(poll):
    assert poll("since").jobs.keys() - poll("steps").jobs.keys() == {"old"}


def test_jobs_that_slurmctld_kept_through_an_outage_are_published(poll):
    assert "sacct failed" in poll("outage", status=1).said
    assert poll("after-backlog").jobs.keys() - poll("before-backlog").jobs.keys() == {"during-outage"}


def test_a_clock_that_is_put_back_loses_no_job(poll):
    assert "after-step" in poll("clock").jobs
    assert poll("upgraded").jobs.keys() == poll("clock").jobs.keys()


def test_a_user_from_whom_jobs_are_hidden_is_refused_and_then_loses_none(poll):
    refusal = poll("private", status=1)
    assert "PrivateData=jobs" in refusal.said and "AdminLevel=Operator" in refusal.said and not refusal.jobs
    assert poll("operator").jobs.keys() == poll("clock").jobs.keys() - {"old"}
