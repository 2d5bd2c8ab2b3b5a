"""A subscription's XPath filter. It runs inside the service for each message, so its cost is bounded beforehand."""

from collections.abc import Mapping
from dataclasses import dataclass

from guacs.protocol.capacity import NODE_CAPACITY
from guacs.protocol.errors import LimitExceeded
from guacs.protocol.events import Topic
from guacs.protocol.record import FIELD
from guacs.protocol.view import View
from guacs.protocol.wire import markup
from guacs.protocol.wire.namespaces import GUACS, PROPERTIES
from guacs.query.checks import CAPACITY, CAPACITY_NAMES, check, misspelt
from guacs.query.folding import is_constant
from guacs.query.parser import parse
from guacs.query.program import Program
from guacs.query.syntax import (
    ANY_ELEMENT,
    ANYWHERE,
    Call,
    Expression,
    Filter,
    Name,
    Operation,
    Path,
    Step,
    operands_of,
    rebuilt,
)

MAX_FILTER = 4096
MAX_VISITS = 50_000

_TOPICS = (*(topic.value for topic in Topic), NODE_CAPACITY)
_FIELDS = tuple(dict.fromkeys((*FIELD, *CAPACITY_NAMES)))
_ANY_CHILD = Step("child", ANY_ELEMENT)
# The drafts say NewValue.
_NEW_VALUES = (_ANY_CHILD, Step("child", ANY_ELEMENT, (parse("starts-with(local-name(), 'NewValue')", {}),)))
# An old and a new value, each with an element and a text for every field, and what encloses them
_NODES = 4 * len(FIELD) + 8
_SEARCHES = ("contains", "substring-before", "substring-after", "translate")


class MessageFilter:
    """The context node is the notification. A path that begins at a field or a topic begins at the new value."""

    def __init__(self, xpath: str, namespaces: Mapping[str, str]) -> None:
        self._expression = parse(xpath, {"rp": PROPERTIES, **namespaces}, MAX_FILTER)
        anchored = _anchored(self._expression, at_top=True)
        if _cost(anchored).visits > MAX_VISITS:
            raise LimitExceeded(
                f"the filter could pass the limit of {MAX_VISITS:,} nodes visited in each message; "
                "name fields directly, as in g:UserName='alice', with fewer wildcards and nested predicates"
            )
        self._program = Program.of(Call("boolean", (anchored,)))
        self._test = self._program.compiled()

    def check(self, view: View) -> None:
        """Refuse a filter that names a withheld or misspelt field, as a query would be refused."""
        check(self._expression, view, _MessageNames(view))

    def matches(self, message_xml: str) -> bool:
        """The message is a whole ResourcePropertyValueChangeNotification, cut to the subscriber's view."""
        return bool(self._test(markup.parse(message_xml.encode()), **self._program.variables))


@dataclass(frozen=True)
class _MessageNames:
    view: View

    def is_other_property(self, name: Name) -> bool:
        return name == CAPACITY

    def require(self, name: Name) -> None:
        if name.namespace not in (GUACS, ""):
            return
        if not name.namespace or name.local not in (*_FIELDS, *_TOPICS):
            raise misspelt(name, [*_FIELDS, *_TOPICS], "a field or a topic")
        # Memory is a field of both kinds of message, and a view with no JobId is not one of jobs.
        if name.local in FIELD and (name.local not in CAPACITY_NAMES or "JobId" in self.view.fields):
            self.view.require(name.local)


def _anchored(expression: Expression, *, at_top: bool) -> Expression:
    """Point at the new value each path that, as written, could match nothing in any message."""
    expression = rebuilt(
        expression, lambda operand: _anchored(operand, at_top=at_top), lambda test: _anchored(test, at_top=False)
    )
    if not isinstance(expression, Path) or expression.start or not (at_top or expression.absolute):
        return expression
    match expression.steps:
        case (first, *rest) if first.axis in ("child", "self") and _names(first, _TOPICS):
            return Path((*_NEW_VALUES, Step("child", first.test, first.predicates), *rest), absolute=True)
        case (first, *_) if first.axis == "child" and _names(first, _FIELDS):
            return Path((*_NEW_VALUES, _ANY_CHILD, *expression.steps), absolute=True)
        case (first, second, *_) if first == _ANY_CHILD and second.axis == "child" and _names(second, _FIELDS):
            return Path((*_NEW_VALUES, *expression.steps), absolute=True)
    return expression


def _names(step: Step, choices: tuple[str, ...]) -> bool:
    return step.name is not None and step.name.namespace == GUACS and step.name.local in choices


@dataclass(frozen=True)
class _Cost:
    """At most how many nodes an expression visits, and how many it gives."""

    visits: int
    nodes: int = 1


def _cost(expression: Expression) -> _Cost:
    costs = [_cost(operand) for operand in operands_of(expression)]
    visits, nodes = 1 + sum(cost.visits for cost in costs), min(_NODES, sum(cost.nodes for cost in costs)) or 1
    match expression:
        case Path(steps):
            if steps[: len(_NEW_VALUES)] == _NEW_VALUES:
                steps = steps[len(_NEW_VALUES) :]
            for step in steps:
                # Where axes from several nodes can overlap, a node is visited and tested once for each.
                overlaps = 1 if step.axis in ("child", "self", ANYWHERE) else nodes
                visits += overlaps * _NODES * (nodes if step.axis == ANYWHERE else 1)
                nodes = 2 if step.name else nodes if step.axis in ("self", "parent") else _NODES
                visits += overlaps * nodes * sum(_cost(predicate).visits for predicate in step.predicates)
            return _Cost(visits, nodes)
        case Filter(_, predicates):
            return _Cost(visits + nodes * sum(_cost(predicate).visits for predicate in predicates), nodes)
        case Operation("|"):
            return _Cost(visits + nodes * len(costs), nodes)
        case Operation(_, (_, _)):
            return _Cost(visits + costs[0].nodes * costs[1].nodes)
        case Call(name, (text, part, *_)) if name in _SEARCHES and not (is_constant(text) or is_constant(part)):
            raise LimitExceeded(f"a filter's {name}() needs a constant as one of its first two arguments")
    return _Cost(visits)
