import csv
import itertools
import re
import shutil
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

from guacs.protocol.events import Topic
from publishers.formats.base import LogFile
from publishers.formats.globus.logs import Globus
from publishers.formats.globus.text import rsl_attributes
from tests.publishers.logs import EXAMPLES, ZONE, Follower, converted
from tests.support.needs import shared

CAPTURE = EXAMPLES / "globus"
STATUS = {"completed": "completed", "failed": "failed", "cancelled": "aborted"}


def with_truth(folder, records):
    """Each accepted request beside its record, which the audit file of its contact names."""
    audits = [re.findall(r'"([^"]*)"', path.read_text())[:2] for path in (folder / "gram-audit").iterdir()]
    job_ids = {contact: contact[contact.index("/", 8) :] if job == "NULL" else job for contact, job in audits}
    with (folder / "truth.tsv").open() as file:
        accepted = [row for row in csv.DictReader(file, delimiter="\t") if row["outcome"] != "refused"]
    (unnamed,) = job_ids.keys() - {row["contact"] for row in accepted}  # globus-job-run prints no contact
    by_id = {record["JobId"]: record for record in records}
    assert len(accepted) == len(records) == 15
    return [(row, by_id[job_ids[row["contact"] or unnamed]]) for row in accepted]


@pytest.fixture(scope="module")
def at_once():
    return converted("globus", CAPTURE, "--timezone", ZONE)[0]


def test_all_fifteen_accepted_jobs_agree_with_what_happened(at_once):
    for truth, record in with_truth(CAPTURE, at_once):
        outcome, _, detail = truth["outcome"].partition(" ")
        assert (record["Status"], record["UserName"], record["GridId"]) == (STATUS[outcome], truth["user"], truth["dn"])
        assert truth["submitted_utc"] <= record["SubmitTime"] <= record["EndTime"] <= truth["seen_ended_utc"]
        assert ("StartTime" in record) == ("WallTime" in record) == ("never ran" not in truth["what_happened"])
        if "StartTime" in record:
            assert record["SubmitTime"] <= record["EligibleTime"] <= record["StartTime"]
        if detail.startswith("exit="):
            assert record["ExitCode"] == int(detail.removeprefix("exit="))


def test_the_job_description_fills_its_fields(at_once):
    cases = {truth["case"]: record for truth, record in with_truth(CAPTURE, at_once)}
    limits = [cases["g06"][name] for name in ("ProjectName", "Queue", "RequestedTime", "RequestedMemory")]
    assert limits == ["viral-kinetics", "short", 300, 256 << 20]
    assert (cases["g13"]["Processors"], cases["g13"]["WallTime"]) == (2, 4)
    assert cases["g14"]["ProjectName"] == "Projeto São João"
    assert (cases["g08"]["EndReason"], cases["g01"]["FromHost"]) == ("signal", "127.0.0.1")


def test_rsl_keeps_quotes_brackets_and_variables():
    rsl = '&("arguments" = "say ""hi"" (x=1)" "b" )("stdout" = $("URL") # "/out" )("Max_Time" = 5)'
    assert rsl_attributes(rsl) == {"arguments": ['say "hi" (x=1)', "b"], "stdout": ["$(URL)/out"], "maxtime": ["5"]}


def test_the_zone_does_not_matter_where_the_scheduler_events_are_given(at_once):
    assert converted("globus", CAPTURE, "--timezone", "Asia/Tokyo")[0] == at_once


def test_without_the_job_manager_s_log_a_warning_says_that_cancellations_are_unknown():
    _, errors = converted("globus", CAPTURE / "globus-fork.log", CAPTURE / "globus-gatekeeper.log")
    assert "alone tells a cancellation" in errors
    assert "cancellation" not in converted("globus", CAPTURE)[1]


def test_a_log_with_only_starts_says_that_the_ends_are_elsewhere():
    records, errors = converted("globus", CAPTURE / "globus-gatekeeper.log")
    assert records == [] and "the starts of 13 jobs and no ends" in errors


def test_with_polling_only_the_unknown_exit_codes_differ_and_there_is_a_warning():
    folder = shared("logs/globus/polling")
    records, errors = converted("globus", folder)
    pairs = with_truth(folder, records)
    wrong = [truth["outcome"] for truth, record in pairs if record["Status"] != STATUS[truth["outcome"].split()[0]]]
    assert wrong == ["failed exit=3", "failed signal=9", "failed exit=7"]
    assert all(truth["submitted_utc"] <= record["EndTime"] <= truth["seen_ended_utc"] for truth, record in pairs)
    assert not any("ExitCode" in record for record in records)
    assert errors.count("exit code is unknown") == 1


