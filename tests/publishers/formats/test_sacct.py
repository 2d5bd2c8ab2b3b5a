"""What sacct's rows mean, and the shapes in which sites keep them."""

import csv
import io
import json
from decimal import Decimal

import pytest

from publishers.formats.slurm.sacct import Sacct
from tests.publishers.formats.lines import END, START, sacct
from tests.publishers.formats.reading import CAPTURE_ZONE, CAPTURES, GIB, MIB, has, only, read, records, utc
from tests.support.site import guacs

GPU_JOB = {"JobID": "1", "AllocTRES": "cpu=4,gres/gpu=2"}
CPU_JOB = {"JobID": "2", "AllocTRES": "cpu=4"}


def test_a_row_gives_the_cluster_qos_eligible_time_gpu_model_billing_and_energy():
    row = {"Cluster": "tarn", "QOS": "long", "Eligible": "2026-03-10T11:00:00", "ConsumedEnergy": "1.25K"}
    row["AllocTRES"] = "billing=20,cpu=4,gres/gpu:a100=2,gres/gpu=2,mem=1G,node=2"
    record = only("sacct", sacct(row))
    has(record, cluster="tarn", qos="long", eligible_time=utc("2026-03-10T11:00"), gpu_model="a100", gpus=2)
    has(record, billing=Decimal(20), energy=1250)


@pytest.mark.parametrize(
    ("row", "energy"),
    [
        ({"ConsumedEnergyRaw": "1254"}, 1254),
        ({"ConsumedEnergy": "1.25K", "AllocTRES": "cpu=4,energy=1254"}, 1254),
        ({"ConsumedEnergyRaw": "0"}, None),
        ({"ConsumedEnergyRaw": "18446744073709551614"}, None),
    ],
)
def test_energy_is_exact_where_it_can_be_and_unknown_where_it_is_not_measured(row, energy):
    assert only("sacct", sacct(row)).energy == energy


def test_one_job_with_gpus_anywhere_in_the_file_shows_that_the_others_had_none():
    others = [CPU_JOB | {"JobID": str(number)} for number in range(2, 1200)]
    found = records("sacct", sacct(*others, GPU_JOB))
    assert sorted(run.gpus for run in found) == [0] * len(others) + [2]


def test_gpus_are_unknown_on_a_cluster_that_does_not_track_them():
    asks = CPU_JOB | {"Cluster": "fell", "SubmitLine": "sbatch --gres=gpu:1 fit.sh"}
    reading = read("sacct", sacct(GPU_JOB | {"Cluster": "tarn"}, asks))
    assert [run.gpus for run in reading.records] == [2, None] and "AccountingStorageTRES" in reading.said


@pytest.mark.parametrize(
    ("row", "gpus", "model"),
    [
        ({"AllocGRES": "", "AllocTRES": "cpu=4"}, 0, None),
        ({"AllocGRES": "gpu:4", "ReqGRES": "PER_NODE:gpu:1"}, 4, None),
        ({"AllocGRES": "mic:1,gpu:k80:4", "AllocTRES": "cpu=4,gres/gpu=4"}, 4, "k80"),
        ({"ReqGRES": "PER_NODE:mic:1,gpu:k80:2"}, 4, "k80"),
        ({"ReqGRES": "PER_TASK:gpu:1"}, None, None),
        ({"ReqTRES": "cpu=4,gres/gpu=1,node=2"}, 1, None),
        ({"ReqTRES": "cpu=1,gres/gpu=1,node=2"}, None, None),
    ],
)
def test_gpus_come_from_the_allocation_before_the_request(row, gpus, model):
    has(only("sacct", sacct(row)), gpus=gpus, gpu_model=model)


def test_a_job_on_unknown_nodes_never_ran():
    row = {"NodeList": "(unknown)", "State": "CANCELLED by 0", "Start": "2026-03-10T13:00:00", "Elapsed": "00:00:00"}
    has(only("sacct", sacct(row)), exec_host=None, start_time=None, processors=None)


def test_cores_and_elapsed_time_each_follow_from_the_other_and_cputime():
    has(only("sacct", sacct({"NCPUS": "", "CPUTime": "1-00:00:00"})), processors=24)
    has(only("sacct", sacct({"Elapsed": "", "CPUTimeRAW": "4800"})), wall_time=1200)
    has(only("sacct", sacct({"Elapsed": "", "Suspended": "00:40:00"})), wall_time=1200)
    assert "add AllocCPUS" in read("sacct", sacct({"NCPUS": "", "ReqCPUS": "4"})).said


@pytest.mark.parametrize(
    ("step", "resident", "disk"),
    [
        ({"TRESUsageInTot": "fs/disk=5,mem=3G", "TRESUsageOutTot": "fs/disk=7", "MaxDiskRead": "2"}, 3 * GIB, 12),
        ({"AveRSS": "512M", "AveDiskRead": "2", "AveDiskWrite": "3"}, 2 * GIB, 20),
        ({"MaxDiskRead": "2"}, None, None),
    ],
)
def test_one_task_of_many_is_not_taken_for_the_job(step, resident, disk):
    batch = {"JobID": "41.batch", "NTasks": "1", "MaxRSS": "1M"}
    record = only("sacct", sacct({}, batch, {"JobID": "41.0", "NTasks": "4", "MaxRSS": "1G", **step}))
    has(record, resident_memory=resident, disk=disk)


