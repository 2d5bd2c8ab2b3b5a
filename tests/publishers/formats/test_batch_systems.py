"""Every field and every kind of end in PBS, Grid Engine, LSF, YARN and SWF."""

import pytest

from guacs.protocol.record import Record
from publishers.formats.swf import trace_records
from tests.publishers.formats.lines import END, START, gridengine, lsf, pbs, yarn
from tests.publishers.formats.reading import GIB, KIB, MIB, events, has, only, read, records, utc

PLAIN = Record(
    job_id="41",
    job_name="work",
    user_name="alice",
    project_name="virology",
    queue="short",
    exec_host="node1",
    submit_time=utc("2026-03-10T11:50"),
    start_time=utc("2026-03-10T12:00"),
    end_time=utc("2026-03-10T13:00"),
    cpu_time=100.5,
    wall_time=3600,
    processors=1,
    num_nodes=1,
    status="completed",
    gpus=0,
    exit_code=0,
    end_reason="exit",
)
UNIVA = ":NONE:{}:1048576:0:login:/home/alice:qsub work.sh:3601.5:95"
SWF_HEADER = f"; Version: 2.2\n;UnixStartTime: {START}\n; Queue: 1 short\n; Partition: 2 big\n"


def test_a_pbs_end_fills_every_field_that_it_has():
    used = {"resources_used__cput": "00:01:40", "resources_used__mem": "1024kb", "resources_used__vmem": "2mb"}
    line = pbs(exec_host="node1/0", project="virology", owner="alice@login", Resource_List__pmem="1gb", **used)
    assert only("pbs", line) == PLAIN._replace(
        job_id="41.head", from_host="login", cpu_time=100, memory=2 * MIB, resident_memory=MIB, source="pbs"
    )._replace(requested_time=7200, requested_memory=GIB)


def test_a_grid_engine_line_fills_every_field_that_it_has():
    line = gridengine(category="-l h_rt=2:00:00,h_vmem=1G,gpu=2", later=UNIVA.format("NONE"))
    assert only("gridengine", line) == PLAIN._replace(
        queue="short.q", from_host="login", memory=4 * MIB, resident_memory=MIB, disk=GIB // 2, source="gridengine"
    )._replace(requested_time=7200, requested_memory=GIB, gpus=2, command="qsub work.sh")


def test_an_lsf_line_fills_every_field_that_it_has():
    assert only("lsf", lsf(command='echo ""a b""\nexit')) == PLAIN._replace(
        from_host="login", memory=2 * MIB, resident_memory=MIB, source="lsf", command='echo "a b"\nexit'
    )


@pytest.mark.parametrize(
    ("name", "log", "status", "reason"),
    [
        ("pbs", pbs(Exit_status=3), "failed", "exit"),
        ("pbs", pbs(Exit_status=265), "failed", "signal"),
        ("pbs", pbs("D") + pbs(Exit_status=271), "aborted", "cancelled"),
        ("pbs", pbs("D") + pbs(Exit_status=271, Resource_List__walltime="00:59:00"), "failed", "timeout"),
        ("pbs", pbs(Exit_status=-11), "failed", "timeout"),
        ("pbs", pbs(Exit_status=-11, run_count=1), "aborted", "requeued"),
        ("pbs", pbs(Exit_status=-27, run_count=1), "failed", "memory"),
        ("gridengine", gridengine(code=2), "failed", "exit"),
        ("gridengine", gridengine(failed=100, code=137), "failed", "signal"),
        ("gridengine", gridengine(failed=37, code=137, category="-l h_rt=3600"), "failed", "timeout"),
        ("gridengine", gridengine(failed=100, code=137, later=UNIVA.format("alice@login")), "aborted", "cancelled"),
        ("gridengine", gridengine(failed=25, code=99), "aborted", "requeued"),
        ("gridengine", gridengine(failed=26), "failed", None),
        ("lsf", lsf(state=32, wait_status=768), "failed", "exit"),
        ("lsf", lsf(state=32, wait_status=9), "failed", "signal"),
        ("lsf", lsf(state=32, wait_status=33280, exit_info=14), "aborted", "cancelled"),
        ("lsf", lsf(state=32, wait_status=35840, exit_info=5), "failed", "timeout"),
        ("lsf", lsf(state=32, wait_status=33280, exit_info=16), "failed", "memory"),
        ("yarn", yarn(finalStatus="FAILED"), "failed", None),
        ("yarn", yarn(finalStatus="UNDEFINED"), "completed", None),
        ("yarn", yarn(state="KILLED", finalStatus="KILLED"), "aborted", "cancelled"),
    ],
)
def test_each_kind_of_end_has_its_status_and_reason(name, log, status, reason):
    has(only(name, log), status=status, end_reason=reason)


