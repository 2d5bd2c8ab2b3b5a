"""WS-BaseNotification and WS-ResourceLifetime, against a running service and a listening consumer."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
import urllib3
from lxml import etree

from guacs.protocol.capacity import NodeCapacity
from guacs.protocol.feed import Feed
from guacs.protocol.record import CORE_FIELDS, FIELDS
from guacs.protocol.wire import namespaces as ns
from guacs.protocol.wire.notifications import read_notifications
from guacs.protocol.wire.soap import DRAFT, SOAP_1_2
from tests.support.postgresql import free_port
from tests.support.records import at, ended, event
from tests.support.site import wait_for
from tests.support.soap import Consumer, call, envelope, subscribe, subscribe_request, topic_filter, validated

FAILED = topic_filter("g:JobFailed")
EXPIRED = "<wsnt:InitialTerminationTime>2007-12-25T00:00:00Z</wsnt:InitialTerminationTime>"


@pytest.fixture
def publish(service, request):
    """Publishes under a Source of this test's own."""
    publisher = service.client("Publisher")

    def send(*events, **options):
        for each in events:
            each.record = each.record._replace(source=request.node.name[-100:])
        publisher.publish(events, **options)

    return send


def failed(job_id, **fields):
    return ended(job_id, status="failed", **fields)


def content_filter(xpath):
    return f'<wsnt:MessageContent Dialect="{ns.XPATH_DIALECT}">{xpath}</wsnt:MessageContent>'


def jobs(notifications):
    return [each.value.job_id for each in notifications]


def test_a_subscriber_gets_its_topic_in_order_completed_and_cut_to_its_view(service, partner, consumer, publish):
    publish(failed("before"))
    subscribe(service, partner, consumer.url, FAILED)
    publish(event("JobStarted", "a", start_time=at(0), user_name="alice"), ended("other"))
    publish(event("JobFailed", "a", end_time=at(1)), failed("b"))
    first, second = consumer.wait_for_job("b")
    assert (first.topic, first.value.user_name, first.value.status) == ("JobFailed", "alice", "failed")
    assert (first.sequence, second.sequence) == (1, 2)
    assert first.id != second.id
    assert [value is not None for value in second.value] == [field in CORE_FIELDS for field in FIELDS]


def test_only_a_change_that_the_subscriber_can_see_is_sent_and_a_correction_has_the_old_value(
    service, partner, consumer, publish
):
    subscribe(service, partner, consumer.url)
    publish(ended("a"))
    publish(ended("a"), ended("a", exit_code=9))
    publish(ended("quiet"), notify=False)
    publish(ended("a", exit_code=9, queue="long"), ended("last"))
    _, correction, last = consumer.wait_for_job("last")
    assert (correction.old.queue, correction.value.queue, last.sequence) == ("short", "long", 3)


@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        (topic_filter("\n  g:JobFailed\n", "Concrete"), "b last"),
        (topic_filter("g:JobFailed | g:JobAborted", "Full"), "b c last"),
        (topic_filter("g:*", "Full"), "a b c last"),
        (topic_filter("g://*", "Full") + FAILED, "b last"),
        (topic_filter("g:JobFailed//.", "Full"), "b last"),
        (content_filter("g:Processors > 4"), "c last"),
        (FAILED + content_filter("boolean(//g:Processors = 8)"), "last"),
    ],
)
def test_topic_and_content_filters_choose_the_messages(service, partner, consumer, publish, filters, expected):
    subscribe(service, partner, consumer.url, filters)
    publish(ended("a"), failed("b"), ended("c", status="aborted", processors=8), failed("last", processors=8))
    received = consumer.wait_for_job("last")
    assert jobs(received) == expected.split()
    assert [each.sequence for each in received] == list(range(1, len(received) + 1))


def test_a_raw_subscription_gets_bare_messages_in_its_soap_version_with_its_reference_parameters(
    service, partner, consumer, publish
):
    parameters = '<wsa:ReferenceParameters><c:Key xmlns:c="urn:consumer">7</c:Key></wsa:ReferenceParameters>'
    request = subscribe_request(
        consumer.url, FAILED, "<wsnt:SubscriptionPolicy><wsnt:UseRaw/></wsnt:SubscriptionPolicy>"
    )
    assert not call(
        service.url, partner, request.replace("</wsa:Address>", f"</wsa:Address>{parameters}"), soap=SOAP_1_2
    ).fault
    publish(failed("a"), failed("last"))
    assert jobs(consumer.wait_for_job("last")) == ["a", "last"]
    for headers, body in consumer.posts:
        root = validated(body)
        assert headers["Content-Type"].startswith(SOAP_1_2.media_type)
        assert root.find(f"{{{ns.SOAP12}}}Body")[0].tag == f"{{{ns.PROPERTIES}}}ResourcePropertyValueChangeNotification"
        assert root.find("*/{urn:consumer}Key").get(f"{{{ns.WSA}}}IsReferenceParameter") == "true"


