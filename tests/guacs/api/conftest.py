from datetime import UTC, datetime
from random import Random

import pytest

from guacs.protocol.events import Event, Topic
from tests.support.histories import random_record
from tests.support.records import COMPLETE, ended
from tests.support.site import Site, guacs


@pytest.fixture(scope="module")
def filled(tmp_path_factory):
    """One service for a module's tests: 201 finished jobs, 10 long stale, and two projects with grants."""
    random = Random(1)
    events = [Event.ended(random_record(random, number)) for number in range(200)]
    events.append(ended("complete", job_name='=HYPERLINK("x")\r\n,ação'))
    started = COMPLETE._replace(
        end_time=None, status=None, requested_time=60.0, start_time=datetime(2020, 1, 1, tzinfo=UTC)
    )
    events += [Event(Topic.STARTED, started._replace(job_id=f"open-{number}")) for number in range(10)]
    with Site(tmp_path_factory.mktemp("site"), timezone="America/Sao_Paulo") as running:
        running.client("Publisher").publish(events)
        here = ("--site", running.folder)
        guacs("project", "set", "physics", "--unit", "Science", "--leads", "alice", *here)
        for project in ("physics", "virology"):
            guacs("bank", "grant", project, "--core-hours", 10**9, "--since", 2000, "--until", 2100, *here)
        yield running
