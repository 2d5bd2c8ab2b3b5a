"""What is broken or past a limit gets a clear fault and stores nothing, and holds nobody else up."""

import socket
from contextlib import ExitStack
from urllib.parse import urlsplit

import pytest

from guacs.protocol.selection import Selection
from guacs.protocol.wire import namespaces as ns
from guacs.protocol.wire.records import event_xml
from guacs.protocol.wire.soap import SOAP_1_2
from tests.support.records import ended
from tests.support.site import Site
from tests.support.soap import call, envelope, send, subscribe_request


def setting(*events):
    return (
        f"<rp:SetResourceProperties><rp:Update>{''.join(map(event_xml, events))}</rp:Update></rp:SetResourceProperties>"
    )


BODY = setting(ended("bad", job_name="ação"))
GOOD = envelope(BODY)
DECLARATION, _, REST = GOOD.partition(b"\n")
MUST = '<x:Mine xmlns:x="urn:x" s:mustUnderstand="1"/>'
BAD_REQUESTS = {
    "doctype": (DECLARATION + b"<!DOCTYPE Envelope>" + REST, "DOCTYPE"),
    "entity": (DECLARATION + b'<!DOCTYPE e [<!ENTITY a "b">]>' + REST.replace(b"alice", b"&a;"), "DOCTYPE"),
    "cut short": (GOOD[:-30], "not well-formed"),
    "empty": (b"", "not well-formed"),
    "json": (b'{"JobId": 1}', "not well-formed"),
    "latin-1": (GOOD.decode().encode("latin-1"), "encoding"),
    "no envelope": (b"<JobFailed/>", "not a SOAP"),
    "another soap": (GOOD.replace(ns.SOAP11.encode(), b"urn:soap"), "not a SOAP"),
    "no operation": (envelope(""), "one operation"),
    "two operations": (envelope(BODY * 2), "holds 2"),
    "unknown operation": (envelope("<rp:SetResourcePropertes/>"), "did you mean SetResourceProperties"),
    "wrong namespace": (envelope("<g:Subscribe/>"), ns.NOTIFICATION),
    "unknown header": (envelope(BODY, MUST), "must be understood"),
    "misspelt header": (envelope(BODY, "<g:NoNotifi/>"), "did you mean NoNotify"),
    "reply elsewhere": (envelope(BODY, "<wsa:ReplyTo><wsa:Address>urn:me</wsa:Address></wsa:ReplyTo>"), "anonymous"),
    "nesting": (envelope(BODY, "<a>" * 5000 + "</a>" * 5000), "limit of 256"),
    "body": (envelope(BODY, " " * (17 << 20)), "limit of 16,777,216 bytes"),
    "batch": (envelope(BODY.replace("<rp:Update>", "<rp:Update>" + "<g:JobFailed/>" * 10_000)), "limit is 10,000"),
    "field": (envelope(setting(ended("bad", user_name="x" * 300))), "limit of 256"),
}


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("site"))
    site.configure("[limits]\nsubscriptions_a_caller = 3")
    with site:
        yield site


@pytest.mark.parametrize("name", BAD_REQUESTS)
def test_a_bad_request_gets_a_fault_that_names_the_cause(service, name):
    document, words = BAD_REQUESTS[name]
    answer = send(service.url, document, service.token())
    assert words in answer.message
    assert answer.status == 500
    assert list(service.client().records(Selection(job="bad"))) == []


def test_a_body_of_unstated_length_is_bounded_too(service):
    answer = send(service.url, (b" " * (1 << 20) for _ in range(17)), service.token())
    assert answer.fault == "LimitExceededFault"


def test_soap_1_2_has_its_own_codes(service):
    unreadable = send(service.url, b"<", service.token(), SOAP_1_2.content_type())
    assert (unreadable.status, unreadable.body.findtext("*/{*}Value")) == (400, "s:Sender")
    unknown = call(service.url, service.token(), BODY, MUST, soap=SOAP_1_2)
    assert (unknown.status, unknown.body.findtext("*/{*}Value")) == (500, "s:MustUnderstand")


@pytest.mark.parametrize(("encoding", "charset"), [("utf-16", ""), ("latin-1", "; charset=ISO-8859-1")])
def test_a_declared_encoding_and_a_header_for_someone_else_are_fine(service, encoding, charset):
    header = MUST.replace("/>", ' s:actor="urn:other"/>')
    document = envelope(setting(ended(encoding, job_name="ação")), header).decode().partition("\n")[2].encode(encoding)
    assert send(service.url, document, service.token(), f"text/xml{charset}").fault is None
    assert [each.job_name for each in service.client().records(Selection(job=encoding))] == ["ação"]


def test_a_long_expression_is_refused(service):
    xpath = " or ".join(["g:JobId='1'"] * 20_000)
    request = (
        f"<rp:QueryResourceProperties><rp:QueryExpression>{xpath}</rp:QueryExpression></rp:QueryResourceProperties>"
    )
    assert "limit" in call(service.url, service.token(), request).message


def test_subscriptions_and_pull_points_are_counted_for_each_caller(service, partner, consumer):
    for request, fault in (
        (subscribe_request(consumer.url), "SubscribeCreationFailedFault"),
        ("<wsnt:CreatePullPoint/>", "UnableToCreatePullPointFault"),
    ):
        assert [call(service.url, partner, request).fault for _ in range(4)] == [None, None, None, fault]
    assert call(service.url, service.token(), "<wsnt:CreatePullPoint/>").fault is None


@pytest.mark.slow
def test_silent_connections_and_slow_readers_block_nobody(service):
    client, address = service.client(), urlsplit(service.url)
    client.publish(ended(number, user_name="wide", command="x" * 60_000) for number in range(200))
    everything = envelope("<rp:GetResourceProperty>g:JobHistory</rp:GetResourceProperty>")
    head = f"POST /guacs HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer {service.token()}\r\n"
    whole = f"{head}Content-Length: {len(everything)}\r\n\r\n".encode() + everything
    with ExitStack() as stack:
        for sent in [b""] * 40 + [whole[:20]] * 40 + [whole[:-10]] * 40 + [whole] * 30:
            connection = stack.enter_context(socket.create_connection((address.hostname, address.port)))
            connection.sendall(sent)
        assert connection.recv(12) == b"HTTP/1.1 200"
        assert client.publish([ended("meanwhile")]).added == 1
        assert len(list(client.records(Selection(user="wide")))) == 200
