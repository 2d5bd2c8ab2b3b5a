"""WS-BaseNotification: the producer."""

from datetime import UTC, datetime

from lxml import etree

from guacs.operations import subscriptions
from guacs.operations.errors import InvalidFilter, RawToPullPoint
from guacs.operations.subscriptions import require_a_subscriber
from guacs.protocol.errors import InvalidValue, LimitExceeded, quoted
from guacs.protocol.subscriptions import SUBSCRIPTIONS, Terms
from guacs.protocol.wire import namespaces as ns
from guacs.protocol.wire.markup import Element, child_text, is_true, leaf, local_name, namespace_of, tag
from guacs.protocol.wire.messages import reference, value_change
from guacs.service.soap.envelope import ADDRESSING, prefixes
from guacs.service.soap.faults import Refusal
from guacs.service.soap.lifetime import future_time, time_or_nil
from guacs.service.soap.operation import Operation, Reply, Request
from guacs.service.soap.resource_properties import xpath_of
from guacs.service.soap.topics import DIALECTS, UnknownTopic, topics_of

_MAX_FILTERS = 8
_MAX_REFERENCE = 8192
_BAD_CONTENT = "wsnt:InvalidMessageContentExpressionFault"
# The drafts put these directly under Subscribe, and the final standard under Filter.
_TOPIC_FILTERS = ("TopicExpression",)
_CONTENT_FILTERS = ("MessageContent", "Selector")
_PRODUCER_FILTERS = ("ProducerProperties", "Precondition")


def subscribe(request: Request) -> Reply:
    body, envelope, now = request.body, request.envelope, datetime.now(UTC)
    filters = _filters(body)
    topics = _topics([each for each in filters if local_name(each) in _TOPIC_FILTERS])
    consumer = body.find("{*}ConsumerReference")
    address = None if consumer is None else child_text(consumer, "Address")
    if consumer is None or address is None:
        raise InvalidValue("the request needs a ConsumerReference with a WS-Addressing Address")
    addressing = next((each for each in map(namespace_of, consumer) if each in ADDRESSING), ns.WSA)
    terms = Terms(
        consumer=address,
        producer=request.address,
        topics=topics,
        filters=[_content_filter(each) for each in filters if local_name(each) in _CONTENT_FILTERS],
        raw=_wants_raw(body),
        soap=envelope.soap.version,
        generation=envelope.generation.name,
        addressing=addressing,
        consumer_headers=_consumer_headers(consumer, addressing),
    )
    end = future_time(body.find("{*}InitialTerminationTime"), now, "wsnt:UnacceptableInitialTerminationTimeFault")
    try:
        key = subscriptions.subscribe(request.call, terms, end)
    except InvalidFilter as error:
        raise Refusal(_BAD_CONTENT, str(error)) from None
    except RawToPullPoint as error:
        detail = leaf("wsnt:UnsupportedPolicy", "wsnt:UseRaw")
        raise Refusal("wsnt:UnsupportedPolicyRequestFault", str(error), detail) from None
    content = reference("wsnt:SubscriptionReference", envelope.generation, request.address, SUBSCRIPTIONS, key)
    if envelope.generation.is_final:
        content += time_or_nil("wsnt:CurrentTime", now) + time_or_nil("wsnt:TerminationTime", end)
    return Reply(tag("wsnt:SubscribeResponse", content))


def get_current_message(request: Request) -> Reply:
    topics = _topics(request.body.findall("{*}Topic"))
    if len(topics) != 1:
        raise Refusal("wsnt:MultipleTopicsSpecifiedFault", "the request must name exactly one Topic")
    content = subscriptions.current_message(request.call, topics[0])
    if content is None:
        raise Refusal("wsnt:NoCurrentMessageOnTopicFault", f"{topics[0]} has no current message")
    return Reply(tag("wsnt:GetCurrentMessageResponse", value_change(request.envelope.generation, content)))


