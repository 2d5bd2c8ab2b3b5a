"""A Lead sees the jobs of the projects that its user leads at that moment."""

import pytest

from guacs.protocol.errors import AccessDenied, ServiceFault
from guacs.protocol.wire.subscriber import Subscriber
from tests.guacs.access.editing import edit
from tests.operations.offline import OfflineSite
from tests.support.records import at, ended, event

PROJECTS = {"1": "climate", "2": "deep sea", "3": "climate2", "4": None}


@pytest.fixture
def site(tmp_path, database_url):
    with OfflineSite(tmp_path / "site", database=database_url) as made:
        started = [
            event("JobStarted", f"r{job}", project_name=name, start_time=at(0)) for job, name in PROJECTS.items()
        ]
        made.client().publish([*(ended(job, project_name=name) for job, name in PROJECTS.items()), *started])
        yield made


def lead(site, *roles):
    roles = [f"--role={role}" for role in ("Lead", *roles)]
    return site.client(token=site.add_caller("Ana", *roles, "--user", "ana"))


def seen(client):
    finished = sorted(record.job_id for record in client.records())
    summed = sorted(group.keys[0] for group in client.summarize(["ProjectName"]).groups)
    assert summed == [PROJECTS[job] for job in finished]
    assert sorted(job.record.job_id for job in client.running_jobs()) == [f"r{job}" for job in finished]
    return finished


def test_each_change_of_leads_holds_from_the_next_request(site):
    ana = lead(site)
    with pytest.raises(AccessDenied):
        seen(ana)
    site.run("project", "set", "climate", "--lead", "ana", "--lead", "bob")
    site.run("project", "set", "climate2", "--lead", "anabel")
    assert seen(ana) == ["1"]
    site.run("project", "set", "deep sea", "--lead", "ana")
    assert seen(ana) == ["1", "2"]
    cursor = ana.changes().cursor
    site.run("project", "set", "climate2", "--lead", "carol")
    assert not ana.changes(cursor).changes
    site.run("project", "set", "climate", "--lead", "bob")
    assert seen(ana) == ["2"]
    with pytest.raises(ServiceFault, match="what you may see has changed"):
        ana.changes(cursor)
    site.run("project", "remove", "deep sea")
    for ask in (lambda: list(ana.records()), ana.running_jobs, ana.changes, lambda: ana.summarize([])):
        with pytest.raises(AccessDenied):
            ask()


def test_waiting_messages_follow_the_leads(site):
    for name in ("climate", "deep sea"):
        site.run("project", "set", name, "--lead", "ana")
    subscriber = Subscriber(lead(site).connection)
    point = subscriber.create_pull_point()
    subscriber.subscribe(point, ["JobCompleted"], None, 600)
    site.client().publish([ended(f"n{job}", project_name=name, status="completed") for job, name in PROJECTS.items()])
    site.run("project", "set", "climate", "--lead", "")
    assert [each.value.job_id for each in subscriber.get_messages(point, {})] == ["n2"]


def test_a_lead_of_more_projects_than_sql_allows_terms(site, tmp_path):
    file = tmp_path / "projects.csv"
    file.write_text("Project,Leads\nclimate,ana\n" + "".join(f"p{n},ana\n" for n in range(1100)))
    site.run("project", "import", file)
    assert seen(lead(site)) == ["1"]


def test_leading_nothing_takes_nothing_from_another_role(site):
    assert len(list(lead(site, "Enterprise").records())) == len(PROJECTS)


def test_the_authors_tools_know_the_projects(tmp_path):
    site = OfflineSite(tmp_path / "site")
    assert "has no user" in site.run("caller", "add", "nobody", "--role", "Lead")
    assert "leads no project" in site.run("caller", "add", "Ana", "--role", "Lead", "--user", "ana")
    site.run("project", "set", "deep sea", "--lead", "ana")
    assert "Ana" not in site.run("policy", "check")
    assert "ProjectName equals deep sea" in site.run("policy", "explain", "Ana", "--to", "csv")
    assert "ProjectName equals (a project that it leads)" in site.run("policy", "explain", "Lead", "--to", "csv")


def test_a_row_rule_from_a_bag_that_may_be_empty_is_refused(tmp_path):
    site = OfflineSite(tmp_path / "site")
    edit(site, "lead.permissions.xml", 'MustBePresent="true"', 'MustBePresent="false"')
    assert "MustBePresent" in site.run("policy", "check", status=1)
