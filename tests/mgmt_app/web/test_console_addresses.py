"""What programs and mistyped addresses get. These need no browser."""

import csv
import io
from urllib.parse import urlencode, urlsplit

import pytest

from mgmt_app.web.routes import ROUTES
from tests.mgmt_app.web.lab import HOSTILE_USER
from tests.support.site import guacs


def table(response):
    assert response.status == 200, response.data
    return list(csv.DictReader(io.StringIO(response.data.decode())))


def test_the_forecast_route_answers_as_the_command_does(grid):
    answer = grid.get("/api/forecast?JobName=kinetics&UserName=carol").json()
    options = ("--url", grid.lab.url, f"--token={grid.lab.token('Operator')}", "--to", "csv")
    printed = guacs("forecast", "predict", "--field", "JobName=kinetics", "--field", "UserName=carol", *options)
    [row] = csv.DictReader(io.StringIO(printed.stdout))
    assert (answer["Forecast"], answer["Basis"]) == (float(row["Forecast"]), row["Basis"])
    assert (answer["Site"], answer["Typical"]) == ("Lab", pytest.approx(600, rel=0.1))

    mistyped = grid.get("/api/forecast?JobNmae=kinetics")
    assert mistyped.status == 400 and "did you mean JobName?" in mistyped.json()["error"]


def test_usage_downloads_exactly_and_no_name_becomes_a_formula(grid):
    usage = {row["UserName"]: row for row in table(grid.get("/usage.csv?site=Lab"))}
    assert (usage["bob"]["Jobs"], usage["bob"]["CoreHours"]) == ("25", "32")
    assert f"'{HOSTILE_USER}" in usage


@pytest.mark.parametrize(
    ("xpath", "jobs"),
    [
        ("g:Processors > 4", 2),
        ("/*/g:JobHistory[g:Processors > 4]", 2),
        ("//g:JobHistory[g:Processors > 4][g:JobName = 'weather' or g:JobName = '][']", 1),
        ("//g:JobHistory", 123),
    ],
)
def test_an_xpath_may_be_a_test_or_a_whole_query(grid, xpath, jobs):
    assert len(table(grid.get(f"/jobs.csv?{urlencode({'site': 'Lab', 'where': xpath})}"))) == jobs


@pytest.mark.parametrize(
    ("path", "status", "words"),
    [
        ("/?since=yesterday", 400, "is not a date"),
        ("/?since=2026-02&until=2026-01", 400, "he period is empty"),
        ("/?since=2026-02-01&until=2026-02", 400, "Before (until=2026-02) must be later than From"),
        ("/?until=tomorrow", 400, "In until=,"),
        ("/jobs?usr=bob", 400, "is not a parameter of /jobs; did you mean user?"),
        ("/hosts?status=failed", 400, "is not a parameter of /hosts"),
        ("/jobs.csv?projet=x", 400, "did you mean project?"),
        ("/jobs.csv?user=bob&user=carol", 400, "has user= 2 times"),
        ("/?site=Lap", 400, "did you mean Lab?"),
        ("/?view=log", 400, "did you mean logs?"),
        ("/usage?by=usr", 400, "did you mean user?"),
        ("/usage?show=CoreHour", 400, "did you mean CoreHours?"),
        ("/usage?by=user&split=user", 400, "given twice"),
        ("/report?year=26.5", 400, "not a year"),
        ("/report?since=2020", 400, "of the whole year"),
        ("/statement?month=2026-03&user=bob", 400, "does not apply"),
        ("/project", 400, "has no name="),
        ("/jobs?page=0", 400, "not a number from 1"),
        ("/jobs?page=9999", 400, "choose one site or a period"),
        ("/jobs?after=7", 400, "not a place in this list"),
        ("/jobs?where=g:Status%3D", 400, "The XPath (where=) is wrong"),
        ("/jobs/compare?where=g:WallTime>3", 400, "The XPath (where=) is wrong"),
        ("/jobs.csv?where=substring(g:Queue,1)", 400, "the XPath (where=) is wrong"),
        ("/jobs?status=done", 400, "completed"),
        ("/jobs?where=/x", 400, "a test of one job"),
        ("/jobs?view=partner&site=Lab&user=bob", 403, "UserName"),
        ("/job", 400, "has no id="),
        ("/job?id=none", 404, "Lab has no job"),
        ("/job?id=wide&execution=none", 404, "no execution"),
        ("/host?name=none", 404, "no job on a host of that name"),
        ("/nowhere", 404, "no page at this address"),
    ],
)
def test_a_wrong_address_says_what_is_wrong(grid, path, status, words):
    response = grid.get(path)
    assert response.status == status and words in response.data.decode()


def test_the_filters_take_a_cluster_and_a_unit(grid):
    cluster = table(grid.get("/jobs.csv?site=Lab&job=wide"))[0]["Cluster"]
    assert len(table(grid.get(f"/jobs.csv?site=Lab&cluster={cluster}"))) == 123
    assert table(grid.get("/jobs.csv?site=Lab&cluster=another")) == []
    assert b">wide<" not in grid.get("/jobs?site=Lab&unit=Arts").data


@pytest.mark.slow
@pytest.mark.parametrize(
    "query",
    [
        "since=0002-01-01&until=0002-01-02",
        "since=9998-12-31",
        "since=2020-03-10T10:30%2B05:00&until=2099-01-01T03:00",
        "user=%00%01",
        "view=partner&site=Lab",
    ],
)
def test_odd_filters_and_narrow_views_break_no_page(grid, query):
    for route in ROUTES:
        subject = {"/job": "&id=wide", "/host": "&name=node1", "/project": "&name=virology"}.get(route.path, "")
        response = grid.get(f"{route.path}?{query}{subject}")
        assert response.status < 500 and b">None<" not in response.data, route.path


def test_on_loopback_only_loopback_names_are_served(grid):
    port = urlsplit(grid.url).port
    statuses = [grid.get("/sites", Host=f"{name}:{port}").status for name in ("localhost", "[::1]", "example.invalid")]
    assert statuses == [200, 200, 403]


def test_the_content_policy_allows_nothing_inline_and_nothing_foreign(grid):
    policy = grid.get("/").headers["Content-Security-Policy"]
    assert policy.startswith("default-src 'none'; script-src 'self';")
    assert "unsafe" not in policy and "http" not in policy


def test_a_port_in_use_or_a_bad_certificate_is_a_clear_failure(grid):
    command = ("console", "--federation", grid.lab_view, "--port", urlsplit(grid.url).port)
    assert "choose another with --port" in guacs(*command, status=1).stderr
    assert "not a PEM certificate" in guacs(*command, "--tls-cert", grid.lab_view, status=1).stderr
