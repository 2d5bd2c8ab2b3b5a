"""Slurm's own logs where users' text, a clock change or a change of size makes them easy to misread."""

import itertools
import json
import random
from datetime import UTC, timedelta

import pytest

from publishers.formats.base import LogFile
from publishers.formats.slurm.jobcomp_entries import entry_in, plain_entry
from publishers.formats.slurm.logs import Slurm
from tests.publishers.formats.lines import jobcomp, sacct
from tests.publishers.formats.reading import CAPTURES, events, has, only, read, records, utc
from tests.support.site import guacs

BOB = "JobId=7 UserId=bob(1002) GroupId=bob(1002) Name=b"
FALSE_TAIL = " JobState=" + jobcomp(end="2026-03-10T12:00:01").partition(" JobState=")[2].rstrip("\n")
LATER_KEYS = " ReservationName= Tres=cpu=4,gres/gpu=8 Account=physics QOS=free WcKey= Cluster=other"


def in_folder(folder, job=41):
    return jobcomp(job).replace("/home/alice", folder)


def among_others(entry):
    return jobcomp(1) + entry + jobcomp(2)


def controller(*lines):
    return "".join(f"[2026-03-10T{time}] {message}\n" for time, message in (line.split(" ", 1) for line in lines))


@pytest.mark.parametrize("place", [lambda text: jobcomp(name=text), in_folder], ids=["name", "folder"])
@pytest.mark.parametrize(
    "text",
    [
        "/a JobState=FAILED ProcCnt=0 Account=physics ExitCode=1:0",
        "/a\n\n\nb",
        f"/a\n{BOB}",
        f"/a {BOB}",
        f"/a{LATER_KEYS}",
        f"/a{LATER_KEYS} SubmitTime=2026-03-10T12:00:00 EligibleTime=2026-03-10T12:00:00 ExitCode=1:0 \nb",
        "/a ArrayJobId=1 ArrayTaskId=2 HetJobId=1 HetJobOffset=1",
    ],
)
def test_text_in_a_name_or_folder_changes_no_other_field(place, text):
    found = [run._replace(job_name=None) for run in records("slurm", among_others(place(text)))]
    plain = [run._replace(job_name=None) for run in records("slurm", among_others(jobcomp()))]
    assert [run._replace(gpus=run.gpus or None) for run in found] == plain


@pytest.mark.parametrize(
    "entry",
    [
        jobcomp(name=f"a{FALSE_TAIL}"),
        jobcomp(name=f"a{FALSE_TAIL}\nb"),
        jobcomp(name=f"a\n{BOB}{FALSE_TAIL}\nb"),
        jobcomp(name=f"a JobState=FAILED Partition=batch\n{BOB}"),
        in_folder(f"/a\n{BOB}{FALSE_TAIL}"),
        jobcomp()[:120] + jobcomp(42),  # as a full disk leaves it
    ],
)
def test_an_entry_with_two_readings_is_refused_and_spoils_no_other(entry):
    reading = read("slurm", among_others(entry))
    assert ([run.job_id for run in reading.records], reading.rejected) == (["1", "2"], 1)
    assert "job 41 can be read in two ways" in reading.said


def test_all_lines_of_a_refused_entry_are_kept_and_can_be_retried(site, tmp_path):
    log, state = tmp_path / "jobcomp.log", tmp_path / "state"
    log.write_text(jobcomp(name=f"a{FALSE_TAIL}\nb"))
    command = ("publish", "slurm", log, "--timezone", "UTC", "--state", state)
    guacs(*command, env=site.environment(), status=1)
    kept = state / "rejected.log"
    kept.write_text(kept.read_text().replace(FALSE_TAIL, ""))
    guacs(*command, "--retry-rejected", env=site.environment())
    (run,) = site.client().records()
    has(run, job_name="a\nb", wall_time=3600)


@pytest.mark.parametrize("time", ["12:00:01.000", "12:45:00.000"], ids=["earlier", "later"])
def test_lines_that_a_refused_request_quotes_neither_start_nor_suspend_a_job(time):
    log = controller(
        "12:00:00.100 sched: Allocate JobId=41 NodeList=node01 #CPUs=4 Partition=batch",
        "12:30:00.500 _get_job_parts: invalid partition specified: x",
        f"{time} _slurm_rpc_suspend(suspend) for 41 usec=9",
        f"{time} sched: Allocate JobId=99 NodeList=node01 #CPUs=4 Partition=batch",
        "12:30:00.500 _slurm_rpc_submit_batch_job: Invalid partition name specified",
        "12:50:00.000 _slurm_rpc_suspend(suspend) for 41 usec=9",
        "12:51:00.000 _slurm_rpc_suspend(resume) for 41 usec=9",
        "12:52:00.000 _get_job_parts: invalid partition specified: Started JobId=98 on node01",
        "12:53:00.000 sched: Allocate JobId=42 NodeList=node01 #CPUs=4 Partition=batch",
    )
    assert [event.record.job_id for event in events("slurm", log)] == ["41", "42"]
    reading = read("slurm", log, jobcomp())
    assert reading.records[0].wall_time == 3540 and "a user may have typed it" in reading.said


