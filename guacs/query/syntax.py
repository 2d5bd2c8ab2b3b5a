"""An XPath 1.0 expression as a tree, with its prefixes resolved."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from decimal import Decimal
from enum import StrEnum
from typing import NamedTuple, TypeAlias

from guacs.protocol.events import JOB_HISTORY
from guacs.protocol.record import FIELD
from guacs.protocol.wire.namespaces import GUACS

EQUALITIES = ("=", "!=")
ORDERINGS = ("<", "<=", ">", ">=")
SECONDS = "g:seconds"
# Not an axis of XPath: it stands for descendant-or-self::node()/child, so that `//name` is one step.
ANYWHERE = "//"
DOWNWARD = ("child", "descendant", ANYWHERE)


class Type(StrEnum):
    NODES = "node-set"
    BOOLEAN = "boolean"
    NUMBER = "number"
    STRING = "string"


@dataclass(frozen=True)
class Name:
    """None matches any. The namespace of a name with no prefix is the empty string."""

    namespace: str | None
    local: str | None

    @property
    def clark(self) -> str:
        return f"{{{self.namespace}}}{self.local}" if self.namespace else str(self.local)


ANY_ELEMENT = Name(None, None)
HISTORY = Name(GUACS, JOB_HISTORY)
ROOT = Name(GUACS, "ResourceProperties")
ANY_NODE = "node()"
TEXT_NODE = "text()"


@dataclass(frozen=True)
class Step:
    axis: str
    test: Name | str
    predicates: tuple["Expression", ...] = ()

    @property
    def name(self) -> Name | None:
        """The one element name that the step selects, if it has one."""
        is_named = isinstance(self.test, Name) and self.test.local and self.axis not in ("attribute", "namespace")
        return self.test if is_named and isinstance(self.test, Name) else None

    @property
    def field(self) -> str | None:
        name = self.name
        return name.local if name and name.namespace == GUACS and name.local in FIELD else None

    def admits(self, name: Name) -> bool:
        return self.test in (name, ANY_NODE, ANY_ELEMENT, Name(name.namespace, None))


@dataclass(frozen=True)
class Literal:
    text: str


@dataclass(frozen=True)
class Number:
    """`spelling` is the caller's. A number that the database worked out has `exact` instead."""

    value: float
    spelling: str | None = None
    exact: Decimal | None = None


@dataclass(frozen=True)
class Call:
    name: str
    arguments: tuple["Expression", ...] = ()


@dataclass(frozen=True)
class Operation:
    """`or`, `and` and `|` have two or more operands, `-` has one or two, and the others have two."""

    operator: str
    operands: tuple["Expression", ...]


@dataclass(frozen=True)
class Filter:
    nodes: "Expression"
    predicates: tuple["Expression", ...]


@dataclass(frozen=True)
class Path:
    """It starts at the nodes of `start`, else at the document if absolute, else at the context node."""

    steps: tuple[Step, ...] = ()
    absolute: bool = False
    start: "Expression | None" = None


Expression: TypeAlias = Literal | Number | Call | Operation | Filter | Path
CONTEXT = Path()


class Signature(NamedTuple):
    """The last parameter repeats up to `most`. Where `of_context`, no argument means the context node."""

    result: Type
    parameters: tuple[Type, ...] = ()
    fewest: int = 0
    most: int = 0
    of_context: bool = False


