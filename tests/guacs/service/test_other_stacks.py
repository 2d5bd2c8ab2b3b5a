"""Clients that we did not write: zeep, Apache CXF, and requests captured from Muse and ServiceMix."""

import os
import re
import shutil
import subprocess
import sys

import pytest
import requests
import zeep
from lxml import etree
from zeep import xsd
from zeep.wsa import WsAddressingPlugin
from zeep.wsse.username import UsernameToken

from guacs.protocol.wire import namespaces as ns
from guacs.protocol.wire.records import event_xml
from guacs.protocol.wire.soap import SOAP_1_2
from tests.support.needs import CHECKOUT, programs, shared
from tests.support.newer import Newer, as_the_schemas_allow
from tests.support.postgresql import free_port
from tests.support.records import ended
from tests.support.soap import call, official_files, send, subscribe

EXAMPLES = CHECKOUT / "examples"


@pytest.fixture(params=[None, as_the_schemas_allow], ids=["today", "with later fields"])
def address(request, site):
    if request.param is None:
        yield site.url
    else:
        with Newer(site, request.param) as newer:
            yield newer.url


def test_the_partner_script_performs_every_operation_from_the_wsdl_alone(site, address):
    assert "schemaLocation" not in requests.get(f"{site.url}?wsdl", timeout=30).text
    script = EXAMPLES / "partner.py"
    environment = {**site.environment(), "GUACS_URL": address}
    done = subprocess.run([sys.executable, script], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.splitlines()[1:] == [
        "notified: g:JobFailed 42 number 1",
        "current: 42",
        "history: ['42']",
        "failed: ['42']",
        "count: 1",
        "site: University A with failures: 1",
        "document: 1 records",
        "newest: ['42']",
        "usage: alice 1 jobs, 0.75 hours",
        "running: 0",
        "changes: 1 then 0",
    ]


@pytest.mark.slow
@pytest.mark.parametrize("address", [as_the_schemas_allow], indirect=True, ids=["with later fields"])
def test_a_client_that_cxf_generates_from_our_wsdl_queries_and_subscribes(site, address, tmp_path):
    [maven] = programs("mvn")
    project = shutil.copytree(EXAMPLES / "java-partner", tmp_path / "project")
    consumer = f"http://127.0.0.1:{free_port()}/consumer"
    token = site.add_caller("java", "--role", "University", "--notify", consumer)
    site.client("Publisher").publish([ended("old", status="failed")])
    command = [maven, "-q", "-B", "compile", "exec:java", f"-Dexec.args={consumer}"]
    environment = {**os.environ, "GUACS_URL": address, "GUACS_TOKEN": token}
    lines = []
    with subprocess.Popen(command, cwd=project, env=environment, stdout=subprocess.PIPE, text=True) as java:
        try:
            for line in java.stdout:
                lines.append(line.strip())
                if line.strip().endswith("subscribed"):
                    site.client("Publisher").publish([ended("new", status="failed")])
            assert java.wait() == 0, "\n".join(lines)
        finally:
            java.kill()
    assert "failed: old of alice after PT1H" in "\n".join(lines)
    assert "notified: new number 1" in lines


class _Offline(zeep.Transport):
    def load(self, url):
        return super().load(str(official_files().get(url, url)))

    def _load_remote_data(self, url):
        raise AssertionError(f"{url} is not in the catalog")


def test_zeep_works_from_the_official_wsdls(site):
    def port(binding, address=site.url):
        return client.create_service(client.wsdl.services["Probe"].ports[binding].binding.name, address)

    def text(value, dialect):
        return {"_value_1": xsd.AnyObject(xsd.String(), value), "Dialect": dialect}

    wsdl, security = shared("standards/ws/probe-binding.wsdl"), UsernameToken("administrator", site.token())
    client = zeep.Client(str(wsdl), transport=_Offline(), wsse=security, plugins=[WsAddressingPlugin()])
    client.set_ns_prefix("g", ns.GUACS)
    point = call(site.url, site.token(), "<wsnt:CreatePullPoint/>").xpath("string(//wsa:Address)")
    reference = port("NotificationProducer").Subscribe(ConsumerReference={"Address": point}).SubscriptionReference
    manager = port("SubscriptionManager", reference.Address._value_1)
    assert manager.Renew(TerminationTime="2090-01-01T00:00:00Z").TerminationTime.year == 2090

    job = etree.fromstring(f'<x xmlns:g="{ns.GUACS}">{event_xml(ended("a"))}</x>')[0]
    port("SetResourceProperties").SetResourceProperties(_value_1=[{"Update": {"_value_1": [job]}}])
    [record] = port("GetResourceProperty").GetResourceProperty(etree.QName(ns.GUACS, "JobHistory"))
    assert record.findtext(f"{ns.G}JobId") == "a"
    found = port("QueryResourceProperties").QueryResourceProperties(text("count(//g:JobHistory)", ns.XPATH_DIALECT))
    assert found[0].text == "1"
    [message] = port("PullPoint", point).GetMessages().NotificationMessage
    assert message.Message._value_1.NewValues._value_1[0].findtext(f"{ns.G}JobId") == "a"
    port("ImmediateResourceTermination", reference.Address._value_1).Destroy()
    with pytest.raises(zeep.exceptions.Fault) as fault:
        manager.Unsubscribe()
    assert fault.value.detail[0].tag == f"{{{ns.RESOURCE}}}ResourceUnknownFault"


def test_every_captured_muse_request_works_when_pointed_at_our_properties(service, consumer):
    token = service.add_caller("muse", "--role", "Administrator", "--notify", consumer.url)
    captures = sorted(shared("standards/messages/muse-2.2-qman").glob("*/*-req-*.xml"))
    assert len(captures) > 30
    key = None
    for capture in captures:
        root = etree.parse(capture).getroot()
        body = root.find("{*}Body")[0]
        for name in body.iter("{*}GetResourceProperty", "{*}ResourceProperty"):
            name.text = f"{{{ns.GUACS}}}Disclosure"
        for update in body.findall("{*}Update") + body.findall("{*}Insert"):
            update[:] = etree.fromstring(f'<x xmlns:g="{ns.GUACS}">{event_xml(ended(source="muse"))}</x>')
        for address in body.iter("{*}Address"):
            address.text = consumer.url
        if "Subscription" in body.tag:
            root.find("{*}Header/{*}ResourceId").text = key
        answer = send(service.url, etree.tostring(root), token, SOAP_1_2.content_type())
        key = answer.xpath("string(//wsa:ReferenceParameters/*)") or key
        assert answer.xpath("string(//wsa:RelatesTo)") == root.findtext("*/{*}MessageID")
        if reply := next(capture.parent.glob(f"{int(capture.name[:3]) + 1:03d}-resp-*"), None):
            captured = etree.parse(reply)
            assert answer.body.tag == captured.find("{*}Body")[0].tag
            assert answer.xpath("string(//wsa:Action)") == captured.findtext("*/{*}Action")
    assert [each.value.job_id for each in consumer.wait_for_job("1")] == ["1"]


@pytest.mark.parametrize(
    ("name", "fault"),
    [
        *((name, None) for name in ("empty-itt", "nil-itt", "no-itt", "no-topic", "pp", "raw")),
        ("abs-itt", "UnacceptableInitialTerminationTimeFault"),  # it asks for a day in 2007
        ("epr", "SubscribeCreationFailedFault"),  # its consumer has no address
    ],
)
def test_captured_servicemix_subscriptions_work_when_pointed_at_our_topics(service, partner, consumer, name, fault):
    text = shared(f"standards/messages/servicemix-wsn/subscribe-{name}.xml").read_text().partition("?>")[2]
    text = text.replace("http://www.consumer.org/ConsumerEndpoint", consumer.url).replace("SomeTopic", "JobCompleted")
    text = text.replace("http://www.producer.org", ns.GUACS).replace('ncex:Producer="15"', 'npex:Processors="4"')
    assert call(service.url, partner, text).fault == fault
    if fault is None:
        service.client("Publisher").publish([ended(name)])
        assert len(consumer.wait_for_job(name)) == 1


def test_the_captured_servicemix_unsubscribe_names_its_subscription_in_the_body(service, partner, consumer):
    text = shared("standards/messages/servicemix-wsn/WSN-Unsubsribe-Input.xml").read_text()
    request = re.sub(r"http://servicemix[^<]*", subscribe(service, partner, consumer.url), text).encode()
    assert [send(service.url, request, partner).fault for _ in range(2)] == [None, "ResourceUnknownFault"]
