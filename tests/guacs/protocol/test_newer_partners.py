"""What a later release adds to a message is skipped, and the rest is read as before."""

import json
from datetime import UTC, datetime, timedelta

import pytest
from lxml import etree

from guacs.protocol.capacity import NodeCapacity
from guacs.protocol.client import Client
from guacs.protocol.correlation import Filters
from guacs.protocol.errors import AccessDenied, InvalidEvent, ServiceFault
from guacs.protocol.executions import Execution
from guacs.protocol.feed import Feed
from guacs.protocol.monitoring import Monitoring
from guacs.protocol.samples import Sample
from guacs.protocol.selection import Selection
from guacs.protocol.wire import namespaces as ns
from guacs.protocol.wire.records import event_xml
from publishers.send.state import StateFolder
from publishers.tail.parsing import Rejection
from tests.support.newer import Newer, everywhere
from tests.support.records import ended, event
from tests.support.site import Site, guacs, wait_for
from tests.support.soap import call, subscribe_request, topic_filter

END = datetime.now(UTC).replace(microsecond=0)
START = END - timedelta(hours=1)
G = ns.G


def run(job, **fields):
    return ended(job, start_time=START, end_time=END, **fields)


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with Site(tmp_path_factory.mktemp("site")) as running:
        client = running.client()
        client.publish([run("a"), run("a", queue="long"), event("JobStarted", "open", start_time=START)])
        client.publish_capacity(NodeCapacity("node1", 4, 1 << 30))
        Monitoring(client).add_samples([Sample("node1", END - timedelta(minutes=1), "cpu", 50)])
        Monitoring(client).add_executions([Execution(job_id="a", source="cluster", execution_id="0", start_time=START)])
        yield running


READINGS = {
    "records": lambda client: list(client.records()),
    "query": lambda client: [each for each in client.query("//g:JobHistory") if isinstance(each, tuple)],
    "sums": lambda client: client.summarize(["UserName"]),
    "running": lambda client: client.running_jobs(),
    "changes": lambda client: client.changes().changes,
    "disclosure": lambda client: client.disclosure(),
    "capacities": lambda client: client.capacities(),
    "correlation": lambda client: Monitoring(client).correlate(Filters(selection=Selection(job="a"))),
    "series": lambda client: Monitoring(client).host_series("node1", START, END),
    "hosts": lambda client: Monitoring(client).hosts(START, END),
}


@pytest.mark.parametrize("name", READINGS)
def test_a_reply_with_unknown_elements_and_attributes_reads_the_same(service, name):
    with Newer(service, everywhere) as newer, Client(newer.url, service.token()) as client:
        assert (expected := READINGS[name](service.client()))
        assert READINGS[name](client) == expected


def test_a_fault_keeps_its_kind_among_unknown_details(service):
    with Newer(service, everywhere) as newer:
        with Client(newer.url, service.token("Publisher")) as client, pytest.raises(AccessDenied):
            client.summarize()
        with Client(newer.url, service.token()) as client, pytest.raises(ServiceFault) as fault:
            client.changes("nonsense")
    assert fault.value.kind == "InvalidRequestFault"


def test_unknown_values_permissions_and_kinds_of_change_are_left_out(service):
    def later(root):
        for reason in root.iter(f"{G}EndReason"):
            reason.text = "power-cut"
        for disclosure in root.iter(f"{G}Disclosure"):
            etree.SubElement(disclosure[0], f"{G}Field", pseudonym="true").text = "Novelty"
            etree.SubElement(disclosure, f"{G}Permission", action="approve", property="JobHistory")
            etree.SubElement(disclosure, f"{G}Permission", action="read", property="Novelty")
        for page in root.iter(f"{G}GetChangesResponse"):
            etree.SubElement(etree.SubElement(page, f"{G}Change"), f"{G}Novelty")

    direct = service.client()
    with Newer(service, later) as newer, Client(newer.url, service.token()) as client:
        assert list(client.records()) == [each._replace(end_reason=None) for each in direct.records()]
        assert client.disclosure() == direct.disclosure()
        assert len(client.changes().changes) == len(direct.changes().changes)
        asked = ("query", "//g:EndReason", "--to", "json", "--url", newer.url, "--token", service.token())
        assert json.loads(guacs(*asked).stdout.splitlines()[0]) == {"EndReason": "power-cut"}


