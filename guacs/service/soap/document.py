"""The property document, apart from its history: the small properties that describe the service to one caller."""

from collections.abc import Callable
from datetime import UTC, datetime
from functools import cached_property, partial

from guacs.operations import history, status, usage
from guacs.protocol.capacity import NODE_CAPACITY
from guacs.protocol.notifications import TOPICS
from guacs.protocol.usage import Usage
from guacs.protocol.values import format_time
from guacs.protocol.wire import namespaces as ns
from guacs.protocol.wire.capacity import capacity_xml
from guacs.protocol.wire.disclosure import disclosure_xml
from guacs.protocol.wire.markup import leaf, tag
from guacs.service.soap.operation import Request
from guacs.service.soap.topics import DIALECTS

_CAPABILITIES = "http://docs.oasis-open.org/wsdm/muws/capabilities/"
_MUWS_CAPABILITIES = ("Identity", "ManageabilityCharacteristics", "Description", "OperationalStatus", "Metrics")

Properties = dict[str, Callable[[], str]]


class Document:
    def __init__(self, request: Request) -> None:
        self._request, self._call = request, request.call

    @cached_property
    def description(self) -> status.Description:
        """Raises AccessDenied for a caller with no grant at all."""
        return status.describe(self._call)

    @cached_property
    def properties(self) -> Properties:
        """What writes each property, by its name, in the document's order. Each raises AccessDenied by itself."""
        description = {
            f"{ns.G}Disclosure": self._disclosure,
            **self._muws(),
            **self._standards(),
        }
        return {
            ns.G + NODE_CAPACITY: self._capacities,
            f"{ns.G}JobsRunning": self._running,
            **{f"{ns.G}Jobs{name}": partial(self._finished, name) for name in ("Completed", "Failed", "Aborted")},
            **{name: partial(self._with_any_grant, write) for name, write in description.items()},
        }

    def _with_any_grant(self, write: Callable[[], str]) -> str:
        return write() if self.description else ""

    def _muws(self) -> Properties:
        capabilities = [_CAPABILITIES + name for name in _MUWS_CAPABILITIES]
        return dict(
            [
                _property("muws1", ns.MUWS1, "ResourceId", lambda: [self.description.resource_id]),
                _property("muws1", ns.MUWS1, "ManageabilityCapability", lambda: capabilities),
                _property("muws2", ns.MUWS2, "Caption", lambda: [self.description.name], xml__lang="en"),
                _property("muws2", ns.MUWS2, "Description", lambda: ["GUACS usage accounting"], xml__lang="en"),
                (f"{{{ns.MUWS2}}}OperationalStatus", self._status),
                _property("muws2", ns.MUWS2, "CurrentTime", lambda: [_now()]),
            ]
        )

    def _standards(self) -> Properties:
        generation = self._request.envelope.generation
        notification = generation.namespaces["wsnt"]
        topic, dialect = ("TopicExpression", "Dialect") if generation.is_final else ("Topic", "Dialects")
        properties: Properties = dict(
            [
                (f"{{{notification}}}{topic}", partial(self._topic_expressions, topic)),
                _property("wsnt", notification, "FixedTopicSet", lambda: ["true"]),
                _property("wsnt", notification, f"TopicExpression{dialect}", lambda: list(DIALECTS)),
                (f"{{{ns.TOPICS}}}TopicSet", self._topic_set),
            ]
        )
        if generation.is_final:
            properties.update([_property("rp", ns.PROPERTIES, "QueryExpressionDialect", lambda: [ns.XPATH_DIALECT])])
        return properties

    def _topic_expressions(self, name: str) -> str:
        generation = self._request.envelope.generation
        attributes = {"xmlns__wsnt": generation.namespaces["wsnt"], "Dialect": generation.topic_dialect}
        return "".join(leaf(f"wsnt:{name}", f"g:{topic}", xmlns__g=ns.GUACS, **attributes) for topic in TOPICS)

    def _topic_set(self) -> str:
        topics = "".join(tag(f"g:{topic}", wstop__topic=True) for topic in TOPICS)
        return tag("wstop:TopicSet", topics, xmlns__wstop=ns.TOPICS)

    def _status(self) -> str:
        status.check_health(self._call.context)
        return leaf("muws2:OperationalStatus", "Available", xmlns__muws2=ns.MUWS2)

    def _disclosure(self) -> str:
        return disclosure_xml(status.disclosure(self._call))

    def _capacities(self) -> str:
        return "".join(map(capacity_xml, status.capacities(self._call)))

    def _running(self) -> str:
        return leaf("g:JobsRunning", history.count_running(self._call), LastUpdated=_now())

    def _finished(self, name: str) -> str:
        return leaf(f"g:Jobs{name}", self._outcomes.sums[name].value or 0, LastUpdated=_now())

    @cached_property
    def _outcomes(self) -> Usage:
        return usage.count_outcomes(self._call)


def _property(
    prefix: str, namespace: str, name: str, values: Callable[[], list[str]], **attributes: str
) -> tuple[str, Callable[[], str]]:
    def write() -> str:
        return "".join(
            leaf(f"{prefix}:{name}", each, **{f"xmlns__{prefix}": namespace}, **attributes) for each in values()
        )

    return f"{{{namespace}}}{name}", write


def _now() -> str:
    return format_time(datetime.now(UTC))