def test_the_papers_figure_5_subscription_gets_notifications_shaped_like_figure_6(service, partner, consumer, publish):
    figure_5 = f"""<wsnt:Subscribe xmlns:fs="{ns.GUACS}">
      <wsnt:ConsumerReference><wsa:Address>{consumer.url}</wsa:Address><wsa:ReferenceProperties/></wsnt:ConsumerReference>
      <wsnt:TopicExpression Dialect="{ns.DRAFT_TOPIC_DIALECTS}Simple">
        fs:JobFailed
      </wsnt:TopicExpression>
    </wsnt:Subscribe>"""
    key = call(service.url, partner, figure_5, generation=DRAFT).body.find(".//{*}ReferenceProperties")[0]
    publish(failed("a"))
    consumer.wait_for_job("a")
    path = "//wsnt:Message/rp:ResourcePropertyValueChangeNotification/rp:NewValue/g:JobFailed/g:Status/text()"
    assert validated(consumer.posts[0][1]).xpath(path, namespaces={**DRAFT.namespaces, "g": ns.GUACS}) == ["failed"]
    header = etree.tostring(key, encoding="unicode")
    never = (
        f'<rl:SetTerminationTime><rl:RequestedTerminationTime xmlns:i="{ns.XSI}" i:nil="true"/></rl:SetTerminationTime>'
    )
    current = "<wsnt:GetCurrentMessage><wsnt:Topic>g:JobFailed</wsnt:Topic></wsnt:GetCurrentMessage>"
    for request in (never, current, "<wsnt:PauseSubscription/>", "<wsnt:ResumeSubscription/>", "<rl:Destroy/>"):
        assert call(service.url, partner, request, header, generation=DRAFT).fault is None
    gone = call(service.url, partner, "<rl:Destroy/>", header, generation=DRAFT)
    assert gone.detail.tag == f"{{{ns.DRAFT_LIFETIME}}}ResourceUnknownFault"


@pytest.mark.parametrize(
    ("filters", "rest", "fault"),
    [
        (topic_filter("g:JobFaild"), "", "TopicNotSupportedFault"),
        (topic_filter("g:JobHistory"), "", "TopicNotSupportedFault"),
        (topic_filter("rp:JobFailed"), "", "TopicNotSupportedFault"),
        (topic_filter("g:JobFailed/child", "Concrete"), "", "TopicNotSupportedFault"),
        (topic_filter("g:*"), "", "InvalidTopicExpressionFault"),
        (topic_filter("x:JobFailed"), "", "InvalidTopicExpressionFault"),
        (FAILED + topic_filter("g:JobAborted"), "", "InvalidTopicExpressionFault"),
        (topic_filter("g:JobFailed", "Other"), "", "TopicExpressionDialectUnknownFault"),
        (content_filter("g:Queue["), "", "InvalidMessageContentExpressionFault"),
        ("<wsnt:ProducerProperties>1</wsnt:ProducerProperties>", "", "InvalidProducerPropertiesExpressionFault"),
        ('<x:Mine xmlns:x="urn:x"/>', "", "InvalidFilterFault"),
        (FAILED * 9, "", "SubscribeCreationFailedFault"),
        ("", EXPIRED, "UnacceptableInitialTerminationTimeFault"),
        ("", EXPIRED.replace("2007-12-25T00:00:00Z", "P99999999Y"), "UnacceptableInitialTerminationTimeFault"),
        ("", "<wsnt:SubscriptionPolicy><g:Mine/></wsnt:SubscriptionPolicy>", "UnrecognizedPolicyRequestFault"),
        (topic_filter("g:NodeCapacity"), "", "AccessDeniedFault"),
        (content_filter("g:ExitCode = 1"), "", "AccessDeniedFault"),
    ],
)
def test_each_bad_subscription_gets_its_standard_fault_in_both_generations(
    service, partner, consumer, filters, rest, fault
):
    request = subscribe_request(consumer.url, filters, rest)
    assert call(service.url, partner, request).fault == fault
    assert call(service.url, partner, request, generation=DRAFT).fault == DRAFT.faults.get(fault, fault)


