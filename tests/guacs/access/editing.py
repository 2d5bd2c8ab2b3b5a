"""Change a site's policies as their author would."""

import shutil

from tests.support.needs import CHECKOUT
from tests.support.site import guacs

EXAMPLES = CHECKOUT / "examples/policies"
ENTERPRISE = "enterprise.permissions.xml"
NINE = {"JobId", "StartTime", "EndTime", "JobName", "FromHost", "GridId", "CpuTime", "Charge", "Status"}


def install(site, *examples):
    for name in examples:
        shutil.copy(EXAMPLES / name, site.folder / "policies")


def edit(site, name, old, new):
    """The file and line of the edit, as a message would cite them."""
    file = site.folder / "policies" / name
    text = file.read_text(encoding="utf-8")
    assert old in text
    file.write_text(text.replace(old, new, 1), encoding="utf-8")
    return f"{name}:{text[: text.index(old)].count(chr(10)) + 1}:"


def add_role(site, role, *options):
    return guacs("policy", "add-role", role, "--site", site.folder, *options)


def filled(record):
    """The names of the fields that have a value."""
    return {name.title().replace("_", "") for name, value in record._asdict().items() if value is not None}
