"""The life of a subscription: WS-ResourceLifetime, and WS-BaseNotification's subscription manager."""

from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial
from typing import Any

import isodate

from guacs.protocol import namespaces as ns
from guacs.protocol.errors import AccessDenied, InvalidValue, quoted
from guacs.protocol.events import JOB_HISTORY
from guacs.protocol.markup import Element, is_nil, leaf, local_name, tag
from guacs.protocol.values import format_time, parse_time
from guacs.protocol.view import Action
from guacs.service.faults import Refusal, unknown_resource
from guacs.service.operation import Operation, Reply, Request
from guacs.store import subscriptions
from guacs.store.rows import from_seconds
from guacs.store.subscriptions import Subscription


def renew(request: Request) -> Reply:
    subscription, now = _owned(request), datetime.now(UTC)
    end = future_time(_required(request, "TerminationTime"), now, "wsnt:UnacceptableTerminationTimeFault")
    _change(request, subscription, expires=end and end.timestamp())
    times = time_or_nil("wsnt:TerminationTime", end) + time_or_nil("wsnt:CurrentTime", now)
    return Reply(tag("wsnt:RenewResponse", times))


def set_termination_time(request: Request) -> Reply:
    """A time in the past ends the subscription now."""
    subscription, now = _owned(request), datetime.now(UTC)
    end = requested_time(_required(request, "RequestedTerminationTime", "RequestedLifetimeDuration"), now)
    _change(request, subscription, expires=end and max(end, now).timestamp())
    times = time_or_nil("rl:NewTerminationTime", end) + time_or_nil("rl:CurrentTime", now)
    return Reply(tag("rl:SetTerminationTimeResponse", times))


def _destroy(response: str, request: Request) -> Reply:
    subscription = _owned(request)
    with request.runtime.database.write() as connection:
        subscriptions.remove(connection, [subscription.id])
    request.runtime.dispatcher.wake()
    return Reply(tag(response))


def _set_paused(paused: bool, response: str, request: Request) -> Reply:
    _change(request, _owned(request), paused=paused)
    return Reply(tag(response))


def subscription_properties(request: Request) -> dict[str, Callable[[], str]]:
    """The properties of the subscription that the request is sent to. It has none if it is for the service itself."""
    if not (request.envelope.addressed or request.envelope.header_text("ResourceKey")):
        return {}
    subscription, namespaces = _owned(request), request.envelope.generation.namespaces
    end = None if subscription.expires is None else from_seconds(subscription.expires)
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


def check_owner(request: Request, owner: str | None, kind: str) -> None:
    if request.caller.is_anonymous:
        request.require(Action.READ, JOB_HISTORY)  # for the gate's own explanation, where it has one
        raise AccessDenied(f"a {kind} needs an owner, so show a token")
    if owner is None:
        raise unknown_resource(kind)
    if owner != request.caller.name:
        raise AccessDenied(f"only its owner can manage a {kind}")


def _owned(request: Request) -> Subscription:
    with request.runtime.database.read() as connection:
        found = subscriptions.live(connection, id=request.envelope.resource_key() or "")
    check_owner(request, found[0].owner if found else None, "subscription")
    return found[0]


def _required(request: Request, *names: str) -> Element:
    for child in request.body:
        if local_name(child) in names:
            return child
    raise InvalidValue(f"the request needs {' or '.join(names)}")


def _change(request: Request, subscription: Subscription, **values: Any) -> None:
    with request.runtime.database.write() as connection:
        subscriptions.change(connection, subscription.id, **values)
    request.runtime.dispatcher.wake()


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
