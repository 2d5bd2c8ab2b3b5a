"""JSON says what SOAP says, or refuses where SOAP refuses, for every shipped role."""

import csv
import io
import json
from datetime import UTC, datetime

import pytest

from guacs.protocol.client import Client
from guacs.protocol.errors import AccessDenied
from guacs.protocol.measures import MEASURES
from guacs.protocol.selection import Selection
from guacs.protocol.wire.http_api import selection_parameters
from tests.support.api import Api, answer, exact, printed, problem, records_in
from tests.support.needs import CHECKOUT
from tests.support.site import guacs

ROLES = sorted(path.name.split(".")[0].title() for path in (CHECKOUT / "policies").glob("*.role.xml"))
READERS = {"Administrator", "Enterprise", "Lead", "Operator", "Researcher", "University"}
SELECTIONS = [
    Selection(),
    Selection(user=("alice", "joão"), since=datetime(2026, 2, 1, tzinfo=UTC)),
    Selection(unit="Science", host="n2"),
    Selection(where="g:Charge > 0", status="failed"),
]
REPORTS = [
    {},
    {"by": "project,month", "total": True},
    {"by": "user", "show": "Jobs,WaitP90,Users,CpuEfficiency", "top": 2, "count-at": "end"},
    {"by": "Status", "show": ",".join(MEASURES), "since": "2026-02", "until": "2026-03", "timezone": "UTC"},
]


@pytest.fixture(scope="module", params=ROLES)
def doors(request, filled):
    role = request.param
    token = None if role == "Default" else filled.add_caller(f"one {role}", "--role", role, "--user", "alice")
    with Client(filled.url, token) as client:
        yield role, Api(filled, None, token), client, {"GUACS_URL": filled.url, "GUACS_TOKEN": token}


def soap(doors, route, parameters, ask):
    """SOAP's answer. Where SOAP refuses, so must the route, in the same words."""
    role, api, client, _ = doors
    try:
        return ask(client)
    except AccessDenied as error:
        refusal = problem(api.request(route, parameters), 401 if role == "Default" else 403)
        assert refusal["detail"] == str(error).replace("g:Disclosure", "/api/v1/disclosure")
        return None


def command(doors, *arguments):
    return guacs(*arguments, env=doors[3]).stdout_bytes


def test_jobs(doors):
    role, api, *_ = doors
    for selection in SELECTIONS:
        parameters = selection_parameters(selection)
        for route in ("/jobs", "/jobs.csv", "/jobs.parquet"):
            records = soap(doors, route, parameters, lambda client, chosen=selection: list(client.records(chosen)))
        if selection == Selection():
            assert bool(records) == (role in READERS)
        if records is not None:
            assert answer(api.request("/jobs", parameters))["jobs"] == printed(records)
            assert records_in(api.request("/jobs.parquet", parameters).data) == records
    if role in READERS:
        assert api.request("/jobs.csv").data == command(doors, "query", "--to", "csv")


@pytest.mark.parametrize("report", REPORTS, ids=lambda each: each.get("by", "all"))
def test_usage(doors, report):
    keys = report["by"].split(",") if report else []
    if soap(doors, "/usage", report, lambda client: client.summarize(keys, measures=["Jobs"])) is not None:
        options = [f"--{name}" if value is True else f"--{name}={value}" for name, value in report.items()]
        told = guacs("report", *options, "--to", "json", env=doors[3])
        found = doors[1].get("/usage", **report)
        assert found["groups"] == list(map(exact, told.stdout.splitlines())) != []
        assert (found["note"] or "") in told.stderr
        assert found["row_rules"] == ("row rules" in told.stderr)
        rows = (doors[1].request("/usage.csv", report).data, command(doors, "report", *options, "--to", "csv"))
        assert list(csv.reader(io.StringIO(rows[0].decode()))) == list(csv.reader(io.StringIO(rows[1].decode())))


def test_running_jobs_and_changes(doors):
    api = doors[1]
    if (running := soap(doors, "/running", {}, Client.running_jobs)) is not None:
        found = api.get("/running")["jobs"]
        assert [datetime.fromisoformat(job.pop("Updated")) for job in found] == [each.updated for each in running]
        assert found == printed(each.record for each in running)
    if (first := soap(doors, "/changes", {}, lambda client: client.changes(limit=5))) is not None:
        # Each takes the other's cursor.
        found, rest = api.get("/changes", cursor=first.cursor), doors[2].changes(api.get("/changes", limit=5)["cursor"])
        assert [each["new"] for each in found["changes"]] == printed(each.new for each in rest.changes) != []
        assert found["more"] == rest.more


def test_balances_and_statements(doors):
    role, api, *_ = doors
    if (balances := soap(doors, "/balances", {}, Client.balances)) is not None:
        found = api.get("/balances")["balances"]
        assert [each.pop("Lacking") for each in found] == [each.lacking for each in balances] != []
        assert {each.pop("Since") for each in found} == {"2000-01-01T02:00:00Z"}
        assert found == list(map(exact, command(doors, "balance", "--to", "json").splitlines()))
        assert len(api.get("/balances", project="virology")["balances"]) == (role != "Lead")
    if (statement := soap(doors, "/statements/2026-02", {}, lambda client: client.statement("2026-02"))) is not None:
        found = api.get("/statements/2026-02")
        assert found["lines"] == list(map(exact, command(doors, "statement", "2026-02", "--to", "json").splitlines()))
        assert (found["total"], found["closed"]) == (statement.total, False)
        assert {line["Project"] for line in api.get("/statements/2026-02", project="physics")["lines"]} == {"physics"}
    assert [balances is not None, statement is not None] == [role in ("Administrator", "Operator", "Lead")] * 2


def test_disclosure(doors):
    if (told := soap(doors, "/disclosure", {}, Client.disclosure)) is not None:
        found = json.loads(doors[1].request("/disclosure").data)
        assert (found["site"], found["caller"]) == (told.site, told.caller)
        assert [
            (each["action"], each["property"], set(each["fields"]), set(each["pseudonyms"]), each["row_rules"])
            for each in found["permissions"]
        ] == [
            (each.action, each.property, set(each.fields), set(each.pseudonyms), each.row_rules)
            for each in told.permissions
        ]
