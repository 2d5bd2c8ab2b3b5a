"""A publisher's state is private, and says so when it is damaged. Its requests fit the site's limits."""

import json
import os
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from guacs.protocol.client import Client
from guacs.protocol.errors import ServiceFault
from guacs.protocol.selection import Selection
from guacs.runtime.state_files import replace_text, sole_use
from publishers.agent.spool import Spool
from tests.publishers.logs import age, append, jobcomp
from tests.support.site import Site, guacs


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("small") / "site")
    site.configure("[limits]\nrequest_bytes = 40000\nevents_a_request = 7")
    with site:
        yield site


@pytest.fixture
def publish(site, tmp_path):
    (tmp_path / "state").mkdir()
    earlier = os.umask(0o022)

    def run(text="", status=0):
        append(tmp_path / "jobcomp.log", text)
        options = ("--state", tmp_path / "state", "--source", tmp_path.name, "--timezone", "UTC")
        return guacs(
            "publish", "slurm", tmp_path / "jobcomp.log", *options, env=site.environment("Publisher"), status=status
        ).stderr

    yield run
    os.umask(earlier)


def open_to_others(folder):
    return [each.name for each in folder.rglob("*") if each.stat().st_mode & 0o077]


def test_state_is_private_in_an_open_folder_and_old_files_are_closed(publish, tmp_path):
    state = tmp_path / "state"
    publish(jobcomp(1) + "nonsense\n", status=1)
    assert (state / "rejected.log").exists() and open_to_others(state) == []
    (state / "state.json.123.new").write_text("left by a kill")
    for file in ("state.json", "rejected.log", "lock"):
        (state / file).chmod(0o644)
    publish()
    assert open_to_others(state) == [] and not list(state.glob("*.new"))


def test_every_other_state_is_private_too_and_loses_its_stray_drafts(publish, site, tmp_path):
    state = tmp_path / "state"
    for name in ("old.json", "old.json.1.new"):
        (state / name).write_text("{}")
    with sole_use(state / "lock", "in use", state / "old.json"):
        replace_text(state / "new.json", "{}")
    spool = Spool(state, "samples", site.url, print)
    spool.keep(["<g:AddSamples/>"])
    assert open_to_others(state) == []
    for name in ("1.waiting.1.new", "2.waiting.2.new"):
        (spool.folder / name).touch()
    age(spool.folder / "1.waiting.1.new")
    spool.send(site.client(), 0)
    assert [each.name for each in state.rglob("*.new")] == ["2.waiting.2.new"]


@pytest.mark.parametrize(
    "damage",
    [
        {"positions": []},
        {"positions": {"files": {"a": {}}}},
        {"positions": {"files": {"a": {"input": "x", "offset": "7"}}}},
        {"positions": {"files": {"a": {"input": "x", "offset": -7}}}},
        {"positions": {"former": [{"input": "x", "stamp": [1]}]}},
        {"positions": {"former": [{"input": "x", "offzet": 1}]}},
        {"first_seen": None},
        {"format_state": "x"},
        {"open_runs": [["a"]]},
        {"polled_until": "noon"},
        {"version": "one"},
        "",
        "[]",
        '{"version": 1, "format": "slu',
        "\0" * 100,
    ],
    ids=repr,
)
def test_a_damaged_state_is_named_with_its_remedy(publish, tmp_path, damage):
    file = tmp_path / "state" / "state.json"
    text = damage if isinstance(damage, str) else json.dumps({"version": 1, "format": "slurm"} | damage)
    file.write_text(text)
    said = publish(jobcomp(1), status=1)
    assert f"{file} is damaged" in said and "remove it" in said
    assert file.read_text() == text


@pytest.mark.parametrize(("first", "name"), [(100, "short"), (200, "long" * 1000)], ids=["events", "bytes"])
def test_a_batch_is_split_to_the_sites_limits(publish, site, tmp_path, first, name):
    assert "60 records (60 new" in publish(jobcomp(*range(first, first + 60), name=name))
    assert len(list(site.client().records(Selection(source=tmp_path.name)))) == 60


def test_one_event_that_is_too_large_is_rejected_alone(publish):
    nodes = ",".join(f"{'n' * 40}x{number}y" for number in range(1500))
    said = publish(jobcomp(11, 12) + jobcomp(13).replace("node01", nodes) + jobcomp(14), status=1)
    assert "jobcomp.log:3: the service refused it: the request is larger" in said and "3 records (3 new" in said


def test_a_proxys_413_counts_as_the_same_limit():
    class Proxy(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_error(413)

    with HTTPServer(("127.0.0.1", 0), Proxy) as proxy, Client(f"http://127.0.0.1:{proxy.server_port}") as client:
        threading.Thread(target=proxy.handle_request, daemon=True).start()
        with pytest.raises(ServiceFault) as fault:
            client.set_properties(["<g:JobStarted/>"])
    assert fault.value.kind == "LimitExceededFault"