@pytest.mark.parametrize("state", ["RESIZING", "REQUEUED"])
def test_a_last_row_of_no_length_only_says_how_the_run_ended(state):
    instant = {"Start": "2026-03-10T13:00:00", "Elapsed": "00:00:00", "NCPUS": "2"}
    rows = [{"State": state}, {"JobID": "42"}, instant | {"State": "RESIZING"}, instant | {"State": "FAILED"}]
    has(records("sacct", sacct(*rows))[0], job_id="41", wall_time=3600, processors=4, status="failed")


def test_steps_go_to_the_job_of_their_own_cluster():
    rows = [{"Cluster": "a"}, {"Cluster": "b"}, {"JobID": "41.0", "Cluster": "b", "MaxRSS": "1M"}]
    assert {run.cluster: run.resident_memory for run in records("sacct", sacct(*rows))} == {"a": None, "b": MIB}


@pytest.mark.parametrize(
    ("lists", "gpus"),
    [
        (["", "gpu:2|", "gpu:2|cpu=8|", "|cpu=8|"], [None, 2, 2, 0]),
        (["|cpu=8|", "cpu=8|cpu=8,gres/gpu=3|", "gpu:1|cpu=8|cpu=8,gres/gpu=4|"], [0, 3, 4]),
    ],
)
def test_each_older_order_of_open_xdmod_is_read(lists, gpus):
    times = "2026-03-10T11:00:00|2026-03-10T11:00:00|2026-03-10T12:00:00|2026-03-10T13:00:00"
    log = "".join(
        f"{job}|{job}|tarn|gpu|optics|irene|21|irene|21|{times}|01:00:00|0:0|COMPLETED|1|8|8|1Gn|{each}02:00:00|g1|a|b\n"
        for job, each in enumerate(lists, 1)
    )
    found = records("sacct", log)
    assert [run.gpus for run in found] == gpus
    assert {(run.job_name, run.exec_host, run.requested_time) for run in found} == {("a|b", "g1", 7200)}


ROW = {"User": "irene", "ReqTRES": "cpu=4,mem=1G,node=2", "AllocTRES": "billing=4,cpu=4,gres/gpu=1,mem=1G,node=2"}
LOG = sacct(ROW | {"NodeList": "a1,n[1,3]"}, ROW | {"JobID": "42_[1,3]", "State": "CANCELLED by 5", "JobName": "x, y"})


@pytest.mark.parametrize("delimiter", [",", ";", "\t", " ", ":", "-", "=", "^|^", "::", "SEP", "<9f3a0c77e1>", "\x01"])
@pytest.mark.parametrize("closes", [False, True])
def test_any_delimiter_gives_the_same_records(delimiter, closes):
    log = LOG.replace("\n", "|\n") if closes else LOG
    assert records("sacct", log.replace("|", delimiter)) == records("sacct", LOG)


def as_csv(log, **options):
    text = io.StringIO()
    csv.writer(text, **options).writerows(line.split("|") for line in log.splitlines())
    return text.getvalue()


@pytest.mark.parametrize(
    "saved",
    [
        as_csv(LOG),
        as_csv(LOG, quoting=csv.QUOTE_ALL, delimiter="|"),
        as_csv(LOG, delimiter=";", lineterminator="\r"),
        as_csv(LOG, quoting=csv.QUOTE_ALL).replace('","', '", "'),
        f"Jobs by JobID, State,,\n\n{as_csv(LOG)}{',' * 12}\nTotal,,,,8{',' * 8}\n",
        f"```\n{LOG}```\n",
        as_csv(LOG.replace("|4|2|", "|4.0|2e0|").replace("41|", "41.0|").replace("JobID", "Job id")),
        as_csv(LOG.replace("2026-03-10T", "10.03.2026 ").replace("|01:00:00", "|0 days 01:00:00")),
    ],
)
def test_a_listing_that_was_saved_again_gives_the_same_records(saved):
    assert records("sacct", saved) == records("sacct", LOG)


def test_a_date_with_two_readings_is_refused():
    reading = read("sacct", LOG.replace("2026-03-10T", "10/03/2026 "))
    assert not reading.records and reading.rejected == 2 and "the day or the month may come first" in reading.said


def test_a_header_is_not_counted_as_ignored(tmp_path):
    (tmp_path / "jobs").write_text(sacct({}) + sacct({"JobID": "42"}))
    assert "2 records, 0 ignored" in guacs("convert", "sacct", tmp_path / "jobs").stderr


