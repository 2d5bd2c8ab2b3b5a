"""WS-BaseNotification: pull points, for consumers that cannot be called back."""

from guacs.operations import subscriptions
from guacs.protocol.record import Field
from guacs.protocol.subscriptions import PULL_POINTS
from guacs.protocol.values import BYTES
from guacs.protocol.wire.markup import tag
from guacs.protocol.wire.messages import holders, reference
from guacs.protocol.wire.namespaces import G
from guacs.protocol.wire.soap import FINAL
from guacs.service.soap.operation import Operation, Reply, Request, number_in

_SEQUENCE = Field("sequence", "sequence", 0, BYTES)


def create(request: Request) -> Reply:
    made = reference(
        "wsnt:PullPoint", FINAL, request.address, PULL_POINTS, subscriptions.create_pull_point(request.call)
    )
    return Reply(tag("wsnt:CreatePullPointResponse", made))


def get_messages(request: Request) -> Reply:
    limit, marks = number_in(request.body, "MaximumNumber"), request.body.iterchildren(f"{G}Received")
    received = {mark.get("subscription", ""): _SEQUENCE.parse(mark.get("sequence")) or 0 for mark in marks}
    batches = subscriptions.get_messages(request.call, request.envelope.resource_key(), limit, received)
    return Reply(tag("wsnt:GetMessagesResponse", "".join(holders(*batch, FINAL) for batch in batches)))


def destroy(request: Request) -> Reply:
    subscriptions.destroy_pull_point(request.call, request.envelope.resource_key())
    return Reply("<wsnt:DestroyPullPointResponse/>")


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
