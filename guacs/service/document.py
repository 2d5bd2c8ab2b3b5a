"""The property document, apart from its history: the small properties that describe the service to one caller."""

from collections.abc import Callable
from datetime import UTC, datetime
from functools import cached_property, partial

from guacs.delivery.topics import DIALECTS
from guacs.protocol import namespaces as ns
from guacs.protocol.capacity import NODE_CAPACITY, capacity_xml
from guacs.protocol.disclosure import Disclosure, Permission, disclosure_xml
from guacs.protocol.events import JOB_HISTORY, Topic
from guacs.protocol.markup import leaf, tag
from guacs.protocol.notifications import TOPICS
from guacs.protocol.usage import Usage
from guacs.protocol.values import format_time
from guacs.protocol.view import Action
from guacs.service.operation import Request
from guacs.store.capacities import read_capacities
from guacs.store.projection import Scope
from guacs.store.running import running_jobs
from guacs.store.summaries import summarize

_CAPABILITIES = "http://docs.oasis-open.org/wsdm/muws/capabilities/"
_MUWS_CAPABILITIES = ("Identity", "ManageabilityCharacteristics", "Description", "OperationalStatus", "Metrics")

Properties = dict[str, Callable[[], str]]


class Document:
    """Any grant at all lets a caller read the description. Counts and capacities need their own."""

    def __init__(self, request: Request) -> None:
        self._request = request
        self._runtime = request.runtime

    @cached_property
    def permissions(self) -> list[Permission]:
        permissions = self._runtime.gate.permissions(self._request.caller)
        if not permissions:
            self._request.require(Action.READ, JOB_HISTORY)  # for the gate's own explanation
        return permissions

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
        return write() if self.permissions else ""

    def _muws(self) -> Properties:
        capabilities = [_CAPABILITIES + name for name in _MUWS_CAPABILITIES]
        return dict(
            [
                _constant("muws1", ns.MUWS1, "ResourceId", [self._runtime.database.resource_id]),
                _constant("muws1", ns.MUWS1, "ManageabilityCapability", capabilities),
                _constant("muws2", ns.MUWS2, "Caption", [self._runtime.site.name], xml__lang="en"),
                _constant("muws2", ns.MUWS2, "Description", ["GUACS usage accounting"], xml__lang="en"),
                (f"{{{ns.MUWS2}}}OperationalStatus", self._status),
                _constant("muws2", ns.MUWS2, "CurrentTime", [_now()]),
            ]
        )

    def _standards(self) -> Properties:
        generation = self._request.envelope.generation
        notification = generation.namespaces["wsnt"]
        topic, dialect = ("TopicExpression", "Dialect") if generation.is_final else ("Topic", "Dialects")
        properties: Properties = dict(
            [
                (f"{{{notification}}}{topic}", partial(self._topic_expressions, topic)),
                _constant("wsnt", notification, "FixedTopicSet", ["true"]),
                _constant("wsnt", notification, f"TopicExpression{dialect}", list(DIALECTS)),
                (f"{{{ns.TOPICS}}}TopicSet", self._topic_set),
            ]
        )
        if generation.is_final:
            properties.update([_constant("rp", ns.PROPERTIES, "QueryExpressionDialect", [ns.XPATH_DIALECT])])
        return properties

    def _topic_expressions(self, name: str) -> str:
        generation = self._request.envelope.generation
        attributes = {"xmlns__wsnt": generation.namespaces["wsnt"], "Dialect": generation.topic_dialect}
        return "".join(leaf(f"wsnt:{name}", f"g:{topic}", xmlns__g=ns.GUACS, **attributes) for topic in TOPICS)

    def _topic_set(self) -> str:
        topics = "".join(tag(f"g:{topic}", wstop__topic=True) for topic in TOPICS)
        return tag("wstop:TopicSet", topics, xmlns__wstop=ns.TOPICS)

    def _status(self) -> str:
        self._runtime.database.check()
        return leaf("muws2:OperationalStatus", "Available", xmlns__muws2=ns.MUWS2)

    def _disclosure(self) -> str:
        site, caller = self._runtime.site, self._request.caller
        return disclosure_xml(Disclosure(site.name, caller.name, site.zone.key, site.currency, tuple(self.permissions)))

    def _capacities(self) -> str:
        view = self._request.require(Action.READ, NODE_CAPACITY)
        return "".join(map(capacity_xml, read_capacities(self._runtime.database, view)))

    def _running(self) -> str:
        view = self._request.require(Action.SUBSCRIBE, Topic.STARTED)
        return leaf("g:JobsRunning", len(running_jobs(self._runtime.database, view, view)), LastUpdated=_now())

    def _finished(self, name: str) -> str:
        self._request.require(Action.READ, JOB_HISTORY).require("Status")
        return leaf(f"g:Jobs{name}", self._totals.sums[name].value or 0, LastUpdated=_now())

    @cached_property
    def _totals(self) -> Usage:
        scope = Scope(self._request.require(Action.READ, JOB_HISTORY))
        return summarize(self._runtime.database, scope, (), self._runtime.site.zone.key)[0]


def _constant(
    prefix: str, namespace: str, name: str, values: list[str], **attributes: str
) -> tuple[str, Callable[[], str]]:
    def write() -> str:
        return "".join(
            leaf(f"{prefix}:{name}", each, **{f"xmlns__{prefix}": namespace}, **attributes) for each in values
        )

    return f"{{{namespace}}}{name}", write


def _now() -> str:
    return format_time(datetime.now(UTC))
