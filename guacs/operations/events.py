"""Take what publishers report: the events of jobs, and the capacities of nodes."""

from collections.abc import Collection

from guacs.delivery.dispatcher import MAX_HANDED_EVENTS
from guacs.operations.call import Call
from guacs.protocol.capacity import NodeCapacity
from guacs.protocol.errors import AccessDenied, InvalidEvent, InvalidValue, quoted
from guacs.protocol.events import Checkpoint, Event, Reading, Receipt, Topic
from guacs.protocol.notifications import TOPICS
from guacs.protocol.record import FIELD, FIELDS, Record
from guacs.protocol.view import Action, View
from guacs.store.history import checkpoints
from guacs.store.history.changelog import Page
from guacs.store.history.ingest import store_events
from guacs.store.monitoring.capacities import store_capacities

Value = tuple[str, Record | NodeCapacity]  # under one of TOPICS

_TOPICS = {topic.value: topic for topic in Topic}


def require_a_writer(call: Call) -> None:
    if not any(call.view(Action.WRITE, name) for name in TOPICS):
        call.require(Action.WRITE, Topic.STARTED)


def publish(
    call: Call,
    values: Collection[Value],
    *,
    notify: bool = True,
    reading: Reading | None = None,
    checkpoint: Checkpoint | None = None,
) -> Receipt:
    """Store all of them or none. They are committed when this returns, and the checkpoint is moved past them."""
    context, receipt = call.context, Receipt()
    context.limits.check_batch(len(values), "events")
    events, indexes, capacities = _authorised(call, values)
    pages: list[Page] = []
    with context.database.write() as connection:
        if checkpoint:
            checkpoint.is_lost = checkpoints.is_lost(connection, checkpoint)
        if events:
            try:
                context.open_runs_limit.admit(connection, events)
                receipt = store_events(
                    connection,
                    context.database,
                    events,
                    call.caller.name,
                    notify=notify,
                    price=context.price,
                    reading=reading,
                    on_logged=pages.append if len(events) <= MAX_HANDED_EVENTS and not capacities else None,
                )
            except InvalidEvent as error:
                raise InvalidEvent(indexes[error.index], error.cause) from None
        if capacities:
            store_capacities(connection, capacities, notify=notify)
        if checkpoint:
            checkpoint.mark, checkpoint.since = checkpoints.current_mark(connection), None
        news = context.dispatcher.news(connection, pages[0]) if pages else None
    context.dispatcher.wake(news)
    context.metrics.events.inc(len(values))
    for result in ("added", "corrected", "unchanged"):
        context.metrics.records.labels(result).inc(getattr(receipt, result))
    return receipt


def check(call: Call, checkpoint: Checkpoint) -> Checkpoint:
    """For a publisher that has nothing to send."""
    require_a_writer(call)
    with call.context.database.read() as connection:
        return Checkpoint(checkpoints.current_mark(connection), is_lost=checkpoints.is_lost(connection, checkpoint))


def _authorised(call: Call, values: Collection[Value]) -> tuple[list[Event], list[int], list[NodeCapacity]]:
    """The events, the place of each among the values, and the capacities."""
    events, indexes, capacities = [], [], []
    views: dict[str, View] = {}
    for index, (topic, value) in enumerate(values):
        view = views.get(topic) or views.setdefault(topic, call.require(Action.WRITE, topic))
        if isinstance(value, NodeCapacity):
            capacities.append(value)
            continue
        _check_granted(view, topic, value)
        try:
            named = value if value.source else value._replace(source=FIELD["Source"].parse(call.caller.name))
            events.append(Event(_TOPICS[topic], named))
        except InvalidValue as error:
            raise InvalidEvent(index, str(error)) from None
        indexes.append(index)
    return events, indexes, capacities


def _check_granted(view: View, name: str, record: Record) -> None:
    allowed = view.cut(record)
    if allowed is None:
        raise AccessDenied(f"you may not set {name} for job {quoted(record.job_id or '')}: it is outside your rows")
    if allowed is not record and allowed != record:
        refused = [field.name for field in FIELDS if allowed[field.position] != record[field.position]]
        raise AccessDenied(f"you may not set {', '.join(refused)} in {name}")
