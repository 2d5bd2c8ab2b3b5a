"""Who a real service takes its callers for."""

import json
import ssl
from datetime import UTC, datetime, timedelta

import pytest
import trustme
import urllib3
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from lxml import etree

from guacs.protocol.client import Client
from guacs.protocol.errors import AccessDenied, GuacsError
from guacs.protocol.wire.namespaces import GUACS, PROPERTIES, SOAP11
from tests.support.site import Site, guacs

WSSE = "http://docs.oasis-open.org/wss/2004/01/oasis-200401-wss-wssecurity-secext-1.0.xsd"


def who(site, headers=None, soap_header="", source="127.0.0.1"):
    """The caller's name in g:Disclosure, or the refusal."""
    envelope = (
        f'<s:Envelope xmlns:s="{SOAP11}" xmlns:g="{GUACS}"><s:Header>{soap_header}</s:Header><s:Body>'
        f'<GetResourceProperty xmlns="{PROPERTIES}">g:Disclosure</GetResourceProperty></s:Body></s:Envelope>'
    )
    with urllib3.PoolManager(source_address=(source, 0)) as pool:
        reply = pool.request("POST", site.url, body=envelope, headers={"Content-Type": "text/xml", **(headers or {})})
    return etree.fromstring(reply.data).xpath("string(//@caller | //faultstring)")


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def username_token(name, token):
    return (
        f'<Security xmlns="{WSSE}"><UsernameToken><Username>{name}</Username>'
        f"<Password>{token}</Password></UsernameToken></Security>"
    )


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """127.0.0.2 plays a proxy."""
    made = Site(tmp_path_factory.mktemp("identity") / "site")
    made.configure('[access]\ntrusted_proxies = ["127.0.0.2"]')
    made.add_caller("campus", "--role", "University", "--network", "192.0.2.0/24", "--network", "127.0.0.3")
    made.add_caller("spin-off", "--role", "Enterprise", "--network", "192.0.2.128/25", "--network", "2001:db8::/32")
    with made:
        yield made


def test_a_token_counts_from_the_very_next_request_in_every_process(tmp_path, database_url, open_gate):
    with Site(tmp_path / "site", database=database_url) as site:
        other_process = open_gate(site)
        assert other_process.caller_named("b") is None
        assert "unknown caller" in who(site)
        first = site.add_caller("b", "--role", "Enterprise")
        assert who(site, bearer(first)) == "b"
        assert other_process.caller_named("b").roles == ("Enterprise",)

        second = guacs("caller", "rotate", "b", "--site", site.folder).stdout.strip()
        assert "the token was not recognised" in who(site, bearer(first))
        assert who(site, bearer(second)) == "b"

        guacs("caller", "change", "b", "--role", "University", "--site", site.folder)
        assert len(site.client(token=second).disclosure().permission().fields) == 19

        guacs("caller", "remove", "b", "--site", site.folder)
        assert "the token was not recognised" in who(site, bearer(second))
        assert other_process.caller_named("b") is None


def test_a_username_token_needs_the_name_and_the_token_of_one_caller(site):
    token = site.add_caller("Company B", "--role", "Enterprise")
    assert who(site, soap_header=username_token("Company B", token)) == "Company B"
    assert "not recognised" in who(site, soap_header=username_token("campus", token))
    assert "not recognised" in who(site, soap_header=username_token("Company B", "mistyped"))


@pytest.mark.parametrize(
    ("source", "forwarded", "expected"),
    [
        ("127.0.0.3", None, "campus"),
        ("127.0.0.1", None, "an unknown caller"),
        ("127.0.0.2", "192.0.2.7", "campus"),
        ("127.0.0.2", "192.0.2.200", "spin-off"),
        ("127.0.0.2", "2001:db8::1", "spin-off"),
        ("127.0.0.2", "::ffff:192.0.2.7", "campus"),
        ("127.0.0.2", "192.0.2.7, 127.0.0.2", "campus"),
        ("127.0.0.2", "192.0.2.7, 198.51.100.1", "an unknown caller"),
        ("127.0.0.2", "192.0.2.7, unknown", "an unknown caller"),
        ("127.0.0.2", None, "an unknown caller"),
        ("127.0.0.1", "192.0.2.7", "an unknown caller"),
    ],
)
def test_the_narrowest_network_wins_and_only_a_listed_proxy_may_forward(site, source, forwarded, expected):
    assert who(site, forwarded and {"X-Forwarded-For": forwarded}, source=source).startswith(expected)


