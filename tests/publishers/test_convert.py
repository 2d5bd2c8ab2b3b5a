import gzip
import os
import pty
import random
import subprocess
from contextlib import ExitStack, suppress
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest

from guacs.protocol.events import Event, Topic
from guacs.protocol.record import Record
from publishers import merging
from publishers.formats.base import LogFile
from tests.publishers.logs import EXAMPLES, converted, end_of, jobcomp
from tests.support.site import GUACS, guacs


def ids(records):
    return [int(record["JobId"]) for record in records]


@pytest.mark.parametrize(
    "saved",
    [
        pytest.param(lambda text: text.rstrip("\n").encode(), id="no last line ending"),
        pytest.param(lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"), id="from Windows"),
        pytest.param(lambda text: text.replace("\n", "\n\n  \n").encode(), id="blank lines"),
    ],
)
def test_a_log_is_recognised_under_any_name_however_it_was_saved(tmp_path, saved):
    clean, _ = converted("slurm", "-", input=jobcomp(1, 2))
    (tmp_path / "copy.gz").write_bytes(gzip.compress(saved(jobcomp(1, 2))))
    assert converted("slurm", tmp_path / "copy.gz") == (clean, "slurm: 2 records, 0 ignored, 0 rejected\n")
    assert ids(clean) == [1, 2]


def test_a_bad_line_is_reported_with_file_line_and_cause_and_stops_nothing(tmp_path):
    log = tmp_path / "jobcomp.log"
    log.write_text(jobcomp(1) + jobcomp(2).replace("EndTime=2026", "EndTime=26x") + jobcomp(3)[:70] + "\n" + jobcomp(4))
    records, errors = converted("slurm", log, status=1)
    assert ids(records) == [1, 4]
    assert f'{log}:2: "26x-03-01T00:00:02" is not a time' in errors
    assert f"{log}:3: the entry is cut short" in errors
    assert errors.endswith("2 records, 0 ignored, 2 rejected\n")


def test_a_line_past_the_limit_is_one_rejection(tmp_path):
    records, errors = converted("slurm", "-", input=jobcomp(1) + "x" * 7_000_000 + "\n" + jobcomp(2) + "?\n", status=1)
    assert ids(records) == [1, 2]
    assert "standard input:2: the line is longer than the limit of 2 MiB" in errors
    assert "standard input:4: " in errors
    assert "2 rejected" in errors


def test_a_value_that_the_service_would_refuse_is_rejected_here_too():
    records, errors = converted("slurm", "-", input=jobcomp(1, user="u" * 300) + jobcomp(2), status=1)
    assert ids(records) == [2]
    assert "standard input:1: UserName" in errors


def test_a_stray_byte_or_control_character_keeps_the_job():
    records, _ = converted("slurm", "-", input=jobcomp(1, name="café\x01").encode("latin-1"))
    assert records[0]["JobName"] == "caf\ufffd\ufffd"


def test_a_file_of_the_wrong_format_gets_one_message_and_the_others_are_read(tmp_path):
    (tmp_path / "good").write_text(jobcomp(1))
    wrong = EXAMPLES / "ourgrid" / "peer.log"
    records, errors = converted("slurm", wrong, tmp_path / "good", status=1)
    assert ids(records) == [1]
    assert errors.splitlines()[:-1] == [f"slurm: {wrong} does not look like a log in the format slurm"]


def test_a_missing_file_a_damaged_archive_and_a_folder_of_other_things_are_named(tmp_path):
    (tmp_path / "cut.gz").write_bytes(gzip.compress(jobcomp(*range(1, 50)).encode())[:-20])
    _, errors = converted("slurm", tmp_path / "absent", tmp_path / "cut.gz", EXAMPLES / "globus", status=1)
    assert "absent: No such file or directory" in errors
    assert "cut.gz: Compressed file ended" in errors
    assert "globus holds no log in the format slurm" in errors


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["slrum", "-"], "did you mean slurm?"),
        (["slurm"], "slurm needs a path"),
        (["slurm", "-", "--timezone", "Mars"], "is not a time zone"),
        (["slurm", "-", "--option", "a=b"], "has no options"),
    ],
)
def test_wrong_usage_says_what_to_give(arguments, message):
    assert message in guacs("convert", *arguments, status=2).stderr


def test_a_long_import_shows_progress_on_a_terminal(tmp_path):
    (tmp_path / "log").write_text(jobcomp(*range(1, 15_000)))
    terminal, device = pty.openpty()
    command = [*GUACS, "convert", "slurm", tmp_path / "log", "--to", "csv"]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=device, env={**os.environ, "TERM": "xterm"})
    os.close(device)
    shown = b""
    with suppress(OSError):
        while data := os.read(terminal, 4096):
            shown += data
    os.close(terminal)
    assert process.wait() == 0
    assert b"%" in shown
    assert b"14999 records" in shown


def history_of(events):
    with ExitStack() as files:
        history = merging.History(files)
        for event in events:
            history.add(event, event.record, ("log", 0))
        return list(history.records(pytest.fail))


def test_starts_merge_with_their_own_ends_among_other_jobs_and_on_disk(monkeypatch):
    monkeypatch.setattr(merging, "_ITEMS_IN_MEMORY", 7)
    monkeypatch.setattr(merging, "_MAX_SPILLS", 5)
    events, expected, chance = [], [], random.Random(1)
    for run in range(100):
        start = Record(job_id=str(run % 10), start_time=end_of(10 * run), queue=f"queue {run}")
        end = Record(job_id=str(run % 10), end_time=end_of(10 * run + 25), status="failed")
        events += chance.sample([Event(Topic.STARTED, start), Event.ended(end), Event.ended(end)], 3)
        expected.append(end.filled_from(start))
    assert history_of(events) == expected


def test_a_later_end_corrects_an_earlier_one_and_another_start_fills_nothing():
    end = Record(job_id="1", start_time=end_of(500), end_time=end_of(900), status="failed", queue="short", gpus=1)
    correction = end._replace(queue="long", gpus=None)
    other_start = Record(job_id="1", start_time=end_of(1), user_name="alice")
    events = [Event(Topic.STARTED, other_start), Event.ended(end), Event.ended(correction)]
    assert history_of(events) == [end._replace(queue="long")]


def test_the_repeated_autumn_hour_is_settled_by_elapsed_time_or_by_the_order_of_lines():
    file = LogFile("log", ZoneInfo("Europe/Berlin"), end_of(0))
    start, end = file.local_span("2026-10-25T02:50:00", "2026-10-25T02:10:00")
    assert (start, (end - start).seconds) == (datetime(2026, 10, 25, 0, 50, tzinfo=UTC), 1200)
    start, end = file.local_span("2026-10-25T02:10:00", "2026-10-25T02:20:00", elapsed=4200)
    assert (end - start).seconds == 4200
    clocks = ["01:59", "02:20", "02:10", "02:40", "03:00"]
    times = [f"{file.logged_time(f'2026-10-25T{clock}'):%H:%M}" for clock in clocks]
    assert times == ["23:59", "00:20", "01:10", "01:40", "02:00"]
