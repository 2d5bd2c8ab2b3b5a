"""The service takes the access tokens of the issuers in [[access.oidc]], and no others."""

import hmac
import re
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from types import SimpleNamespace

import pytest
import urllib3

from guacs.access.callers.caller import Credentials
from guacs.protocol.errors import AccessDenied, GuacsError, ServiceUnavailable
from guacs.protocol.events import Event, Topic
from guacs.protocol.feed import Feed
from guacs.runtime import oidc
from guacs.service.api.routes import ENDPOINTS
from tests.support.issuer import Issuer, encoded, new_key
from tests.support.records import COMPLETE
from tests.support.site import Site, guacs, wait_for

_DISCLOSURE = (
    '<s:Envelope xmlns:s="http://schemas.xmlsoap.org/soap/envelope/"><s:Body><GetResourceProperty '
    'xmlns="http://docs.oasis-open.org/wsrf/rp-2">Disclosure</GetResourceProperty></s:Body></s:Envelope>'
)


def ended(user, number=1):
    return Event.ended(
        COMPLETE._replace(job_id=f"{user[0]}{number}", user_name=user, grid_id=None, project_name=user[0])
    )


@pytest.fixture(scope="module")
def campus(tmp_path_factory):
    with Issuer("RS256") as issuer, Issuer() as guests:
        site = Site(tmp_path_factory.mktemp("campus") / "site")
        masked = ("--read", "JobHistory", "--fields", "JobId,EndTime,UserName", "--pseudonyms", "UserName")
        guacs("policy", "add-role", "Masked", *masked, "--site", site.folder)
        site.configure(issuer.table().replace('["Operator"]', '["Operator"], pi = "Lead", partners = ["Masked"]'))
        site.configure(guests.table().replace('["Operator"]', '["Operator"], partners = ["Masked"]'))
        with site:
            site.client().publish([ended("alice"), ended("bob"), ended("carol")])
            yield SimpleNamespace(site=site, issuer=issuer, guests=guests)


@pytest.fixture
def issuer():
    with Issuer() as running:
        yield running


@pytest.fixture
def identify(idle, open_gate, issuer):
    """Opens a gate with those settings, and gives what tells who a token is."""

    def opened(table):
        idle.configure(table)
        gate = open_gate(idle)

        def caller(token):
            if fetch := gate.renewal_of_keys(token):
                fetch.result(60)
            return gate.identify(Credentials("127.0.0.1", {"authorization": f"Bearer {token}"}))

        return caller

    return opened


def ask(site, token, path="/api/v1/jobs", method="GET", body=None):
    headers = {"Authorization": f"Bearer {token}"}
    return urllib3.request(method, site.url.removesuffix("/guacs") + path, headers=headers, body=body, retries=False)


def users(site, token):
    over_soap = sorted(record.user_name for record in site.client(token=token).records())
    assert sorted(job["UserName"] for job in ask(site, token).json()["jobs"]) == over_soap
    return over_soap


def test_roles_come_from_the_issuer_and_its_groups(campus):
    site, token = campus.site, campus.issuer.token
    assert users(site, token("alice")) == users(site, token("alice", groups=["staff", "/x/hpc-staff", 7])) == ["alice"]
    for groups in (["a", "hpc-staff"], ["/hpc-staff"], "hpc-staff"):
        assert users(site, token("dora", groups=groups)) == ["alice", "bob", "carol"]
    guacs("project", "set", "c", "--lead", "bob", "--site", site.folder)
    assert users(site, token("bob", groups=["pi"])) == ["bob", "carol"]
    assert ask(site, token("alice"), "/metrics").status == 403


