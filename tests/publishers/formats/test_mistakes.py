"""The kinds of input that other accounting tools have got wrong."""

import json

import pytest

from tests.publishers.formats.lines import END, START, condor_ad, condor_event, gridengine, jobcomp, lsf, pbs, sacct
from tests.publishers.formats.reading import GIB, MIB, events, has, only, read, records, utc

STOCKHOLM = "Europe/Stockholm"  # whose clocks go from 03:00 back to 02:00 on 2026-10-25


@pytest.mark.parametrize(
    ("name", "log", "cores", "hosts"),
    [
        ("pbs", pbs(exec_host="n1/0*8+n2/0*8"), 16, "n1 n2"),
        ("pbs", pbs(exec_host="b391/0-1,5,11"), 4, "b391"),
        ("pbs", pbs(exec_host="n1/1+n1/0+n2/0", Resource_List__ncpus=1), 3, "n1 n2"),
        ("pbs", pbs(exec_host="n1/0*0", Resource_List__ncpus=48), 48, "n1"),
        ("lsf", lsf(hosts='1 "16*host"'), 16, "host"),
        ("lsf", lsf(hosts='3 "a" "a" "b"', asked='2 "a" "b"'), 3, "a b"),
    ],
)
def test_every_core_of_a_host_list_is_counted(name, log, cores, hosts):
    has(only(name, log), processors=cores, exec_host=hosts, num_nodes=len(hosts.split()))


@pytest.mark.parametrize(
    ("state", "status", "reason"),
    [
        ("CANCELLED by 1002", "aborted", "cancelled"),
        ("OUT_OF_MEMORY", "failed", "memory"),
        ("REQUEUED", "aborted", "requeued"),
        ("PREEMPTED", "aborted", "preempted"),
        ("TIMEOUT", "failed", "timeout"),
        ("NODE_FAIL", "failed", "node-failure"),
    ],
)
def test_every_final_slurm_state_is_usage(state, status, reason):
    for name, log in (("sacct", sacct({"State": state})), ("slurm", jobcomp(state=state.split()[0]))):
        has(only(name, log), status=status, end_reason=reason, wall_time=3600, processors=4, exit_code=None)


@pytest.mark.parametrize(("name", "log"), [("sacct", sacct({"State": "MELTED"})), ("slurm", jobcomp(state="MELTED"))])
def test_a_state_never_seen_before_is_usage_and_warns(name, log):
    reading = read(name, log)
    assert [(record.status, record.wall_time) for record in reading.records] == [("failed", 3600)]
    assert reading.is_clean and '"MELTED" is not known' in reading.said


def test_unfinished_slurm_jobs_are_not_history():
    log = sacct({"State": "RUNNING", "End": "Unknown"}, {"JobID": "42", "State": "PENDING", "Start": "Unknown"})
    assert records("sacct", log) == []
    assert [(event.topic, event.record.job_id) for event in events("sacct", log)] == [("JobStarted", "41")]


def test_durations_are_judged_field_by_field():
    has(only("sacct", sacct({"Elapsed": "2-01:24:56", "TotalCPU": "01:05.753"})), wall_time=177_896, cpu_time=65.753)
    mixed = pbs(resources_used__cput="7200", resources_used__walltime="00:59:00", Resource_List__walltime="100:00:00")
    has(only("pbs", mixed), cpu_time=7200, wall_time=3540, requested_time=360_000)


def test_steps_tasks_and_components_give_one_record_a_run():
    jobs = ["41", "41_100", "77+0", "77+1"]
    rows = [{"JobID": job + step} for job in jobs for step in ("", ".batch", ".extern", ".interactive", ".0")]
    assert [event.record.job_id for event in events("sacct", sacct(*rows))] == jobs
    log = jobcomp(140, ids="ArrayJobId=41 ArrayTaskId=100 ") + jobcomp(78, ids="HetJobId=77 HetJobOffset=1 ")
    assert [record.job_id for record in records("slurm", log)] == ["41_100", "77+1"]


