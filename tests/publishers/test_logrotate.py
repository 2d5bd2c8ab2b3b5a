"""Every job is read once through the real logrotate, or its loss is told."""

import os
import shutil
import subprocess
import sys
import time
from itertools import count

import pytest

from publishers.tail import lost_files
from tests.publishers.logs import Follower, age, append, jobcomp
from tests.support.needs import programs

LOGROTATE, BZIP2, XZ, ZSTD, LZ4 = programs("logrotate", "bzip2", "xz", "zstd", "lz4")
SETTINGS = [
    "create",
    "olddir old; create",
    "olddir old; nocreate; compress",
    "olddir old; copytruncate",
    "olddir old/slurm; copytruncate; compress; delaycompress",
    "olddir ../archive; create; compress",
    "olddir old; extension .log; dateext; compress; create",
    "extension .log; create",
    "extension .log; compress; create",
    "extension .log; compress; copytruncate",
    "extension .log; compress; delaycompress; dateext; create",
    "addextension .old; compress; create",
    "dateext; compress; copytruncate",
    "renamecopy; olddir old; create",
    f"compress; compresscmd {BZIP2}; compressext .bz2; create",
    f"compress; compresscmd {XZ}; compressext .gz; create",
    f"compress; compresscmd {ZSTD}; compressext .zst; extension .log; create",
    f"compress; compresscmd {LZ4}; compressext .lz4; olddir old; copytruncate",
]
_days = count()


@pytest.fixture
def log(tmp_path, monkeypatch):
    monkeypatch.setattr(lost_files, "_GRACE_SECONDS", 0)
    path = tmp_path / "var" / "log" / "jobcomp.log"
    for folder in ("old/slurm", "../archive"):
        (path.parent / folder).mkdir(parents=True, exist_ok=True)
    path.write_text(jobcomp(1, 2))
    return path


def rotate(log, settings, keep=9):
    # Each rotation has a date of its own.
    lines = [f"rotate {keep}", f"dateformat -%Y%m%d{next(_days):03}", *settings.split("; ")]
    file = log.parents[2] / "logrotate.conf"
    file.write_text("\n".join([f"{log} {{", *lines, "}", ""]))
    file.chmod(0o600)
    subprocess.run([LOGROTATE, "--force", "--state", file.with_suffix(".state"), file], check=True)


@pytest.mark.parametrize("settings", SETTINGS)
@pytest.mark.parametrize("rotations", [1, 3])
@pytest.mark.parametrize("way", ["behind", "stopped", "cron"])
@pytest.mark.parametrize("given", ["file", "folder"])
def test_each_job_is_read_once(log, settings, rotations, way, given):
    follower = Follower(log if given == "file" else log.parent, follow=way != "cron")
    assert follower.jobs() == [1, 2]
    jobs = count(3)
    for _ in range(2):
        if way != "behind":
            follower.restart()
        written = []
        for _ in range(rotations):
            written.append(next(jobs))
            append(log, jobcomp(written[-1]))
            rotate(log, settings)
        written += [next(jobs) for _ in range(5)]
        append(log, jobcomp(*written[-5:]))
        assert sorted(follower.jobs()) == written
        assert follower.jobs() == []
    assert follower.report.is_clean


@pytest.mark.parametrize("settings", ["olddir old; create; compress", "olddir old; copytruncate"])
@pytest.mark.parametrize("given", ["file", "folder"])
def test_a_log_that_was_empty_at_the_last_run_is_found_too(log, settings, given):
    log.write_text("")
    follower = Follower(log if given == "file" else log.parent, follow=False)
    follower.jobs()
    follower.restart()
    append(log, jobcomp(1))
    rotate(log, settings)
    assert follower.jobs() == [1]


