"""Check the types of expressions and compile them to closures."""

from collections.abc import Callable, Iterable, Sequence
from difflib import get_close_matches
from functools import lru_cache
from typing import Any, NamedTuple, NoReturn

from authz import model, names
from authz._datatypes import BOOLEAN, DATA_TYPES, DataType
from authz._evaluation import AttributeKey, Evaluate, Evaluation, IndeterminateError, Test, once
from authz._functions import FUNCTIONS, Bag, BagOf, Function, Type, equal, regexp_match, regular_expression
from authz._higher_order import HIGHER_ORDER, specialise
from authz._selectors import compile_selector
from authz._xml import MAX_DEPTH
from authz.context import Value
from authz.errors import PolicyError, Problem


class Compiled(NamedTuple):
    type: Type
    evaluate: Evaluate
    height: int = 1


def refuse(node: model.Node, cause: str, status: str = names.PROCESSING_ERROR) -> NoReturn:
    raise PolicyError([Problem(node.source, cause, status)])


def unsupported(kind: str, name: str, known: Iterable[str]) -> str:
    """Suggest by the last part of the name, as all identifiers start alike."""
    by_ending = {_short(each): each for each in known}
    close = get_close_matches(_short(name), by_ending, n=1, cutoff=0.75)
    return f"the {kind} {name} is not supported" + (f"; did you mean {by_ending[close[0]]}?" if close else "")


class Expressions:
    """Compiles the expressions of one policy, which share its variables. A fault raises PolicyError."""

    def __init__(self, variables: Sequence[model.Variable] = ()) -> None:
        self._definitions = {each.id: each for each in reversed(variables)}
        self._variables: dict[str, Compiled] = {}
        self._open: list[model.Node] = []

    def compile(self, node: model.Expression) -> Compiled:
        self._open.append(node)
        try:
            compiled = self._compile(node) if len(self._open) <= MAX_DEPTH else None
        finally:
            self._open.pop()
        if compiled is None or compiled.height > MAX_DEPTH:
            refuse(node, f"expressions and variables are nested deeper than the limit of {MAX_DEPTH}")
        return compiled

    def variable(self, definition: model.Variable) -> Compiled:
        if (first := self._definitions[definition.id]) is not definition:
            refuse(definition, f"the variable {definition.id} is already defined on line {first.source.line}")
        if definition.id not in self._variables:
            if definition.expression in self._open:
                refuse(definition, f"the variable {definition.id} is defined in terms of itself")
            value = self.compile(definition.expression)
            self._variables[definition.id] = Compiled(value.type, once(value.evaluate), value.height + 1)
        return self._variables[definition.id]

    def condition(self, node: model.Expression) -> Test:
        compiled = self.compile(node)
        if compiled.type is not BOOLEAN:
            refuse(node, f"a condition must be boolean, but this is {compiled.type.name}")
        return compiled.evaluate

    def values(self, node: model.Expression) -> Callable[[Evaluation], list[Value]]:
        """What an obligation assigns. Literals and attributes keep their spelling."""
        kind, evaluate, _ = self.compile(node)
        item = _item(kind)

        def assigned(evaluation: Evaluation) -> list[Value]:
            value = evaluate(evaluation)
            if isinstance(node, model.Literal):
                return [Value(node.data_type, item.trim(node.text))]
            if isinstance(node, model.Designator):
                return [Value(node.data_type, item.trim(text)) for text in evaluation.texts(_key(node))]
            try:
                return [Value(item.id, item.format(each)) for each in (value if isinstance(kind, BagOf) else [value])]
            except ValueError as error:
                raise IndeterminateError(f"{node.source}: {error}") from None

        return assigned

    def _compile(self, node: model.Expression) -> Compiled:
        match node:
            case model.Literal():
                value = literal_value(node)
                return Compiled(_data_type(node), lambda _: value)
            case model.Designator() | model.Selector():
                return Compiled(BagOf(_data_type(node)), compile_bag(node))
            case model.Apply():
                return self._apply(node)
            case model.VariableReference():
                if node.id not in self._definitions:
                    refuse(node, f"this policy defines no variable {node.id}", names.SYNTAX_ERROR)
                return self.variable(self._definitions[node.id])
        refuse(node, "a Function may only be the first argument of a higher-order function, such as any-of")

    def _apply(self, node: model.Apply) -> Compiled:
        named: model.Apply | model.FunctionReference = node
        operands = node.arguments
        if node.function in HIGHER_ORDER:
            if not operands or not isinstance(operands[0], model.FunctionReference):
                refuse(node, f"the first argument of {_short(node.function)} must be a Function")
            named, operands = operands[0], operands[1:]
        function = _function(named)
        arguments = [self.compile(each) for each in operands]
        given = [each.type for each in arguments]
        _check_arguments(named, function, given if named is node else [_item(each) for each in given], operands)
        if named is not node:
            try:
                function = specialise(HIGHER_ORDER[node.function], function, given)
            except ValueError as error:
                refuse(node, str(error))
        height = 1 + max((each.height for each in arguments), default=0)
        return Compiled(function.result, _call(node, function, [each.evaluate for each in arguments]), height)


