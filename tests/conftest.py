import os
import sys

import pytest

from guacs.store.database import Database
from tests.support.postgresql import PostgreSQL
from tests.support.site import Site

# Many containers turn the byte-code cache off. Each of the hundreds of processes here would then compile its imports.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False


@pytest.fixture
def site(tmp_path):
    """A running service with an empty history and the shipped policies."""
    with Site(tmp_path / "site") as running:
        yield running


@pytest.fixture(scope="session")
def postgresql():
    with PostgreSQL() as server:
        yield server


@pytest.fixture(params=["sqlite", pytest.param("postgresql", marks=pytest.mark.slow)])
def database_url(request):
    """A test that takes this, or `database`, runs against both databases."""
    if request.param == "sqlite":
        return "sqlite:///guacs.db"
    return request.getfixturevalue("postgresql").new_database()


@pytest.fixture
def database(database_url, tmp_path):
    opened = Database.open(database_url, tmp_path, create=True)
    yield opened
    opened.close()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if {"browser", "postgresql", "zookeeper"} & set(item.fixturenames):
            item.add_marker(pytest.mark.slow)


def pytest_sessionfinish(session):
    """Where everything is installed, a skip means that a check did not run."""
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if os.environ.get("GUACS_FAIL_ON_SKIP") and reporter and reporter.stats.get("skipped"):
        reporter.write_line("\nA test was skipped, and GUACS_FAIL_ON_SKIP is set.", red=True)
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
