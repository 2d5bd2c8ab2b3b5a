import base64
import csv
import io
import socket
from datetime import UTC
from decimal import Decimal

import polars
import pytest

from guacs.protocol.record import FIELD
from tests.guacs.access.editing import add_role
from tests.support.api import Api, exact, printed, problem, records_in
from tests.support.records import at, ended
from tests.support.site import Site, guacs, wait_for


def test_the_pages_are_what_the_command_prints(filled):
    lines = guacs("query", "--to", "json", env=filled.environment()).stdout.splitlines()
    api = Api(filled)
    pages = list(api.pages(limit=67))
    assert list(map(len, pages)) == [67, 67, 67]
    assert [job for page in pages for job in page] == list(map(exact, lines))
    assert [job for page in api.pages(limit=50, newest_first="") for job in page] == list(map(exact, lines))[::-1]


def test_a_repeated_filter_means_any_of_its_values(filled):
    api = Api(filled)
    found = api.get("/jobs", user=["alice", "joão"], status="FAILED", where=["g:Processors > 4", "g:Gpus = 2"])
    expected = [
        job
        for job in api.get("/jobs")["jobs"]
        if job.get("UserName") in ("alice", "joão") and job["Status"] == "failed"
        if job.get("Processors") == 64 or job.get("Gpus") == 2
    ]
    assert found["jobs"] == expected
    assert {job["UserName"] for job in expected} == {"alice", "joão"}


