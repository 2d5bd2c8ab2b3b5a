"""The files that people write: mappings and the configuration."""

import pytest

from guacs.protocol.errors import InvalidValue
from guacs.protocol.record import Record
from publishers.configuration import read_configuration
from publishers.mappings import Mappings
from publishers.report import Report
from tests.publishers.logs import EXAMPLES, converted, jobcomp
from tests.support.needs import CHECKOUT


def mapped(tmp_path, content, *, status=0):
    (tmp_path / "map").write_bytes(content.encode())
    jobs = jobcomp(1) + jobcomp(2, user="joao")
    records, errors = converted("slurm", "-", "--map", tmp_path / "map", input=jobs, status=status)
    return [(record.get("GridId"), record["ProjectName"]) for record in records], errors


def test_a_real_grid_mapfile_gives_grid_ids(tmp_path):
    found, _ = mapped(tmp_path, (EXAMPLES / "globus" / "grid-mapfile").read_text())
    assert [grid_id.rpartition("CN=")[2] for grid_id, _ in found] == ["Alice Souza", "João Conceição"]


def test_a_login_that_several_people_share_gets_no_grid_id_and_a_warning(tmp_path):
    found, errors = mapped(tmp_path, '# people\n"/CN=A" alice,joao\n/CN=B  alice\n"/CN=C" .pool\n"/CN=D" .pool\n')
    assert [grid_id for grid_id, _ in found] == [None, "/CN=A"]
    assert "several subjects for alice, so" in errors


@pytest.mark.parametrize(
    "table",
    [
        "UserName,GridId,ProjectName\nalice,/CN=A,optics\n",
        "\ufeffWho works on what\r\n\r\nproject name;User_Name;gridid;Note\r\n;;;\r\noptics; alice ;/CN=A;new\r\n",
        'GridId\tUserName\tProjectName\n"/CN=A"\talice\toptics\n\tjoao\n',
        "```\nUserName,GridId,ProjectName\n-,-,-\nalice\u00a0,/CN=A,optics\njoao,-,#N/A\nTotal,,2\n```\n",
        "# UserName, ProjectName\nProjectName,GridId,UserName\noptics,/CN=A,alice\n#old,/CN=J,joao\n",
        "UserName,GridId\ralice,/CN=A\rProjectName,UserName\roptics,alice\r",
    ],
)
def test_a_table_gives_grid_id_and_project_however_it_was_saved(tmp_path, table):
    assert mapped(tmp_path, table)[0] == [("/CN=A", "optics"), (None, "kinetics")]


def test_a_table_s_slips_of_typing_are_named(tmp_path):
    found, errors = mapped(tmp_path, "UserName,ProjectName,GirdId\nAlice,optics,\njoao,Optics,\n")
    assert found == [(None, "kinetics"), (None, "Optics")] and "did you mean GridId?" in errors
    assert 'map:2: "Alice" does not map the log\'s "alice"' in errors and '"Optics" and "optics" count apart' in errors


def test_a_table_can_rename_the_log_s_projects_by_queue(tmp_path):
    assert mapped(tmp_path, "ProjectName,Queue\nshared,batch\n")[0] == [(None, "shared")] * 2


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("alice,optics\n", "neither a grid-mapfile nor a table"),
        ('"/CN=A" alice\n"/CN=B"\n', "map:2: "),
        ("UserName,ProjectName\nalice,a\nalice,b\n", 'map:3: "alice" already has another ProjectName'),
        ("UserName,GridId\nbob,/CN=Bob, Jr.\n", "map:2: the row has 3 cells, where the header has 2"),
        ("UserName,ProjectName\nalice,#REF!\n", 'map:2: ProjectName "#REF!" is a spreadsheet\'s error'),
        ("UserName,ProjectName\n,optics\n", "map:2: the row has a ProjectName but no UserName"),
        ("UserName,Queue,ProjectName\nalice,batch,optics\n", "a table has one key"),
        ("UserName,Group\nalice,optics\n", "neither a grid-mapfile nor a table"),
    ],
)
def test_a_mapping_that_is_unclear_is_refused_with_the_cause(tmp_path, content, message):
    assert message in mapped(tmp_path, content, status=1)[1]


def test_an_edited_mapping_counts_at_once_and_a_broken_one_changes_nothing(tmp_path):
    path = tmp_path / "map"
    path.write_text('"/CN=A" alice\n')
    mappings = Mappings([path], Report("test"))
    for content in ('"/CN=Alice" alice\n', "nonsense"):
        path.write_text(content)
        mappings.refresh()
        assert mappings.applied_to(Record(user_name="alice")).grid_id == "/CN=Alice"
    assert mappings.applied_to(Record(user_name="alice", grid_id="own")).grid_id == "own"


def test_the_shipped_configuration_is_valid():
    logs = read_configuration(CHECKOUT / "examples" / "publishers.toml", follow=True).logs
    assert len({log.state for log in logs.values()}) == len(logs) == 3


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no [[log]] table"),
        ("[log]\nformat = 'pbs'", "two brackets"),
        ("version = 2\nfuture = 1", "newer release"),
        ("[[log]]\nformat = pbs", "line 2"),
        ("[[log]]\nformat = 'pbs'\npath = 'a'", 'log 1: "path" is not a setting here; did you mean paths?'),
        ("[[log]]\nformat = 'pbs'", "pbs needs a path"),
        ("[[log]]\nformat = 'sacct'\nnotify = 'no'", "notify must be true or false"),
        ("[[log]]\nformat = 'sacct'\nname = '../x'", "names a folder"),
        ("[[log]]\nformat = 'sacct'\n[[log]]\nformat = 'sacct'", "log 2: another log is called"),
    ],
)
def test_a_mistake_in_the_configuration_is_named(tmp_path, content, message):
    (tmp_path / "publishers.toml").write_text(content)
    with pytest.raises(InvalidValue) as error:
        read_configuration(tmp_path / "publishers.toml", follow=True)
    assert message in str(error.value)