def test_enterprise_cannot_subscribe(service, consumer):
    token = service.add_caller("company", "--role", "Enterprise", "--notify", consumer.url)
    for filters in ("", FAILED):
        assert call(service.url, token, subscribe_request(consumer.url, filters)).fault == "AccessDeniedFault"


def test_only_listed_addresses_are_accepted_and_redirects_are_not_followed(service, partner, consumer, publish):
    with Consumer() as other:
        listed = f"127.0.0.1:{consumer.server_port}"
        for address in (other.url, f"https://{listed}/", f"http://{listed}@127.0.0.1:{other.server_port}/"):
            assert call(service.url, partner, subscribe_request(address)).fault == "AccessDeniedFault"
        consumer.status, consumer.location = 307, other.url
        subscribe(service, partner, consumer.url)
        publish(ended("a"))
        wait_for(lambda: consumer.attempts >= 2)
        assert other.attempts == 0


def test_only_the_owner_manages_a_subscription(service, partner, consumer, publish):
    address = subscribe(service, partner, consumer.url)
    renew = "<wsnt:Renew><wsnt:TerminationTime>PT1S</wsnt:TerminationTime></wsnt:Renew>"
    for request in ("<rl:Destroy/>", "<wsnt:Unsubscribe/>", "<wsnt:PauseSubscription/>", renew):
        for token in (service.token("University"), None):
            assert call(address, token, request).fault == "AccessDeniedFault"
    publish(ended("a"))
    assert jobs(consumer.wait_for_job("a")) == ["a"]


def test_a_paused_subscription_keeps_its_messages_for_later(service, partner, consumer, publish):
    paused = subscribe(service, partner, consumer.url, FAILED)
    subscribe(service, partner, consumer.url, topic_filter("g:JobCompleted"))
    assert not call(paused, partner, "<wsnt:PauseSubscription/>").fault
    publish(failed("held"), ended("witness"))
    assert jobs(consumer.wait_for_job("witness")) == ["witness"]
    assert not call(paused, partner, "<wsnt:ResumeSubscription/>").fault
    assert jobs(consumer.wait_for_job("held")) == ["witness", "held"]


@pytest.mark.parametrize(
    "ending",
    [
        "<wsnt:Unsubscribe/>",
        "<rl:Destroy/>",
        "<wsnt:Renew><wsnt:TerminationTime>PT0.2S</wsnt:TerminationTime></wsnt:Renew>",
        "<rl:SetTerminationTime><rl:RequestedLifetimeDuration>-PT1H</rl:RequestedLifetimeDuration></rl:SetTerminationTime>",
    ],
)
def test_an_ended_subscription_is_unknown_and_gets_nothing(service, partner, consumer, publish, ending):
    address = subscribe(service, partner, consumer.url, FAILED)
    subscribe(service, partner, consumer.url, topic_filter("g:JobCompleted"))
    assert not call(service.url, partner, ending, f"<g:ResourceKey>{address.rpartition('/')[2]}</g:ResourceKey>").fault
    wait_for(lambda: call(address, partner, "<wsnt:ResumeSubscription/>").fault == "ResourceUnknownFault")
    publish(failed("late"), ended("witness"))
    assert jobs(consumer.wait_for_job("witness")) == ["witness"]


def test_renewing_moves_the_termination_time(service, partner, consumer):
    def renew(time):
        return call(address, partner, f"<wsnt:Renew><wsnt:TerminationTime>{time}</wsnt:TerminationTime></wsnt:Renew>")

    address = subscribe(service, partner, consumer.url, rest=EXPIRED.replace("2007-12-25T00:00:00Z", "P1Y"))
    assert renew("2090-01-01T03:00:00+03:00").xpath("string(//wsnt:TerminationTime)") == "2090-01-01T00:00:00Z"
    assert renew("2007-01-01T00:00:00Z").fault == "UnacceptableTerminationTimeFault"
    answer = call(address, partner, "<rp:GetResourceProperty>rl:TerminationTime</rp:GetResourceProperty>")
    assert answer.xpath("string(//rl:TerminationTime)") == "2090-01-01T00:00:00Z"