def test_a_listed_network_does_not_make_up_for_a_wrong_token(site):
    assert "the token was not recognised" in who(site, bearer("mistyped"), source="127.0.0.3")


def test_a_client_certificate_is_known_by_its_subject_in_either_form(idle, tmp_path):
    authority, ca, served = trustme.CA(), tmp_path / "ca.pem", tmp_path / "service.pem"
    authority.cert_pem.write_to_path(ca)
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(served)
    idle.add_caller("slashes", "--role", "University", "--subject", "/O=Grid, Inc./OU=A/CN=host/João", "--no-token")
    idle.add_caller("commas", "--role", "Enterprise", "--subject", r"CN=bob,OU=A,O=Grid\, Inc.")
    idle.start("--tls-cert", served, "--tls-key", served, "--tls-client-ca", ca)

    def showing(name, issuer=authority):
        issued = issuer.issue_cert(
            "a.example", common_name=name, organization_name="Grid, Inc.", organization_unit_name="A"
        )
        issued.private_key_and_cert_chain_pem.write_to_path(tmp_path / "client.pem")
        with Client(idle.url, ca=ca, cert=tmp_path / "client.pem") as client:
            return client.disclosure().caller

    assert showing("host/João") == "slashes"
    assert showing("Bob") == "commas"
    with pytest.raises(AccessDenied, match=r"the certificate of .*CN=Carol.* was not recognised"):
        showing("Carol")
    with pytest.raises((GuacsError, ssl.SSLError), match="cannot reach"):
        showing("Bob", issuer=trustme.CA())
    with Client(idle.url, idle.token("Operator"), ca=ca) as client:
        assert client.disclosure().caller == "operator"


def revocation_list(authority, revoked):
    now = datetime.now(UTC)
    issuer, leaf = (x509.load_pem_x509_certificate(pem.bytes()) for pem in (authority.cert_pem, revoked))
    entry = x509.RevokedCertificateBuilder(leaf.serial_number, now - timedelta(1)).build()
    builder = x509.CertificateRevocationListBuilder().issuer_name(issuer.subject).add_revoked_certificate(entry)
    key = serialization.load_pem_private_key(authority.private_key_pem.bytes(), None)
    signed = builder.last_update(now - timedelta(1)).next_update(now + timedelta(1)).sign(key, hashes.SHA256())
    return signed.public_bytes(serialization.Encoding.PEM)


def test_a_revoked_certificate_is_refused_and_its_successor_is_not(idle, tmp_path):
    authority, ca, served = trustme.CA(), tmp_path / "ca.pem", tmp_path / "service.pem"
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(served)
    names = {"common_name": "bob", "organization_name": "Grid", "organization_unit_name": "A"}
    revoked, renewed = (authority.issue_cert("a.example", **names) for _ in range(2))
    ca.write_bytes(authority.cert_pem.bytes() + revocation_list(authority, revoked.cert_chain_pems[0]))
    idle.add_caller("bob", "--role", "University", "--subject", "/O=Grid/OU=A/CN=bob", "--no-token")
    idle.start("--tls-cert", served, "--tls-key", served, "--tls-client-ca", ca)

    def showing(issued):
        issued.private_key_and_cert_chain_pem.write_to_path(tmp_path / "client.pem")
        with Client(idle.url, ca=ca, cert=tmp_path / "client.pem") as client:
            return client.disclosure().caller

    assert showing(renewed) == "bob"
    with pytest.raises((GuacsError, ssl.SSLError), match="cannot reach"):
        showing(revoked)
    with Client(idle.url, idle.token("Operator"), ca=ca) as client:
        assert client.disclosure().caller == "operator"


def test_a_token_is_in_no_file_of_the_site_and_in_no_listing(site):
    token = site.add_caller("careless", "--role", "Operator")
    client = site.client(token=token)
    list(client.query(f"//g:JobHistory[g:JobName='{token}']"))
    with pytest.raises(GuacsError):
        list(client.query(f"//g:{token}"))
    who(site, soap_header=username_token(token, token))
    site.stop()
    stored = {file.name: file.read_bytes() for file in site.folder.glob("*.*")}
    site.start()
    assert b"[token]" in stored["guacs.db"]
    assert [name for name, content in stored.items() if token.encode()[:30] in content] == []
    listing = guacs("caller", "list", "--site", site.folder, "--to", "json").stdout
    assert {"Name": "careless", "Roles": "Operator", "HasToken": True} in map(json.loads, listing.splitlines())
