import os

import pytest

from tests.support.site import Site


@pytest.fixture
def site(tmp_path):
    """A running service with an empty history and the shipped policies."""
    with Site(tmp_path / "site") as running:
        yield running


def pytest_sessionfinish(session):
    """Where everything is installed, a skip means that a check did not run."""
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if os.environ.get("GUACS_FAIL_ON_SKIP") and reporter and reporter.stats.get("skipped"):
        reporter.write_line("\nA test was skipped, and GUACS_FAIL_ON_SKIP is set.", red=True)
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
