"""Notification messages as XML."""

from collections.abc import Sequence
from weakref import WeakKeyDictionary

from guacs.protocol.capacity import NodeCapacity
from guacs.protocol.subscriptions import SUBSCRIPTIONS, Content, Message, Subscription
from guacs.protocol.wire.capacity import capacity_fields_xml
from guacs.protocol.wire.markup import leaf, tag
from guacs.protocol.wire.namespaces import GUACS
from guacs.protocol.wire.records import fields_xml
from guacs.protocol.wire.soap import GENERATIONS, SOAP_VERSIONS, Generation

# Subscribers with the same view share each change, which is then written once.
_written: WeakKeyDictionary[Content, tuple[str, str | None]] = WeakKeyDictionary()


def _fields(content: Content) -> tuple[str, str | None]:
    if (fields := _written.get(content)) is None:
        new = capacity_fields_xml(content.new) if isinstance(content.new, NodeCapacity) else fields_xml(content.new)
        fields = _written[content] = new, content.old and fields_xml(content.old)
    return fields


def size_of(content: Content) -> int:
    """In characters."""
    return len(_fields(content)[0])


def resource_address(producer: str, kind: str, key: str) -> str:
    return f"{producer}/{kind}/{key}"


def reference(name: str, generation: Generation, producer: str, kind: str, key: str) -> str:
    """Some clients use the address alone, and some the parameter, so either is enough."""
    parameter = tag(f"wsa:{generation.reference_holder}", leaf("g:ResourceKey", key))
    return tag(name, leaf("wsa:Address", resource_address(producer, kind, key)) + parameter)


def value_change(generation: Generation, content: Content, attributes: str = "") -> str:
    """It declares its own prefixes, so that it stands alone when a consumer lifts it out."""
    topic, old_value, new_value = content.topic, generation.old_value, generation.new_value
    new, old = _fields(content)
    old = "" if old is None else f"<rp:{old_value}><g:{topic}>{old}</g:{topic}></rp:{old_value}>"
    return (
        f'<rp:ResourcePropertyValueChangeNotification xmlns:rp="{generation.namespaces["rp"]}" xmlns:g="{GUACS}">{old}'
        f"<rp:{new_value}><g:{topic}{attributes}>{new}</g:{topic}></rp:{new_value}>"
        "</rp:ResourcePropertyValueChangeNotification>"
    )


def holders(subscription: Subscription, messages: Sequence[Message], generation: Generation) -> str:
    """A NotificationMessage for each."""
    producer = subscription.terms.producer
    opening = "<wsnt:NotificationMessage>"
    if generation.is_final:
        opening += reference("wsnt:SubscriptionReference", generation, producer, SUBSCRIPTIONS, subscription.id)
    opening += f'<wsnt:Topic xmlns:g="{GUACS}" Dialect="{generation.topic_dialect}">g:'
    middle = f"</wsnt:Topic>{tag('wsnt:ProducerReference', leaf('wsa:Address', producer))}<wsnt:Message>"
    return "".join(
        [
            f"{opening}{message.content.topic}{middle}{_numbered(generation, subscription.id, message)}"
            "</wsnt:Message></wsnt:NotificationMessage>"
            for message in messages
        ]
    )


def post(subscription: Subscription, messages: Sequence[Message]) -> tuple[bytes, dict[str, str]]:
    """The body and HTTP headers that carry messages to the consumer. A raw post holds one."""
    terms = subscription.terms
    generation, soap = GENERATIONS[terms.generation], SOAP_VERSIONS[terms.soap]
    action = generation.actions["wsnt"].format(port_type="NotificationConsumer") + "Notify"
    if terms.raw:
        body = _numbered(generation, subscription.id, messages[0])
    else:
        body = tag("wsnt:Notify", holders(subscription, messages, generation))
    header = leaf("a:Action", action) + leaf("a:To", terms.consumer)
    header += leaf("a:MessageID", f"urn:guacs:{subscription.id}:{messages[0].sequence}-{messages[-1].sequence}")
    start, end = generation.envelope(soap, header + terms.consumer_headers, terms.addressing)
    return f"{start}{body}{end}".encode(), {"Content-Type": soap.content_type(action), "SOAPAction": f'"{action}"'}


def _numbered(generation: Generation, subscription_id: str, message: Message) -> str:
    content, sequence, after_gap = message
    attributes = f' id="{subscription_id}-{content.token}" subscription="{subscription_id}" sequence="{sequence}"'
    return value_change(generation, content, attributes + ' afterGap="true"' if after_gap else attributes)
