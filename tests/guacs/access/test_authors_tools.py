"""`guacs policy check`, `explain`, `diff`, `test` and `add-role`."""

import json
import shutil

import pytest
import xmlschema

from guacs.site import Site as SiteFolder
from tests.guacs.access.editing import ENTERPRISE, EXAMPLES, NINE, add_role, edit, install
from tests.support import needs
from tests.support.records import ended
from tests.support.site import guacs
from tests.support.store import store

RESEARCHER = "researcher.permissions.xml"
UNIVERSITY = "university.permissions.xml"


def policy(site, *arguments, status=0):
    return guacs("policy", *arguments, "--site", site.folder, status=status)


def rows_of(site, *arguments):
    return [json.loads(line) for line in policy(site, *arguments, "--to", "json").stdout.splitlines()]


@pytest.fixture
def old(idle, tmp_path):
    """The policies before any edit."""
    return shutil.copytree(idle.folder / "policies", tmp_path / "old")


def test_the_shipped_policies_and_examples_are_clean_and_meet_the_expectations(idle):
    assert "10 of 10 expectations hold" in policy(idle, "test").stderr
    install(idle, *(file.name for file in EXAMPLES.glob("*.xml")))
    assert policy(idle, "check").stdout == ""


def test_all_that_we_ship_or_write_is_valid_by_the_schema_of_oasis(idle):
    official = next(needs.shared("standards/xacml").rglob("xacml-core-v3-schema-wd-17.xsd"))
    add_role(idle, "R-and-D", "--fields", "*", "--rows", "ProjectName equals <R&D>", "--subscribe", "JobFailed")
    schema = xmlschema.XMLSchema(official, allow="local")
    files = [*(idle.folder / "policies").glob("*.xml"), *EXAMPLES.glob("*.xml")]
    assert [file for file in files if schema.is_valid(file)] == files


@pytest.mark.parametrize(
    ("name", "good", "bad", "cause"),
    [
        (ENTERPRISE, "CpuTime", "CpuTim", "did you mean CpuTime?"),
        (ENTERPRISE, ">JobHistory<", ">JobHistroy<", "did you mean JobHistory?"),
        (ENTERPRISE, ">read<", ">Read<", "did you mean read?"),
        (ENTERPRISE, "urn:guacs:grant", "urn:guacs:grants", "did you mean urn:guacs:grant?"),
        (ENTERPRISE, 'FulfillOn="Permit"', 'FulfillOn="Deny"', "a grant needs FulfillOn"),
        (ENTERPRISE, "urn:guacs:fields", "urn:guacs:field", "did you mean urn:guacs:fields?"),
        ("enterprise.role.xml", ">Enterprise<", ">Enterprize<", "did you mean Enterprise?"),
        ("analyst.xml", ">UserName GridId", ">UserName Status GridId", "Status cannot be a pseudonym"),
        ("analyst.xml", ">UserName GridId", ">UserName Memory GridId", "Memory cannot be a pseudonym"),
        ("company-b.xml", "GridId ends-with", "GridId endswith", "did you mean ends-with?"),
        ("company-b.xml", "GridId ends-with", "Charge ends-with", "needs a text field"),
        ("company-b.xml", "ends-with @company-b.example", "ends-with ", "is not like"),
    ],
)
def test_check_gives_the_file_the_line_and_the_cause(idle, name, good, bad, cause):
    install(idle, "analyst.xml", "company-b.xml")
    place = edit(idle, name, good, bad)
    [line] = [each for each in policy(idle, "check", status=1).stderr.splitlines() if cause in each]
    assert place in line


@pytest.mark.parametrize(
    ("name", "good", "bad", "cause"),
    [
        (ENTERPRISE, "action:action-id", "action:actionid", "no request has the attribute"),
        (ENTERPRISE, " EndTime", "", "a grant of JobHistory must include EndTime"),
        (UNIVERSITY, " Status", "", "a grant of JobFailed must include Status"),
        (RESEARCHER, ">NodeSamples<", ">Metrics<", "Metrics holds no jobs"),
        ("publisher.permissions.xml", ">*<", ">JobId EndTime<", "must have the fields *"),
        ("enterprise.role.xml", "permissions:Enterprise", "permissions:Default", "would apply to everybody"),
    ],
)
def test_check_refuses_a_policy_that_the_service_could_not_keep(idle, name, good, bad, cause):
    edit(idle, name, good, bad)
    assert cause in policy(idle, "check", status=1).stderr


def test_check_finds_a_caller_whose_role_is_gone(idle):
    idle.add_caller("b", "--role", "Enterprise")
    for file in (idle.folder / "policies").glob("enterprise.*"):
        file.unlink()
    assert "the caller b has the role Enterprise, which no policy names" in policy(idle, "check", status=1).stderr


def test_check_warns_when_a_pseudonym_stands_beside_a_name(idle):
    install(idle, "analyst.xml")
    idle.add_caller("both", "--role", "Analyst", "--role", "Enterprise")
    assert "both sees UserName and GridId as a pseudonym, but also GridId in clear" in policy(idle, "check").stdout
    edit(idle, "analyst.xml", ">UserName GridId", ">UserName")
    assert "role Analyst sees UserName as a pseudonym, but also GridId in clear" in policy(idle, "check").stdout


def test_check_takes_one_file_as_if_it_were_installed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "Auditor" in guacs("policy", "check", EXAMPLES / "auditor.xml").stderr
    assert "holds no policy" in guacs("policy", "check", tmp_path, status=1).stderr