@pytest.mark.parametrize(
    ("name", "log"),
    [
        ("pbs", pbs(start=0, exec_host=None, resources_used__walltime=None)),
        ("gridengine", gridengine(times=(START, 0, END), failed=26)),
        ("lsf", lsf(hosts="0", start=0, state=32, cpu="-1 -1")),
        ("yarn", yarn(state="KILLED", launchTime=0, vcoreSeconds=0, appMasterHost="N/A")),
        ("swf", SWF_HEADER + "41 0 3600 -1 -1 -1 -1 4 60 -1 5 1 1 -1 -1 -1 -1 -1\n"),
    ],
)
def test_a_job_that_never_ran_has_no_start_and_no_wall_time(name, log):
    record = only(name, log)
    has(record, start_time=None, wall_time=None, cpu_time=None, end_time=utc("2026-03-10T13:00"))
    assert record.status != "completed"


@pytest.mark.parametrize(
    ("name", "whole"), [("pbs", pbs()), ("gridengine", gridengine()), ("lsf", lsf()), ("yarn", yarn())]
)
def test_a_line_that_is_cut_short_is_rejected_alone(name, whole):
    reading = read(name, whole + whole[: len(whole) * 2 // 3] + "\n" + whole.replace("41", "42"))
    assert (len(reading.records), reading.rejected) == (2, 1) and "log0:2: " in reading.said


@pytest.mark.parametrize("name", ["slurm", "sacct", "pbs", "gridengine", "lsf", "htcondor", "yarn", "swf", "ur", "csv"])
def test_a_log_of_another_format_gets_one_message(name):
    for other, line in {"pbs": pbs(), "gridengine": gridengine(), "lsf": lsf(), "yarn": yarn()}.items():
        if other != name:
            reading = read(name, line * 3)
            assert not reading.is_clean and len(reading.messages) == 1 and "does not look like" in reading.said


@pytest.mark.parametrize(
    ("values", "gpus"),
    [
        ({"Resource_List__ngpus": 4}, 4),
        ({"Resource_List__nodes": "2:ppn=8:gpus=2+1:gpus=1"}, 5),
        ({"exec_gpus": "n1-gpu/1+n1-gpu/0"}, 2),
        ({}, 0),
    ],
)
def test_pbs_gpus_are_found_wherever_a_release_puts_them(values, gpus):
    assert only("pbs", pbs(**values)).gpus == gpus


def test_the_pbs_project_is_the_account_else_a_chosen_project_else_the_group():
    choices = [{"account": "a", "project": "p"}, {"project": "p"}, {"project": "_pbs_project_default"}]
    assert [only("pbs", pbs(**values)).project_name for values in choices] == ["a", "p", "staff"]


def test_an_empty_torque_rerun_line_ends_the_run_that_was_under_way():
    log = pbs("S", stamp="03/10/2026 07:00:00") + "03/10/2026 07:20:00;R;41.head;\n"
    assert [event.topic for event in events("pbs", log)] == ["JobStarted", "JobAborted"]
    has(only("pbs", log), end_time=utc("2026-03-10T12:20"), wall_time=1200, end_reason="requeued", user_name="alice")


def test_an_array_is_its_tasks():
    assert only("pbs", pbs(job="41[].head") + pbs(job="41[7].head")).job_id == "41[7].head"
    assert only("gridengine", gridengine(task=7)).job_id == only("lsf", lsf(task=7)).job_id == "41_7"


def test_the_processes_of_a_parallel_grid_engine_job_add_to_it():
    parallel = {"pe": "mpi", "slots": 8, "category": "-l h_rt=1:00:00,h_vmem=1G -pe mpi 8"}
    log = gridengine(host="node2", pe_task="1.node2", times=(0, START, END - 5), **parallel) + gridengine(**parallel)
    record = only("gridengine", log)
    has(record, cpu_time=201, exec_host="node1 node2", num_nodes=2, processors=8, requested_memory=8 * GIB)


def test_lsf_memory_requests_are_in_the_sites_unit():
    line = lsf().replace('"short" ""', '"short" "rusage[mem=4]"')
    assert [only("lsf", line, **unit).requested_memory for unit in ({}, {"unit": "GB"})] == [4 * MIB, 4 * GIB]


def test_a_yarn_summary_gives_averages_and_no_cpu_time():
    line = yarn(
        name=r"a\,b\=c\\", resourceSeconds=r"3686400 MB-seconds\, 14400 vcore-seconds\, 7200 yarn.io/gpu-seconds"
    )
    record = only("yarn", line)
    has(record, job_name="a,b=c\\", user_name="alice", exec_host="node1", processors=4, gpus=2, cpu_time=None)
    has(record, start_time=utc("2026-03-10T12:00"), submit_time=utc("2026-03-10T11:59:49"), wall_time=3600.25)
    assert record.requested_memory == pytest.approx(GIB, rel=1e-3)


def test_an_older_yarn_summary_has_fewer_keys():
    line = yarn(submitTime=None, launchTime=None, memorySeconds=None, vcoreSeconds=None, name="f(a, b)")
    has(only("yarn", line), start_time=utc("2026-03-10T11:59:50"), processors=None, job_name="f(a, b)")


def test_a_yarn_application_starts_when_it_is_running():
    line = (
        "2026-03-10 12:00:03,500 INFO org.apache.hadoop.yarn.server.resourcemanager.rmapp.RMAppImpl: "
        "application_1773100000000_0041 State change from ACCEPTED to RUNNING on event = ATTEMPT_REGISTERED\n"
    )
    start, end = events("yarn", line + yarn())
    assert (start.topic, start.record.job_id) == ("JobStarted", end.record.job_id)


def test_swf_averages_become_totals(tmp_path):
    (tmp_path / "trace").write_text(SWF_HEADER + "7 120 30 3600 4 100.25 2048 8 7200 4096 1 12 3 5 1 -1 -1 -1\n")
    (record,) = trace_records(tmp_path / "trace")
    has(record, submit_time=utc("2026-03-10T12:02"), end_time=utc("2026-03-10T13:02:30"), processors=4, cpu_time=401)
    has(record, resident_memory=4 * 2048 * KIB, requested_memory=8 * 4096 * KIB, requested_time=7200, queue="short")
    has(record, user_name="12", project_name="3", command="5", status="completed")


def test_swf_with_no_header_and_no_wait_starts_at_the_submit_time():
    reading = read("swf", "7 120 -1 60 -1 -1 -1 8 -1 -1 -1 -1 -1 -1 -1 2 -1 -1\n")
    has(reading.records[0], start_time=utc("1970-01-01T00:02"), processors=8, status="completed", queue="2")
    assert "no UnixStartTime" in reading.said


def test_an_swf_job_with_no_times_follows_the_job_before_it():
    jobs = "7 120 -1 60 1 -1 -1 1 -1 -1 1 1 1 -1 -1 -1 -1 -1\n8" + " -1" * 17 + "\n"
    reading = read("swf", SWF_HEADER + jobs)
    has(reading.records[0], job_id="8", end_time=utc("2026-03-10T12:02"), submit_time=None, start_time=None)
    assert reading.is_clean and "no submit time" in reading.said


@pytest.mark.parametrize("number", ["inf", "nan", "9" * 30])
def test_an_absurd_swf_number_is_rejected(number):
    assert ":5: a field is out of range" in read("swf", f"{SWF_HEADER}7 0 0 60 1 -1 -1 1 {number}{' 1' * 9}\n").said


def test_a_preempted_swf_job_is_counted_once():
    whole, *parts = (
        f"7 {submit} {wait} {run} 1 -1 -1 1 -1 -1 {state} 1 1 -1 -1 -1 -1 -1\n"
        for submit, wait, run, state in ((0, 0, 90, 1), (0, 0, 60, 2), (-1, 60, 30, 3))
    )
    assert only("swf", SWF_HEADER + whole + "".join(parts)).wall_time == 90
    runs = records("swf", SWF_HEADER + "".join(parts))
    assert [(run.status, run.end_time.timestamp() - START) for run in runs] == [("aborted", 60), ("completed", 150)]
