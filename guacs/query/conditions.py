"""Compile a predicate on a record, or on one of its fields, by XPath's rules for types and for missing nodes."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime

from guacs.protocol.errors import InvalidValue
from guacs.protocol.record import FIELD, Record
from guacs.protocol.values import format_time
from guacs.protocol.view import View
from guacs.query.arithmetic import MIRRORED, NotCompilable, calculated, compared, first_that
from guacs.query.scalars import number_text, seconds, to_number
from guacs.query.syntax import (
    ANY_ELEMENT,
    ANY_NODE,
    CONTEXT,
    DOWNWARD,
    EQUALITIES,
    SECONDS,
    TEXT_NODE,
    Call,
    Expression,
    Literal,
    Number,
    Operation,
    Path,
    Step,
    Type,
    type_of,
)
from guacs.store.plans.conditions import (
    Alike,
    AllOf,
    Always,
    AnyOf,
    Boundary,
    Compared,
    Condition,
    Contains,
    Not,
    OneIf,
    OneOf,
    Positioned,
    Present,
    StartsWith,
    Within,
)
from guacs.store.plans.scope import Scope
from guacs.store.plans.values import Constant, FieldText, Joined, Length, Numeral, Numeric, Quantity, String, Words
from guacs.store.rows import from_seconds, to_row, to_seconds

# SQLite takes expressions of 1,000 terms, and its parser keeps 100 open at once.
_MAX_TERMS = 800
_MAX_DEPTH = 60
_POSITION, _LAST = Call("position"), Call("last")
_FARTHEST = 2.0**53
_ALL_TIME = (to_seconds(datetime(1000, 1, 1, tzinfo=UTC)), to_seconds(datetime(9999, 1, 1, tzinfo=UTC)))


def require_fit(conditions: Iterable[Condition]) -> None:
    whole = AllOf(tuple(conditions))
    if whole.size > _MAX_TERMS or whole.depth > _MAX_DEPTH:
        raise NotCompilable("an expression this long or deep")


def conjuncts(condition: Condition) -> tuple[Condition, ...]:
    if isinstance(condition, AllOf):
        return tuple(each for part in condition.conditions for each in conjuncts(part))
    return () if condition == Always(True) else (condition,)


def any_of(conditions: Iterable[Condition]) -> Condition:
    """A long list of one field's values becomes one test."""
    texts: defaultdict[str, list[str]] = defaultdict(list)
    rest: list[Condition] = []
    for condition in conditions:
        if isinstance(condition, OneOf):
            texts[condition.name] += condition.texts
        else:
            rest.append(condition)
    rest += [OneOf(name, tuple(values)) for name, values in texts.items()]
    return rest[0] if len(rest) == 1 else AnyOf(tuple(rest))


def field_of_child(step: Step) -> tuple[str, tuple[Expression, ...]] | None:
    """The field that a step from a record selects, and the predicates that remain."""
    match step:
        case Step(axis, _, predicates) if axis in DOWNWARD and step.field:
            return step.field, predicates
        case Step("child", test, (Operation("=", (Call("local-name", (node,)), Literal(name))), *rest)):
            return (name, tuple(rest)) if test == ANY_ELEMENT and node == CONTEXT and name in FIELD else None
    return None