def test_explain_gives_each_grant_its_own_rule(idle):
    idle.add_caller("ana", "--role", "Enterprise", "--role", "Researcher", "--user", "ana")
    table = rows_of(idle, "explain", "ana")
    history = {row["Rule"].partition(":")[0]: row for row in table if row["Property"] == "JobHistory"}
    company, own = history[f"read ({ENTERPRISE}"], history[f"read ({RESEARCHER}"]
    assert (set(company["Fields"].split()), company["Rows"]) == (NINE, "all")
    assert (own["Fields"], own["Rows"]) == ("all", "UserName equals ana")
    line = int(company["Rule"].partition(":")[2].rstrip(")"))
    assert 'RuleId="read"' in (idle.folder / "policies" / ENTERPRISE).read_text().splitlines()[line - 1]
    assert {"Property": "Metrics", "Action": "read", "Allowed": False, "Rule": "no rule permits it"} in table


def test_explain_shows_real_rows_as_the_caller_gets_them(idle):
    with SiteFolder(idle.folder) as folder:
        store(folder.database, ended(1), ended(2))
    assert [(row["JobId"], set(row)) for row in rows_of(idle, "explain", "Enterprise", "--rows", 1)] == [("2", NINE)]
    assert rows_of(idle, "explain", "anonymous", "--rows", 1) == []


def test_diff_names_who_gains_and_who_loses(idle, old):
    idle.add_caller("b", "--role", "Enterprise")
    idle.add_caller("unmoved", "--role", "Enterprise", "--role", "Operator")
    assert rows_of(idle, "diff", old, idle.folder) == []
    edit(idle, ENTERPRISE, "Charge", "Queue")
    assert [(row["Who"], row["Change"], row["Fields"]) for row in rows_of(idle, "diff", old, idle.folder)] == [
        ("role Enterprise", "gains", "Queue"),
        ("role Enterprise", "loses", "Charge"),
        ("b", "gains", "Queue"),
        ("b", "loses", "Charge"),
    ]


def test_diff_understands_rows_and_pseudonyms(idle, old):
    for folder in (old, idle.folder / "policies"):
        for name in ("company-b.xml", "analyst.xml"):
            shutil.copy(EXAMPLES / name, folder)
    edit(idle, "company-b.xml", "O=Company B/</", "O=Company B/OU=Lab/</")
    edit(idle, "analyst.xml", "GridId ProjectName<", "GridId<")
    analyst, company = [row for row in rows_of(idle, "diff", old, idle.folder) if row["Property"] == "JobHistory"]
    assert (analyst["Change"], analyst["Shown"], analyst["Fields"]) == ("gains", "in clear", "ProjectName")
    assert company["Change"] == "loses"
    assert company["Rows"].partition(", except where ")[2].endswith("/OU=Lab/")


def test_a_broken_expectation_is_named_with_its_line(idle):
    install(idle, ENTERPRISE)
    edit(idle, ENTERPRISE, "Charge", "UserName")
    edit(idle, RESEARCHER, "UserName equals", "UserName starts-with")
    result = policy(idle, "test", status=1)
    assert "expectations.toml:12: role Enterprise may subscribe JobStarted" in result.stdout
    assert "role Enterprise sees UserName" in result.stdout
    assert "role Enterprise does not see Charge" in result.stdout
    assert "role Researcher sees a row with UserName alice2" in result.stdout
    assert "2 of 10 expectations failed" in result.stderr


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[[expect]]\nrole = "Enterprise"\nwitheld = "UserName"', "did you mean withheld?"),
        ('[[expect]]\nrole = "Enterprise"\nwithheld = "UserNam"', "did you mean UserName?"),
        ('[[expect]]\nrole = "Enterprize"\nread = []', "did you mean Enterprise?"),
        ('[[expect]]\nrole = "Enterprise"', "this expects nothing"),
        ("[[expect]]\nrole = []\nread = []", "give either role"),
        ('[expect]\nrole = "Enterprise"', "[[expect]] tables"),
        ("format = 2", "upgrade"),
        ("[[expect]]\nrole = Enterprise", "line 2"),
    ],
)
def test_an_expectation_that_could_pass_by_accident_is_refused(tmp_path, text, message):
    (tmp_path / "mine.toml").write_text(text)
    result = guacs("policy", "test", needs.CHECKOUT / "policies", "--expectations", tmp_path / "mine.toml", status=1)
    assert message in result.stderr


def test_a_role_is_one_command_or_a_copy_of_a_file_of_thirty_lines(idle):
    add_role(idle, "Funder", "--fields", "jobid, endtime, Charge")
    template = (EXAMPLES / "auditor.xml").read_text()
    assert len(template.splitlines()) <= 30
    (idle.folder / "policies/dean.xml").write_text(template.replace("Auditor", "Dean").replace("WallTime ", ""))
    assert rows_of(idle, "explain", "Funder")[0]["Fields"] == "JobId EndTime Charge"
    assert rows_of(idle, "explain", "Dean")[0]["Fields"] == "JobId ProjectName EndTime Processors Charge Status"


def test_add_role_writes_nothing_that_a_service_would_refuse(idle):
    before = set((idle.folder / "policies").iterdir())
    for arguments, message in (
        (["Funder", "--fields", "JobId,Charge"], "must include EndTime"),
        (["Funder", "--fields", "JobId,EndTime", "--subscribe", "JobFaild"], "did you mean JobFailed?"),
        (["Funder", "--fields", "*", "--read", ""], "gives nothing"),
        (["enterprise", "--fields", "*"], "already"),
        (["../Funder", "--fields", "*"], "a role's name"),
    ):
        assert message in policy(idle, "add-role", *arguments, status=1).stderr
    assert set((idle.folder / "policies").iterdir()) == before
