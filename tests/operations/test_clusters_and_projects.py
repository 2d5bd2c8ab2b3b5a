"""`guacs cluster` and `guacs project`."""

import json
from decimal import Decimal

import pytest

from guacs.protocol.selection import Selection
from tests.operations.offline import OfflineSite
from tests.support.records import at, ended, event

CLEAN = [
    {"Project": "007", "Unit": "Arts", "Leads": None},
    {"Project": "climate", "Unit": "Science/Physics", "Leads": "ana joão"},
]


@pytest.fixture
def site(tmp_path):
    return OfflineSite(tmp_path / "site")


def listed(site, what):
    rows = map(json.loads, site.run(what, "list", "--to", "json").splitlines())
    return [{"Unit": None, "Leads": None, **row} if what == "project" else row for row in rows]


def import_text(site, text, *options, status=0):
    file = site.folder.parent / "projects.csv"
    file.write_bytes(text.encode())
    return site.run("project", "import", file, *options, status=status)


def test_a_running_service_follows_sizes_and_units(site):
    run = event("JobCompleted", start_time=at(0), end_time=at(60), wall_time=3600, processors=4, project_name="p")
    hour = Selection(since=at(0), until=at(60))

    def utilisation():
        return site.client().summarize([], hour, measures=["Utilisation"]).groups[0].sums["Utilisation"].value

    with site:
        site.client().publish([run])
        assert utilisation() is None
        assert site.run("cluster", "set", "cluster", "--cores", "16") == ""
        assert utilisation() == Decimal("0.25")
        site.run("cluster", "set", "cluster", "--cores", "8", "--since", at(0).date())
        assert utilisation() == Decimal("0.5")
        site.run("cluster", "set", "cluster", "--cores", "0", "--since", at(0).date())
        assert utilisation() is None
        site.run("cluster", "remove", "cluster", "--since", at(0).date())
        assert utilisation() == Decimal("0.25")
        site.run("project", "set", "p", "--unit", " Science / Physics/")
        assert [group.keys for group in site.client().summarize(["unit"]).groups] == [("Science/Physics",)]


def test_figures_that_are_not_given_stay_and_each_change_is_audited(site):
    site.run("cluster", "set", "big", "--cores", "16")
    site.run("cluster", "set", "big", "--pue", "1.4")
    site.run("cluster", "set", "big", "--since", "2026-03", "--gpus", "2")
    assert site.run("cluster", "list", "--to", "csv").split()[1:] == ["big,,16,,,1.4,", "big,2026-03-01,16,2,,1.4,"]
    assert "did you mean big?" in site.run("cluster", "remove", "bigg", status=1)
    assert "no entry since" in site.run("cluster", "remove", "big", "--since", "2025", status=1)
    site.run("cluster", "remove", "big")
    assert listed(site, "cluster") == []
    entries = [(each.operation, each.request) for each in site.audit()]
    assert len(entries) == 4 and ("cluster set", "big; since: 2026-03-01; gpus: 2") in entries


@pytest.mark.parametrize(
    "options",
    [
        "",
        "--cores -1",
        "--pue 0.4",
        "--pue nan",
        "--carbon lots",
        "--cores 1 --since 2026-01-01T10:00",
        "--cores 1 --since 1/2/26",
    ],
)
def test_a_bad_figure_stores_nothing(site, options):
    site.run("cluster", "set", "big", *options.split(), status=1 if "since" in options else 2)
    assert listed(site, "cluster") == []


def test_names_that_no_run_has_get_a_suggestion(site):
    site.publish(ended(1, cluster="phillips", source="slurm", project_name="007"), ended(2, project_name="climate"))
    assert "did you mean phillips?" in site.run("cluster", "set", "philips", "--cores", "1")
    said = import_text(site, "Project,Unit\n7,Science\nClimate,science/Physics\n")
    assert "did you mean 007?" in said and "did you mean climate?" in said and "different units" in said


