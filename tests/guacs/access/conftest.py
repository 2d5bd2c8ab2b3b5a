import pytest

from guacs.access.gate import Gate
from guacs.site import Site as SiteFolder
from tests.support.site import Site


@pytest.fixture
def idle(tmp_path):
    """A site whose service is not started."""
    made = Site(tmp_path / "site")
    yield made
    made.__exit__()


@pytest.fixture
def open_gate():
    opened = []

    def open_for(site):
        folder = SiteFolder(site.folder)
        opened.append((Gate(folder), folder))
        return opened[-1][0]

    yield open_for
    for gate, folder in opened:
        gate.close()
        folder.database.close()
