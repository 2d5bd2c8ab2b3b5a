import bz2
import gzip
import lzma
import shutil
import zipfile

import pytest

from tests.publishers.logs import Follower, age, append, jobcomp


@pytest.fixture
def log(tmp_path):
    path = tmp_path / "jobcomp.log"
    path.write_text(jobcomp(1, 2))
    return path


def rename(log, copy):
    log.rename(copy)
    log.touch()


def copytruncate(log, copy):
    shutil.copyfile(log, copy)
    log.write_bytes(b"")


def compress(module, suffix):
    def rotate(log, copy):
        copy.with_name(copy.name + suffix).write_bytes(module.compress(log.read_bytes()))
        log.unlink()

    return pytest.param(rotate, id=suffix)


def into_zip(log, copy):
    with zipfile.ZipFile(f"{copy}.zip", "w") as archive:
        archive.write(log, log.name)
    log.unlink()


ROTATIONS = [rename, copytruncate, compress(gzip, ".gz"), compress(bz2, ".bz2"), compress(lzma, ".xz"), into_zip]


@pytest.mark.parametrize("rotate", ROTATIONS)
@pytest.mark.parametrize("stopped", [False, True])
@pytest.mark.parametrize("given", ["file", "folder"])
def test_each_line_is_read_once_through_a_rotation(log, rotate, stopped, given):
    follower = Follower(log if given == "file" else log.parent)
    assert follower.jobs() == [1, 2]
    if stopped:
        follower.restart()
    append(log, jobcomp(3))
    rotate(log, log.with_name("jobcomp.log.1"))
    append(log, jobcomp(4, 5, 6, 7))  # longer than the file was, so its size gives no hint
    assert sorted(follower.jobs()) == [3, 4, 5, 6, 7]
    assert follower.jobs() == []
    assert follower.report.is_clean


def test_several_rotations_while_stopped_lose_nothing(log):
    follower = Follower(log)
    follower.jobs()
    follower.restart()
    for job, suffix in [(3, "-20260301.gz"), (4, "-20260302.gz")]:
        append(log, jobcomp(job))
        log.with_name(log.name + suffix).write_bytes(gzip.compress(log.read_bytes()))
        log.unlink()
    append(log, jobcomp(5))
    assert sorted(follower.jobs()) == [3, 4, 5]


def test_copies_from_before_the_first_start_are_left_alone_when_a_file_is_named(log):
    old = log.with_name("jobcomp.log.1")
    old.write_text(jobcomp(99))
    age(old)
    assert Follower(log).jobs() == [1, 2]
    assert Follower(log.parent).jobs() == [99, 1, 2]


def test_a_file_renamed_to_anything_while_stopped_is_finished(log):
    follower = Follower(log)
    follower.jobs()
    follower.restart()
    append(log, jobcomp(3))
    rename(log, log.with_name("march"))
    assert follower.jobs() == [3]


def test_a_writer_may_go_on_with_a_file_that_was_moved_elsewhere_and_deleted(log, tmp_path):
    follower = Follower(log)
    follower.jobs()
    with log.open("a") as writer:
        log.unlink()
        append(log, jobcomp(4))
        assert follower.jobs() == [4]
        writer.write(jobcomp(3))
    assert follower.jobs() == [3]


def test_a_copy_in_the_making_is_not_read_from_its_start(log):
    follower = Follower(log)
    follower.jobs()
    log.with_name("jobcomp.log.1").write_text(jobcomp(1))
    log.with_name("jobcomp.log.2.gz").write_bytes(gzip.compress(log.read_bytes())[:-30])
    assert follower.jobs() == []
    assert follower.report.is_clean


def test_a_truncation_in_the_middle_of_a_read_splices_no_line(log):
    log.write_text(jobcomp(*range(1, 6000)))
    follower = Follower(log)
    batches = follower.reader.round()
    jobs = [int(event.record.job_id) for event in next(batches).events]
    copytruncate(log, log.with_name("jobcomp.log.1"))
    append(log, jobcomp(*range(6000, 12_000), name="longer"))
    rest = list(batches)
    assert not any(batch.rejections for batch in rest)
    # Only the entry that was held to see whether more lines belong to it may still come.
    held = [int(event.record.job_id) for batch in rest for event in batch.events]
    assert held == [jobs[-1] + 1]
    assert sorted(jobs + held + follower.jobs()) == list(range(1, 12_000))
    assert follower.rejections == []