@pytest.mark.parametrize(
    "text",
    [
        "Project,Unit,Leads\nclimate,Science/Physics,ana joão\n007,Arts,\n",
        "\ufeffOurs;;\r\nleads ;PROJECT;Unit\r\njoa\u0303o, ana;climate ;Science / Physics\r\n-;007;Arts\r\n;;\r\n",
        'Project,Unit,Leads,Notes\nclimate,Science/Physics,"ana\njoão",x\n007,Arts,N/A,\n',
        "Project\tUnit\tLead\nclimate\tScience/Physics\tana\nclimate\t\tjoão\n007\tArts\t\n",
    ],
)
def test_a_projects_file_as_people_save_it(site, text):
    import_text(site, text)
    assert listed(site, "project") == CLEAN
    assert "0 new, 0 changed" in import_text(site, site.run("project", "list", "--to", "csv"))


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        (",Arts,bob", "has no Project"),
        ("a,Law,bob", "keep one"),
        ("b,#REF!,bob", "spreadsheet's error"),
        ("b,Arts,bob,eve", "4 cells"),
        ('"b\nc",Arts,bob', "one line"),
    ],
)
def test_one_bad_row_imports_nothing(site, row, cause):
    said = import_text(site, f"Project,Unit,Leads\na,Arts,ana\n{row}\n", status=1)
    assert cause in said and "projects.csv:3:" in said
    assert listed(site, "project") == site.audit() == []


def test_an_import_changes_only_what_the_file_speaks_of(site):
    import_text(site, "Project,Unit,Leads\na,Arts,ana\nb,Law,bob\n")
    assert "Kept 1 project" in import_text(site, "Project,Unit\na,Music\n")
    assert [(row["Unit"], row["Leads"]) for row in listed(site, "project")] == [("Music", "ana"), ("Law", "bob")]
    assert "lists no project" in import_text(site, "Project,Leads\n", "--prune", status=1)
    import_text(site, "Project,Leads\na,\n", "--prune")
    assert listed(site, "project") == [{"Project": "a", "Unit": "Music", "Leads": None}]
    assert {"b; removed", "a; unit: Music; leads: none"} < {each.request for each in site.audit()}


def test_a_backup_and_a_move_carry_them(site, tmp_path, database_url):
    site.run("cluster", "set", "big", "--cores", "16", "--hepscore", "12.5")
    site.run("project", "set", "climate", "--unit", "Science", "--lead", "ana")
    before = listed(site, "cluster"), listed(site, "project")
    site.run("database", "backup", tmp_path / "backup")
    fresh = OfflineSite(tmp_path / "fresh", exists=True)
    fresh.run("database", "restore", tmp_path / "backup")
    site.run("database", "move", database_url if "postgres" in database_url else "sqlite:///moved.db")
    for each in (fresh, site):
        assert (listed(each, "cluster"), listed(each, "project")) == before


@pytest.mark.parametrize("name", ["zelda", "/O=Grid/CN=Z"])
def test_a_forgotten_lead_is_gone(site, tmp_path, name):
    text = "Project,Leads\nclimate,zelda bob\n"
    if name != "zelda":
        site.publish(event("JobCompleted", end_time=at(0), user_name="zelda", grid_id=name))
    import_text(site, text)
    site.run("database", "backup", tmp_path / "backup")
    assert "no longer lead" in site.run("forget", name)
    site.run("forget", name, "--yes")
    assert site.places_naming("zelda") == []
    site.run("database", "restore", tmp_path / "backup", "--yes")
    assert site.places_naming("zelda") == []
    assert listed(site, "project")[0]["Leads"] == "bob"


def test_an_old_file_does_not_bring_a_forgotten_lead_back_but_a_command_may(site):
    text = "Project,Leads\nclimate,zelda bob\n"
    import_text(site, text)
    site.run("forget", "zelda", "--yes")
    assert "zelda was forgotten" in import_text(site, text)
    assert site.places_naming("zelda") == []
    site.run("project", "set", "climate", "--lead", "zelda bob")
    import_text(site, text)
    site.run("forget", "bob", "--yes")
    assert listed(site, "project")[0]["Leads"] == "zelda"
