"""Other people's real logs and traces, held against the figures that lie beside them."""

import csv
import json
import re
from collections import Counter
from datetime import UTC

import pytest

from publishers.log import Log
from publishers.report import Report
from publishers.tail.reader import Reader
from tests.publishers.formats.reading import KIB, events, has, only, read, records, utc
from tests.support.needs import shared

LOGS, TRACES = shared("logs"), shared("traces")
FORMATS = ("gridengine", "htcondor", "lsf", "pbs", "sacct", "ur")
REFUSED = {"slurm2sql-3.psv": "has no State and no End column"}


def ends_beside_expected(name, stem):
    expected = json.loads((LOGS / name / f"{stem}.expected.json").read_text())
    found = [event.record for event in events(name, LOGS / name / f"{stem}.log") if event.is_end]
    return zip(found, expected.values() if isinstance(expected, dict) else expected, strict=True)


def times_of(record):
    return [int(time.timestamp()) for time in (record.submit_time, record.start_time, record.end_time)]


@pytest.mark.parametrize(
    "path",
    [path for name in FORMATS for path in sorted((LOGS / name).iterdir()) if path.suffix != ".json"],
    ids=lambda path: path.name,
)
def test_a_real_log_has_no_rejected_line_but_those_that_cannot_be_records(path):
    reading = read(path.parent.name, path)
    if cause := REFUSED.get(path.name):
        assert len(reading.messages) == 1 and cause in reading.said
    else:
        assert reading.is_clean, reading.said


@pytest.mark.parametrize(
    ("name", "file", "an_end"),
    [
        ("gridengine", "wynton-8.1.9", r"^(?!.*:sge:0:0:0:0:)\w"),
        ("gridengine", "gratia-nersc-6.0u9", r"^\w"),
        ("lsf", "gratia-lsb.acct.1", r'^"JOB_FINISH'),
        ("sacct", "xdmod-phillips.log", r"^\d"),
        ("htcondor", "lsst-noop_failed_1.log", r"^005 \((?!000)"),
        ("htcondor", "lsst-tiny_success.log", r"^00[59] "),
        ("htcondor", "htcanalyze-job_evicted.log", r"^00[45] "),
        ("pbs", "gratia-infn-20060607", ";E;"),
        ("pbs", "ncar-casper-2025", ";[ER];"),
    ],
)
def test_each_end_in_a_real_log_is_one_record(name, file, an_end):
    path = LOGS / name / file
    assert len(read(name, path).records) == len(re.findall(an_end, path.read_text(), re.MULTILINE)) > 0


def test_a_real_torque_day_has_its_ends_and_the_runs_that_were_requeued():
    path = LOGS / "pbs/gratia-unl-torque-20110908"
    last, runs = {}, Counter()
    for _, kind, job, _ in (line.split(";", 3) for line in path.read_text().splitlines()):
        runs[kind] += kind == "E" or (kind == "R" and last.get(job) == "S")
        last[job] = kind if kind in "SER" else last.get(job)
    found = records("pbs", path, zone="America/Chicago")
    assert Counter("R" if run.end_reason == "requeued" else "E" for run in found) == +runs
    assert found == records("pbs", path, zone="UTC")


def test_a_real_pbs_pro_day_keeps_all_its_core_hours():
    path = LOGS / "pbs/gratia-purdue-pbspro-20101202"
    used = re.findall(r"used\.ncpus=(\d+) .*used\.walltime=(\d+):(\d+):(\d+)", path.read_text())
    expected = sum(int(cpus) * (int(h) * 3600 + int(m) * 60 + int(s)) for cpus, h, m, s in used)
    assert sum(run.processors * run.wall_time for run in records("pbs", path)) == expected > 0


def test_pbs_agrees_with_xdmod():
    for record, job in ends_beside_expected("pbs", "xdmod-pbs-accounting-logs"):
        assert record.job_id.partition(".")[0] == job["job_id"]
        assert times_of(record) == [int(job[key]) for key in ("ctime", "start", "end")]
        has(
            record,
            user_name=job["user"],
            queue=job["queue"],
            job_name=job["jobname"],
            exit_code=int(job["exit_status"]),
        )
        # XDMoD finds no GPU in job 10712, whose line says Resource_List.gpu=2.
        assert (record.gpus or 0) == (2 if record.job_id == "10712" else int(job["resources_used_gpus"]))
        assert (record.exec_host or "") == job.get("node_list", "").replace(" ", "").replace(",", " ")
        for field, key in (
            ("wall_time", "walltime"),
            ("cpu_time", "cput"),
            ("memory", "vmem"),
            ("resident_memory", "mem"),
        ):
            assert job.get(f"resources_used_{key}") in (None, getattr(record, field))
        # XDMoD finds 2 cores in an exec_host of `*0`, where the line says that 48 were used.
        assert job.get("resources_used_cpus") in (None, record.processors) or record.processors == 48


def test_sacct_agrees_with_xdmod():
    for record, job in ends_beside_expected("sacct", "xdmod-slurm-accounting-logs"):
        assert times_of(record) == [job[key] for key in ("submit_time", "start_time", "end_time")]
        has(record, job_id=job["job_id"], user_name=job["user_name"], project_name=job["account_name"])
        has(record, job_name=job["job_name"], wall_time=job["elapsed"], requested_time=job["timelimit"])
        assert [record.processors or 0, record.num_nodes or 0] == [int(job["ncpus"]), int(job["nnodes"])]
        assert (record.gpus or 0) == int(job["ngpus"])


