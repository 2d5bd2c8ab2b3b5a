"""The agent, the service, the loop and a real Slurm. Run in order by test_real_nodes.py."""

import os
import shlex
import signal
import subprocess
from pathlib import Path

import psutil
import pytest

from guacs.protocol.capacity import NodeCapacity
from tests.mgmt_app.capacity.box import MIB, OUT, Tasks, agent, busy_core, held_memory, holding, loop, stays
from tests.support.rig import RIGS
from tests.support.site import Site, guacs, wait_for

MEGABYTES = psutil.virtual_memory().total // MIB
# Room for the tests' own processes, and for the collector's step of 2%.
SPARE = 300 + MEGABYTES // 50


@pytest.fixture(scope="module")
def site():
    subprocess.run(["bash", RIGS / "capacity-slurm.sh", str(MEGABYTES)], check=True)
    with Site(OUT / "site") as running:
        yield running


def run(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


def submit(command, *options):
    run("runuser", "-u", "alice", "--", "sbatch", "--chdir=/tmp", "--output=/dev/null", *options, "--wrap", command)


def reservations():
    return [
        line.split()[0].partition("=")[2] for line in run("scontrol", "-o", "show", "res").splitlines() if "=" in line
    ]


def reason():
    return run("sinfo", "--noheader", "--partition=batch", "--format=%E")


def report(site, cores, megabytes):
    site.client("Publisher").publish_capacity(NodeCapacity("node01", cores, megabytes * MIB))


def settle():
    """After a drain, a node counts as not responding for a moment."""
    wait_for(lambda: "*" not in run("sinfo", "--noheader", "--format=%T"))


def once(site, *options, status=0):
    settle()
    return guacs("capacity", "slurm", "--once", *options, env=site.environment("Capacity"), status=status)


def test_fewer_jobs_start_under_outside_load_and_more_when_it_ends(site):
    tasks = Tasks(Path("/tmp/tasks"))
    with agent(site, 2), loop(site, "slurm", "--drain-below", 100 - 100 * SPARE / MEGABYTES):
        submit(tasks.command, "--array=1-8")
        tasks.expect(2)

        with busy_core():
            wait_for(reservations)
            running = tasks.running()
            stays(lambda: tasks.are_alive(running), 1.5)
            tasks.end_those_running()
            tasks.expect(1)
        tasks.expect(2)

        with held_memory(2 * SPARE):
            wait_for(lambda: reason().startswith("guacs capacity"))
            running = tasks.running()
            stays(lambda: tasks.are_alive(running), 1.5)
            tasks.end_those_running()
            wait_for(lambda: not run("squeue", "--noheader", "--states=running,completing"))
            tasks.expect(0)
        tasks.expect(2)

        tasks.end_all()
        wait_for(lambda: not run("squeue", "--noheader"))
    assert Path("/var/log/slurm/jobcomp.log").read_text().count("JobState=COMPLETED") == 8


def test_slurms_own_jobs_are_not_outside_load(site):
    # With no environment, only their descent from slurmstepd shows whose they are.
    hold = shlex.join(holding(2 * SPARE))
    job = f"env -i sh -c 'while :; do :; done' & env -i {hold} > /tmp/job.out"
    run("sbatch", "--output=/dev/null", "--wrap", job)
    wait_for(lambda: Path("/tmp/job.out").exists() and Path("/tmp/job.out").read_text())
    with agent(site, 1, "--host", "busy") as collector:
        collector.wait_to_say("may use")
        (free,) = (each for each in site.client().capacities() if each.host == "busy")
    run("scancel", "--user=root")
    assert free.cores == 2
    assert free.memory > (MEGABYTES - SPARE) * MIB
    wait_for(lambda: not run("squeue", "--noheader"))


def test_a_node_is_drained_when_its_jobs_hold_all_that_is_free(site):
    submit("sleep 600", f"--mem={MEGABYTES * 3 // 4}")
    wait_for(lambda: run("squeue", "--noheader", "--states=running"))
    report(site, 2, MEGABYTES * 2 // 3)
    once(site)
    assert reason().startswith("guacs capacity")
    run("scancel", "--user=alice")
    wait_for(lambda: not run("squeue", "--noheader"))
    once(site)
    assert reason() == "none"


def test_a_dry_run_changes_nothing_and_a_restore_undoes_everything(site):
    report(site, 0, 100)
    assert "would change" in once(site, "--dry-run", "--min-cores", 0).stdout
    assert (reservations(), reason()) == ([], "none")
    assert "to 0 cores and 0 MiB: 0 cores and 100 MiB free; drained" in once(site, "--min-cores", 0).stdout
    assert len(reservations()) == 2
    assert once(site, "--min-cores", 0).stdout == ""
    once(site, "--restore")
    assert (reservations(), reason()) == ([], "none")


def test_an_administrators_reservation_and_drain_are_left_alone(site):
    settle()
    booking = ("ReservationName=course", "Nodes=node01", "CoreCnt=1", "StartTime=now", "Duration=60", "Users=bob")
    run("scontrol", "create", "reservation", *booking)
    report(site, 0, MEGABYTES)
    assert "node01: scontrol create reservation" in once(site, "--min-cores", 0, status=1).stderr
    assert len(reservations()) == 2

    run("scontrol", "update", "NodeName=node01", "State=DRAIN", "Reason=bad disk | guacs capacity: no")
    report(site, 0, 100)
    once(site, "--min-cores", 0)
    once(site, "--restore")
    assert (reservations(), reason()) == (["course"], "bad disk | guacs capacity: no")
    run("scontrol", "delete", "ReservationName=course")
    run("scontrol", "update", "NodeName=node01", "State=RESUME")


def test_cores_that_were_lost_during_a_drain_are_withheld_when_it_ends(site):
    for cores, megabytes, expected in [(2, 100, 0), (1, 100, 0), (1, MEGABYTES, 1), (2, MEGABYTES, 0)]:
        report(site, cores, megabytes)
        once(site)
        assert len(reservations()) == expected


def test_a_controller_that_is_away_is_tried_again(site):
    controller = psutil.Process(int(Path("/run/slurm/slurmctld.pid").read_text()))
    os.kill(controller.pid, signal.SIGTERM)
    wait_for(lambda: not controller.is_running())
    report(site, 1, MEGABYTES)
    with loop(site, "slurm", "--interval", 0.5) as feedback:
        feedback.wait_to_say("Unable to contact slurm controller")
        run("slurmctld")
        feedback.wait_to_say("working again")
        assert reservations() == ["guacs-capacity-node01-1"]