def compile_match(match: model.Match) -> Test:
    function = _function(match)
    _check_arguments(match, function, [_data_type(match.literal), _data_type(match.attribute)], [match.literal])
    if function.result is not BOOLEAN or function.lazy:
        refuse(match, f"{_short(match.function)} cannot be a MatchId, which must compare two values")
    literal, bag, call = literal_value(match.literal), compile_bag(match.attribute), function.call
    if call is equal:
        return lambda evaluation: literal in bag(evaluation)

    def matches(evaluation: Evaluation) -> bool:
        try:
            return any(call(literal, value) for value in bag(evaluation))
        except ValueError as error:
            raise IndeterminateError(f"{match.source}: {_short(match.function)}: {error}") from None

    return matches


def compile_bag(node: model.Designator | model.Selector) -> Callable[[Evaluation], Bag]:
    if isinstance(node, model.Designator):
        find, wanted = _designated(node), f"attribute {node.attribute_id}"
    else:
        find, wanted = _selected(node), f"content at {node.path}"
    if not node.must_be_present:
        return find
    message = f"{node.source}: the request has no {wanted} of type {_data_type(node).name}"

    def required(evaluation: Evaluation) -> Bag:
        if bag := find(evaluation):
            return bag
        raise IndeterminateError(message, names.MISSING_ATTRIBUTE)

    return required


def literal_value(literal: model.Literal) -> Any:
    try:
        return _data_type(literal).parse(literal.text)
    except ValueError as error:
        refuse(literal, str(error), names.SYNTAX_ERROR)


def _designated(designator: model.Designator) -> Callable[[Evaluation], Bag]:
    return _bag_of(_key(designator))


@lru_cache(maxsize=1024)
def _bag_of(key: AttributeKey) -> Callable[[Evaluation], Bag]:
    """One function and one key for all who ask the same, which keeps them in the CPU's cache."""
    return lambda evaluation: evaluation.bag(key)


def _selected(selector: model.Selector) -> Callable[[Evaluation], Bag]:
    data_type = _data_type(selector)
    try:
        select = compile_selector(selector)
    except ValueError as error:
        refuse(selector, str(error))

    def parsed(evaluation: Evaluation) -> Bag:
        try:
            return tuple(map(data_type.parse, select(evaluation)))
        except ValueError as error:
            raise IndeterminateError(f"{selector.source}: {error}", names.SYNTAX_ERROR) from None

    return parsed


def _call(node: model.Apply, function: Function, arguments: Sequence[Evaluate]) -> Evaluate:
    call, lazy = function.call, function.lazy

    def apply(evaluation: Evaluation) -> Any:
        try:
            if lazy:
                return call(len(arguments), (each(evaluation) for each in arguments))
            return call(*[each(evaluation) for each in arguments])
        except (ValueError, ArithmeticError) as error:
            raise IndeterminateError(f"{node.source}: {_short(node.function)}: {error}") from None

    return apply


def _check_arguments(
    node: model.Apply | model.Match | model.FunctionReference,
    function: Function,
    given: Sequence[Type],
    operands: Sequence[model.Expression],
) -> None:
    further = [function.more] * (len(given) - len(function.parameters)) if function.more else []
    if list(given) != [*function.parameters, *further]:
        wanted = [each.name for each in function.parameters] + ([f"{function.more.name}..."] if function.more else [])
        got = ", ".join(each.name for each in given)
        refuse(node, f"{_short(node.function)} takes ({', '.join(wanted)}), but is given ({got})")
    if function.call is regexp_match and isinstance(pattern := operands[0], model.Literal):
        try:
            regular_expression(pattern.text)
        except ValueError as error:
            refuse(pattern, str(error))


def _function(node: model.Apply | model.Match | model.FunctionReference) -> Function:
    if node.function in HIGHER_ORDER:
        refuse(node, f"{_short(node.function)} takes a function, so it can only be used in an Apply")
    if node.function not in FUNCTIONS:
        refuse(node, unsupported("function", node.function, [*FUNCTIONS, *HIGHER_ORDER]))
    return FUNCTIONS[node.function]


def _data_type(node: model.Literal | model.Designator | model.Selector) -> DataType:
    if node.data_type not in DATA_TYPES:
        refuse(node, unsupported("data type", node.data_type, reversed(DATA_TYPES)), names.SYNTAX_ERROR)
    return DATA_TYPES[node.data_type]


def _key(designator: model.Designator) -> AttributeKey:
    return AttributeKey(designator.category, designator.attribute_id, _data_type(designator), designator.issuer)


def _item(kind: Type) -> DataType:
    return kind.item if isinstance(kind, BagOf) else kind


def _short(identifier: str) -> str:
    return identifier.replace("#", ":").rpartition(":")[2]
