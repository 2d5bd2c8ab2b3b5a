import itertools

import pytest

from tests.support.site import Site
from tests.support.soap import Consumer

_NUMBERS = itertools.count()


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    """One service for a module's tests, which keep out of each other's way."""
    with Site(tmp_path_factory.mktemp("site")) as running:
        yield running


@pytest.fixture
def consumer():
    with Consumer() as listening:
        yield listening


@pytest.fixture
def partner(service, consumer):
    """The token of a new University caller that may be notified at the consumer."""
    name = f"partner-{next(_NUMBERS)}"
    return service.add_caller(name, "--role", "University", "--notify", consumer.url)