def screen(row):
    widths = {"JobID": 12, "JobName": 10, "User": 9, "State": 10, "Start": 19, "End": 19, "Elapsed": 10, "NodeList": 9}
    plain = dict(zip(*(line.split("|") for line in sacct({}).splitlines()), strict=True)) | row
    lines = [list(widths), ["-" * width for width in widths.values()], [plain.get(title, "") for title in widths]]

    def cell(text, width):
        return (text if len(text) <= width else text[: width - 1] + b"+").rjust(width) + b" "

    return b"".join(b"".join(map(cell, map(str.encode, line), widths.values())) + b"\n" for line in lines)


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        ({"JobName": "ação"}, {"job_name": "ação"}),
        ({"JobName": "two\nlines"}, {"job_name": "two\nlines"}),
        ({"NodeList": "n[1-2],m[1-9]"}, {"exec_host": None}),
        ({"Elapsed": "10-01:00:00", "End": "2026-03-20T13:00:00"}, {"wall_time": 241 * 3600}),
    ],
)
def test_the_layout_for_the_screen_is_read_by_its_widths(row, expected):
    has(only("sacct", screen(row)), job_id="41", **expected)


@pytest.mark.parametrize("row", [{"User": "alexandrina"}, {"JobID": "123456789_1234"}])
def test_a_job_whose_id_or_owner_is_cut_short_is_refused(row):
    reading = read("sacct", screen(row))
    assert not reading.records and "is cut short" in reading.said and "--parsable2" in reading.said


def test_real_json_agrees_with_the_same_jobs_as_text():
    from_json = records("sacct", CAPTURES / "slurm/sacct.json.gz")
    from_text = records("sacct", CAPTURES / "slurm/sacct-parsable2.txt", zone=CAPTURE_ZONE)
    assert len(from_json) == len(from_text) == 17
    for ours, theirs in zip(from_json, from_text, strict=True):
        assert ours.disk == pytest.approx(theirs.disk, abs=0.02 * MIB)
        # The text rounds Disk, and the JSON of 22.05 gives a failed job the exit code 0.
        ours, theirs = (run._replace(disk=None, exit_code=None) for run in (ours, theirs))
        assert theirs.filled_from(ours) == ours


def number(value):
    return {"set": value is not None, "infinite": False, "number": value or 0}


def json_job(**changes):
    time = {"start": START, "end": END, "elapsed": 3600, "limit": {"set": False, "infinite": True, "number": 0}}
    tres = {"allocated": [{"type": "cpu", "name": "", "count": 4}]}
    return {"job_id": 41, "state": {"current": ["COMPLETED"]}, "nodes": "n1", "time": time, "tres": tres} | changes


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"array": {"job_id": 40, "task_id": number(0)}}, {"job_id": "40_0", "requested_time": None}),
        ({"array": {"job_id": 0, "task_id": 4294967294}}, {"job_id": "41"}),
        ({"het": {"job_id": 40, "job_offset": number(1)}}, {"job_id": "40+1"}),
        ({"state": {"current": ["PENDING", "REQUEUED"]}}, {"end_reason": "requeued", "wall_time": 3600}),
        ({"state": {"current": "FAILED"}, "exit_code": {"signal": {"id": number(9)}}}, {"end_reason": "signal"}),
        ({"time": {"start": number(START), "end": number(END), "limit": number(5)}}, {"requested_time": 300}),
        ({"name": '"jobs": [{"job_id": 7}]\n'}, {"job_id": "41"}),
    ],
)
def test_the_json_of_each_release_is_read(changes, expected):
    has(only("sacct", json.dumps({"jobs": [json_job(**changes)]})), processors=4, **expected)


def test_json_may_be_one_long_line_or_several_documents():
    gpus = {"allocated": [{"type": "gres", "name": "gpu:a100", "count": 2}]}
    many = json.dumps({"jobs": [json_job(job_id=job, extra="x" * 10_000) for job in range(1, 300)]})
    found = records("sacct", many + json.dumps({"jobs": [json_job(job_id=300, tres=gpus)]}, indent=2))
    assert len(many) > 2 << 20 and sorted(run.gpus for run in found) == [0] * 299 + [2]


def test_damaged_json_keeps_the_jobs_before_the_damage_and_says_where():
    text = json.dumps({"jobs": [json_job(), 7, json_job(job_id=42)]}, indent=1)[:-50]
    reading = read("sacct", text)
    assert [run.job_id for run in reading.records] == ["41"]
    assert "has no job_id" in reading.said and "cut short in the entry at line 32" in reading.said


def test_a_held_job_outlives_a_restart_even_from_the_first_release():
    saved = {"id": "41", "name_may_go_on": False, "is_sent": False, "cpu_is_given": True}
    saved["record"] = {"job_id": "41", "status": "completed", "end_time": END, "disk": 5}
    first, second = Sacct(), Sacct()
    first.state = {"job": saved}
    second.state = json.loads(json.dumps(first.state))
    (event,) = second.flush(None)
    has(event.record, job_id="41", disk=5, end_time=utc("2026-03-10T13:00"))