def test_sacct_arrays_and_states_agree_with_xdmod():
    stem = LOGS / "sacct/xdmod-slurm-accounting-logs-with-job-arrays"
    tasks = [task for line in json.loads(stem.with_suffix(".expected.json").read_text()) for task in line]
    assert [int(event.record.job_id.partition("_")[2]) for event in events("sacct", stem.with_suffix(".log"))] == tasks
    assert records("sacct", LOGS / "sacct/xdmod-slurm-non-ended-job-state.log") == []
    # XDMoD warns and drops these. We warn, and keep their usage.
    unknown = read("sacct", LOGS / "sacct/xdmod-slurm-unknown-job-state.log")
    assert len(unknown.messages) == len(unknown.records) == 2


@pytest.mark.parametrize("stem", ["xdmod-sge-accounting-logs", "xdmod-uge-accounting-logs"])
def test_grid_engine_agrees_with_xdmod(stem):
    for record, job in ends_beside_expected("gridengine", stem):
        assert times_of(record) == [int(job[key]) for key in ("submission_time", "start_time", "end_time")]
        has(record, job_id=job["job_number"], user_name=job["owner"], queue=job["qname"], exec_host=job["hostname"])
        has(record, processors=int(job["slots"]), wall_time=float(job["ru_wallclock"]), cpu_time=float(job["cpu"]))
        has(record, memory=float(job["maxvmem"]), job_name=job["job_name"])


def test_lsf_agrees_with_xdmod():
    for record, job in ends_beside_expected("lsf", "xdmod-lsf-accounting-logs"):
        assert times_of(record) == [int(job[key]) for key in ("submit_time", "start_time", "event_time")]
        has(record, job_id=job["job_id"], user_name=job["user_name"], project_name=job["project_name"])
        has(record, processors=int(job["num_processors"]), exec_host=job["node_list"].replace(",", " "))
        has(record, command=job["command"], resident_memory=int(job["max_rmem"]) * KIB, from_host=job["from_host"])
        assert record.cpu_time == pytest.approx(float(job["ru_utime"]) + float(job["ru_stime"]))


def test_names_outside_ascii_agree_with_xdmod():
    ((from_lsf, lsf_job),) = ends_beside_expected("lsf", "xdmod-lsf-utf8-multibyte-chars")
    ((from_sacct, slurm_job),) = ends_beside_expected("sacct", "xdmod-slurm-utf8-multibyte-chars")
    assert (from_lsf.command, from_sacct.job_name) == (lsf_job["command"], slurm_job["job_name"])


@pytest.mark.parametrize("stem", ["gracc-JobUsageRecord01", "gracc-JobUsageRecord03", "gracc-UsageRecord01"])
def test_usage_records_agree_with_gracc(stem):
    record, job = only("ur", LOGS / f"ur/{stem}.xml"), json.loads((LOGS / f"ur/{stem}.json").read_text())
    has(record, job_id=job.get("GlobalJobId", job["LocalJobId"]), user_name=job["LocalUserId"])
    has(record, end_time=utc(job["EndTime"]), wall_time=job["WallDuration"], cpu_time=job["CpuDuration"])
    has(record, processors=int(job["Processors"]), project_name=job["ProjectName"], exit_code=int(job["Status"]))


def test_a_usage_records_extensions_do_not_pass_for_its_own_fields():
    record = only("ur", LOGS / "ur/sgas-L106.xml")
    assert (record.end_time - record.start_time).total_seconds() == record.wall_time
    assert only("ur", LOGS / "ur/apel-car-L55.xml").cpu_time == 3  # user, system and all are given


with (TRACES / "TOTALS.tsv").open() as table:
    TOTALS = list(csv.DictReader(table, delimiter="\t"))


@pytest.mark.slow
@pytest.mark.parametrize("totals", TOTALS, ids=lambda totals: totals["file"])
def test_a_trace_agrees_with_its_totals(totals):
    found, statuses, users = Counter(), Counter(), set()
    for batch in Reader(Log("swf", (TRACES / totals["file"],), UTC), Report("swf")).round():
        assert batch.rejections == []
        for record in (event.record for event in batch.events):
            statuses[record.status] += 1
            users.add(record.user_name)
            found["unknown_run"] += record.wall_time is None
            found["sum_run_s"] += record.wall_time or 0
            found["with_request"] += record.requested_time is not None
            found["core_seconds"] += (record.wall_time or 0) * (record.processors or 0)

    expected = Counter()
    for code, count in (pair.split(":") for pair in totals["by_status"].split(",")):
        expected[{"0": "failed", "5": "aborted"}.get(code, "completed")] += int(count)
    assert statuses == expected and len(users) == int(totals["users"])
    for key in ("unknown_run", "sum_run_s", "with_request"):
        assert found[key] == int(totals[key])
    # The totals leave out the jobs for which we fall back on the requested count of processors.
    extra = found["core_seconds"] - int(totals["sum_run_x_alloc_procs"])
    assert extra == 0 or (int(totals["ran_but_procs_unknown"]) and 0 < extra < 0.01 * found["core_seconds"])