@dataclass(frozen=True)
class Compiler:
    """The context node is a record, or its `field`. Positions count within `among`, and need it."""

    view: View
    field: str | None = None
    among: Scope | None = None

    def predicate(self, expression: Expression) -> Condition:
        is_position = type_of(expression) is Type.NUMBER
        return self._position("=", expression) if is_position else self._boolean(expression)

    def _field(self, expression: Expression) -> str:
        if not isinstance(expression, Path) or expression.absolute or expression.start:
            raise NotCompilable("a path that is not one field of the record")
        field, steps = self.field, list(expression.steps)
        if field and steps[:1] == [Step("parent", ANY_NODE)]:
            field, steps = None, steps[1:]
        if not field and steps and (child := field_of_child(steps[0])) and not child[1]:
            field, steps = child[0], steps[1:]
        if not field or steps not in ([], [Step("child", TEXT_NODE)]):
            raise NotCompilable("a path that is not one field of the record")
        return field

    def _boolean(self, expression: Expression) -> Condition:
        match expression:
            case Operation("and", operands):
                return AllOf(tuple(map(self._boolean, operands)))
            case Operation("or" | "|", operands):
                return any_of(map(self._boolean, operands))
            case Operation(comparison, (left, right)) if comparison in MIRRORED:
                return self._comparison(left, comparison, right)
            case Call("true" | "false" as name):
                return Always(name == "true")
            case Call("boolean", (argument,)):
                return self._boolean(argument)
            case Call("not", (argument,)):
                return Not(self._boolean(argument))
            case Call("contains", (text, part)):
                return Contains(self._string(text), self._string(part))
            case Call("starts-with", (text, part)):
                return _starts_with(self._string(text), self._string(part))
            case Path((*before, last), False, None) if (child := field_of_child(last)) and child[1] and not before:
                if not self.field:
                    return AllOf((Present(child[0]), *map(Compiler(self.view, child[0]).predicate, child[1])))
        match type_of(expression):
            case Type.NODES:
                return Present(self._field(expression))
            case Type.STRING:
                return Not(Compared(self._string(expression), "=", Words("")))
            case Type.NUMBER:
                number = self._number(expression)
                return AnyOf((compared(number, "<", Constant(0.0)), compared(number, ">", Constant(0.0))))
        raise _unplanned(expression)

    def _number(self, expression: Expression) -> Numeric:
        match expression:
            case Number(value):
                return Constant(float(value))
            case Operation("-", (operand,)):
                return calculated(self._number(operand), "*", Constant(-1.0))
            case Operation("+" | "-" | "*" | "div" | "mod" as sign, (left, right)):
                return calculated(self._number(left), sign, self._number(right))
            case Call("number", (argument,)):
                return self._number(argument)
            case Call("count", (argument,)):
                return OneIf(Present(self._field(argument)))
            case Call("string-length", (argument,)):
                return Length(self._string(argument))
            case Call(name, (argument,)) if name == SECONDS:
                return self._seconds(argument)
        match type_of(expression):
            case Type.BOOLEAN:
                return OneIf(self._boolean(expression))
            case Type.NODES if not (kind := FIELD[self._field(expression)].kind).is_text:
                return Constant(math.nan) if kind.name in ("time", "duration") else Quantity(self._field(expression))
            case Type.NODES | Type.STRING:
                string = self._string(expression)
                return Constant(to_number(string.text)) if isinstance(string, Words) else Numeral(string)
        raise _unplanned(expression)

    def _seconds(self, argument: Expression) -> Numeric:
        if type_of(argument) is Type.NODES:
            if FIELD[name := self._field(argument)].kind.name in ("time", "duration"):
                return Quantity(name)
        elif isinstance(string := self._string(argument), Words):
            return Constant(seconds(string.text))
        raise NotCompilable("g:seconds of what is not a time or duration")

    def _string(self, expression: Expression) -> String:
        match expression:
            case Literal(text):
                return Words(text)
            case Number(value):
                return Words(number_text(value))
            case Call("string", (argument,)):
                return self._string(argument)
            case Call("concat", arguments):
                parts = tuple(map(self._string, arguments))
                texts = [part.text for part in parts if isinstance(part, Words)]
                return Words("".join(texts)) if len(texts) == len(parts) else Joined(parts)
        if type_of(expression) is not Type.NODES:
            raise _unplanned(expression)
        name = self._field(expression)
        if name in self.view.pseudonyms or FIELD[name].kind.name in ("duration", "money"):
            raise NotCompilable(f"{name} as a string")
        return FieldText(name)

    def _comparison(self, left: Expression, comparison: str, right: Expression) -> Condition:
        if right == _POSITION or (type_of(right) is Type.NODES and type_of(left) is not Type.NODES):
            left, comparison, right = right, MIRRORED[comparison], left
        types = (type_of(left), type_of(right))
        if left == _POSITION and Type.BOOLEAN not in types and Type.NODES not in types:
            return Not(self._position("=", right)) if comparison == "!=" else self._position(comparison, right)
        if Type.BOOLEAN in types and (comparison in EQUALITIES or Type.NODES in types):
            left, right, types = Call("boolean", (left,)), Call("boolean", (right,)), (Type.BOOLEAN, Type.BOOLEAN)
        if comparison not in EQUALITIES:
            return compared(self._number(left), comparison, self._number(right))
        as_numbers = Type.NUMBER in types or Type.BOOLEAN in types
        equal = compared(self._number(left), "=", self._number(right)) if as_numbers else self._same_text(left, right)
        present = [Present(self._field(side)) for side in (left, right) if type_of(side) is Type.NODES]
        if comparison == "!=":
            return AllOf((*present, Not(equal)))
        return equal if isinstance(equal, OneOf | Within | Alike) else AllOf((*present, equal))

    def _same_text(self, left: Expression, right: Expression) -> Condition:
        if type_of(left) is Type.NODES:
            name = self._field(left)
            if type_of(right) is Type.NODES:
                other = self._field(right)
                if FIELD[name].kind.name == FIELD[other].kind.name and not {name, other} & self.view.pseudonyms:
                    return Alike(name, other)
            elif isinstance(string := self._string(right), Words):
                return _equals_text(name, string.text)
        return Compared(self._string(left), "=", self._string(right))

    def _position(self, comparison: str, bound: Expression) -> Condition:
        if self.among is None:
            raise NotCompilable("a position")
        match bound:
            case Call("last"):
                from_end, number = True, self._number(Number(0))
            case Operation("-", (start, distance)) if start == _LAST:
                from_end, number = True, self._number(distance)
            case _:
                from_end, number = False, self._number(bound)
        if not isinstance(number, Constant):
            raise NotCompilable("a position that depends on the record")
        if math.isnan(number.value):
            return Always(False)
        place = max(-1.0, min(number.value, _FARTHEST)) + from_end
        comparison = MIRRORED[comparison] if from_end else comparison
        up_to, before = math.floor(place), math.ceil(place) - 1
        lower = {"=": before, ">=": before, ">": up_to}.get(comparison, 0)
        upper = {"=": up_to, "<=": up_to, "<": before}.get(comparison)
        if upper is not None and upper <= max(lower, 0):
            return Always(False)
        sides = [(upper or 0, False), (lower, True)]
        return AllOf(tuple(Positioned(Boundary(self.among, at, from_end), beyond) for at, beyond in sides if at > 0))


def _equals_text(name: str, text: str) -> Condition:
    """Whether the field's element holds just this text."""
    field = FIELD[name]
    if field.kind.is_text:
        return OneOf(name, (text,))
    try:
        value = field.parse(text)
    except InvalidValue:
        return Always(False)
    if value is None or field.kind.to_xml(value) != text:
        return Always(False)
    stored = getattr(to_row(Record(**{field.attribute: value})), field.attribute)
    return Within(name, stored, stored)


def _starts_with(text: String, part: String) -> Condition:
    match text, part:
        case FieldText(name), Words(prefix) if prefix and FIELD[name].kind.name == "time":
            # Times sort as their texts do, so a prefix is a period, and an index can find it.
            def start_of(time: int) -> str:
                return format_time(from_seconds(time))[: len(prefix)]

            first = first_that(lambda time: start_of(time) >= prefix, *_ALL_TIME)
            return Within(name, first, first_that(lambda time: start_of(time) > prefix, *_ALL_TIME) - 1)
    return StartsWith(text, part)


def _unplanned(expression: Expression) -> NotCompilable:
    return NotCompilable(f"{expression.name}()" if isinstance(expression, Call) else "a number or boolean as a string")
