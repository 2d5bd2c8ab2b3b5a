"""The calls that manage subscriptions and pull points, made by zeep from our own WSDL as a partner's would be."""

from collections.abc import Mapping, Sequence
from functools import cache
from importlib.resources import files
from typing import Any

import zeep
from lxml import etree

from guacs.protocol.notifications import Notification
from guacs.protocol.values import format_duration
from guacs.protocol.wire import markup
from guacs.protocol.wire.connection import Connection
from guacs.protocol.wire.markup import Element, leaf, tag
from guacs.protocol.wire.namespaces import GUACS, TOPIC_DIALECTS, XPATH_DIALECT
from guacs.protocol.wire.notifications import read_notifications


class Subscriber:
    """Subscriptions and pull points are named by their addresses."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def subscribe(self, consumer: str, topics: Sequence[str], where: str | None, lifetime: float) -> str:
        filters = {}
        if topics:
            expression = "|".join(f"g:{topic}" for topic in topics)
            filters["TopicExpression"] = [{"_value_1": expression, "Dialect": f"{TOPIC_DIALECTS}Full"}]
        if where:
            filters["MessageContent"] = [{"_value_1": where, "Dialect": XPATH_DIALECT}]
        reply = self._call(
            "Subscribe",
            ConsumerReference={"Address": consumer},
            Filter=filters or None,
            InitialTerminationTime=format_duration(lifetime),
        )
        return reply.findtext("*/{*}Address", "")

    def renew(self, subscription: str, lifetime: float) -> None:
        self._call("Renew", subscription, TerminationTime=format_duration(lifetime))

    def unsubscribe(self, subscription: str) -> None:
        self._call("Unsubscribe", subscription)

    def create_pull_point(self) -> str:
        return self._call("CreatePullPoint").findtext("*/{*}Address", "")

    def destroy_pull_point(self, pull_point: str) -> None:
        self._call("DestroyPullPoint", pull_point)

    def get_messages(self, pull_point: str, received: Mapping[str, int]) -> list[Notification]:
        """What follows the last sequence number `received` of each subscription. It stays until that passes it."""
        marks = "".join(tag("g:Received", subscription=key, sequence=number) for key, number in received.items())
        return list(read_notifications(self._connection.call(tag("wsnt:GetMessages", marks), _reference(pull_point))))

    def _call(self, operation: str, resource: str | None = None, **arguments: Any) -> Element:
        # zeep builds the message; the connection carries it, so that credentials and faults are handled in one place.
        headers = [markup.parse(_reference(resource).encode())] if resource else None
        envelope = _wsdl().create_message(_wsdl().service, operation, **arguments, _soapheaders=headers)
        return self._connection.body_of(self._connection.exchange(etree.tostring(envelope)))


@cache
def _wsdl() -> Any:
    client: Any = zeep.Client(str(files("guacs.schemas") / "guacs.wsdl"))  # type: ignore[no-untyped-call]
    client.set_ns_prefix("g", GUACS)  # topics and filters use it in their text
    return client


def _reference(address: str) -> str:
    return leaf("g:ResourceKey", address.rpartition("/")[2], xmlns__g=GUACS)
