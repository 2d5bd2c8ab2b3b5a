from random import Random

import pytest

from guacs.protocol.events import Event, Topic
from tests.support.histories import random_record
from tests.support.records import COMPLETE, ended
from tests.support.site import Site


@pytest.fixture(scope="module")
def filled(tmp_path_factory):
    """One service for a module's tests, with 201 finished jobs and 10 that are running."""
    random = Random(1)
    events = [Event.ended(random_record(random, number)) for number in range(200)]
    events.append(ended("complete", job_name='=HYPERLINK("x")\r\n,ação'))
    started = COMPLETE._replace(end_time=None, status=None, requested_time=60.0)
    events += [Event(Topic.STARTED, started._replace(job_id=f"open-{number}")) for number in range(10)]
    with Site(tmp_path_factory.mktemp("site"), timezone="America/Sao_Paulo") as running:
        running.client("Publisher").publish(events)
        yield running