def test_each_run_of_one_id_is_counted_once():
    years_later = {"Start": "2029-03-10T12:00:00", "End": "2029-03-10T13:00:00"}
    again = {"Start": "2026-03-10T14:00:00", "End": "2026-03-10T15:00:00"}
    runs = records("sacct", sacct({"State": "REQUEUED"}, again, years_later))
    assert [(run.job_id, run.status) for run in runs] == [("41", "aborted"), ("41", "completed"), ("41", "completed")]

    runs = records("pbs", pbs("S") + pbs("R") + pbs("S", start=END + 60) + pbs(start=END + 60, end=END + 3660))
    assert [(run.end_reason, run.wall_time) for run in runs] == [("requeued", 3600), ("exit", 3600)]


def test_an_empty_torque_rerun_line_after_the_end_is_no_run():
    assert only("pbs", pbs("S") + pbs("E") + "03/10/2026 13:00:12;R;41.head;\n").status == "completed"


def test_a_grid_engine_line_with_every_time_0_is_ignored():
    assert only("gridengine", gridengine(40, (0, 0, 0), failed=1) + gridengine(41)).job_id == "41"


def test_a_suspended_job_is_charged_its_elapsed_time():
    controller = "".join(
        f"[2026-03-10T12:{minute}:00.500] _slurm_rpc_suspend({action}) for 41 usec=335\n"
        for minute, action in ((10, "suspend"), (50, "resume"))
    )
    paused = [
        condor_event(kind, f"2026-03-10 {time}:00") for kind, time in ((1, "12:00"), (10, "12:10"), (11, "12:50"))
    ]
    for name, *logs in [
        ("sacct", sacct({"Elapsed": "00:20:00"})),
        ("slurm", controller, jobcomp()),
        ("pbs", pbs(resources_used__walltime="00:20:00")),
        ("htcondor", condor_ad(CumulativeSuspensionTime=2400)),
        ("htcondor", "".join(paused) + condor_event(5, "2026-03-10 13:00:00")),
    ]:
        has(only(name, *logs), wall_time=1200, start_time=utc("2026-03-10T12:00"), end_time=utc("2026-03-10T13:00"))


def test_separators_inside_values_are_kept_whole():
    assert only("sacct", sacct({"JobName": "a | b|c"})).job_name == "a | b|c"
    assert only("slurm", jobcomp(name="a | b")).job_name == "a | b"
    has(only("pbs", pbs(account='"a b"', jobname="x;y")), project_name="a b", job_name="x;y", queue="short")
    assert only("pbs", pbs(jobname="two words")).job_name == "two words"


def test_a_job_across_the_autumn_clock_change_lasts_20_minutes():
    times = {"Start": "2026-10-25T02:50:00", "End": "2026-10-25T02:10:00"}
    for name, log in [
        ("slurm", jobcomp(start=times["Start"], end=times["End"])),
        ("sacct", sacct(times | {"Elapsed": "00:20:00"})),
    ]:
        record = only(name, log, zone=STOCKHOLM)
        has(record, wall_time=1200, start_time=utc("2026-10-25T00:50"), end_time=utc("2026-10-25T01:10"))


@pytest.mark.parametrize(("elapsed", "end"), [("00:40:00", "00:10"), ("01:40:00", "01:10")])
def test_an_elapsed_field_settles_the_ambiguous_hour(elapsed, end):
    log = sacct({"Start": "2026-10-25T01:30:00", "End": "2026-10-25T02:10:00", "Elapsed": elapsed})
    assert only("sacct", log, zone=STOCKHOLM).end_time == utc(f"2026-10-25T{end}")


def test_the_order_of_jobcomp_lines_settles_the_ambiguous_hour():
    ends = {41: "2026-10-25T02:55:00", 42: "2026-10-25T02:10:00"}
    log = "".join(jobcomp(job, start="2026-10-25T01:30:00", end=end) for job, end in ends.items())
    assert [run.wall_time / 60 for run in records("slurm", log, zone=STOCKHOLM)] == [85, 100]


