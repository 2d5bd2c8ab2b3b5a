"""Hand out a pull point's messages."""

from collections.abc import Mapping

from guacs.access.callers.caller import Caller
from guacs.delivery.backlog import Backlog, Batch
from guacs.protocol.subscriptions import Position, Subscription
from guacs.store import subscriptions
from guacs.store.database import Database
from guacs.store.history import changelog

MAX_MESSAGES = 1000

# For each subscription: its new position, and the end of what awaits acknowledgement
_Moves = dict[str, tuple[Position, Position | None]]


def pull(
    database: Database, backlog: Backlog, pull_point: str, owner: Caller, limit: int, received: Mapping[str, int]
) -> list[tuple[Subscription, Batch]]:
    """Messages leave as they are handed out, but for a subscription in `received` only once that acknowledges them."""
    while True:
        with database.read() as connection:
            head = changelog.head(connection)
            feeding = subscriptions.live(connection, pull_point=pull_point)
        batches, moves = _offer(backlog, feeding, owner, limit, received, head)
        if not moves:
            return batches
        with database.write() as connection:
            # Otherwise another call has taken these messages meanwhile.
            if subscriptions.live(connection, pull_point=pull_point) == feeding:
                subscriptions.move(connection, {key: position for key, (position, _) in moves.items()})
                for key, (_, offer) in moves.items():
                    subscriptions.offer(connection, key, offer)
                return batches


def _offer(
    backlog: Backlog, feeding: list[Subscription], owner: Caller, limit: int, received: Mapping[str, int], head: int
) -> tuple[list[tuple[Subscription, Batch]], _Moves]:
    batches = []
    moves: _Moves = {}
    for subscription in feeding:
        position, offered = subscription.position, subscription.offered
        if offered and received.get(subscription.id) == offered.sequence:
            position = max(position, offered)
        batch = backlog.next_batch(subscription, owner, position, 0 if subscription.paused else limit, head)
        limit -= len(batch.messages)
        if batch.messages:
            batches.append((subscription, batch))
        move = (batch.start, batch.end) if batch.messages and subscription.id in received else (batch.end, None)
        if move != (subscription.position, offered):
            moves[subscription.id] = move
    return batches, moves
