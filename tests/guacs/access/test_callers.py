"""`guacs caller`, and the small parsers behind it."""

import subprocess

import pytest
import trustme
from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding
from sqlalchemy import text

from guacs.access.callers.caller import Caller
from guacs.access.callers.subjects import parse_subject, subject_of
from guacs.store.database import Database
from tests.support import needs
from tests.support.site import Site, guacs


@pytest.fixture(scope="module")
def idle(tmp_path_factory):
    made = Site(tmp_path_factory.mktemp("callers") / "site")
    made.add_caller("Company B", "--role", "Enterprise", "--network", "192.0.2.0/24", "--subject", "/O=B/CN=Bob")
    return made


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["x", "--role", "Enterprize"], "did you mean Enterprise?"),
        (["x", "--role", "operator"], "did you mean Operator?"),
        (["company b", "--role", "Operator"], "the caller Company B exists"),
        (["Anonymous", "--role", "Operator"], "stands for every unknown caller"),
        (["a\nb", "--role", "Operator"], "one line"),
        (["x", "--role", "Operator", "--network", "192.0.2.0/24"], "already identifies the caller Company B"),
        (["x", "--role", "Operator", "--subject", "cn=bob,o=b"], "already identifies the caller Company B"),
        (["x", "--role", "Operator", "--network", "10.1.2.3/8"], "host bits"),
        (["x", "--role", "Operator", "--subject", "Bob"], "is not a subject"),
        (["x", "--role", "Operator", "--subject", "C=BR, O=B, CN=Bob"], "-nameopt RFC2253"),
        (["x", "--role", "Operator", "--notify", "b.example:80"], "--notify takes an address"),
        (["x", "--role", "Operator", "--no-token"], "needs a --subject or a --network"),
    ],
)
def test_a_caller_that_could_not_work_is_refused_and_not_stored(idle, arguments, message):
    before = guacs("caller", "list", "--site", idle.folder).stdout
    result = guacs("caller", "add", *arguments, "--site", idle.folder, status=1)
    assert message in result.stderr
    assert result.stdout == ""
    assert guacs("caller", "list", "--site", idle.folder).stdout == before


def test_the_token_stands_alone_on_standard_output_even_with_a_warning(idle):
    result = guacs("caller", "add", "ana", "--role", "Researcher", "--site", idle.folder)
    assert len(result.stdout.split()) == 1
    assert "ana has no user, which its role needs" in result.stderr


def test_a_misspelt_caller_gets_a_suggestion(idle):
    assert "did you mean Company B?" in guacs("caller", "remove", "CompanyB", "--site", idle.folder, status=1).stderr


def test_the_gate_reconnects_when_postgresql_drops_its_connection(tmp_path, postgresql, open_gate):
    url = postgresql.new_database()
    site = Site(tmp_path / "site", database=url)
    gate = open_gate(site)
    assert gate.caller_named("late") is None
    database = Database.open(url, tmp_path)
    with database.read() as connection:
        others = "FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()"
        assert connection.execute(text(f"SELECT pg_terminate_backend(pid) {others}")).all()
    database.close()
    site.add_caller("late", "--role", "Operator")
    assert gate.caller_named("late").name == "late"


@pytest.mark.parametrize(
    ("url", "allowed"),
    [
        ("https://b.example/other/path", True),
        ("HTTPS://B.Example:443", True),
        ("http://[2001:db8::1]:8081/", True),
        ("http://b.example/hook", False),
        ("https://b.example:8443/hook", False),
        ("https://b.example:0/hook", False),
        ("https://b.example.c.example/hook", False),
        ("https://b.example@c.example/hook", False),
        ("https://c.example@b.example/hook", False),
        ("https://b.example\\@c.example/", False),
        ("https://b.example/\r\nHost: c", False),
        ("b.example", False),
        ("https://[", False),
    ],
)
def test_notifications_may_go_only_to_a_listed_scheme_host_and_port(url, allowed):
    caller = Caller("b", notify=("https://b.example/hook", "http://[2001:db8::1]:8081"))
    assert caller.may_notify(url) is allowed


@pytest.mark.parametrize("style", ["RFC2253", "compat"])
def test_a_subject_may_be_pasted_as_openssl_prints_it(tmp_path, style):
    [openssl] = needs.programs("openssl")
    key, made = tmp_path / "key.pem", tmp_path / "made.pem"
    trustme.CA().private_key_pem.write_to_path(key)
    subject = r"/DC=org/C=BR/O=Grid, Inc./OU=R\+D/CN=João \/ host+UID=7/emailAddress=j@b.example"
    request = [openssl, "req", "-x509", "-utf8", "-multivalue-rdn", "-key", key, "-subj", subject, "-out", made]
    subprocess.run(request, check=True)
    printed = subprocess.check_output(
        [openssl, "x509", "-in", made, "-noout", "-subject", "-nameopt", style], text=True
    )
    certificate = x509.load_pem_x509_certificate(made.read_bytes()).public_bytes(Encoding.DER)
    assert parse_subject(printed) == subject_of(certificate)
    assert "João" in subject_of(certificate)