def test_paging_neither_repeats_nor_skips_while_jobs_arrive(tmp_path, database_url):
    with Site(tmp_path / "site", database=database_url) as site:
        api, publisher = Api(site), Api(site, "Publisher")
        # Runs that share EndTime and JobId lie across the pages' bounds.
        publisher.publish(
            [ended(number // 6, source=f"s{number}", end_time=at(100 + number // 12)) for number in range(48)]
        )
        seen = []
        for number, page in enumerate(api.pages(limit=5)):
            seen += [(job["JobId"], job["Source"]) for job in page]
            publisher.publish(
                [ended(f"early{number}", end_time=at(61)), ended(f"late{number}", end_time=at(200 + number))]
            )
    assert len(seen) == len(set(seen))
    assert seen[:48] == [(str(number // 6), f"s{number}") for number in range(48)]
    assert seen[48] == ("late0", "cluster")


def test_a_cursor_shows_nothing_and_serves_one_question(filled):
    api = Api(filled)
    first = api.get("/jobs", limit=1, since="2026-03-10T09:59:59")
    assert first["jobs"][0]["JobId"] == "complete"
    assert b"complete" not in base64.urlsafe_b64decode(first["next"])
    again = {"cursor": first["next"], "since": "2026-03-10T09:59:59"}
    assert api.get("/jobs", **again, limit=3)["jobs"]
    for other, changed in ((api, {"user": "bob"}), (api, {"newest-first": 1}), (Api(filled, "Operator"), {})):
        assert "another caller, filter or order" in problem(other.request("/jobs", again | changed), 400)["detail"]
    for forged in (first["next"][::-1], "ação", api.get("/changes")["cursor"]):
        assert "not one that this site gave" in problem(api.request("/jobs", {"cursor": forged}), 400)["detail"]


@pytest.mark.parametrize(
    ("path", "status", "words"),
    [
        ("/jobs?usr=alice", 400, "did you mean user?"),
        ("/jobs?user=", 400, "user is empty"),
        ("/jobs?user=jo%E3o", 400, "UTF-8"),
        ("/jobs?since=2026&since=2027", 400, "takes one value"),
        ("/jobs?since=yesterday", 400, "is not a date"),
        ("/jobs?limit=0", 400, "whole number from 1"),
        ("/jobs?status=faild", 400, "did you mean failed?"),
        ("/jobs.csv?where=g:Procesors>4", 400, "Processors"),
        ("/jobs.parquet?cursor=1", 400, "is not a parameter"),
        ("/running?user=alice", 400, "takes none"),
        ("/usage?by=moth", 400, "did you mean month?"),
        ("/usage.csv?show=CoreHors", 400, "did you mean CoreHours?"),
        ("/jobs?" + "&".join(["job=1"] * 501), 413, "the limit is 500"),
        ("/job", 404, "did you mean /jobs?"),
        ("/events", 405, "takes POST"),
    ],
    ids=lambda each: str(each)[:30],
)
def test_a_mistake_is_refused_with_advice(filled, path, status, words):
    assert words in problem(Api(filled).request(path), status)["detail"]


@pytest.mark.parametrize("path", ["/jobs", "/jobs.csv", "/jobs.parquet", "/usage?usr=1", "/running", "/changes"])
def test_a_stranger_gets_401_and_a_caller_without_the_right_403(filled, path):
    for token, challenge in ((None, 'Bearer realm="guacs"'), ("stale", 'Bearer realm="guacs", error="invalid_token"')):
        reply = Api(filled, None, token).request(path)
        problem(reply, 401)
        assert reply.headers["WWW-Authenticate"] == challenge
    assert "/api/v1/disclosure" in problem(Api(filled, "Publisher").request(path), 403)["detail"]


def test_csv_is_the_commands_and_holds_no_formula(filled):
    reply = Api(filled).request("/jobs.csv")
    assert reply.headers["Content-Type"] == "text/csv; charset=utf-8"
    assert reply.data == guacs("query", "--to", "csv", env=filled.environment()).stdout_bytes
    rows = {row["JobId"]: row for row in csv.DictReader(io.StringIO(reply.data.decode(), newline=""))}
    assert rows["complete"]["JobName"] == '\'=HYPERLINK("x")\r\n,ação'


def test_an_address_past_the_limit_is_told_so(filled):
    with socket.create_connection(("127.0.0.1", filled.port)) as connection:
        connection.sendall(b"GET /api/v1/jobs?name=".ljust(65_537, b"x"))
        head, _, body = connection.makefile("rb").read().partition(b"\r\n\r\n")
    assert b"application/problem+json" in head
    assert "64 KiB" in exact(body)["detail"]


def test_http_1_0_has_no_chunks_and_so_gets_a_length(filled):
    with socket.create_connection(("127.0.0.1", filled.port)) as connection:
        connection.sendall(f"GET /api/v1/jobs.csv HTTP/1.0\r\nAuthorization: Bearer {filled.token()}\r\n\r\n".encode())
        head, _, body = connection.makefile("rb").read().partition(b"\r\n\r\n")
    assert body == Api(filled).request("/jobs.csv").data
    assert b"content-length: %d" % len(body) in head.lower()


def test_parquet_has_real_types_and_exact_values(filled):
    frame = Api(filled).frame()
    assert frame.columns == list(FIELD)
    assert frame.schema["EndTime"] == polars.Datetime("us", UTC)
    assert frame.schema["Charge"] == polars.Decimal(19, 6)
    assert [frame.schema[name] for name in ("WallTime", "Memory", "Vo")] == [
        polars.Float64,
        polars.Int64,
        polars.String,
    ]
    assert records_in(frame) == list(filled.client().records())
    assert frame["Charge"].max() == Decimal("999999999999.999999")
    assert Api(filled).frame(user="nobody").schema == frame.schema
    assert not list(filled.folder.rglob("*.parquet"))


def test_parquet_has_only_the_callers_columns_under_the_same_pseudonyms(filled):
    fields = ["JobId", "JobName", "UserName", "EndTime", "Queue"]
    add_role(filled, "Masked", "--fields", ",".join(fields), "--pseudonyms", "UserName,JobName")
    add_role(filled, "Short", "--fields", "JobId,EndTime,UserName,Charge", "--rows", "Queue equals short")
    api = Api(filled, token=filled.add_caller("masked", "--role", "Masked,Short"))
    wait_for(lambda: api.request("/jobs.csv", {"where": "g:Charge"}).status == 200)
    frame = api.frame()
    assert set(frame.columns) == {*fields, "Charge"}
    assert printed(records_in(frame)) == api.get("/jobs")["jobs"]
    assert "alice" in frame["UserName"]
    pseudonym = next(name for name in frame["UserName"].drop_nulls() if name.startswith("anon-"))
    filters = {"user": pseudonym, "newest-first": "true", "limit": 7}
    assert printed(records_in(api.frame(**filters))) == api.get("/jobs", **filters)["jobs"] != []


def test_a_download_is_audited_with_what_left(filled):
    api = Api(filled, token=filled.add_caller("audited", "--role", "Operator"))
    count = len(api.frame(user="bob"))
    api.request("/jobs.csv", {"user": "bob"})
    api.request("/jobs", {"limit": "many"})

    def entries():
        lines = guacs("audit", "--site", filled.folder, "--caller", "audited", "--to", "json").stdout.splitlines()
        return len(lines) == 3 and {each["Request"]: each for each in map(exact, lines)}

    logged = wait_for(entries)
    assert [logged[f"/jobs.{kind}; user: bob"]["Records"] for kind in ("parquet", "csv")] == [count, count]
    assert "many" in logged["/jobs; limit: many"]["Refusal"]


def test_the_command_writes_that_file_under_the_same_filters(filled):
    filters = ["--user", "joão", "--user", "bob", "--since", "2026-02-01T00:00+05:45", "--timezone", "UTC"]
    filters += ["--where", "g:Processors > 1", "--queue", "short", "--newest-first", "--limit", 3]
    written, lines = (
        guacs("query", *filters, "--to", to, env=filled.environment()).stdout_bytes for to in ("parquet", "json")
    )
    assert printed(records_in(written)) == list(map(exact, lines.splitlines())) != []


@pytest.mark.parametrize(
    ("role", "arguments", "status", "words"),
    [
        ("Publisher", [], 1, "may not read JobHistory"),
        ("Operator", ["--where", "g:Procesors"], 1, "Processors"),
        ("Operator", ["//g:JobHistory"], 2, "use --where"),
    ],
)
def test_the_command_writes_nothing_when_it_is_refused(filled, role, arguments, status, words):
    result = guacs("query", *arguments, "--to", "parquet", env=filled.environment(role), status=status)
    assert (result.stdout_bytes, words in result.stderr) == (b"", True)


def test_an_offset_needs_no_escape_for_its_plus(filled):
    api = Api(filled)
    typed = [api.request(f"/jobs?since={each}").data for each in ("2026-03-10T15:00+02:00", "2026-03-10+13:00Z")]
    assert typed[0] == typed[1] != api.request("/jobs?since=2026-03-10T13:01Z").data