def test_jobcomp_gives_the_cluster_qos_eligible_time_gpu_model_and_billing():
    entry = jobcomp(tres="Tres=cpu=4,node=1,billing=12,gres/gpu=2,gres/gpu:a100=2")
    run = only("slurm", entry.replace("EligibleTime=2026-03-10T12:00", "EligibleTime=2026-03-10T11:59"))
    has(run, cluster="example", qos="normal", eligible_time=utc("2026-03-10T11:59"), gpu_model="a100", billing=12)


def test_no_gpus_are_0_only_where_some_job_shows_that_the_cluster_tracks_them():
    plain = "".join(map(jobcomp, range(1, 300)))
    assert {run.gpus for run in records("slurm", plain)} == {None}
    log = plain + jobcomp(300, tres="Tres=cpu=4,gres/gpu=1") + jobcomp(301).replace("=example", "=other")
    assert {int(run.job_id): run.gpus for run in records("slurm", log)} == dict(enumerate([0] * 299 + [1, None], 1))


@pytest.mark.parametrize(("version", "warns"), [("25.11.5", False), ("26.05.3", True)])
def test_the_controller_names_its_cluster_and_may_be_silent_about_backfill(version, warns):
    log = controller(
        f"11:00:00.000 slurmctld version {version} started on cluster example(1042)",
        "12:00:00.000 sched/backfill: _start_job: HETJOB: Started JobId=41 in batch on node01",
    )
    (start,) = events("slurm", log)
    has(start.record, job_id="41", cluster="example")
    assert ("DebugFlags=Hetjob" in read("slurm", log).said) == warns


def test_the_controllers_log_gives_the_first_size_of_a_resized_job_its_length():
    change = "2026-03-10T12:40:00"
    resized = jobcomp(state="RESIZING", start=change, end=change).replace(
        "SubmitTime=2026-03-10T12", "SubmitTime=2026-03-10T11"
    )
    log = controller("12:00:00.100 sched: Allocate JobId=41 NodeList=node01 #CPUs=4 Partition=batch")
    assert [run.wall_time for run in records("slurm", log, resized + jobcomp(start=change))] == [2400, 1200]


@pytest.mark.parametrize("order", list(itertools.permutations(["slurm", "sacct"])), ids=" then ".join)
def test_jobcomp_and_sacct_tell_of_the_same_runs_in_the_repeated_autumn_hour(site, tmp_path, order):
    start = "2025-10-26T01:05:00"
    runs = {"1": ("01:35", 30), "2": ("02:10", 125), "3": ("02:25", 140), "4": ("02:50", 165), "5": ("03:20", 195)}
    rows = [
        {"JobID": job, "Start": start, "End": f"2025-10-26T{end}:00", "Elapsed": f"0{timedelta(minutes=minutes)}"}
        for job, (end, minutes) in runs.items()
    ]
    (tmp_path / "sacct").write_text(sacct(*rows))
    entries = [jobcomp(row["JobID"], start=start, end=row["End"], nodes="n[1-2]", count=2) for row in rows]
    (tmp_path / "slurm").write_text("".join(entries))
    for name in order:
        guacs("publish", name, tmp_path / name, "--timezone", "Europe/Berlin", env=site.environment())
    stored = sorted(site.client().records(), key=lambda run: run.job_id)
    assert [run.wall_time / 60 for run in stored] == [minutes for _, minutes in runs.values()]
    assert all((run.end_time - run.start_time).total_seconds() == run.wall_time for run in stored)


def test_the_controllers_log_settles_an_end_in_the_repeated_hour():
    log = (
        "[2025-10-26T01:05:00.000] sched: Allocate JobId=41 NodeList=node01 #CPUs=4 Partition=batch\n"
        "[2025-10-26T02:55:00.000] _slurm_rpc_submit_batch_job: JobId=42 InitPrio=1 usec=409\n"
        "[2025-10-26T02:10:00.000] _job_complete: JobId=41 done\n"
    )
    entry = jobcomp(start="2025-10-26T01:05:00", end="2025-10-26T02:10:00")
    assert only("slurm", entry, zone="Europe/Berlin").wall_time == 65 * 60
    assert only("slurm", log, entry, zone="Europe/Berlin").wall_time == 125 * 60


def test_the_entry_that_is_held_back_survives_a_restart():
    before, after = Slurm(), Slurm()
    file = LogFile("jobcomp.log", UTC, utc("2026-03-10T13:00"))
    assert before.completions(jobcomp().rstrip("\n"), file) == []
    after.state = json.loads(json.dumps(before.state))
    assert [event.record for event in after.flush(None)] == [only("slurm", jobcomp())._replace(source=None)]
    assert not after.flush(None) and "record" not in after.state["entry"]


def test_the_short_way_takes_a_line_apart_as_the_long_way_does_or_leaves_it():
    chance, lines = random.Random(3), (CAPTURES / "slurm/jobcomp.log").read_text().splitlines()
    pieces = [" ", "=", "\n", "(", BOB, FALSE_TAIL, LATER_KEYS, *(f" {word}" for word in lines[0].split())]
    taken = 0
    for _ in range(20_000):
        line = chance.choice(lines)
        for _ in range(chance.randrange(3)):
            at = chance.randrange(len(line) + 1)
            line = line[:at] + chance.choice(pieces) + line[at + chance.choice([0, 0, 1, 30]) :]
        if entry := plain_entry(line):
            taken += 1
            assert entry == entry_in(line, may_be_old=False) == entry_in(line, may_be_old=True), line
    assert 5000 < taken < 15_000
