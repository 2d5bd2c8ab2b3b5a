"""A site that asks `guacs policy serve`, which runs as a process of its own."""

import json
import shutil
import subprocess

import pytest
import trustme

from guacs.access.callers.caller import Caller
from guacs.access.deciders import Undecided
from guacs.protocol.errors import AccessDenied
from guacs.protocol.view import Action
from guacs.protocol.wire.receiver import Receiver
from guacs.protocol.wire.subscriber import Subscriber
from guacs.site import Site as SiteFolder
from tests.guacs.access.editing import ENTERPRISE, NINE, edit, filled
from tests.support.postgresql import free_port
from tests.support.records import ended
from tests.support.site import GUACS, guacs, wait_for
from tests.support.store import store


class DecisionService:
    def __init__(self, folder):
        self.folder, self._port, self._process = folder, free_port(), None
        folder.mkdir()
        authority = trustme.CA()
        authority.cert_pem.write_to_path(folder / "ca.pem")
        authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(folder / "tls.pem")
        self.settings = (
            f'[access]\ndecision_point = "https://127.0.0.1:{self._port}"\n'
            f'decision_point_ca = "{folder}/ca.pem"\ndecision_point_token_file = "{folder}/tokens"'
        )

    def start(self):
        options = ["--tokens", "tokens", "--tls-cert", "tls.pem", "--port", str(self._port)]
        command = [*GUACS, "policy", "serve", "policies", *options]
        self._process = subprocess.Popen(command, cwd=self.folder, stdout=subprocess.PIPE, text=True)
        assert "Deciding at" in self._process.stdout.readline()

    def stop(self):
        self._process.kill()
        self._process.wait()
        self._process.stdout.close()


@pytest.fixture
def remote(idle, tmp_path):
    """It has the only copy of the policies."""
    service = DecisionService(tmp_path / "decisions")
    shutil.move(idle.folder / "policies", service.folder)
    idle.configure(service.settings)
    service.start()
    yield service
    service.stop()


def refusal_of(client):
    try:
        client.disclosure()
    except AccessDenied as error:
        return str(error)
    return ""


def test_an_outage_denies_requests_and_holds_notifications(idle, remote):
    site, receiver = idle.start(), Receiver()
    try:
        hook = f"http://127.0.0.1:{receiver.server_port}"
        company = site.client(token=site.add_caller("b", "--role", "Enterprise"))
        partner = site.client(token=site.add_caller("a", "--role", "University", "--notify", hook))
        Subscriber(partner.connection).subscribe(hook, ["JobCompleted"], None, 600)
        site.client("Publisher").publish([ended(1)])
        assert [filled(record) for record in company.records()] == [NINE]
        assert receiver.posts.get(timeout=60)[0].value.job_id == "1"

        remote.stop()
        wait_for(lambda: "decision point gives no answer" in refusal_of(partner))
        with SiteFolder(site.folder) as folder:  # no publisher is allowed now either
            store(folder.database, ended(2))
        wait_for(lambda: "cannot notify" in site.log.read_text())
        assert receiver.posts.empty()

        remote.start()
        assert receiver.posts.get(timeout=60)[0].value.job_id == "2"
    finally:
        receiver.close()
    assert (remote.folder / "tokens").read_text().strip() not in site.log.read_text()


def test_what_the_remote_policies_get_wrong_is_a_denial_and_not_an_outage(idle, remote, open_gate):
    gate = open_gate(idle)

    def view(role):
        return gate.view(Caller("b", (role,)), Action.READ, "JobHistory")

    idle.add_caller("b", "--role", "Enterprise")
    explained = guacs("policy", "explain", "b", "--site", idle.folder, "--to", "json").stdout.splitlines()
    assert set(json.loads(explained[0])["Fields"].split()) == view("Enterprise").fields == NINE

    edit(remote, ENTERPRISE, "CpuTime", "CpuTim")
    wait_for(lambda: not view("Enterprise"))
    assert view("University")

    # Permissions that lose their role would apply to everybody.
    (remote.folder / "policies/university.role.xml").unlink()
    wait_for(lambda: not view("University"))
    assert not view("Default")

    (remote.folder / "tokens").write_text("another-token-altogether\n")
    with pytest.raises(Undecided):
        wait_for(lambda: view("Default"))


def test_a_remote_decision_point_is_told_a_leads_projects(idle, remote):
    site = idle.start()
    site.client("Publisher").publish([ended(name, project_name=name) for name in ("a", "b", "c")])
    ana = site.client(token=site.add_caller("Ana", "--role", "Lead", "--user", "ana"))
    with pytest.raises(AccessDenied):
        list(ana.records())
    for name in ("a", "b"):
        guacs("project", "set", name, "--lead", "ana", "--site", site.folder)
    assert sorted(record.job_id for record in ana.records()) == ["a", "b"]
