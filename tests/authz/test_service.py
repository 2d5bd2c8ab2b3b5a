"""`serve` as a real process, and the remote client against it and against broken services."""

import hashlib
import socket
import subprocess
import sys
import threading
import time
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest
import trustme
import urllib3
from click.testing import CliRunner
from lxml import etree

from authz import names
from authz._client_xml import write_requests
from authz._context_xml import read_question, write_response
from authz.commands import serve
from authz.context import Attribute, Decision, Request, Result, Value
from authz.engine import load
from authz.remote import RemoteDecisionPoint
from tests.authz.policy_text import (
    attribute,
    holding,
    obligation,
    policy,
    request_text,
    role,
    role_policy,
    rule,
    save,
    subject_text,
)

RELATION = "http://docs.oasis-open.org/ns/xacml/relation/pdp"


@contextmanager
def serving(folder, *options):
    command = [sys.executable, "-c", "from authz.commands import serve; serve()", folder, "--port", "0"]
    with (
        (folder / "log").open("w") as log,
        subprocess.Popen(
            [*command, "--tokens", folder / "tokens", *options], stdout=subprocess.PIPE, stderr=log, text=True
        ) as process,
    ):
        try:
            announcement = process.stdout.readline()
            assert announcement, (folder / "log").read_text()
            token = (folder / "tokens").read_text().strip()
            yield SimpleNamespace(url=announcement.split()[-1], folder=folder, token=token)
        finally:
            process.terminate()


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    echo = policy(rule(then=obligation("echo", attribute("say", required=True))), name="echo", target=role("echo"))
    with serving(save(tmp_path_factory.mktemp("policies"), a=role_policy("a"), echo=echo)) as running:
        yield running


@pytest.fixture
def client(service):
    with closing(RemoteDecisionPoint(service.url, token=service.token, timeout=60)) as remote:
        yield remote


def post(service, body, token=None, media_type="application/xacml+xml"):
    headers = {"Authorization": f"Bearer {token or service.token}", "Content-Type": media_type}
    return urllib3.request("POST", service.url, body=body, headers=headers, timeout=60)


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_the_entry_point_links_to_the_decision_point(service):
    home = service.url.removesuffix("pdp")

    as_xml = etree.fromstring(urllib3.request("GET", home).data)
    as_json = urllib3.request("GET", home, headers={"Accept": "application/json-home"}).json()

    assert as_xml.find(f"{{*}}resource[@rel='{RELATION}']/{{*}}link").get("href") == "/pdp"
    assert as_json["resources"][RELATION]["href"] == "/pdp"
    assert home.startswith("http://127.0.0.1:")


def test_a_posted_request_is_decided(service):
    response = post(service, request_text(subject_text("a")))

    assert (response.status, response.headers["Content-Type"]) == (200, "application/xacml+xml; version=3.0")
    assert etree.fromstring(response.data).findtext("{*}Result/{*}Decision") == "Permit"


def test_remote_results_equal_embedded_ones(service, client):
    marked = Attribute("elsewhere", "id", (Value(names.INTEGER, "07"),), "issuer", include_in_result=True)
    requests = [
        holding("a"),
        holding("nobody"),
        holding("a"),
        holding("echo"),
        Request(),
        Request.of(subject={names.ROLE: ["a", "echo"], "say": [" <José> &\r\n", ""]}),
        Request((*holding("a").attributes, marked), return_policy_ids=True, content=(("c", b"<a/>"),)),
    ]
    expected = load(service.folder, combine=names.DENY_OVERRIDES).decide_all(requests)

    assert client.decide_all(requests) == expected
    assert [client.decide(each) for each in requests] == expected
    assert {each.decision for each in expected} == {"Permit", "NotApplicable", "Indeterminate"}


def test_a_caller_needs_a_token_and_none_is_logged(service):
    wrong = "not-the-right-token-at-all"

    assert post(service, request_text(subject_text("a")), token=wrong).status == 401
    assert urllib3.request("POST", service.url, body=b"").headers["WWW-Authenticate"] == "Bearer"
    assert "check the token" in RemoteDecisionPoint(service.url, token=wrong).decide(holding("a")).message
    assert not any(each in (service.folder / "log").read_text() for each in (wrong, service.token))
    assert (service.folder / "tokens").stat().st_mode & 0o077 == 0


def test_a_hashed_token_works_until_its_line_is_removed(service):
    digest = "sha256:" + hashlib.sha256(b"second").hexdigest()
    body = request_text(subject_text("a"))

    (service.folder / "tokens").write_text(f"# two sites\n{service.token}\r\n\n{digest}\n")
    assert [post(service, body, token).status for token in ("second", digest)] == [200, 401]

    (service.folder / "tokens").write_text(service.token)
    assert post(service, body, "second").status == 401


@pytest.mark.parametrize(
    "body", ["", "<Request", "<a/>", request_text(), "<!DOCTYPE a>" + request_text(subject_text("a"))]
)
def test_a_malformed_request_gets_400_and_a_syntax_error(service, body):
    response = post(service, body)

    assert response.status == 400
    assert etree.fromstring(response.data).find(".//{*}StatusCode").get("Value") == names.SYNTAX_ERROR


def test_other_media_types_and_oversized_bodies_are_refused(service):
    assert post(service, "{}", media_type="application/xacml+json").status == 415
    assert post(service, iter([b" " * 2**20] * 8 + [b" "])).status == 413

    with closing(HTTPConnection(urllib3.util.parse_url(service.url).netloc, timeout=60)) as connection:
        headers = {"Authorization": f"Bearer {service.token}", "Content-Type": "text/xml", "Content-Length": 2**40}
        connection.request("POST", "/pdp", headers=headers)
        assert connection.getresponse().status == 413