def test_another_clusters_copies_and_older_ones_are_left_alone(log):
    append(log.parent / "old" / "jobcomp.log.1", jobcomp(70))
    age(log.parent / "old" / "jobcomp.log.1")
    follower = Follower(log, follow=False)
    follower.jobs()
    follower.restart()
    (other := log.parent / "beta").mkdir()
    for name in ("jobcomp.log", "jobcomp.log.1", "../jobcomp-2.log", "../old/jobcomp-beta.log.1"):
        append(other / name, jobcomp(80))
    append(log, jobcomp(3))
    rotate(log, "olddir old; create")
    assert follower.jobs() == [3]
    follower.restart()
    assert follower.jobs() == []


@pytest.mark.parametrize("settings", ["create", "copytruncate"])
@pytest.mark.parametrize("follow", [True, False])
@pytest.mark.parametrize("given", ["file", "folder"])
@pytest.mark.parametrize("new_jobs", [[], [4, 5, 6]])
def test_a_copy_that_is_gone_is_told_once(log, settings, follow, given, new_jobs, capsys):
    follower = Follower(log if given == "file" else log.parent, follow=follow)
    follower.jobs()
    follower.restart()
    append(log, jobcomp(3))
    rotate(log, settings)
    log.with_name("jobcomp.log.1").unlink()
    append(log, jobcomp(*new_jobs))
    assert follower.jobs() == new_jobs
    follower.restart()
    assert follower.jobs() == []
    assert capsys.readouterr().err.count(f"JOBS MAY BE MISSING: {log} was rotated or removed after line 2") == 1
    assert not follower.report.is_clean


def test_a_follower_that_is_stopped_while_it_looks_tells_the_loss_later(log, monkeypatch):
    monkeypatch.setattr(lost_files, "_GRACE_SECONDS", 3600)
    follower = Follower(log.parent)
    follower.jobs()
    log.write_text("")
    follower.jobs()
    assert follower.report.is_clean
    monkeypatch.setattr(lost_files, "_GRACE_SECONDS", 0)
    follower.restart()
    follower.jobs()
    assert not follower.report.is_clean


@pytest.mark.parametrize("given", ["file", "folder"])
def test_copies_that_expire_and_corrections_in_place_are_no_loss(log, given):
    follower = Follower(log if given == "file" else log.parent, follow=False)
    for job in range(3, 8):
        follower.jobs()
        follower.restart()
        append(log, jobcomp(job))
        rotate(log, "create; compress; delaycompress", keep=2)
    for users in (("alice", "alice"), ("carol", "alice"), ("carol", "david")):
        log.write_text(jobcomp(8, user=users[0]) + jobcomp(9, user=users[1]))
        os.utime(log, ns=(time.time_ns(), time.time_ns()))
        follower.jobs()
        follower.restart()
    assert follower.report.is_clean


def test_the_days_that_were_archived_while_stopped_are_read(log):
    log.unlink()
    day = [log.with_name(f"jobcomp.2026030{number}") for number in range(4)]
    append(day[1], jobcomp(1))
    follower = Follower(log.parent, follow=False)
    follower.jobs()
    follower.restart()
    for number in (1, 2, 3):
        append(day[number], jobcomp(10 + number))
    for number in (1, 2):
        shutil.move(day[number], log.parent / "old")
    assert sorted(follower.jobs()) == [11, 12, 13]


def lines_run(work):
    """Of the publisher's Python, which unlike time is the same on any machine."""
    lines = count()

    def trace(frame, event, _):
        next(lines)
        return trace if "publishers" in frame.f_code.co_filename else None

    earlier = sys.gettrace()
    sys.settrace(trace)
    try:
        work()
    finally:
        sys.settrace(earlier)
    return next(lines)


@pytest.mark.parametrize("header", ["", "; Version: 2.2\n"])
def test_the_work_for_a_file_does_not_grow_with_the_number_of_files(tmp_path, header):
    def calls(files):
        (folder := tmp_path / str(files)).mkdir()
        for job in range(1000, 1000 + files):
            append(folder / f"part{job}.swf", f"{header}{job} 0 0 5 1 -1 -1 1 -1 -1 1 1 1 1 1 -1 -1 -1\n")
        return lines_run(Follower(folder, format_name="swf", follow=False).jobs)

    calls(1)  # which imports
    assert calls(600) < 11 * calls(60)