def test_forged_expired_and_misdirected_tokens_get_401_at_every_door(campus):
    issuer, now = campus.issuer, time.time()
    [key], (head, _, signature) = issuer.keys, issuer.token().split(".")
    by_secret = f"{encoded({'alg': 'HS256', 'kid': key.kid})}.{encoded(issuer.claims())}"
    with Issuer() as stranger:
        own_key = {"jku": f"{stranger.url}/keys", "x5u": stranger.url, "jwk": stranger.keys[0].as_dict(private=False)}
        bad = [
            ("not signed with", f"{head}.{encoded(issuer.claims('bob'))}.{signature}"),
            ("not signed with", issuer.token(key=new_key(), header={"kid": key.kid})),
            ("not signed with", issuer.token(key=stranger.keys[0], header=own_key)),
            ("not signed with", issuer.token(key=campus.guests.keys[0])),
            ("algorithm", f"{encoded({'alg': 'none'})}.{encoded(issuer.claims())}."),
            (
                "algorithm",
                f"{by_secret}.{encoded(hmac.digest(key.as_pem(private=False), by_secret.encode(), 'sha256'))}",
            ),
            ("algorithm", f"{encoded({'alg': [], 'kid': {}})}.{encoded(issuer.claims())}."),
            ("expired", issuer.token(exp=now - 1)),
            ("expired", issuer.token(exp=now - 3600)),
            ("exp", issuer.token(exp=None)),
            ("exp", issuer.token(exp=float("nan"))),
            ("not yet valid", issuer.token(nbf=now + 3600)),
            ("audience", issuer.token(aud="guacs-wiki")),
            ("audience", issuer.token(aud=None)),
            ("does not trust", stranger.token()),
            ("does not trust", issuer.token(iss=[issuer.url])),
            ("ID token", issuer.token(typ="ID")),
            ("ID token", issuer.token(nonce="n")),
            ("ID token", issuer.token(header={"typ": "logout+jwt"})),
            *(("not a login", issuer.token(preferred_username=name)) for name in (None, "", "alice ", "a\nb", ["bob"])),
            *(
                ("not a signed", text)
                for text in (".", "a.b.c", f"{head}.{encoded([1])}.", f"{head}.{encoded(b'[' * 5000)}.")
            ),
        ]
        for cause, token in bad:
            reply = ask(campus.site, token)
            assert reply.status == 401 and cause in reply.json()["detail"], (cause, reply.data)
        doors = [(f"/api/v1{re.sub('{.*}', '2026-01', each.path)}", each.method, None) for each in ENDPOINTS]
        for door in (*doors, ("/metrics", "GET", None), ("/guacs", "POST", _DISCLOSURE)):
            for token in (bad[0][1], issuer.token(exp=now - 1), issuer.token(aud="wiki")):
                reply = ask(campus.site, token, *door)
                assert (reply.status, "invalid_token" in reply.headers["WWW-Authenticate"]) == (401, True), door
        assert stranger.asked == []
    with pytest.raises(AccessDenied, match="expired"):
        campus.site.client(token=issuer.token(exp=now - 1)).disclosure()


def test_a_person_is_neither_a_listed_caller_nor_another_issuers_user(campus):
    site, issuer, guests = campus.site, campus.issuer, campus.guests
    assert users(site, issuer.token("administrator")) == users(site, guests.token("alice")) == []
    name = site.client(token=issuer.token("alice")).disclosure().caller
    assert name == f"oidc:{issuer.url}#alice"
    assert (
        "single sign-on" in guacs("caller", "add", name, "--role", "Operator", "--site", site.folder, status=1).stderr
    )
    masks = [set(users(site, each.token("eve", groups=["partners"]))) for each in (issuer, issuer, guests)]
    assert len(masks[0]) == 3 and masks[0] == masks[1] and not masks[0] & {*masks[2], "alice"}


def test_forgetting_takes_a_person_out_of_the_audit_log_and_ends_their_subscriptions(idle, issuer):
    idle.configure(issuer.table())
    idle.start()
    with closing(Feed(idle.client(token=issuer.token("xisto")), [Topic.COMPLETED]).__enter__()) as feed:
        idle.client().publish([ended("bob"), ended("xisto")])
        assert [each.value.job_id for each in feed.receive(30)] == ["x1"]
        token = issuer.token("xisto")
        assert ask(idle, token, f"/api/v1/jobs?name={token}").status == 200

        def audit():
            return guacs("audit", "--site", idle.folder, "--to", "csv").stdout

        wait_for(lambda: "name: [token]" in audit())
        assert f"oidc:{issuer.url}#xisto" in audit()
        assert guacs("forget", "xisto", "--yes", "--site", idle.folder).stderr == ""
        assert "xisto" not in audit()


