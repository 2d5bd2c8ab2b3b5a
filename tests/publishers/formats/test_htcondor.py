"""HTCondor's logs. The captures are from a real personal pool (23.9), made by tests/rigs/htcondor.sh."""

import re

import pytest

from tests.publishers.formats.lines import START, condor_ad, condor_event
from tests.publishers.formats.reading import CAPTURE_ZONE, CAPTURES, MIB, events, has, only, read, records, utc
from tests.publishers.formats.rig_jobs import check_htcondor_jobs

HISTORY, EVENT_LOG = CAPTURES / "htcondor" / "history", CAPTURES / "htcondor" / "EventLog"
JOBS = CAPTURES / "htcondor" / "jobs.tsv"


def story(*entries):
    return "".join(condor_event(kind, f"2026-03-10 {time}", *body) for kind, time, *body in entries)


def test_the_history_and_the_event_log_agree_with_what_the_jobs_did():
    from_history = records("htcondor", HISTORY)
    written = from_history[-1].end_time
    from_events = records("htcondor", EVENT_LOG.read_text(), zone=CAPTURE_ZONE, modified=written)
    for runs in (from_history, from_events):
        check_htcondor_jobs(runs, JOBS)
    assert [(run.start_time, run.end_time) for run in from_events] == [(r.start_time, r.end_time) for r in from_history]
    has(
        from_history[-1], job_name="ok", user_name="alice", project_name="virology", command="/bin/sh /home/alice/ok.sh"
    )


def test_ads_may_be_parted_by_blank_lines_or_lie_in_a_file_each(tmp_path):
    ads = re.split(r"(?m)^\*\*\*.*\n", HISTORY.read_text())[:-1]
    for number, ad in enumerate(ads):
        (tmp_path / f"history.{number}.0").write_text(ad)
    assert records("htcondor", "\n".join(ads) + "\n") == records("htcondor", tmp_path) == records("htcondor", HISTORY)


def test_an_ad_sums_up_all_its_runs():
    cpu = {"RemoteUserCpu": 10.0, "CumulativeRemoteUserCpu": 30.0, "RemoteSysCpu": 1.0}
    ad = condor_ad(JobCurrentStartDate=START + 3000, RequestGPUs=2, x509userproxysubject='"/CN=A \\"B\\""', **cpu)
    has(
        only("htcondor", ad),
        start_time=utc("2026-03-10T12:00"),
        wall_time=3600,
        cpu_time=31,
        gpus=2,
        grid_id='/CN=A "B"',
    )


@pytest.mark.parametrize(
    ("interruption", "reason"),
    [
        ([(4, "12:10:00")], "preempted"),
        ([(24, "12:10:00")], "node-failure"),
        ([(12, "12:10:00", "Code 1 Subcode 0")], "requeued"),
        ([(4, "12:10:00"), (12, "12:10:01", "Code 34 Subcode 0")], "memory"),
    ],
)
def test_an_interrupted_run_is_a_record_of_its_own(interruption, reason):
    log = story((0, "11:00:00"), (1, "12:00:00"), *interruption, (1, "12:30:00"), (5, "13:00:00"))
    ends = [event.record for event in events("htcondor", log) if event.is_end]
    assert [(run.end_reason, run.wall_time) for run in ends] == [(reason, 600), ("exit", 1800)]
    assert {run.submit_time for run in ends} == {utc("2026-03-10T11:00")}


def test_an_eviction_at_the_end_of_the_log_is_not_lost():
    has(only("htcondor", story((1, "12:00:00"), (4, "12:10:00"))), status="aborted", exec_host="node1")


def test_blank_cells_of_the_resource_table_are_not_misread():
    table = ["Cpus : 4 4", 'GPUs :     1 "CUDA0"', "Disk (KB) :  10  20", "Memory (MB) : 50 100 128"]
    record = only(
        "htcondor", story((1, "12:00:00"), (5, "13:00:00", "(1) Normal termination (return value 2)", *table))
    )
    has(record, processors=4, gpus=1, disk=None, resident_memory=50 * MIB, requested_memory=100 * MIB, exit_code=2)


def test_times_in_utc_need_no_zone():
    assert only("htcondor", condor_event(5, "2026-03-10T13:00:00.123Z"), zone="Asia/Tokyo").end_time.hour == 13


def test_reading_both_kinds_of_log_gets_a_warning():
    assert "can count it twice" in read("htcondor", HISTORY, EVENT_LOG).said