@pytest.mark.parametrize(
    ("name", "log", "size"),
    [
        ("pbs", pbs(Resource_List__mem="2gb"), 2 * GIB),
        ("pbs", pbs(Resource_List__mem="30b"), 30),
        ("pbs", pbs(Resource_List__mem="2mw"), 16 * MIB),
        ("sacct", sacct({"ReqMem": "16000Mn"}), 2 * 16000 * MIB),
        ("sacct", sacct({"ReqMem": "1.50Gc"}), 6 * GIB),
        ("sacct", sacct({"ReqMem": "2147486648Mn"}), 4 * 3000 * MIB),
        ("sacct", sacct({"ReqMem": "0c"}), 0),
        ("sacct", sacct({"ReqMem": "16?"}), None),
        ("gridengine", gridengine(category="-l mem_free=1.000T"), 1024**4),
        ("gridengine", gridengine(category="-l s_vmem=1.024t"), 1_024_000_000_000),
    ],
)
def test_memory_is_in_bytes_by_its_schedulers_rules(name, log, size):
    assert only(name, log).requested_memory == size


def test_grid_engine_times_are_read_in_any_unit():
    times = {"submission_time": START - 600, "start_time": START, "end_time": END}
    in_json = {"job_number": 41, "usage": {"rusage": {"ru_wallclock": 3600}, "eusage": {"cpu": 100.5}}}
    in_json |= {name: time * 1_000_000 + 999 for name, time in times.items()}
    for log in (
        gridengine(),
        gridengine(times=[time * 1000 + 7 for time in times.values()]),
        json.dumps(in_json) + "\n",
    ):
        record = only("gridengine", log)
        has(
            record,
            submit_time=utc("2026-03-10T11:50"),
            end_time=utc("2026-03-10T13:00"),
            wall_time=3600,
            cpu_time=100.5,
        )


def test_an_lsf_cpu_time_of_minus_1_is_unknown():
    has(only("lsf", lsf(cpu="-1.000000 -1.000000")), cpu_time=None, wall_time=3600)


def test_the_later_fields_of_lsf_are_found_by_their_counts():
    request = "select[ngpus>0] rusage[mem=1000.00:ngpus_physical=2.00]"
    later = (
        f' "" "" "" -1 "" "" 5136 "" {START} "" "" 2 1032 "0" 1033 "0" 2 a 13 0 12 2 0 b 12 0 6 6 0 '
        f'7200 0 2048 "{request}" "" -1 "" -1 0 "" 0 0 "" 3000 "/home/alice" 0 "" 0.00 1 "more"'
    )
    record = only("lsf", lsf(hosts='2 "8*a" "8*b"', later=later))
    has(record, requested_time=7200, wall_time=3000, gpus=4, requested_memory=2000 * MIB, project_name="virology")
    has(only("lsf", lsf(later=' "" "x" 1 2 3' * 9)), wall_time=3600, requested_time=None)


def test_a_removed_htcondor_job_ends_when_it_entered_that_status():
    record = only("htcondor", condor_ad(JobStatus=3, CompletionDate=0, ExitCode=None))
    has(record, end_time=utc("2026-03-10T13:00"), status="aborted", end_reason="cancelled")


def test_undefined_htcondor_attributes_are_absent():
    ad = condor_ad(RequestMemory="ifThenElse(MemoryUsage =!= undefined,MemoryUsage,1)", RemoteUserCpu="undefined")
    has(only("htcondor", "requestcpus = 2\n" + ad), requested_memory=None, cpu_time=None, processors=2)


def test_an_event_log_without_years_takes_them_from_the_files_time():
    log = condor_event(1, "12/31 23:00:00") + condor_event(5, "01/01 01:00:00")
    record = only("htcondor", log, modified=utc("2025-01-02T00:00"))
    has(record, start_time=utc("2024-12-31T23:00"), end_time=utc("2025-01-01T01:00"), wall_time=7200)
    assert only("htcondor", condor_event(5, "02/29 01:00:00"), modified=utc("2027-06-01")).end_time.year == 2024


@pytest.mark.parametrize("odd", [b"\xe7", b"\x01"], ids=["Latin-1", "control character"])
def test_an_odd_byte_in_a_name_costs_no_job(odd):
    logs = {"slurm": jobcomp(), "sacct": sacct({}), "pbs": pbs(), "gridengine": gridengine(), "lsf": lsf()}
    for name, log in (logs | {"htcondor": condor_ad(JobBatchName='"work"')}).items():
        assert only(name, log.encode().replace(b"work", b"wo" + odd + b"rk")).job_name == "wo\ufffdrk"
