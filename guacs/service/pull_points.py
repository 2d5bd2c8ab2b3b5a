"""WS-BaseNotification: pull points, for consumers that cannot be called back."""

import secrets

from guacs.delivery.messages import PULL_POINTS, holders, reference
from guacs.delivery.pulling import MOST_MESSAGES, pull
from guacs.protocol.errors import LimitExceeded
from guacs.protocol.markup import tag
from guacs.protocol.namespaces import G
from guacs.protocol.record import Field
from guacs.protocol.soap import FINAL
from guacs.protocol.values import BYTES
from guacs.service.lifetime import check_owner
from guacs.service.notification import require_a_subscriber
from guacs.service.operation import Operation, Reply, Request, number_in
from guacs.store import subscriptions

_SEQUENCE = Field("sequence", "sequence", 0, BYTES)


def create(request: Request) -> Reply:
    require_a_subscriber(request)
    owner, key, limit = request.caller.name, secrets.token_hex(16), request.runtime.limits.subscriptions_a_caller
    check_owner(request, owner, "pull point")
    with request.runtime.database.write() as connection:
        if subscriptions.count_pull_points(connection, owner) >= limit:
            raise LimitExceeded(f"you have reached the limit of {limit:,} pull points; destroy one first")
        subscriptions.add_pull_point(connection, key, owner)
    return Reply(
        tag("wsnt:CreatePullPointResponse", reference("wsnt:PullPoint", FINAL, request.address, PULL_POINTS, key))
    )


def get_messages(request: Request) -> Reply:
    key, runtime = _owned(request), request.runtime
    limit = min(number_in(request.body, "MaximumNumber", MOST_MESSAGES), MOST_MESSAGES)
    marks = request.body.iterchildren(f"{G}Received")
    received = {mark.get("subscription", ""): _SEQUENCE.parse(mark.get("sequence")) or 0 for mark in marks}
    batches = pull(runtime.database, runtime.backlog, key, request.caller, limit, received)
    request.records = sum(len(batch.messages) for _, batch in batches)
    request.fields = {field for _, batch in batches for field in batch.fields}
    return Reply(
        tag("wsnt:GetMessagesResponse", "".join(holders(each, batch.messages, FINAL) for each, batch in batches))
    )


def destroy(request: Request) -> Reply:
    """Its subscriptions end with it."""
    key = _owned(request)
    with request.runtime.database.write() as connection:
        subscriptions.remove_pull_point(connection, key)
    return Reply("<wsnt:DestroyPullPointResponse/>")


def _owned(request: Request) -> str:
    key = request.envelope.resource_key() or ""
    with request.runtime.database.read() as connection:
        owner = subscriptions.pull_point_owner(connection, key)
    check_owner(request, owner, "pull point")
    return key


OPERATIONS = [
    Operation(
        "wsnt:CreatePullPoint",
        create,
        "CreatePullPoint",
        excessive="wsnt:UnableToCreatePullPointFault",
        in_drafts=False,
    ),
    Operation(
        "wsnt:GetMessages", get_messages, "PullPoint", "wsnt:UnableToGetMessagesFault", in_drafts=False, routine=True
    ),
    Operation("wsnt:DestroyPullPoint", destroy, "PullPoint", in_drafts=False, writes=True),
]
