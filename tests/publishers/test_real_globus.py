import json

import pytest

from tests.publishers.logs import stored
from tests.support.needs import programs
from tests.support.rig import run_in_box
from tests.support.site import Site


def records_in(text):
    return [json.loads(line) for line in text.splitlines()]


@pytest.mark.slow
def test_a_publisher_follows_real_gram5_through_a_restart_a_rotation_and_the_audit_loader(tmp_path):
    programs("globus-gatekeeper", "globusrun", "globus-gram-audit", "globus-scheduler-event-generator")
    programs("openssl", "sqlite3")
    site, out = Site(tmp_path / "site"), tmp_path / "out"
    run_in_box("globus.sh", out, host="gram.example.org", site=site)
    with site:
        history = stored(site.client())
        assert site.client().running_jobs() == []

    assert {each["ProjectName"]: (each["Status"], each.get("ExitCode"), "StartTime" in each) for each in history} == {
        "pair": ("completed", 0, True),
        "exit-3": ("failed", 3, True),
        "missing": ("failed", None, False),
        "cancelled": ("aborted", None, True),
        "last": ("completed", 0, True),
    }
    assert history[3]["GridId"].endswith("/CN=João Conceição")
    assert history[:4] == records_in((out / "read-at-once.json").read_text())
    assert history == records_in((out / "read-with-table.json").read_text())
    assert "warning" not in (out / "publisher.log").read_text()