def _filters(body: Element) -> list[Element]:
    known = (*_TOPIC_FILTERS, *_CONTENT_FILTERS, *_PRODUCER_FILTERS)
    filters = body.findall("{*}Filter/*") + [child for child in body if local_name(child) in known]
    if len(filters) > _MAX_FILTERS:
        raise LimitExceeded(f"the request has {len(filters):,} filters, and the limit is {_MAX_FILTERS}")
    for each in filters:
        name = local_name(each)
        if name in _PRODUCER_FILTERS and (each.text or "").strip():
            message = f"{name} is not supported; filter on the message, with MessageContent or Selector"
            raise Refusal("wsnt:InvalidProducerPropertiesExpressionFault", message)
        if name not in known:
            message = f"the filter {quoted(name)} is not known; use TopicExpression and MessageContent"
            raise Refusal("wsnt:InvalidFilterFault", message, _qname("wsnt:UnknownFilter", each))
    return filters


def _topics(expressions: list[Element]) -> list[str]:
    """The topics that all of the expressions name. An empty list stands for every topic."""
    named: list[set[str]] = []
    for expression in expressions:
        dialect = expression.get("Dialect", f"{ns.TOPIC_DIALECTS}Full").strip()
        if dialect not in DIALECTS:
            message = f"the dialect {quoted(dialect)} is not known; use {ns.TOPIC_DIALECTS}Simple, Concrete or Full"
            raise Refusal("wsnt:TopicExpressionDialectUnknownFault", message)
        try:
            named += filter(None, [topics_of(expression.text or "", DIALECTS[dialect], prefixes(expression))])
        except UnknownTopic as error:
            raise Refusal("wsnt:TopicNotSupportedFault", str(error)) from None
        except InvalidValue as error:
            raise Refusal("wsnt:InvalidTopicExpressionFault", str(error)) from None
    if named and not set.intersection(*named):
        message = (
            "a message must meet every TopicExpression, and these share no topic; join them with | in the Full dialect"
        )
        raise Refusal("wsnt:InvalidTopicExpressionFault", message)
    return sorted(set.intersection(*named)) if named else []


def _content_filter(expression: Element) -> tuple[str, dict[str, str]]:
    xpath = xpath_of(expression, _BAD_CONTENT)
    return xpath, {prefix: namespace for prefix, namespace in prefixes(expression).items() if f"{prefix}:" in xpath}


def _wants_raw(body: Element) -> bool:
    policies = body.findall("{*}SubscriptionPolicy/*")
    for policy in policies:
        if local_name(policy) != "UseRaw":
            message = f"the policy {quoted(local_name(policy))} is not known; there is only UseRaw"
            raise Refusal("wsnt:UnrecognizedPolicyRequestFault", message, _qname("wsnt:UnrecognizedPolicy", policy))
    return bool(policies) or not is_true(child_text(body, "UseNotify") or "true")


def _consumer_headers(consumer: Element, addressing: str) -> str:
    """WS-Addressing has a reference's parameters sent back as headers."""
    if len(etree.tostring(consumer)) > _MAX_REFERENCE:
        raise LimitExceeded(f"the ConsumerReference is longer than the limit of {_MAX_REFERENCE:,} bytes")
    headers = []
    for parameter in consumer.findall("{*}ReferenceProperties/*") + consumer.findall("{*}ReferenceParameters/*"):
        if addressing == ns.WSA:
            parameter.set(f"{{{ns.WSA}}}IsReferenceParameter", "true")
        headers.append(etree.tostring(parameter, encoding="unicode", with_tail=False))
    return "".join(headers)


def _qname(name: str, element: Element) -> str:
    namespace = namespace_of(element)
    return leaf(name, f"{'n:' if namespace else ''}{local_name(element)}", xmlns__n=namespace or None)


_FAILED = "wsnt:SubscribeCreationFailedFault"
OPERATIONS = [
    Operation("wsnt:Subscribe", subscribe, "NotificationProducer", _FAILED, _FAILED, admit=require_a_subscriber),
    Operation("wsnt:GetCurrentMessage", get_current_message, "NotificationProducer", admit=require_a_subscriber),
]
