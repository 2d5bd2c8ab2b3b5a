"""A folder gives every log of the format, whatever its name, once, and nothing else."""

import gzip
import shutil

import pytest

from guacs.tabular.record_csv import records_csv
from guacs.tabular.record_ur import records_ur
from tests.publishers.formats import lines
from tests.publishers.formats.reading import CAPTURES, events, read, records
from tests.support.needs import CHECKOUT, shared
from tests.support.records import COMPLETE

GRID_ENGINE_HEADER = "# Version: 8.1.9\n# \n# DO NOT MODIFY THIS FILE MANUALLY!\n# \n"
LOGS = {
    "csv": "".join(records_csv([COMPLETE])),
    "gridengine": GRID_ENGINE_HEADER + lines.gridengine(),
    "htcondor": lines.condor_ad(),
    "lsf": lines.lsf(),
    "pbs": lines.pbs(),
    "sacct": lines.sacct({}),
    "slurm": lines.jobcomp(),
    "swf": "; UnixStartTime: 1773144000\n1 0 10 3600 4 90.5 2048 4 7200 4096 1 3 2 7 1 1 -1 -1\n",
    "ur": "".join(records_ur([COMPLETE])),
    "yarn": lines.yarn(),
}
NEIGHBOURS = {
    "bootstrap": GRID_ENGINE_HEADER + "admin_user sgeadmin\n",
    "reporting": GRID_ENGINE_HEADER + f"{lines.END}:acct:{lines.gridengine(job=42)}",
    "lsb.stream": lines.lsf().replace(" 41 ", " 42 ") + '"JOB_NEW" "10.1" 1773147601 43\n',
    "yarn-site.xml": "<configuration><name>yarn.resourcemanager.address</name></configuration>\n",
    "notes.txt": f"We saw these odd jobs:\n{lines.jobcomp(job=42)}{lines.gridengine(job=42)}and <UsageRecord/>\n",
}


@pytest.mark.parametrize("name", sorted(LOGS.keys() - {"sacct"}))  # which reports a table that lacks its columns
def test_a_log_is_found_under_any_name_among_unrelated_files(name, tmp_path):
    for file_name, content in (NEIGHBOURS | {f"saved-{ord(each[0])}{each[-1]}": LOGS[each] for each in LOGS}).items():
        (tmp_path / file_name).write_text(content)
    assert records(name, tmp_path) == records(name, LOGS[name]) != []
    assert len(events(name, tmp_path)) == 1


def test_copies_and_links_under_other_names_are_not_read_again(tmp_path):
    (tmp_path / "accounting").write_text(LOGS["gridengine"])
    (tmp_path / "latest").symlink_to("accounting")
    (tmp_path / "march.gz").write_bytes(gzip.compress(LOGS["gridengine"].encode()))
    assert len(events("gridengine", tmp_path)) == 1


@pytest.mark.parametrize(
    ("name", "files"),
    [
        ("globus", sorted((CHECKOUT / "examples/logs/globus").glob("*.log"))),
        ("ourgrid", sorted((CHECKOUT / "examples/logs/ourgrid").glob("*.log"))),
        ("slurm", [CAPTURES / "slurm/jobcomp.log", CAPTURES / "slurm/slurmctld.log"]),
        ("htcondor", [CAPTURES / "htcondor/history"]),
    ],
)
def test_a_systems_several_logs_are_told_apart_with_no_help_from_their_names(name, files, tmp_path):
    for number, file in enumerate(files):
        shutil.copy2(file, tmp_path / f"part-{chr(ord('a') + number)}")
    assert events(name, tmp_path) == events(name, *files) != []


@pytest.mark.parametrize("name", ["gridengine", "lsf", "pbs", "ur"])
def test_a_folder_of_real_logs_gives_what_its_logs_give_by_name(name):
    folder = shared(f"logs/{name}")
    logs = sorted(each for each in folder.iterdir() if each.suffix != ".json")
    assert read(name, folder).records == read(name, *logs).records != []
