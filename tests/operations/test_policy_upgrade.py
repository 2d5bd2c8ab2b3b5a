"""`guacs policy upgrade`, on the site that release 0.1.0 made."""

import shutil

import pytest

from guacs.access.tools import upgrading
from tests.guacs.access.editing import ENTERPRISE, add_role, edit
from tests.operations.keep_release import RELEASES
from tests.operations.offline import OfflineSite
from tests.support.site import guacs


@pytest.fixture
def site(tmp_path):
    shutil.unpack_archive(RELEASES / "0.1.0.zip", tmp_path)
    return OfflineSite(tmp_path / "site", exists=True)


@pytest.fixture
def later_release(site, tmp_path, monkeypatch):
    """It lets Enterprise read NodeSamples, and Publisher, and so Administrator, write them. The site has neither."""
    shipped = OfflineSite(tmp_path / "later", exists=True)
    shutil.copytree(upgrading.SHIPPED, shipped.folder / "policies")
    monkeypatch.setattr(upgrading, "SHIPPED", shipped.folder / "policies")
    edit(shipped, ENTERPRISE, ">JobHistory<", f">JobHistory</AttributeValue>{VALUE}NodeSamples<")
    edit(site, "publisher.permissions.xml", ">NodeSamples<", ">NodeCapacity<")
    lines = '"Enterprise read NodeSamples", "Publisher write NodeSamples", "Administrator write NodeSamples",'
    edit(shipped, "additions.toml", "added = [", f"added = [{lines}")
    return shipped.folder / "policies"


VALUE = '<AttributeValue DataType="http://www.w3.org/2001/XMLSchema#string">'


def files(site):
    return {file.name: file.read_bytes() for file in (site.folder / "policies").iterdir()}


def changes(site, *arguments):
    """Who, change, action and property."""
    rows = guacs("policy", *arguments, "--site", site.folder, "--to", "csv").stdout.splitlines()[1:]
    return {" ".join(row.split(",")[:4]) for row in rows if row.startswith("role ")}


def test_only_the_command_adds_and_then_the_site_has_all_that_is_shipped(site):
    """This fails for a shipped role or grant that policies/additions.toml does not list."""
    before = files(site)
    site.run("database", "upgrade")
    assert "`guacs policy upgrade` adds it" in site.run("caller", "add", "Ana", "--role", "Lead", status=1)
    assert "role Lead gains read JobHistory" in changes(site, "upgrade")
    assert files(site) == before
    site.run("policy", "upgrade", "--yes")
    assert before.items() < files(site).items()
    assert changes(site, "diff", site.folder, upgrading.SHIPPED) == set()
    assert "policy upgrade" in [each.operation for each in site.audit()]
    assert site.run("policy", "upgrade") == "There is nothing to add.\n"
    site.run("policy", "check")


def test_a_new_site_has_nothing_to_add(tmp_path):
    site = OfflineSite(tmp_path / "new")
    before = files(site)
    assert site.run("policy", "upgrade", "--yes") == "There is nothing to add.\n"
    assert files(site) == before


def test_what_the_site_took_out_stays_out(site):
    edit(site, "researcher.permissions.xml", ">NodeSamples<", ">JobHistory<")
    for role in ("capacity", "lead"):
        site.run("policy", "upgrade", "--yes")
        for file in (site.folder / "policies").glob(f"{role}.*"):
            file.unlink()
    before = files(site)
    said = site.run("policy", "upgrade", "--yes")
    assert "Capacity was removed" in said and "Lead was removed" in said
    assert "Researcher may not read NodeSamples here" in said
    assert files(site) == before


def test_a_role_of_the_sites_own_keeps_its_name(site):
    add_role(site, "Lead", "--fields", "JobId,EndTime")
    assert "role Lead of its own" in site.run("policy", "upgrade", "--yes")
    assert "lead.role.xml" not in files(site)


def test_new_grants_of_old_roles_come_beside_the_sites_edits(site, later_release):
    edit(site, ENTERPRISE, "Charge", "")
    before = files(site)
    new = {
        "role Enterprise gains read NodeSamples",
        *(f"role {each} gains write NodeSamples" for each in ("Publisher", "Administrator")),
    }
    assert {each for each in changes(site, "upgrade", "--without", "Lead") if "NodeSamples" in each} == new
    assert "Enterprise was edited here" in site.run("policy", "upgrade", "--yes")
    assert before.items() < files(site).items()
    assert changes(site, "diff", later_release, site.folder) == {"role Enterprise loses read JobHistory"}
    (site.folder / "policies/enterprise.added-1.xml").unlink()
    assert "nothing to add" in site.run("policy", "upgrade", "--yes")


def test_without_leaves_a_role_for_later(site):
    site.run("policy", "upgrade", "--without", "Lead", "--yes")
    assert "lead.role.xml" not in files(site)
    assert "lead.role.xml" in site.run("policy", "upgrade")
    assert "did you mean Lead?" in site.run("policy", "upgrade", "--without", "Leed", status=1)