def test_a_feed_acknowledges_unknown_topics_and_keeps_their_gaps(service):
    acknowledged = []

    def later(root):
        for each in root.iter(f"{G}JobAborted"):
            each.tag = f"{G}JobSuspended"
            each.set("afterGap", "true")
        everywhere(root)

    def note(root):
        acknowledged.extend(each.get("sequence") for each in root.iter(f"{G}Received"))

    with Newer(service, later, note) as newer, Client(newer.url, service.token()) as client, Feed(client) as feed:
        service.client().publish([run("unknown", status="aborted")])
        wait_for(lambda: feed.receive(0) or "1" in acknowledged)
        assert "1" in acknowledged
        service.client().publish([known := run("known")])
        [notification] = feed.receive(60)
    assert (notification.value, notification.after_gap) == (known.record, True)


def test_the_service_stores_what_it_knows_of_a_newer_publisher_and_names_the_rest(service, caplog):
    def later(root):
        for reason in root.iter(f"{G}EndReason"):
            reason.text = "power-cut"
        everywhere(root)

    execution = Execution(job_id="new", source="cluster", execution_id="0", start_time=START, parameters={"n": "1"})
    receipts = []
    with Newer(service, requests=later) as newer:
        for send in (
            lambda client: client.publish([run("new", exec_host="node9")]),
            lambda client: client.publish_capacity(NodeCapacity("node9", 2, 1)),
            lambda client: Monitoring(client).add_executions([execution]),
            lambda client: receipts.append(Monitoring(client).add_samples([Sample("node9", END, "cpu", 7)])),
        ):
            with Client(newer.url, service.token()) as client:
                send(client)
                send(client)
    assert [(each.added, each.rejected) for each in receipts] == [(1, 0), (0, 0)]
    told = [message.partition("does not know ")[2].partition(", and")[0] for message in caplog.messages]
    assert told == ["EndReason=power-cut, Novelty", "Novelty", "Novelty", "Novelty"]
    [allocation] = Monitoring(service.client()).correlate(Filters(selection=Selection(job="new")))
    assert allocation.record == run("new", exec_host="node9", end_reason=None).record
    assert allocation.executions == [execution]
    assert [point.mean for point in allocation.nodes[0].series[0].points] == [7]
    assert {each.host: each.cores for each in service.client().capacities()}["node9"] == 2


def test_an_unknown_kind_of_event_is_refused_by_its_index_so_that_a_publisher_can_keep_it(service):
    with pytest.raises(InvalidEvent, match='index 1: "JobSuspended" is not a property'):
        service.client().set_properties([event_xml(run("refused")), "<g:JobSuspended/>"])


def test_a_kept_rejection_may_have_unknown_keys(tmp_path):
    rejection = Rejection("log", 3, "it is cut short", "JobId=3")
    StateFolder(tmp_path, "slurm").keep([rejection])
    [file] = tmp_path.glob("rejected*")
    file.write_text(json.dumps({**json.loads(file.read_text()), "novelty": 1}))
    assert list(StateFolder(tmp_path, "slurm").rejections()) == [rejection]


@pytest.mark.parametrize(
    ("body", "header", "action"),
    [
        (subscribe_request("http://127.0.0.1:1/", topic_filter("g:JobFaild")), "", "oasis-open.org/wsn/fault"),
        ("<wsnt:Unsubscribe/>", "<g:ResourceKey>gone</g:ResourceKey>", "oasis-open.org/wsrf/fault"),
        ("<rp:GetResourceProperty>g:Novelty</rp:GetResourceProperty>", "", "oasis-open.org/wsrf/fault"),
        ("<g:GetRunningJobs/>", '<x:X xmlns:x="urn:x" s:mustUnderstand="1"/>', "/2005/08/addressing/soap/fault"),
    ],
    ids=["topic", "subscription", "property", "header"],
)
def test_a_fault_has_the_action_of_the_standard_that_defines_it(service, body, header, action):
    answer = call(service.url, service.token(), body, f"<wsa:MessageID>urn:x</wsa:MessageID>{header}")
    assert answer.root.findtext("*/{*}Action").endswith(action), answer.fault
