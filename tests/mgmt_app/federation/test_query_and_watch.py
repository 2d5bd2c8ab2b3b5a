import csv
import json
import signal
import socket
import subprocess
from contextlib import contextmanager

import pytest
from lxml import etree

from guacs.protocol.capacity import NodeCapacity
from tests.support.records import at, ended
from tests.support.site import GUACS, guacs, wait_for


@pytest.fixture(scope="module")
def history(start_site):
    site = start_site("University A")
    runs = [ended(1), ended(2, status="failed", user_name="=bob", end_time=at(61)), ended(3, end_time=at(62))]
    site.client().publish(runs)
    return site


@pytest.fixture
def query(history):
    def run(*arguments, role="Operator", status=0):
        return guacs("query", *arguments, env=history.environment(role), status=status)

    return run


def objects(text):
    return [json.loads(line) for line in text.splitlines()]


def test_records_are_filtered_ordered_and_limited(query):
    def ids(*arguments):
        return [record["JobId"] for record in objects(query(*arguments, "--to", "json").stdout)]

    assert ids() == ["1", "2", "3"]
    assert ids("--status", "completed", "--newest-first", "--limit", "1") == ["3"]
    assert ids("//g:JobHistory[g:UserName='alice']", "--since", "2026-03-10T13:01") == ["3"]
    assert ids("//g:JobHistory", "--limit", "2") == ["1", "2"]
    assert ids("//g:JobHistory[g:UserName='nobody']") == []


@pytest.mark.parametrize("to", ["table", "csv", "json", "ur"])
def test_an_xpath_that_finds_records_prints_them_as_no_xpath_does(query, to):
    assert query("//g:JobHistory", "--to", to).stdout == query("--to", to).stdout != ""


@pytest.mark.parametrize(
    ("xpath", "line"),
    [
        ("count(//g:JobHistory)", "3"),
        ("count(//g:JobHistory) div 2", "1.5"),
        ("1 div 10000000", "0.0000001"),
        ("0 div 0", "NaN"),
        ("-1 div 0", "-Infinity"),
        ("count(//g:JobHistory) > 2", "true"),
        ("string(//g:JobHistory/g:UserName)", "alice"),
    ],
)
def test_a_scalar_stands_alone_on_its_line(query, xpath, line):
    assert query("--", xpath).stdout == f"{line}\n"


def test_single_fields_are_printed_in_every_format(query):
    xpath = "//g:JobHistory[2]/g:UserName | //g:JobHistory[2]/g:WallTime"
    assert objects(query(xpath, "--to", "json").stdout) == [{"UserName": "=bob"}, {"WallTime": 3600}]
    assert query(xpath, "--to", "csv").stdout == "UserName,WallTime\n'=bob,\n,3600\n"
    assert query(xpath).stdout.split() == ["UserName", "WallTime", "=bob", "-", "-", "3600"]
    assert etree.fromstring(query(xpath, "--to", "ur").stdout.encode()).findtext(".//{*}LocalUserId") == "=bob"


def test_other_elements_are_printed_too(history, query):
    history.client().publish_capacity(NodeCapacity("node1", 8, 1024))
    [node] = objects(query("/*/g:NodeCapacity", "--to", "json").stdout)
    assert (node["Host"], node["Cores"]) == ("node1", "8")


def test_a_refusal_prints_no_result_at_all(query):
    for result in (
        query("count(//g:JobHistory[g:UserName='alice'])", role="Enterprise", status=1),
        query("--user", "alice", "--to", "csv", role="Enterprise", status=1),
    ):
        assert result.stdout == "" and "UserName is withheld" in result.stderr


def test_watch_names_a_wrong_topic_and_reports_a_refusal(history):
    assert "did you mean JobFailed?" in guacs("watch", "JobFaild", env=history.environment(), status=2).stderr
    assert "may not" in guacs("watch", "JobFailed", env=history.environment("Enterprise"), status=1).stderr


@contextmanager
def watching(site, folder, *arguments):
    out, err = folder / "out", folder / "err"
    with out.open("w") as stdout, err.open("w") as stderr:
        command = [*GUACS, "watch", *arguments]
        process = subprocess.Popen(command, env=site.environment("University"), stdout=stdout, stderr=stderr)
    try:
        wait_for(lambda: "Subscribed" in err.read_text() or process.poll() is not None)
        yield process, out, err
    finally:
        process.kill()
        process.wait()


def test_watch_loses_nothing_over_a_restart_of_the_service(site, tmp_path):
    with watching(site, tmp_path, "jobfailed", "--to", "json") as (process, out, err):
        site.client().publish([ended(1), ended(2, status="failed")])
        wait_for(out.read_text)
        site.kill()
        wait_for(lambda: "Waiting for the service" in err.read_text())
        site.start().client().publish([ended(3, status="failed"), ended(2, status="failed", queue="long")])
        wait_for(lambda: out.read_text().count("\n") == 3)
        process.send_signal(signal.SIGTERM)
        assert process.wait(60) == 0
    seen = [(each["Topic"], each["JobId"], each.get("Correction")) for each in objects(out.read_text())]
    assert seen == [("JobFailed", "2", None), ("JobFailed", "3", None), ("JobFailed", "2", True)]
    assert "Traceback" not in err.read_text()


@pytest.mark.parametrize("to", ["table", "csv", "ur"])
def test_watch_takes_pushed_notifications_until_ctrl_c(tmp_path, pushing, to):
    site, address, token = pushing
    options = ["--listen", address, "--token", token, "--to", to, "--where", "g:UserName='alice'"]
    with watching(site, tmp_path, "JobCompleted", *options) as (process, out, _):
        site.client().publish([ended(f"other-{to}", user_name="bob"), ended(f"job-{to}", job_name="two\nlines")])
        wait_for(lambda: f"job-{to}" in out.read_text())
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 0
    if to == "table":
        [line] = out.read_text().splitlines()
        assert line.split()[:3] == ["JobCompleted", "JobId=job-table", r"JobName=two\nlines"]
    elif to == "csv":
        with out.open(newline="") as lines:
            assert [(row["Topic"], row["JobName"]) for row in csv.DictReader(lines)] == [("JobCompleted", "two\nlines")]
    else:
        assert [each.text for each in etree.parse(out).iter("{*}LocalJobId")] == ["job-ur"]


@pytest.fixture(scope="module")
def pushing(start_site):
    site = start_site("Company B")
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"http://127.0.0.1:{free.getsockname()[1]}"
    return site, address, site.add_caller("listener", "--role", "University", "--notify", address)