def test_a_writer_that_keeps_its_offset_through_a_truncation_is_still_read(log):
    follower = Follower(log)
    follower.jobs()
    log.write_bytes(bytes(3_000_000) + jobcomp(3).encode())
    assert follower.jobs() == [3]
    assert follower.rejections == []


def test_a_new_file_each_day_is_picked_up(tmp_path):
    follower = Follower(tmp_path)
    for day in (1, 2):
        append(tmp_path / f"jobcomp.2026030{day}", jobcomp(day))
        assert follower.jobs() == [day]


def test_files_with_the_same_header_are_not_taken_for_each_other(tmp_path):
    header = "; Version: 2.2\n; UnixStartTime: 1000\n" + "; a long note\n" * 200
    follower = Follower(tmp_path, format_name="swf")
    for job in (1, 2):
        append(tmp_path / f"part{job}.swf", f"{header}{job} 0 0 5 1 -1 -1 1 -1 -1 1 1 1 1 1 -1 -1 -1\n")
        assert follower.jobs() == [job]


def test_a_header_is_remembered_across_a_restart(tmp_path):
    trace = tmp_path / "trace.swf"
    append(trace, "; UnixStartTime: 1000\n")
    follower = Follower(trace, format_name="swf")
    follower.jobs()
    follower.restart()
    append(trace, "1 0 0 5 1 -1 -1 1 -1 -1 1 1 1 1 1 -1 -1 -1\n")
    assert follower.events()[0].record.end_time.timestamp() == 1005


@pytest.mark.parametrize("cut", [10, 150, -1])
@pytest.mark.parametrize("follow", [True, False])
def test_a_half_written_line_waits_for_its_end(log, cut, follow):
    follower = Follower(log, follow=follow)
    line = jobcomp(3, name="ação").encode()
    append(log, line[:cut])
    assert follower.jobs() == [1, 2]
    follower.restart()
    append(log, line[cut:])
    assert follower.jobs() == [3]
    assert follower.rejections == []


def test_an_entry_that_spans_lines_survives_a_restart_between_them(log):
    follower = Follower(log)
    first, second = jobcomp(3, name="two\nlines").splitlines(keepends=True)
    append(log, first)
    assert follower.jobs() == [1, 2]
    follower.restart()
    append(log, second)
    assert [event.record.job_name for event in follower.events()] == ["two\nlines"]


def test_a_last_line_with_no_ending_is_read_once_its_file_has_gone_quiet(log):
    append(log, jobcomp(3).rstrip("\n"))
    age(log)
    assert Follower(log, follow=False).jobs() == [1, 2, 3]
    assert Follower(log).jobs() == [1, 2]


def test_a_file_that_does_not_exist_yet_is_waited_for(tmp_path, capsys):
    log = tmp_path / "later" / "jobcomp.log"
    follower = Follower(log)
    assert follower.jobs() == follower.jobs() == []
    log.parent.mkdir()
    append(log, jobcomp(1))
    assert follower.jobs() == [1]
    assert capsys.readouterr().err.count("does not exist yet") == 1


def test_a_value_corrected_in_place_is_read_again(log):
    follower = Follower(log, follow=False)
    follower.jobs()
    follower.restart()
    log.write_text(jobcomp(1, user="carol") + jobcomp(2))
    age(log, 10)
    assert [event.record.user_name for event in follower.events()] == ["carol", "alice"]


def test_line_numbers_go_on_across_rounds_and_restarts(log):
    follower = Follower(log)
    follower.jobs()
    follower.restart()
    append(log, "\nnonsense\n" + jobcomp(3))
    assert follower.jobs() == [3]
    assert [(each.file, each.line) for each in follower.rejections] == [(str(log), 4)]


def test_what_is_saved_does_not_grow_with_the_number_of_rotations(log):
    follower = Follower(log)
    for job in range(3, 200):
        log.write_text(jobcomp(job))
        age(log, job)
        assert follower.jobs() == [job]
    assert len(follower.reader.to_json()["positions"]["former"]) <= 50
