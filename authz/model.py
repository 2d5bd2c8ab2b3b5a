"""Policies of every XACML version as one tree, in the terms of 3.0. Each node knows its file and line."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, fields

from authz.context import Decision
from authz.errors import Source


@dataclass(frozen=True, eq=False)
class Node:
    source: Source


@dataclass(frozen=True, eq=False)
class Literal(Node):
    data_type: str
    text: str


@dataclass(frozen=True, eq=False)
class Designator(Node):
    category: str
    attribute_id: str
    data_type: str
    issuer: str | None
    must_be_present: bool


@dataclass(frozen=True, eq=False)
class Selector(Node):
    """An XPath into a category's content or, with no category, into a whole 1.x or 2.0 request."""

    category: str | None
    path: str
    namespaces: tuple[tuple[str, str], ...]
    data_type: str
    must_be_present: bool


@dataclass(frozen=True, eq=False)
class Apply(Node):
    function: str
    arguments: tuple[Expression, ...]


@dataclass(frozen=True, eq=False)
class FunctionReference(Node):
    function: str


@dataclass(frozen=True, eq=False)
class VariableReference(Node):
    id: str


Expression = Literal | Designator | Selector | Apply | FunctionReference | VariableReference


@dataclass(frozen=True, eq=False)
class Variable(Node):
    id: str
    expression: Expression


@dataclass(frozen=True, eq=False)
class Match(Node):
    function: str
    literal: Literal
    attribute: Designator | Selector


AllOf = tuple[Match, ...]
AnyOf = tuple[AllOf, ...]
Target = tuple[AnyOf, ...]


@dataclass(frozen=True, eq=False)
class AssignmentExpression(Node):
    attribute_id: str
    expression: Expression
    category: str | None
    issuer: str | None


@dataclass(frozen=True, eq=False)
class ObligationExpression(Node):
    """An obligation or a piece of advice, given when the decision is `effect`."""

    id: str
    effect: Decision
    assignments: tuple[AssignmentExpression, ...]


@dataclass(frozen=True, eq=False)
class _Deciding(Node):
    id: str
    description: str
    target: Target
    obligations: tuple[ObligationExpression, ...]
    advice: tuple[ObligationExpression, ...]


@dataclass(frozen=True, eq=False)
class Rule(_Deciding):
    effect: Decision
    condition: Expression | None


@dataclass(frozen=True, eq=False)
class _Combining(_Deciding):
    version: str
    xacml_version: str
    algorithm: str


@dataclass(frozen=True, eq=False)
class Policy(_Combining):
    variables: tuple[Variable, ...]
    rules: tuple[Rule, ...]


@dataclass(frozen=True, eq=False)
class Reference(Node):
    """A PolicyIdReference or PolicySetIdReference, with its three version patterns."""

    id: str
    is_set: bool
    version: str | None
    earliest: str | None
    latest: str | None


@dataclass(frozen=True, eq=False)
class PolicySet(_Combining):
    children: tuple[Policy | PolicySet | Reference, ...]


def walk(node: Node) -> Iterator[Node]:
    """The node and all that is written inside it. References are yielded, not followed."""
    waiting: list[object] = [node]
    while waiting:
        item = waiting.pop()
        if isinstance(item, Node):
            yield item
            waiting.extend(getattr(item, each.name) for each in reversed(fields(item)))
        elif isinstance(item, tuple):
            waiting.extend(reversed(item))


def comparisons(node: Node) -> Iterator[tuple[Designator, Literal]]:
    """Each literal below the node that is tested for equality with an attribute, and that attribute.

    This covers matches, and conditions that use `-equal`, `-is-in` or a set function, directly or through `any-of`
    and its kin. Patterns and bounds are left out, because they need not be values that the attribute can have.
    """
    for each in walk(node):
        if isinstance(each, Match):
            if isinstance(each.attribute, Designator) and _is_equality(each):
                yield each.attribute, each.literal
        elif isinstance(each, Apply) and any(map(_is_equality, (each, *each.arguments[:1]))):
            operands = list(_operands(each))
            for designator in operands:
                if isinstance(designator, Designator):
                    yield from ((designator, literal) for literal in operands if isinstance(literal, Literal))


def _is_equality(node: Node) -> bool:
    if not isinstance(node, Match | Apply | FunctionReference) or node.function.endswith("-or-equal"):
        return False
    return node.function.endswith(("-equal", "-is-in", "-at-least-one-member-of", "-subset", "-set-equals"))


def _operands(call: Apply) -> Iterator[Expression]:
    for argument in call.arguments:
        if isinstance(argument, Apply) and argument.function.endswith(("-bag", "-one-and-only")):
            yield from _operands(argument)
        else:
            yield argument