@pytest.mark.parametrize("files_remain", [True, False])
def test_a_real_host_s_layout_gives_the_same_records_from_files_or_table(tmp_path, at_once, files_remain):
    capture = shared("logs/globus/default")
    logs, library = tmp_path / "log" / "globus", tmp_path / "lib" / "globus"
    shutil.copytree(capture / "globus-seg-fork", library / "globus-seg-fork")
    logs.mkdir(parents=True)
    for log in capture.glob("*.log"):
        shutil.copyfile(log, (logs.parent if "gatekeeper" in log.name else logs) / log.name)
    if files_remain:
        (library / "gram-audit").mkdir()
        for file in (capture / "gram-audit").iterdir():
            shutil.copyfile(file, library / "gram-audit" / file.name.replace("-", ":", 2))
    with closing(sqlite3.connect(library / "gram-audit-database")) as database:
        database.executescript((capture / "gram-audit-database.sql").read_text())
    records = converted("globus", tmp_path)[0]
    assert converted("globus", logs.parent / "globus-gatekeeper.log", logs, library)[0] == records
    for record, whole in zip(records, at_once, strict=True):
        if files_remain or "\n" not in whole["Command"]:
            assert record == whole
        else:  # GRAM's own loader drops an audit record that spans lines
            assert record.items() < whole.items()


def timeline():
    """Each line and audit file of the capture, in the order in which it was written."""
    pieces = []
    for line in (CAPTURE / "globus-fork.log").read_text().splitlines(keepends=True):
        pieces.append((int(line.split(";")[1]), "globus-fork.log", line))
    for line in re.findall(r"^JMA .*\n", (CAPTURE / "globus-gatekeeper.log").read_text(), re.MULTILINE):
        time = datetime.fromisoformat(line[4:23].replace("/", "-") + "-03:00")
        pieces.append((time.timestamp(), "globus-gatekeeper.log", line))
    for log in CAPTURE.glob("gram_*.log"):
        for line in log.read_text().splitlines(keepends=True):
            pieces.append((datetime.fromisoformat(line[3:30]).timestamp(), log.name, line))
    for file in (CAPTURE / "gram-audit").iterdir():
        time = datetime.strptime(file.name[:17] + "Z", "%Y%m%dT%H-%M-%S%z")
        pieces.append((time.timestamp() + 0.5, file.name, file.read_text()))
    return sorted(pieces, key=lambda piece: piece[0])


def ends_of(events):
    return sorted((event.record for event in events if event.is_end), key=lambda record: record.job_id)


def test_following_with_a_restart_after_every_line_gives_each_start_and_the_same_end_once(tmp_path):
    follower = Follower(tmp_path, format_name="globus", zone=ZONE)
    events = []
    for _, name, text in timeline():
        for half in (text[:40], text[40:]):
            with (tmp_path / name).open("a") as file:
                file.write(half)
            events += follower.events()
            follower.restart()
    assert ends_of(events) == ends_of(Follower(CAPTURE, format_name="globus", zone=ZONE).events())
    assert len(ends_of(events)) == 15
    starts = [event.record for event in events if event.topic is Topic.STARTED]
    assert len(starts) == 13
    assert all(start.user_name and start.grid_id for start in starts)
    assert follower.report.is_clean
    assert not any(follower.reader.format.state[table] for table in ("requests", "runs", "waiting"))


def test_the_four_logs_may_arrive_in_any_order(tmp_path):
    expected = ends_of(Follower(CAPTURE, format_name="globus", zone=ZONE).events())
    patterns = ["gram-audit/*", "gram_*.log", "globus-fork.log", "globus-gatekeeper.log"]
    for number, order in enumerate(itertools.permutations(patterns)):
        (folder := tmp_path / str(number)).mkdir()
        follower = Follower(folder, format_name="globus", zone=ZONE)
        events = []
        for pattern in order:
            for path in CAPTURE.glob(pattern):
                shutil.copyfile(path, folder / path.name)
            events += follower.events()
        assert ends_of(events) == expected, order


def test_a_job_with_no_audit_record_ends_after_a_wait_and_a_late_one_only_corrects_it():
    globus, now = Globus(), datetime.now(UTC)
    file = LogFile("log", UTC, now)
    for line in (CAPTURE / "globus-fork.log").read_text().splitlines()[:2]:
        globus.scheduler_events(line, file)
    assert ends_of(globus.flush(now)) == []
    (first,) = ends_of(globus.flush(now + timedelta(seconds=30)))
    globus.audit_file(min((CAPTURE / "gram-audit").iterdir()).read_text(), file)
    (second,) = ends_of(globus.flush(None))
    assert (second.job_id, second.end_time, second.user_name) == (first.job_id, first.end_time, "alice")
