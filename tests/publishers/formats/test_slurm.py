"""Slurm's logs. The captures are from a real Slurm 22.05, and truth.tsv says what their jobs did."""

import csv
import itertools

import pytest

from tests.publishers.formats.lines import jobcomp, sacct
from tests.publishers.formats.reading import (
    CAPTURE_ZONE,
    CAPTURES,
    GIB,
    KIB,
    MIB,
    events,
    has,
    only,
    read,
    records,
    utc,
)
from tests.support.site import guacs

SLURM = CAPTURES / "slurm"
LOGS = [("slurm", SLURM / name) for name in ("jobcomp.log", "slurmctld.log")]
LOGS += [("sacct", path) for path in sorted(SLURM.glob("sacct-parsable2*"))]
STATUS = {"COMPLETED": "completed", "CANCELLED": "aborted", "REQUEUED": "aborted"}


def captured(name, file):
    return records(name, SLURM / file, zone=CAPTURE_ZONE)


@pytest.mark.parametrize(("name", "file"), [("slurm", ""), ("sacct", "sacct-parsable2-by-job-id.txt")])
def test_the_captures_agree_with_what_really_happened(name, file):
    found = sorted(captured(name, file), key=lambda run: (run.job_id, run.end_time))
    with (SLURM / "truth.tsv").open() as table:
        truth = list(csv.DictReader(table, delimiter="\t"))
    assert len(found) == sum(len(job["expected_state"].split(",")) for job in truth) == 19
    for job in truth:
        runs = [run for run in found if run.job_id.partition("_")[0] == job["job_id"]]
        assert [run.status for run in runs] == [STATUS.get(each, "failed") for each in job["expected_state"].split(",")]
        assert abs((runs[0].submit_time - utc(job["submitted_utc"])).total_seconds()) <= 1
        for run in runs:
            has(run, user_name=job["user"], project_name=job["account"], job_name=job["name"].replace("\\n", "\n"))
            assert (run.start_time is None) == (run.wall_time is None) == (job["case"] in ("s05", "s14", "s15"))


def test_no_two_logs_give_different_values_for_a_run():
    seen = {}
    for name, path in LOGS:
        for event in events(name, path, zone=CAPTURE_ZONE):
            if event.is_end:
                seen.setdefault((event.record.job_id, event.record.end_time), []).append(event.record)
    assert len(seen) == 19
    for versions in seen.values():
        assert len(versions) >= 2
        for one, other in itertools.combinations(versions, 2):
            assert one.filled_from(other) == other.filled_from(one)


@pytest.mark.slow
@pytest.mark.parametrize("logs", [LOGS, LOGS[::-1]], ids=["jobcomp first", "sacct first"])
def test_the_captures_published_together_give_one_record_a_run_and_again_change_nothing(site, tmp_path, logs):
    states = (tmp_path / str(number) for number in itertools.count())

    def publish(name, path):
        guacs("publish", name, path, "--timezone", CAPTURE_ZONE, "--state", next(states), env=site.environment())

    client = site.client()
    for log in logs:
        publish(*log)
    history, cursor = list(client.records()), client.changes().cursor
    assert len(history) == 19 and client.running_jobs() == []
    has(next(run for run in history if run.job_id == "9"), cpu_time=3.057, requested_time=300, source="slurm")

    for log in [*logs, *reversed(logs)]:
        publish(*log)
        assert list(client.records()) == history
    assert not client.changes(cursor).changes and client.running_jobs() == []


def test_the_controllers_log_gives_a_start_for_each_run():
    starts = [event.record for event in events("slurm", SLURM / "slurmctld.log", zone=CAPTURE_ZONE)]
    ran = {(run.job_id, run.start_time, run.queue) for run in captured("slurm", "jobcomp.log") if run.start_time}
    assert {(start.job_id, start.start_time, start.queue) for start in starts} == ran


@pytest.mark.parametrize(
    ("message", "job"),
    [
        ("sched: _slurm_rpc_allocate_resources JobId=12 NodeList=n[1-2] usec=402", "12"),
        ("sched: Allocate JobID=7_1(10) NodeList=n[1-2] #CPUs=1", "7_1"),
        ("backfill: Started JobId=77+1(78) on n[1-2]", "77+1"),
    ],
)
def test_other_spellings_of_a_start_are_read(message, job):
    waits = "[2026-03-10T12:00:00.100] sched: _slurm_rpc_allocate_resources JobId=9 NodeList=(null) usec=40\n"
    (start,) = events("slurm", f"{waits}[2026-03-10T12:00:00.100] {message}\n")
    has(start.record, job_id=job, exec_host="n1 n2", num_nodes=2)