def test_a_saved_file_takes_effect_and_a_broken_one_is_reported(service, client):
    save(service.folder, new=role_policy("new"))
    eventually(lambda: client.decide(holding("new")).decision == "Permit")

    save(service.folder, new=policy(rule("Allow")))
    eventually(lambda: client.decide(Request()) and "new.xml:2" in (service.folder / "log").read_text())
    assert client.decide(holding("new")).decision == "Permit"

    (service.folder / "new.xml").unlink()
    eventually(lambda: client.decide(holding("new")).decision == "NotApplicable")


def test_over_tls_the_client_trusts_only_the_given_authority(tmp_path):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "server.pem")

    with serving(save(tmp_path, a=role_policy("a")), "--tls-cert", tmp_path / "server.pem") as secure:
        with closing(RemoteDecisionPoint(secure.url, token=secure.token, ca=tmp_path / "ca.pem")) as trusting:
            assert trusting.decide(holding("a")).decision == "Permit"
        assert "CERTIFICATE" in RemoteDecisionPoint(secure.url, token=secure.token).decide(holding("a")).message


@pytest.mark.parametrize(
    ("options", "tokens", "message"),
    [
        ("", "short", "tokens:1: expected a token of at least 16"),
        ("", "# nobody", "holds no token"),
        ("--tls-cert a.xml", "a-long-enough-token", "PEM"),
    ],
)
def test_the_service_refuses_to_start_unsafely(tmp_path, monkeypatch, options, tokens, message):
    monkeypatch.chdir(save(tmp_path, a=role_policy("a")))
    monkeypatch.setattr("logging.basicConfig", lambda **_: None)
    (tmp_path / "tokens").write_text(tokens)

    done = CliRunner().invoke(serve, f". --tokens tokens --port 0 {options}", catch_exceptions=False)

    assert done.exit_code == 1
    assert message in done.stderr


@pytest.mark.parametrize(
    ("options", "message"), [([], "--allow-plain-http"), (["--allow-plain-http"], "it came as far as listening")]
)
def test_plain_http_beyond_loopback_needs_the_flag(tmp_path, monkeypatch, options, message):
    def never_listen(*_, **__):
        raise OSError("it came as far as listening")

    monkeypatch.setattr(socket, "create_server", never_listen)
    monkeypatch.setattr("logging.basicConfig", lambda **_: None)

    done = CliRunner().invoke(serve, [str(tmp_path), "--tokens", "unused", "--host", "0.0.0.0", *options])

    assert message in done.stderr


@contextmanager
def answering(status, body):
    """A service that always gives one answer, and the paths that it was asked for."""
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            asked.append(self.path)
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(status)
            self.send_header("Location", "/elsewhere")
            self.end_headers()
            self.wfile.write(body)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield RemoteDecisionPoint(f"http://127.0.0.1:{server.server_port}"), asked
        finally:
            server.shutdown()


TWO = [holding("a"), holding("b")]


def reply(*decisions_by_position):
    sent = read_question(write_requests(TWO)).requests
    results = [
        Result(
            Decision(decision), attributes=tuple(each for each in sent[position].attributes if each.include_in_result)
        )
        for position, decision in decisions_by_position
    ]
    return write_response(results, "3.0")


def test_many_requests_cost_one_round_trip_and_results_may_come_in_any_order():
    with answering(200, reply((1, "Deny"), (0, "Permit"))) as (remote, asked):
        assert [each.decision for each in remote.decide_all(TWO)] == ["Permit", "Deny"]
    assert asked == ["/pdp"]


@pytest.mark.parametrize(
    ("status", "body"),
    [
        (200, b""),
        (200, b"<html>Permit</html>"),
        (200, reply((0, "Permit"))),
        (200, reply((0, "Permit"), (0, "Permit"))),
        (200, reply((0, "Permit"), (1, "Permit"))[:-20]),
        (200, reply((0, "Permit"), (1, "Permit")).replace(b"<Status>", b"<Duty/><Status>")),
        (200, write_response([Result(Decision.PERMIT)], "3.0")),
        (500, reply((0, "Permit"), (1, "Permit"))),
        (307, b""),
    ],
    ids=["empty", "html", "too few", "repeated", "cut", "unknown part", "unmarked", "error", "redirect"],
)
def test_a_garbled_answer_is_indeterminate(status, body):
    with answering(status, body) as (remote, asked):
        assert [each.decision for each in remote.decide_all(TWO)] == ["Indeterminate"] * 2
    assert asked == ["/pdp"]


@pytest.mark.parametrize("listening", [False, True], ids=["refusing", "silent"])
def test_an_unreachable_service_is_indeterminate_and_logged_once(listening, caplog):
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        if listening:
            port.listen()
        remote = RemoteDecisionPoint(f"http://127.0.0.1:{port.getsockname()[1]}", timeout=0.1)

        results = [remote.decide(each) for each in TWO]

    assert {(each.decision, each.status) for each in results} == {("Indeterminate", names.PROCESSING_ERROR)}
    assert [each.name for each in caplog.records] == ["authz.remote"]


def test_text_that_xml_cannot_carry_is_indeterminate(client):
    assert client.decide(holding("a", "\0")).decision == "Indeterminate"
