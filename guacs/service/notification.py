"""WS-BaseNotification: the producer."""

import secrets
from datetime import UTC, datetime

from lxml import etree

from guacs.delivery.messages import PULL_POINTS, SUBSCRIPTIONS, reference, value_change
from guacs.delivery.topics import DIALECTS, UnknownTopic, topics_of
from guacs.protocol import namespaces as ns
from guacs.protocol.errors import AccessDenied, InvalidValue, LimitExceeded, quoted
from guacs.protocol.markup import Element, child_text, is_true, leaf, local_name, namespace_of, tag
from guacs.protocol.notifications import TOPICS
from guacs.protocol.view import Action, View
from guacs.query.message_filter import MessageFilter
from guacs.service.envelope import ADDRESSING, prefixes
from guacs.service.faults import Refusal
from guacs.service.lifetime import check_owner, future_time, time_or_nil
from guacs.service.operation import Operation, Reply, Request
from guacs.service.resource_properties import xpath_of
from guacs.store import changelog, subscriptions
from guacs.store.subscriptions import Position, Subscription, Terms

_MOST_FILTERS = 8
_LONGEST_REFERENCE = 8192
_BAD_CONTENT = "wsnt:InvalidMessageContentExpressionFault"
# The drafts put these directly under Subscribe, and the final standard under Filter.
_TOPIC_FILTERS = ("TopicExpression",)
_CONTENT_FILTERS = ("MessageContent", "Selector")
_PRODUCER_FILTERS = ("ProducerProperties", "Precondition")


def subscribe(request: Request) -> Reply:
    body, envelope, now = request.body, request.envelope, datetime.now(UTC)
    require_a_subscriber(request)
    filters = _filters(body)
    topics = _topics([each for each in filters if local_name(each) in _TOPIC_FILTERS])
    views = [request.require(Action.SUBSCRIBE, topic) for topic in topics]
    views = views or [view for _, view in request.runtime.backlog.views(request.caller, [])]
    anywhere = View(tuple(grant for view in views for grant in view.grants))
    consumer = body.find("{*}ConsumerReference")
    address = None if consumer is None else child_text(consumer, "Address")
    if consumer is None or address is None:
        raise InvalidValue("the request needs a ConsumerReference with a WS-Addressing Address")
    addressing = next((each for each in map(namespace_of, consumer) if each in ADDRESSING), ns.WSA)
    terms = Terms(
        consumer=address,
        producer=request.address,
        topics=topics,
        filters=[_content_filter(each, anywhere) for each in filters if local_name(each) in _CONTENT_FILTERS],
        raw=_wants_raw(body),
        soap=envelope.soap.version,
        generation=envelope.generation.name,
        addressing=addressing,
        consumer_headers=_consumer_headers(consumer, addressing),
    )
    end = future_time(body.find("{*}InitialTerminationTime"), now, "wsnt:UnacceptableInitialTerminationTimeFault")
    key = _add(request, terms, end)
    content = reference("wsnt:SubscriptionReference", envelope.generation, request.address, SUBSCRIPTIONS, key)
    if envelope.generation.is_final:
        content += time_or_nil("wsnt:CurrentTime", now) + time_or_nil("wsnt:TerminationTime", end)
    return Reply(tag("wsnt:SubscribeResponse", content))


def get_current_message(request: Request) -> Reply:
    require_a_subscriber(request)
    topics = _topics(request.body.findall("{*}Topic"))
    if len(topics) != 1:
        raise Refusal("wsnt:MultipleTopicsSpecifiedFault", "the request must name exactly one Topic")
    view = request.require(Action.SUBSCRIBE, topics[0])
    content = request.runtime.backlog.current(topics[0], view)
    if content is None:
        raise Refusal("wsnt:NoCurrentMessageOnTopicFault", f"{topics[0]} has no current message")
    request.records, request.fields = 1, view.fields
    return Reply(tag("wsnt:GetCurrentMessageResponse", value_change(request.envelope.generation, content)))


def require_a_subscriber(request: Request) -> None:
    if not any(request.view(Action.SUBSCRIBE, topic) for topic in TOPICS):
        raise AccessDenied(request.runtime.gate.explain_refusal(request.caller, Action.SUBSCRIBE, "any topic"))


