"""The life of a subscription: WS-ResourceLifetime, and WS-BaseNotification's subscription manager."""

from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial

import isodate

from guacs.operations import subscriptions
from guacs.protocol.errors import InvalidValue, quoted
from guacs.protocol.subscriptions import Subscription
from guacs.protocol.values import format_time, parse_time
from guacs.protocol.wire import namespaces as ns
from guacs.protocol.wire.markup import Element, is_nil, leaf, local_name, tag
from guacs.service.soap.faults import Refusal
from guacs.service.soap.operation import Operation, Reply, Request


def renew(request: Request) -> Reply:
    subscription, now = _owned(request), datetime.now(UTC)
    end = future_time(_required(request, "TerminationTime"), now, "wsnt:UnacceptableTerminationTimeFault")
    subscriptions.set_end(request.call, subscription.id, end)
    times = time_or_nil("wsnt:TerminationTime", end) + time_or_nil("wsnt:CurrentTime", now)
    return Reply(tag("wsnt:RenewResponse", times))


def set_termination_time(request: Request) -> Reply:
    """A time in the past ends the subscription now."""
    subscription, now = _owned(request), datetime.now(UTC)
    end = requested_time(_required(request, "RequestedTerminationTime", "RequestedLifetimeDuration"), now)
    subscriptions.set_end(request.call, subscription.id, end and max(end, now))
    times = time_or_nil("rl:NewTerminationTime", end) + time_or_nil("rl:CurrentTime", now)
    return Reply(tag("rl:SetTerminationTimeResponse", times))


def _destroy(response: str, request: Request) -> Reply:
    subscriptions.unsubscribe(request.call, request.envelope.resource_key())
    return Reply(tag(response))


def _set_paused(paused: bool, response: str, request: Request) -> Reply:
    subscriptions.set_paused(request.call, request.envelope.resource_key(), paused)
    return Reply(tag(response))


def subscription_properties(request: Request) -> dict[str, Callable[[], str]]:
    """The properties of the subscription that the request is sent to. It has none if it is for the service itself."""
    if not (request.envelope.addressed or request.envelope.header_text("ResourceKey")):
        return {}
    subscription, namespaces = _owned(request), request.envelope.generation.namespaces
    end = None if subscription.expires is None else datetime.fromtimestamp(subscription.expires, UTC)
    consumer = leaf("wsa:Address", subscription.terms.consumer)
    return {
        f"{{{namespaces['rl']}}}CurrentTime": partial(time_or_nil, "rl:CurrentTime", datetime.now(UTC)),
        f"{{{namespaces['rl']}}}TerminationTime": partial(time_or_nil, "rl:TerminationTime", end),
        f"{{{namespaces['wsnt']}}}ConsumerReference": partial(tag, "wsnt:ConsumerReference", consumer),
    }


def requested_time(element: Element | None, now: datetime) -> datetime | None:
    """A time, a duration from now, or None for never."""
    text = "" if element is None or is_nil(element) else (element.text or "").strip()
    if element is None or not text:
        return None
    try:
        if text.lstrip("-").startswith("P"):
            end: datetime = now + isodate.parse_duration(text[:64])
            return end
        return parse_time(text)
    except (ValueError, ArithmeticError):
        raise InvalidValue(
            f"{local_name(element)} {quoted(text)} is neither a time nor a duration such as PT1H"
        ) from None


def future_time(element: Element | None, now: datetime, fault: str) -> datetime | None:
    earliest = leaf("wsnt:MinimumTime", format_time(now))
    try:
        end = requested_time(element, now)
    except InvalidValue as error:
        raise Refusal(fault, str(error), earliest) from None
    if end and end <= now:
        raise Refusal(fault, f"the termination time {format_time(end)} has passed; it is {format_time(now)}", earliest)
    return end


def time_or_nil(name: str, time: datetime | None) -> str:
    return leaf(name, format_time(time)) if time else tag(name, xmlns__xsi=ns.XSI, xsi__nil=True)


def _owned(request: Request) -> Subscription:
    return subscriptions.get_subscription(request.call, request.envelope.resource_key())


def _required(request: Request, *names: str) -> Element:
    for child in request.body:
        if local_name(child) in names:
            return child
    raise InvalidValue(f"the request needs {' or '.join(names)}")


_MANAGER = "SubscriptionManager"
OPERATIONS = [
    Operation("wsnt:Renew", renew, _MANAGER, in_drafts=False, writes=True, routine=True),
    Operation(
        "wsnt:Unsubscribe", partial(_destroy, "wsnt:UnsubscribeResponse"), _MANAGER, in_drafts=False, writes=True
    ),
    Operation(
        "wsnt:PauseSubscription", partial(_set_paused, True, "wsnt:PauseSubscriptionResponse"), _MANAGER, writes=True
    ),
    Operation(
        "wsnt:ResumeSubscription", partial(_set_paused, False, "wsnt:ResumeSubscriptionResponse"), _MANAGER, writes=True
    ),
    Operation("rl:Destroy", partial(_destroy, "rl:DestroyResponse"), "ImmediateResourceTermination", writes=True),
    Operation(
        "rl:SetTerminationTime",
        set_termination_time,
        "ScheduledResourceTermination",
        "rl:UnableToSetTerminationTimeFault",
        writes=True,
    ),
]