def test_the_current_message_is_the_topics_latest(service, partner, publish):
    def current(topic):
        topic = (
            topic_filter(topic, "Full").replace("TopicExpression ", "Topic ").replace(":TopicExpression>", ":Topic>")
        )
        return call(service.url, partner, f"<wsnt:GetCurrentMessage>{topic}</wsnt:GetCurrentMessage>")

    publish(failed("older"), failed("newer"), ended("other"))
    assert current("g:JobFailed").xpath("//g:JobId/text()") == ["newer"]
    assert current("g:JobCurrentStatus").fault == "NoCurrentMessageOnTopicFault"
    assert current("g:*").fault == "MultipleTopicsSpecifiedFault"


def test_a_pull_point_hands_out_each_message_once_or_until_it_is_acknowledged(service, partner, publish):
    def get(content=""):
        return list(read_notifications(call(point, partner, f"<wsnt:GetMessages>{content}</wsnt:GetMessages>").body))

    point = call(service.url, partner, "<wsnt:CreatePullPoint/>").xpath("string(//wsa:Address)")
    key = subscribe(service, partner, point, FAILED).rpartition("/")[2]
    publish(*map(failed, "abcd"))
    assert jobs(get("<wsnt:MaximumNumber>1</wsnt:MaximumNumber>")) == ["a"]
    unacknowledged = get(f'<g:Received subscription="{key}" sequence="1"/>')
    assert jobs(unacknowledged) == ["b", "c", "d"]
    assert get(f'<g:Received subscription="{key}" sequence="1"/>') == unacknowledged
    assert get(f'<g:Received subscription="{key}" sequence="4"/>') == get() == []
    for request in ("<wsnt:GetMessages/>", "<wsnt:DestroyPullPoint/>", subscribe_request(point)):
        assert call(point, service.token("University"), request).fault == "AccessDeniedFault"
    assert not call(point, partner, "<wsnt:DestroyPullPoint/>").fault
    assert call(point, partner, "<wsnt:GetMessages/>").fault == "ResourceUnknownFault"


def test_overlapping_calls_share_out_a_pull_points_messages(service, partner, publish):
    point = call(service.url, partner, "<wsnt:CreatePullPoint/>").xpath("string(//wsa:Address)")
    subscribe(service, partner, point)
    publish(*map(failed, range(300)))
    request = envelope("<wsnt:GetMessages><wsnt:MaximumNumber>100</wsnt:MaximumNumber></wsnt:GetMessages>")
    post = partial(urllib3.request, "POST", point, body=request, headers={"Authorization": f"Bearer {partner}"})
    with ThreadPoolExecutor(4) as threads:
        replies = [threads.submit(post) for _ in range(4)]
    numbers = [each.sequence for reply in replies for each in read_notifications(validated(reply.result().data))]
    assert sorted(numbers) == list(range(1, 301))


@pytest.mark.parametrize("push", [False, True])
def test_a_feed_delivers_and_makes_a_lost_subscription_again(service, publish, push):
    def publish_until_received(name):
        publish(failed(f"{name}-{next(numbers)}", processors=8), failed("unwanted"))
        return feed.receive(0.3)

    listen, numbers = f"http://127.0.0.1:{free_port()}", iter(range(1000))
    token = service.add_caller(f"feed-{push}", "--role", "Operator", "--notify", listen)
    client = service.client(token=token)
    with Feed(client, ["JobFailed"], where="g:Processors = 8", listen=listen if push else None, lifetime=3) as feed:
        assert jobs(wait_for(lambda: publish_until_received("first")))[0].startswith("first")
        lost, before = feed._pull_point or feed._subscription, feed._subscription_id
        call(lost, token, "<rl:Destroy/>" if push else "<wsnt:DestroyPullPoint/>")
        again = wait_for(lambda: [each for each in publish_until_received("again") if each.subscription != before])
        assert jobs(again)[0].startswith("again") and again[0].after_gap


def test_a_nodes_capacity_is_a_property_and_only_a_change_is_a_message(service):
    publisher, operator = service.client("Publisher"), service.client("Operator")
    with Feed(operator, ["NodeCapacity"]) as feed:
        for cores in (4, 4, 2):
            publisher.publish_capacity(NodeCapacity("node1", cores, 1 << 30))
        assert [each.value.cores for each in feed.receive(30)] == [4, 2]
    assert [(each.host, each.cores) for each in operator.capacities()] == [("node1", 2)]
    assert list(operator.query("sum(//g:NodeCapacity/g:Cores)")) == [2]