def test_a_new_key_works_at_once_and_a_withdrawn_one_stops(identify, issuer, monkeypatch):
    caller, old = identify(issuer.table()), issuer.token()
    assert caller(old).user == "alice"
    issuer.keys.append(new_key())
    monkeypatch.setattr(oidc, "KEYS_SECONDS", 0)
    assert caller(issuer.token("bob")).user == "bob"
    del issuer.keys[0]
    assert "not signed with" in caller(old).rejection


def test_unknown_keys_do_not_make_the_service_flood_the_issuer(identify, issuer, monkeypatch):
    monkeypatch.setattr(oidc, "_REST_SECONDS", 3600)
    caller = identify(issuer.table())
    assert all(caller(issuer.token(key=new_key())).is_anonymous for _ in range(50))
    assert issuer.asked.count("/keys") == 3 and caller(issuer.token()).user == "alice"


def test_a_token_that_was_taken_still_expires(identify, issuer, monkeypatch):
    caller, token, later = identify(issuer.table()), issuer.token(), time.time() + 301
    assert caller(token).user == "alice"
    monkeypatch.setattr(time, "time", lambda: later)
    assert "expired" in caller(token).rejection


def test_while_the_issuer_fails_its_known_keys_hold_and_new_ones_wait(identify, issuer, monkeypatch):
    monkeypatch.setattr(oidc, "KEYS_SECONDS", 0)
    monkeypatch.setattr(oidc, "_REST_SECONDS", 0)
    caller, known = identify(issuer.table()), issuer.token("bob")
    assert caller(issuer.token()).user == "alice"
    issuer.keys.append(new_key())
    issuer.is_broken = True
    assert caller(known).user == "bob"
    with pytest.raises(ServiceUnavailable, match="try again"):
        caller(issuer.token())
    issuer.is_broken = False
    assert caller(issuer.token()).user == "alice"


def test_a_silent_issuer_holds_up_nobody_else(idle, issuer):
    idle.configure(issuer.table())
    issuer.answering.clear()
    own = idle.start().client()
    with ThreadPoolExecutor(40) as threads:
        waiting = [threads.submit(ask, idle, issuer.token()) for _ in range(40)]
        wait_for(lambda: issuer.asked)
        assert own.publish([ended("alice")]) and len(list(own.records())) == 1
        assert not all(each.done() for each in waiting)
        issuer.answering.set()
    assert {each.result().status for each in waiting} <= {200, 503}
    wait_for(lambda: ask(idle, issuer.token()).status == 200)


@pytest.mark.parametrize("described", [{"issuer": "https://sso.example.org"}, {"jwks_uri": "ftp://127.0.0.1/keys"}])
def test_keys_come_only_from_the_issuer_itself_and_safely(identify, issuer, described):
    issuer.described = described
    with pytest.raises(ServiceUnavailable):
        identify(issuer.table())(issuer.token())
    assert "/keys" not in issuer.asked


def test_other_claims_and_a_second_issuer_of_the_same_logins(identify, issuer):
    with Issuer() as second:
        caller = identify(
            issuer.table('user_claim = "email"\ngroups_claim = "realm_access.roles"\n')
            + second.table("local_logins = true")
        )
        staff = caller(issuer.token(email="a@x.org", email_verified=True, realm_access={"roles": ["hpc-staff"]}))
        assert (staff.user, staff.roles) == ("a@x.org", ("Researcher", "Operator"))
        assert "not verified" in caller(issuer.token(email="a@x.org", email_verified=False)).rejection
        assert caller(second.token()).user == "alice"


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("http://127.0.0.1", "http://sso.example.org", "only loopback may use http"),
        ('/campus"', '/campus/.well-known/openid-configuration"', "without /.well-known"),
        ('["Operator"]', '["Operater"]', "did you mean Operator"),
        ('{ hpc-staff = ["Operator"] }', '"Operator"', "group_roles must be a table"),
        ('audience = "guacs"', "", "audience is missing"),
        ("audience =", "audiance =", "did you mean audience"),
    ],
)
def test_a_mistake_in_the_table_is_named(identify, issuer, old, new, cause):
    with pytest.raises(GuacsError, match=f"guacs.toml.*{cause}"):
        identify(issuer.table().replace(old, new))
