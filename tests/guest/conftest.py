from pathlib import Path

import pytest

from tests.guest.machine import Guest
from tests.guest.node import PORT, Node


@pytest.fixture(scope="session")
def node():
    with Guest(Path("/mnt/guest"), 2048, ports=[PORT]) as guest:
        yield Node(guest)