def test_steps_give_the_job_its_memory_and_disk():
    job = next(run for run in captured("sacct", "sacct-parsable2.txt") if run.job_id == "9")
    has(job, cpu_time=3.057, resident_memory=212848 * KIB, memory=219444 * KIB, requested_memory=500 * MIB)
    assert job.disk == pytest.approx(0.07 * MIB, abs=2)


def test_a_cpu_time_of_0_with_no_steps_is_unknown():
    assert {run.cpu_time for run in captured("sacct", "sacct-parsable2-allocations-epoch.txt")} == {None}


def test_a_working_directory_may_hold_a_newline():
    log = jobcomp(1) + jobcomp(2, state="FAILED", exit="3:0").replace("/home/alice", "/home/two\nlines")
    assert [run.exit_code for run in records("slurm", log)] == [0, 3]


def test_jobcomp_from_before_accounts_were_logged_is_read():
    old = jobcomp().partition("ReservationName")[0] + "\n"
    has(only("slurm", old), project_name="staff", processors=4, status="completed", submit_time=None)


@pytest.mark.parametrize(
    ("tres", "gpus"),
    [("Tres=gres/gpu=4,gres/gpu:a100=4", 4), ("Tres=gres/gpu:a100=1,gres/gpu:v100=2", 3), ("Gres=gpu:k80:2", 2)],
)
def test_gpus_are_counted_once(tres, gpus):
    assert only("slurm", jobcomp(tres=tres, nodes="n[1-2]", count=2)).gpus == gpus


def test_sacct_gives_gpus_and_abbreviated_counts():
    row = {"AllocTRES": "cpu=4,gres/gpu=2,gres/gpumem=80G,mem=2G", "NNodes": "2K", "TimelimitRaw": "90"}
    has(only("sacct", sacct(row)), gpus=2, num_nodes=2048, requested_memory=2 * GIB, requested_time=5400)


def test_a_node_list_is_spelt_out():
    record = only("slurm", jobcomp(nodes="a1,r[1-2]n[09-10,15],gpu[7]-ib"))
    assert record.exec_host == "a1 r1n09 r1n10 r1n15 r2n09 r2n10 r2n15 gpu7-ib"


def test_an_absurd_node_list_is_refused():
    assert "more than 200,000" in read("slurm", jobcomp(nodes="n[1-99999999999]")).said


@pytest.mark.parametrize(("name", "whole"), [("slurm", jobcomp), ("sacct", lambda job: sacct({"JobID": str(job)}))])
@pytest.mark.parametrize("kept", [0.25, 0.5, 0.75, 0.9])
def test_a_line_that_is_cut_short_spoils_no_other(name, whole, kept):
    *header, first = whole(1).splitlines(keepends=True)
    log = "".join(header) + first[: int(len(first) * kept) - 2] + "\n" + whole(2).splitlines(keepends=True)[-1]
    reading = read(name, log)
    assert ([record.job_id for record in reading.records], reading.rejected) == (["2"], 1)


def test_free_text_may_hold_bars_and_newlines_in_any_column():
    row = {"JobName": "a|b\nc", "SubmitLine": "sbatch --wrap x | y", "User": "alice"}
    has(only("sacct", sacct(row)), job_name=row["JobName"], command=row["SubmitLine"], user_name="alice")


def test_sacct_output_may_have_another_separator_a_closing_one_and_repeated_headers():
    log = sacct({"JobID": "1"}) + sacct({"JobID": "2", "User": "bob"})
    expected = records("sacct", log)
    assert [run.user_name for run in expected] == [None, "bob"]
    assert records("sacct", log.replace("|", ";")) == records("sacct", log.replace("\n", "|\n")) == expected


@pytest.mark.parametrize(
    ("log", "cause"),
    [
        (SLURM / "sacct-default.txt", "has no End column"),
        ("COMPLETED|41|4|2026-03-10T13:00:00\n", "no header"),
        ("41           work  COMPLETED      0:0\n", "no header"),
    ],
)
def test_sacct_output_that_cannot_give_records_gets_one_message(log, cause):
    reading = read("sacct", log)
    assert not reading.is_clean and len(reading.messages) == 1
    assert cause in reading.said and "--parsable2" in reading.said


def test_spaces_after_every_line_and_a_row_of_units_change_nothing():
    plain = "JobID|State|End|Elapsed|JobName\n41|COMPLETED|2026-03-10T13:00:00|01:00:00|work\n"
    assert records("sacct", plain.replace("\n", "  \n")) == records("sacct", plain)
    assert records("sacct", plain.replace("\n", "\n|||-|\n", 1)) == records("sacct", plain)


def test_a_shells_or_in_a_command_is_no_empty_column():
    row = {"SubmitLine": "sbatch --wrap a || b", "Suspended": "00:00:00", "SystemComment": "", "User": "alice"}
    has(only("sacct", sacct(row)), command=row["SubmitLine"], user_name="alice")
