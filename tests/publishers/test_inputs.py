"""Each kind of input, through a format such as a site would write."""

import sqlite3
import sys
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

from guacs.protocol.events import Event, Topic
from guacs.protocol.record import Record
from publishers.formats.base import Format, Lines, Rows, Unfinished, UnreadableFile, XmlElements
from publishers.log import Log
from publishers.report import Report
from publishers.tail.reader import Reader
from tests.publishers.logs import Follower, age, append, converted, end_of


def finished(job):
    return [Event(Topic.COMPLETED, Record(job_id=str(int(job)), end_time=end_of(0)))]


class Tiny(Format):
    scheduler = "tiny"

    @Rows(table="jobs")
    def table(self, row, file):
        return finished(row["job"])

    @XmlElements(looks_like="<jobs", names=("job",))
    def xml(self, element, file):
        return finished(element.text)

    @Lines(looks_like="^BEGIN", begins="BEGIN", ends="END")
    def blocks(self, block, file):
        return finished(block.split("\n")[1])

    @Lines()
    def lines(self, line, file):
        if line == "stop":
            raise UnreadableFile("the header is ambiguous")
        if line.count('"') % 2:
            raise Unfinished
        return finished(line)


@pytest.fixture(autouse=True)
def installed(monkeypatch):
    monkeypatch.setattr("publishers.log.format_named", lambda name: Tiny)


def jobs_in(text, status):
    records, errors = converted("tiny", "-", input=text, status=status)
    return [int(record["JobId"]) for record in records], errors


def test_an_exception_in_a_format_rejects_only_its_line():
    jobs, errors = jobs_in("1\nx\n3\n", status=1)
    assert jobs == [1, 3]
    assert "standard input:2: cannot be read (ValueError" in errors


@pytest.mark.parametrize("later_lines", [2, 500])
def test_an_entry_that_never_ends_costs_only_its_first_line(later_lines):
    later = list(range(2, 2 + later_lines))
    jobs, errors = jobs_in('1\n"open\n' + "".join(f"{job}\n" for job in later), status=1)
    assert sorted(jobs) == [1, *later]
    assert "standard input:2: the entry is cut short" in errors


def test_a_block_that_is_cut_short_spoils_no_other():
    jobs, errors = jobs_in("BEGIN\r\n1\r\nEND\r\n\nBEGIN\n2\nBEGIN\n3\nEND\nBEGIN\n4\n", status=1)
    assert jobs == [1, 3]
    assert [line.split(": ")[1] for line in errors.splitlines()[:-1]] == ["standard input:5", "standard input:10"]


def test_an_unreadable_file_gets_one_message_and_is_read_again_once_mended(tmp_path, capsys):
    append(tmp_path / "log", "stop\n1\n2\n")
    follower = Follower(tmp_path / "log")
    assert follower.jobs() == follower.jobs() == []
    assert capsys.readouterr().err.count("the header is ambiguous") == 1
    (tmp_path / "log").write_text("1\n2\n")
    assert follower.jobs() == [1, 2]


def test_xml_that_is_still_being_written_is_no_failure_until_it_has_gone_quiet(tmp_path):
    append(tmp_path / "a.xml", '<jobs xmlns="urn:x"><job>1</job><jo')
    follower = Follower(tmp_path)
    follower.jobs()
    append(tmp_path / "a.xml", "b>2</job></jobs>")
    assert (follower.jobs(), follower.jobs(), follower.report.failures) == ([1, 2], [], 0)
    append(tmp_path / "b.xml", "<jobs><job>")
    age(tmp_path / "b.xml")
    assert (follower.jobs(), follower.jobs(), follower.report.failures) == ([], [], 1)


def test_xml_with_a_doctype_is_refused():
    jobs, errors = jobs_in('<!DOCTYPE jobs [<!ENTITY one "1">]><jobs><job>&one;</job></jobs>', status=1)
    assert jobs == []
    assert "DOCTYPE" in errors


def test_a_rejected_element_can_be_mended_and_retried(tmp_path):
    append(tmp_path / "a.xml", '<jobs xmlns="urn:x">\n<job>one</job></jobs>')
    follower = Follower(tmp_path)
    follower.jobs()
    (rejection,) = follower.rejections
    rejection.item = rejection.item.replace("one", "1")
    assert (rejection.line, follower.reader.retry([rejection]).events) == (2, finished(1))


def test_a_table_gives_its_new_rows_even_after_it_was_emptied(tmp_path):
    follower = Follower(tmp_path / "jobs.db")
    with closing(sqlite3.connect(tmp_path / "jobs.db", isolation_level=None)) as database:
        database.execute("CREATE TABLE jobs (job)")
        database.execute("INSERT INTO jobs VALUES (1), (2)")
        assert follower.jobs() == [1, 2]
        follower.restart()
        database.execute("INSERT INTO jobs VALUES (3)")
        assert (follower.jobs(), follower.jobs()) == ([3], [])
        database.executescript("DELETE FROM jobs; INSERT INTO jobs VALUES (4), (5), (6), (7)")
        assert follower.jobs() == [4, 5, 6, 7]


def test_polled_windows_overlap_and_one_that_fails_is_asked_for_again(monkeypatch, capsys):
    windows, program = [], ["print(7)"]

    def command(since, until):
        windows.append((since, until))
        return [sys.executable, "-c", program[0]]

    class Polled(Format):
        @Lines(command=command)
        def output(self, line, file):
            return finished(line)

    monkeypatch.setattr("publishers.log.format_named", lambda name: Polled)
    log = Log("polled", (), UTC, since=datetime.now(UTC) - timedelta(days=10), poll_seconds=0)

    def poll(saved):
        reader = Reader(log, Report("polled"), follow=True, saved=saved)
        return sum(len(batch.events) for batch in reader.round()), reader.to_json()

    count, saved = poll({})
    assert count == len(windows) == 2
    assert windows[0][0] < log.since < windows[1][0] < windows[0][1] < windows[1][1]
    program[0] = "print(8); exit('no database')"
    assert poll(saved) == (0, saved)
    assert "failed with exit status 1: no database" in capsys.readouterr().err