def _filters(body: Element) -> list[Element]:
    known = (*_TOPIC_FILTERS, *_CONTENT_FILTERS, *_PRODUCER_FILTERS)
    filters = body.findall("{*}Filter/*") + [child for child in body if local_name(child) in known]
    if len(filters) > _MOST_FILTERS:
        raise LimitExceeded(f"the request has {len(filters):,} filters, and the limit is {_MOST_FILTERS}")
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


def _content_filter(expression: Element, view: View) -> tuple[str, dict[str, str]]:
    xpath = xpath_of(expression, _BAD_CONTENT)
    used = {prefix: namespace for prefix, namespace in prefixes(expression).items() if f"{prefix}:" in xpath}
    try:
        MessageFilter(xpath, used).check(view)
    except (InvalidValue, LimitExceeded) as error:
        raise Refusal(_BAD_CONTENT, str(error)) from None
    return xpath, used


def _wants_raw(body: Element) -> bool:
    policies = body.findall("{*}SubscriptionPolicy/*")
    for policy in policies:
        if local_name(policy) != "UseRaw":
            message = f"the policy {quoted(local_name(policy))} is not known; there is only UseRaw"
            raise Refusal("wsnt:UnrecognizedPolicyRequestFault", message, _qname("wsnt:UnrecognizedPolicy", policy))
    return bool(policies) or not is_true(child_text(body, "UseNotify") or "true")


def _consumer_headers(consumer: Element, addressing: str) -> str:
    """WS-Addressing has a reference's parameters sent back as headers."""
    if len(etree.tostring(consumer)) > _LONGEST_REFERENCE:
        raise LimitExceeded(f"the ConsumerReference is longer than the limit of {_LONGEST_REFERENCE:,} bytes")
    headers = []
    for parameter in consumer.findall("{*}ReferenceProperties/*") + consumer.findall("{*}ReferenceParameters/*"):
        if addressing == ns.WSA:
            parameter.set(f"{{{ns.WSA}}}IsReferenceParameter", "true")
        headers.append(etree.tostring(parameter, encoding="unicode", with_tail=False))
    return "".join(headers)


def _add(request: Request, terms: Terms, end: datetime | None) -> str:
    runtime, owner, key = request.runtime, request.caller.name, secrets.token_hex(16)
    folder, _, last = terms.consumer.rpartition("/")
    with runtime.database.write() as connection:
        # A pull point is known by its key, since one service can be reached under several names.
        holder = subscriptions.pull_point_owner(connection, last) if folder.endswith(f"/{PULL_POINTS}") else None
        if holder or folder == f"{request.address}/{PULL_POINTS}":
            check_owner(request, holder, "pull point")
            if terms.raw:
                message = "a pull point holds whole NotificationMessages; leave out UseRaw"
                raise Refusal(
                    "wsnt:UnsupportedPolicyRequestFault", message, leaf("wsnt:UnsupportedPolicy", "wsnt:UseRaw")
                )
        elif not request.caller.may_notify(terms.consumer):
            raise AccessDenied(
                f"{quoted(terms.consumer)} is not among your notification addresses; "
                "ask the site to list it with --notify, or use a pull point"
            )
        if len(subscriptions.live(connection, owner=owner)) >= (limit := runtime.limits.subscriptions_a_caller):
            raise LimitExceeded(f"you have reached the limit of {limit:,} subscriptions; end one first")
        position = Position(changelog.head(connection))
        subscription = Subscription(
            key, owner, terms, position, end.timestamp() if end else None, last if holder else None
        )
        subscriptions.add(connection, subscription)
    runtime.dispatcher.wake()
    return key


def _qname(name: str, element: Element) -> str:
    namespace = namespace_of(element)
    return leaf(name, f"{'n:' if namespace else ''}{local_name(element)}", xmlns__n=namespace or None)


_FAILED = "wsnt:SubscribeCreationFailedFault"
OPERATIONS = [
    Operation("wsnt:Subscribe", subscribe, "NotificationProducer", _FAILED, _FAILED),
    Operation("wsnt:GetCurrentMessage", get_current_message, "NotificationProducer"),
]
