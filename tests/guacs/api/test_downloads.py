"""Long replies, and what a caller is told when the service cannot give one."""

import asyncio
import csv
import io
from contextlib import closing, contextmanager
from threading import Event, Thread

import pytest
import urllib3
import uvicorn

from guacs.operations import history
from guacs.operations.context import Context
from guacs.protocol.client import Client
from guacs.protocol.errors import ServiceUnavailable
from guacs.service import intake
from guacs.service.web import application
from guacs.site import Site as Folder
from tests.support.api import Api, problem
from tests.support.records import COMPLETE, at, ended
from tests.support.site import Site, wait_for


@pytest.mark.slow
def test_a_download_is_of_one_moment_however_slowly_it_is_read(site):
    api, publisher = Api(site), Api(site, "Publisher")
    # Far more than sockets hold
    publisher.publish([ended(number, command="x" * 2000, end_time=at(60 + number)) for number in range(5000)])
    publisher.publish([ended(number, command="x" * 2000, end_time=at(60 + number)) for number in range(5000, 9000)])
    reply = api.request("/jobs.csv", preload_content=False)
    first = reply.read(1000)
    assert publisher.publish([ended(8999, end_time=at(9059), disk=1), ended("late", end_time=at(9999))])["corrected"]
    rows = list(csv.DictReader(io.StringIO((first + reply.read()).decode())))
    assert [(row["JobId"], row["Disk"]) for row in rows] == [(str(number), "560") for number in range(9000)]
    assert api.frame(**{"newest-first": 1, "limit": 2}).select("JobId", "Disk").rows() == [("late", 560), ("8999", 1)]


@contextmanager
def in_this_process(tmp_path):
    """So that a test can make an operation fail or wait."""
    site = Site(tmp_path / "site")
    with Folder(site.folder) as folder, closing((context := Context(folder)).columns), closing(context.gate):
        site.token()
        server = uvicorn.Server(uvicorn.Config(application(context), "127.0.0.1", 0, lifespan="off", log_config=None))
        thread = Thread(target=lambda: asyncio.run(server.serve()))
        thread.start()
        try:
            wait_for(lambda: server.started)
            site.port = server.servers[0].sockets[0].getsockname()[1]
            yield Api(site)
        finally:
            server.should_exit = True
            thread.join()


def test_a_download_that_fails_never_passes_for_a_whole_one(tmp_path, monkeypatch):
    def fails_after(call, selection, limit, **_):
        yield from [COMPLETE] * limit
        raise ServiceUnavailable("the database is away")

    monkeypatch.setattr(history, "find_jobs", fails_after)
    with in_this_process(tmp_path) as api:
        early = api.request("/jobs.csv", {"limit": 1})
        assert (problem(early, 503)["detail"], early.headers["Retry-After"]) == ("the database is away", "5")
        with pytest.raises(urllib3.exceptions.ProtocolError):
            api.request("/jobs.csv", {"limit": 2000})
        client = Client(api.url.removesuffix("/api/v1"), api.headers["Authorization"].split()[1])
        for limit in ("1", "2000"):
            with pytest.raises(ServiceUnavailable):
                list(client.connection.api("/jobs.csv", [("limit", limit)]))


def test_a_caller_with_too_many_requests_waiting_gets_429(tmp_path, monkeypatch):
    began, may_end = Event(), Event()
    monkeypatch.setattr(intake, "_WAITING_READS", 1)
    monkeypatch.setattr(history, "running_jobs", lambda _: began.set() or (may_end.wait(60) and []))
    with in_this_process(tmp_path) as api:
        slow = Thread(target=api.get, args=["/running"])
        slow.start()
        assert began.wait(60)
        refused = api.request("/jobs")
        may_end.set()
        slow.join()
        assert "1 requests at once" in problem(refused, 429)["detail"]
        assert api.get("/jobs") == {"jobs": [], "next": None}