_NODES, _BOOLEAN, _NUMBER, _STRING = Type
FUNCTIONS = {
    "last": Signature(_NUMBER),
    "position": Signature(_NUMBER),
    "count": Signature(_NUMBER, (_NODES,), 1, 1),
    "id": Signature(_NODES, (_STRING,), 1, 1),
    "local-name": Signature(_STRING, (_NODES,), 0, 1, of_context=True),
    "namespace-uri": Signature(_STRING, (_NODES,), 0, 1, of_context=True),
    "name": Signature(_STRING, (_NODES,), 0, 1, of_context=True),
    "string": Signature(_STRING, (_STRING,), 0, 1, of_context=True),
    "concat": Signature(_STRING, (_STRING,), 2, 100),
    "starts-with": Signature(_BOOLEAN, (_STRING,), 2, 2),
    "contains": Signature(_BOOLEAN, (_STRING,), 2, 2),
    "substring-before": Signature(_STRING, (_STRING,), 2, 2),
    "substring-after": Signature(_STRING, (_STRING,), 2, 2),
    "substring": Signature(_STRING, (_STRING, _NUMBER), 2, 3),
    "string-length": Signature(_NUMBER, (_STRING,), 0, 1, of_context=True),
    "normalize-space": Signature(_STRING, (_STRING,), 0, 1, of_context=True),
    "translate": Signature(_STRING, (_STRING,), 3, 3),
    "boolean": Signature(_BOOLEAN, (_BOOLEAN,), 1, 1),
    "not": Signature(_BOOLEAN, (_BOOLEAN,), 1, 1),
    "true": Signature(_BOOLEAN),
    "false": Signature(_BOOLEAN),
    "lang": Signature(_BOOLEAN, (_STRING,), 1, 1),
    "number": Signature(_NUMBER, (_NUMBER,), 0, 1, of_context=True),
    "sum": Signature(_NUMBER, (_NODES,), 1, 1),
    "floor": Signature(_NUMBER, (_NUMBER,), 1, 1),
    "ceiling": Signature(_NUMBER, (_NUMBER,), 1, 1),
    "round": Signature(_NUMBER, (_NUMBER,), 1, 1),
    SECONDS: Signature(_NUMBER, (_STRING,), 1, 1),
}
# These look at which nodes there are, and not at their text.
STRUCTURAL = ("count", "local-name", "namespace-uri", "name", "boolean", "not", "and", "or", "|")


def type_of(expression: Expression) -> Type:
    match expression:
        case Literal():
            return Type.STRING
        case Call(name):
            return FUNCTIONS[name].result
        case Operation(operator) if operator in ("or", "and", *EQUALITIES, *ORDERINGS):
            return Type.BOOLEAN
        case Operation("|") | Filter() | Path():
            return Type.NODES
    return Type.NUMBER


def typed_arguments(call: Call) -> Iterator[tuple[Expression, Type]]:
    """Each argument, with the type that the function converts it to."""
    parameters = FUNCTIONS[call.name].parameters
    for position, argument in enumerate(call.arguments):
        yield argument, parameters[min(position, len(parameters) - 1)]


def operands_of(expression: Expression) -> tuple[Expression, ...]:
    """The parts that are evaluated in the expression's own context."""
    match expression:
        case Call(_, operands) | Operation(_, operands):
            return operands
        case Filter(start) | Path(start=start) if start:
            return (start,)
    return ()


def predicates_of(expression: Expression) -> tuple[Expression, ...]:
    if isinstance(expression, Path):
        return tuple(predicate for step in expression.steps for predicate in step.predicates)
    return expression.predicates if isinstance(expression, Filter) else ()


def parts_of(expression: Expression) -> Iterator[Expression]:
    """The expression and everything in it."""
    waiting = [expression]
    while waiting:
        yield (part := waiting.pop())
        waiting += (*operands_of(part), *predicates_of(part))


_Rewrite: TypeAlias = Callable[[Expression], Expression]


def rebuilt(expression: Expression, operand: _Rewrite, predicate: _Rewrite) -> Expression:
    """The expression with each of its operands and predicates rewritten."""
    match expression:
        case Call(name, arguments):
            return Call(name, tuple(map(operand, arguments)))
        case Operation(operator, operands):
            return Operation(operator, tuple(map(operand, operands)))
        case Filter(nodes, predicates):
            return Filter(operand(nodes), tuple(map(predicate, predicates)))
        case Path(steps, absolute, start):
            rewritten = (replace(step, predicates=tuple(map(predicate, step.predicates))) for step in steps)
            return Path(tuple(rewritten), absolute, start and operand(start))
    return expression


def is_positional(predicate: Expression) -> bool:
    """Whether a node's passing the predicate depends on which other nodes there are."""
    return type_of(predicate) is Type.NUMBER or _asks_position(predicate)


def _asks_position(expression: Expression) -> bool:
    return expression in (Call("position"), Call("last")) or any(map(_asks_position, operands_of(expression)))
