"""What each role gets from a real service."""

import pytest

from guacs.protocol.errors import AccessDenied, ServiceFault
from guacs.protocol.record import CORE_FIELDS, FIELD
from guacs.protocol.selection import Selection
from tests.guacs.access.editing import NINE, add_role, filled, install
from tests.support.records import ended
from tests.support.site import Site

PEOPLE = [
    ("alice", "/O=Grid/O=University A/CN=Alice"),
    ("bob", "/O=Grid/O=Company B/CN=Bob"),
    ("bob", "bob@company-b.example"),
    ("eve", "eve@notcompany-b.example"),
    ("mal", "/O=Grid/O=Company Bad/CN=Mal"),
    (None, None),
]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    made = Site(tmp_path_factory.mktemp("disclosure") / "site")
    install(made, "company-b.xml", "analyst.xml", "auditor.xml")
    add_role(made, "Both", "--fields", "*", "--rows", "UserName equals bob", "--rows", "GridId starts-with /O=Grid/")
    with made:
        runs = (ended(number, user_name=user, grid_id=grid_id) for number, (user, grid_id) in enumerate(PEOPLE))
        made.client("Publisher").publish(runs)
        yield made


def client_of(site, name, *options):
    return site.client(token=site.add_caller(name, *options))


def job_ids(records):
    return [record.job_id for record in records]


@pytest.mark.parametrize(
    ("role", "fields"),
    [
        ("University", {field.name for field in CORE_FIELDS}),
        ("Enterprise", NINE),
        ("Operator", set(FIELD)),
        ("Administrator", set(FIELD)),
        ("Auditor", {"JobId", "EndTime", "ProjectName", "WallTime", "Processors", "Charge", "Status"}),
    ],
)
def test_a_role_gets_exactly_its_fields_of_a_complete_record(site, role, fields):
    assert filled(next(site.client(role).query("//g:JobHistory"))) == fields


@pytest.mark.parametrize("role", ["Default", "Publisher", "Researcher"])
def test_default_a_publisher_and_a_researcher_with_no_user_read_nothing(site, role):
    with pytest.raises(AccessDenied, match="may not read JobHistory"):
        list(site.client(role).query("count(//g:JobHistory)"))


@pytest.mark.parametrize("role", ["University", "Enterprise", "Operator", "Default"])
def test_a_reader_cannot_write(site, role):
    with pytest.raises(AccessDenied, match="may not write JobCompleted"):
        site.client(role).publish([ended(99)])


@pytest.mark.parametrize("user", ["alice", "nobody"])
def test_enterprise_learns_nothing_by_counting_on_a_withheld_field(site, user):
    with pytest.raises(AccessDenied, match="UserName is withheld"):
        list(site.client("Enterprise").query(f"count(//g:JobHistory[g:UserName='{user}'])"))
    assert list(site.client("Enterprise").query(f"count(//g:JobHistory[*='{user}'])")) == [0]


def test_company_b_sees_its_own_people_by_subject_and_by_domain(site):
    assert job_ids(site.client("CompanyB").records()) == ["1", "2"]


def test_row_tests_on_different_fields_must_all_pass(site):
    assert job_ids(site.client("Both").records()) == ["1"]


def test_a_researcher_sees_only_the_jobs_of_its_user(site):
    assert job_ids(client_of(site, "Bob", "--role", "Researcher", "--user", "bob").records()) == ["1", "2"]
    assert job_ids(client_of(site, "Bo", "--role", "Researcher", "--user", "bo").records()) == []


def test_the_grants_of_two_roles_are_not_mixed(site):
    client = client_of(site, "two", "--role", "Researcher", "--role", "Enterprise", "--user", "alice")
    assert [filled(record) for record in client.records(limit=2)] == [set(FIELD), NINE]
    assert job_ids(client.records(Selection(user="bob"))) == []


def test_pseudonyms_are_stable_for_one_partner_and_differ_between_partners(site):
    first, second = (client_of(site, name, "--role", "Analyst") for name in ("first", "second"))
    ours, theirs = ([record.user_name for record in client.records()] for client in (first, second))
    alice, bob, bob_again, *_, nobody = ours
    assert (bob, nobody) == (bob_again, None)
    assert alice not in (bob, "alice")
    assert set(ours) & set(theirs) == {None}
    assert job_ids(first.records(Selection(user=bob))) == ["1", "2"]
    assert job_ids(first.records(Selection(user="bob"))) == []
    with pytest.raises((AccessDenied, ServiceFault), match="pseudonym"):
        list(first.query("//g:JobHistory[starts-with(g:UserName, 'a')]"))
    site.stop()
    site.start()
    assert [record.user_name for record in first.records()] == ours


def test_groups_are_in_the_order_of_their_pseudonyms_and_not_of_the_names_behind_them(site):
    for partner in ("p", "q", "r"):
        groups = client_of(site, partner, "--role", "Analyst").summarize(["GridId"]).groups
        keys = [group.keys[0] for group in groups if group.keys[0]]
        assert len(keys) == 5
        assert keys == sorted(keys)
