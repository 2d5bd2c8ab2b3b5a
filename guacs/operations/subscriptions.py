"""Make and manage subscriptions and pull points. Each belongs to the caller who made it."""

import secrets
from collections.abc import Mapping
from datetime import datetime
from typing import Any

from guacs.delivery.pulling import MAX_MESSAGES, pull
from guacs.operations.call import Call
from guacs.operations.errors import InvalidFilter, NotFound, RawToPullPoint
from guacs.operations.history import require_history
from guacs.protocol.errors import AccessDenied, InvalidValue, LimitExceeded, quoted
from guacs.protocol.notifications import TOPICS
from guacs.protocol.subscriptions import PULL_POINTS, Content, Message, Position, Subscription, Terms
from guacs.protocol.view import Action, View
from guacs.query.message_filter import MessageFilter
from guacs.store import subscriptions
from guacs.store.history import changelog


def require_a_subscriber(call: Call) -> None:
    if not any(call.view(Action.SUBSCRIBE, topic) for topic in TOPICS):
        raise AccessDenied(call.context.gate.explain_refusal(call.caller, Action.SUBSCRIBE, "any topic"))


def subscribe(call: Call, terms: Terms, end: datetime | None) -> str:
    """Returns the new subscription's key."""
    require_a_subscriber(call)
    _check_filters(call, terms)
    context, owner, key = call.context, call.caller.name, secrets.token_hex(16)
    folder, _, last = terms.consumer.rpartition("/")
    with context.database.write() as connection:
        # A pull point is known by its key, since one service can be reached under several names.
        holder = subscriptions.pull_point_owner(connection, last) if folder.endswith(f"/{PULL_POINTS}") else None
        if holder or folder == f"{terms.producer}/{PULL_POINTS}":
            _check_owner(call, holder, "pull point")
            if terms.raw:
                raise RawToPullPoint("a pull point holds whole NotificationMessages; leave out UseRaw")
        elif not call.caller.may_notify(terms.consumer):
            raise AccessDenied(
                f"{quoted(terms.consumer)} is not among your notification addresses; "
                "ask the site to list it with --notify, or use a pull point"
            )
        if len(subscriptions.live(connection, owner=owner)) >= (limit := context.limits.subscriptions_a_caller):
            raise LimitExceeded(f"you have reached the limit of {limit:,} subscriptions; end one first")
        position, expires = Position(changelog.head(connection)), end.timestamp() if end else None
        subscriptions.add(connection, Subscription(key, owner, terms, position, expires, last if holder else None))
    context.dispatcher.wake()
    return key


def _check_filters(call: Call, terms: Terms) -> None:
    views = [call.require(Action.SUBSCRIBE, topic) for topic in terms.topics]
    views = views or [view for _, view in call.context.backlog.views(call.caller, [])]
    anywhere = View(tuple(grant for view in views for grant in view.grants))
    try:
        for xpath, prefixes in terms.filters:
            MessageFilter(xpath, prefixes).check(anywhere)
    except (InvalidValue, LimitExceeded) as error:
        raise InvalidFilter(str(error)) from None


def current_message(call: Call, topic: str) -> Content | None:
    view = call.require(Action.SUBSCRIBE, topic)
    if content := call.context.backlog.current(topic, view):
        call.records, call.fields = 1, view.fields
    return content


def get_subscription(call: Call, key: str) -> Subscription:
    with call.context.database.read() as connection:
        found = subscriptions.live(connection, id=key)
    _check_owner(call, found[0].owner if found else None, "subscription")
    return found[0]


def set_end(call: Call, key: str, end: datetime | None) -> None:
    _change(call, key, expires=end and end.timestamp())


def set_paused(call: Call, key: str, paused: bool) -> None:
    _change(call, key, paused=paused)


def _change(call: Call, key: str, **values: Any) -> None:
    get_subscription(call, key)
    with call.context.database.write() as connection:
        subscriptions.change(connection, key, **values)
    call.context.dispatcher.wake()


def unsubscribe(call: Call, key: str) -> None:
    get_subscription(call, key)
    with call.context.database.write() as connection:
        subscriptions.remove(connection, [key])
    call.context.dispatcher.wake()


def create_pull_point(call: Call) -> str:
    require_a_subscriber(call)
    owner, key, limit = call.caller.name, secrets.token_hex(16), call.context.limits.subscriptions_a_caller
    _check_owner(call, owner, "pull point")
    with call.context.database.write() as connection:
        if subscriptions.count_pull_points(connection, owner) >= limit:
            raise LimitExceeded(f"you have reached the limit of {limit:,} pull points; destroy one first")
        subscriptions.add_pull_point(connection, key, owner)
    return key


def get_messages(
    call: Call, key: str, limit: int | None, received: Mapping[str, int]
) -> list[tuple[Subscription, list[Message]]]:
    """`received` has the number of the last message that arrived from each subscription."""
    _check_pull_point(call, key)
    limit = MAX_MESSAGES if limit is None else min(limit, MAX_MESSAGES)
    batches = pull(call.context.database, call.context.backlog, key, call.caller, limit, received)
    call.records = sum(len(batch.messages) for _, batch in batches)
    call.fields = {field for _, batch in batches for field in batch.fields}
    return [(subscription, batch.messages) for subscription, batch in batches]


def destroy_pull_point(call: Call, key: str) -> None:
    """Its subscriptions end with it."""
    _check_pull_point(call, key)
    with call.context.database.write() as connection:
        subscriptions.remove_pull_point(connection, key)


def _check_pull_point(call: Call, key: str) -> None:
    with call.context.database.read() as connection:
        _check_owner(call, subscriptions.pull_point_owner(connection, key), "pull point")


def _check_owner(call: Call, owner: str | None, kind: str) -> None:
    if call.caller.is_anonymous:
        require_history(call)  # for the gate's own explanation, where it has one
        raise AccessDenied(f"a {kind} needs an owner, so show a token")
    if owner is None:
        raise NotFound(f"there is no such {kind}; it may have ended")
    if owner != call.caller.name:
        raise AccessDenied(f"only its owner can manage a {kind}")
