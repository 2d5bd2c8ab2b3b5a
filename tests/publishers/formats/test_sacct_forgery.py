"""sacct escapes nothing, so a job's name, folder, comment or command can look like columns and rows."""

import random

import pytest

from tests.publishers.formats.reading import has, read, records

REAL = {"JobID": "7401", "JobName": "mesh", "User": "tomas", "Account": "geology", "State": "COMPLETED"}
REAL |= {"Start": "2025-03-23T08:00:00", "End": "2025-03-23T10:00:00", "Elapsed": "02:00:00", "AllocCPUS": "32"}
REAL |= {"WorkDir": "/home/tomas", "Comment": "", "SubmitLine": "sbatch mesh.sh"}
OTHER = REAL | {"JobID": "7402", "JobName": "lens", "User": "irene", "Account": "optics", "AllocCPUS": "2"}
FORGED = OTHER | {"JobID": "7399", "JobName": "fold", "Elapsed": "00:00:01", "AllocCPUS": "512"}
USUAL = "JobID JobName User Account State Start End Elapsed AllocCPUS"
USER_FIRST = "JobID User Account JobName State Start End Elapsed AllocCPUS"
NAME_LAST = "JobID User Account State Start End Elapsed AllocCPUS JobName"


def line(titles, job):
    return "|".join(job[title] for title in titles.split())


def listing(titles, *jobs):
    return "".join(f"{each}\n" for each in ["|".join(titles.split()), *(line(titles, job) for job in jobs)])


def tail(titles):
    """What would follow the name in a forged row."""
    return line(titles.partition("JobName")[2], FORGED)


def bills(found):
    return {(run.job_id, run.user_name, run.wall_time, run.processors) for run in found}


RIGHT = {("7401", "tomas", 7200, 32), ("7402", "irene", 7200, 2)}


@pytest.mark.parametrize("titles", [USUAL, USER_FIRST])
@pytest.mark.parametrize(
    "name",
    [
        "x|{tail}",
        "x|{tail}\nrun",
        "x|{tail}\n\nmore\nrun",
        "x\n{row}\n{row}\nrun",
        "a|b\n{row}\nrun",
        "x\n{head}",
        '"JobID;State;End;',
        "x;JobID;State;End;\nrun",
        "total|",
        "x\n{header}\nrun",
        "x" + "\n" * 400 + "{row}\nrun",
        "|" * 6 + "\n{row}\nrun",
    ],
    ids=lambda name: repr(name[:30]),
)
@pytest.mark.parametrize("is_last", [False, True])
def test_the_one_reading_that_accounts_for_every_line_is_taken(titles, name, is_last):
    head = line(titles.partition("State")[0].partition("JobName")[0] + "JobName", FORGED)
    name = name.format(tail=tail(titles), row=line(titles, FORGED), head=head, header=titles.replace(" ", "|"))
    jobs = [REAL | {"JobName": name}, OTHER]
    found = records("sacct", listing(titles, *(jobs[::-1] if is_last else jobs)))
    assert bills(found) == RIGHT and found[0].job_name == name


@pytest.mark.parametrize("second", ["WorkDir", "Comment", "SubmitLine"])
@pytest.mark.parametrize("gap", ["", "\n"])
def test_a_row_with_two_readings_is_refused_and_spoils_no_other(second, gap):
    titles = f"{USUAL} {second}"
    reading = read("sacct", listing(titles, REAL | {"JobName": f"x|{tail(titles)}{gap}y"}, OTHER))
    assert bills(reading.records) == {("7402", "irene", 7200, 2)}
    assert reading.rejected == 1 and "a job's name" in reading.said


def test_a_name_that_looks_like_a_row_cut_short_bills_nobody_else():
    reading = read("sacct", listing(USER_FIRST, REAL | {"JobName": "x|COMP\n7399|irene|optics|y"}, OTHER))
    assert bills(reading.records) == {("7402", "irene", 7200, 2)} and "a job's name" in reading.said


def test_a_step_gives_away_whole_rows_in_its_jobs_name():
    def step(job):
        return job | {"JobID": f"{job['JobID']}.batch", "User": "", "JobName": "batch"}

    name = f"x\n{line(NAME_LAST, FORGED)}\n{line(NAME_LAST, step(FORGED))}"
    reading = read("sacct", listing(NAME_LAST, REAL | {"JobName": name}, step(REAL), OTHER, step(OTHER)))
    assert bills(reading.records) == {("7402", "irene", 7200, 2)} and "jobs 7401, 7399 were left out" in reading.said


@pytest.mark.parametrize("header", ["JobID|State", "JobID is wrong", "JobID|State|End", "JobID;State;End"])
def test_a_header_in_a_name_loses_no_later_job(header):
    assert bills(records("sacct", listing(NAME_LAST, REAL | {"JobName": f"x\n{header}"}, OTHER))) == RIGHT


def test_a_header_in_a_name_swaps_no_columns():
    swapped = NAME_LAST.replace("User Account", "Account User").replace(" ", "|")
    reading = read("sacct", listing(NAME_LAST, REAL | {"JobName": f"x\n{swapped}"}, OTHER))
    assert bills(reading.records) < RIGHT and "a job's name" in reading.said


def test_a_script_in_the_last_column_is_kept_whole():
    command = 'sbatch --wrap=cat a | sort\n\n  echo "a|b\n42\n' + "true\n" * 300 + "done"
    found = records("sacct", listing(f"{USUAL} SubmitLine", REAL | {"SubmitLine": command}, OTHER))
    assert bills(found) == RIGHT
    has(found[0], command=command)


def test_a_command_too_long_for_a_record_does_not_lose_its_job():
    assert bills(records("sacct", listing(f"{USUAL} SubmitLine", REAL | {"SubmitLine": "x" * 70_000}, OTHER))) == RIGHT


def test_a_newline_in_a_steps_name_counts_the_step_once():
    job, titles = REAL | {"MaxDiskRead": ""}, NAME_LAST.replace("JobName", "MaxDiskRead JobName")
    step = job | {"JobID": "7401.0", "MaxDiskRead": "5", "JobName": "a\nb"}
    assert [run.disk for run in records("sacct", listing(titles, job, step))] == [5]


def test_quotes_in_a_name_do_not_hide_the_real_user():
    log = listing("JobID State End JobName User Comment", REAL | {"JobName": 'x|irene|"', "Comment": '"'})
    reading = read("sacct", log.replace("|", ","))
    assert not reading.records and "a job's name" in reading.said


@pytest.mark.parametrize("seed", range(4))
def test_no_text_passes_for_a_row_where_the_delimiter_cannot_be_guessed(seed):
    choose = random.Random(seed)
    for _ in range(25):
        titles = " ".join(choose.sample(list(REAL), len(REAL)))
        pieces = ["\n", "\n", "|", '"', "x", titles.replace(" ", "|"), line(titles, FORGED)]
        texts = {title: "/" + "".join(choose.choices(pieces, k=5)) for title in ("JobName", "WorkDir", "Comment")}
        rows = [titles.split(), *([job[title] for title in titles.split()] for job in (REAL | texts, OTHER))]
        log = "".join("<5e1f09c2>".join(row) + "\n" for row in rows)
        reading = read("sacct", log)
        assert reading.is_clean and bills(reading.records) == RIGHT, log
