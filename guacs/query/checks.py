"""Refuse what an expression may not ask, and what cannot be what its author means. No record is read to decide."""

import math
from dataclasses import dataclass, replace
from typing import Protocol

from guacs.protocol.capacity import CAPACITY_FIELDS, NODE_CAPACITY
from guacs.protocol.errors import AccessDenied, InvalidValue, quoted, suggestion
from guacs.protocol.record import FIELD
from guacs.protocol.view import View
from guacs.protocol.wire.namespaces import GUACS
from guacs.query.scalars import seconds, to_number
from guacs.query.syntax import (
    ANY_NODE,
    DOWNWARD,
    EQUALITIES,
    ORDERINGS,
    SECONDS,
    STRUCTURAL,
    TEXT_NODE,
    Call,
    Expression,
    Filter,
    Literal,
    Name,
    Operation,
    Path,
    Step,
)

CAPACITY = Name(GUACS, NODE_CAPACITY)
CAPACITY_NAMES = tuple(field.name for field in CAPACITY_FIELDS)
_TIMES = {name for name, field in FIELD.items() if field.kind.name == "time"} | {"Time"}
_DURATIONS = {name for name, field in FIELD.items() if field.kind.name == "duration"}
_INWARD = (*DOWNWARD, "self", "descendant-or-self", "attribute")


class Vocabulary(Protocol):
    """The names of one kind of document."""

    def is_other_property(self, name: Name) -> bool:
        """Whether what is inside an element of that name is no part of a record."""

    def require(self, name: Name) -> None:
        """Refuse a name that is withheld or means nothing here."""


def misspelt(name: Name, choices: list[str], what: str) -> InvalidValue:
    """`choices` are local names in our namespace."""
    if not name.namespace and name.local in choices:
        return InvalidValue(f"{quoted(name.local)} has no prefix, so it matches nothing; did you mean g:{name.local}?")
    advice = suggestion(f"g:{name.local}", (f"g:{choice}" for choice in choices))
    return InvalidValue(f"{quoted(str(name.local))} is not {what}; {advice}")


@dataclass(frozen=True)
class _Subject:
    """What a value is known to be made of: the fields that it names, and the other property that holds it."""

    fields: frozenset[str] = frozenset()
    inside: Name | None = None


def check(expression: Expression, view: View, vocabulary: Vocabulary) -> None:
    _Checker(view, vocabulary).subject(expression, _Subject())


@dataclass(frozen=True)
class _Checker:
    view: View
    vocabulary: Vocabulary

    def subject(self, expression: Expression, context: _Subject) -> _Subject:
        match expression:
            case Path(steps, absolute, start):
                subject = self.subject(start, context) if start else _Subject() if absolute else context
                for step in steps:
                    subject = self._filtered(self._after(step, subject), step.predicates)
                return subject
            case Filter(nodes, predicates):
                return self._filtered(self.subject(nodes, context), predicates)
            case Call(operation, operands) | Operation(operation, operands):
                subjects = [self.subject(operand, context) for operand in operands]
                self._check_use(operation, operands, subjects)
                if operation not in ("|", "string", "number", "+", "-", "*", "div", "mod"):
                    return _Subject()
                insides = {subject.inside for subject in subjects}
                fields = frozenset[str]().union(*(subject.fields for subject in subjects))
                return _Subject(fields, insides.pop() if len(insides) == 1 else None)
        return _Subject()

    def _filtered(self, subject: _Subject, predicates: tuple[Expression, ...]) -> _Subject:
        for predicate in predicates:
            self.subject(predicate, subject)
        return subject

    def _after(self, step: Step, subject: _Subject) -> _Subject:
        if step.axis not in _INWARD:
            subject = _Subject()
        if (name := step.name) is None:
            stays = step.axis == "self" or step.test in (TEXT_NODE, ANY_NODE)
            return subject if stays else replace(subject, fields=frozenset())
        if subject.inside == CAPACITY and name != CAPACITY and name.namespace in (GUACS, ""):
            if not name.namespace or name.local not in CAPACITY_NAMES:
                raise misspelt(name, list(CAPACITY_NAMES), f"a field of {NODE_CAPACITY}")
            return _Subject(frozenset({str(name.local)}), CAPACITY)
        if subject.inside:
            return _Subject(inside=subject.inside)
        self.vocabulary.require(name)
        if self.vocabulary.is_other_property(name):
            return _Subject(inside=name)
        return _Subject(frozenset({str(name.local)} if name.namespace == GUACS else ()))

    def _check_use(self, operation: str, operands: tuple[Expression, ...], subjects: list[_Subject]) -> None:
        for operand, subject in zip(operands, subjects, strict=True):
            masked = not subject.inside and subject.fields & self.view.pseudonyms
            if masked and operation not in (*STRUCTURAL, *EQUALITIES, "string"):
                raise AccessDenied(
                    f"the field {min(masked)} shows to you as a pseudonym, which supports only = and !=, "
                    f"not {operation}"
                )
            if operation in ORDERINGS:
                _check_ordered(operation, operand, subject)
            if operation == SECONDS and isinstance(operand, Literal) and math.isnan(seconds(operand.text)):
                raise InvalidValue(
                    f"g:seconds is given {quoted(operand.text)}, which is neither a time such as "
                    "2026-03-31T14:00:00Z, a date, nor a duration such as PT45M"
                )


def _check_ordered(operator: str, operand: Expression, subject: _Subject) -> None:
    cause = f"is always false in XPath 1.0, where {operator} compares numbers"
    if names := subject.fields & _TIMES:
        example = f"g:seconds(g:{min(names)}) {operator} g:seconds('2026-03-01T00:00:00Z')"
        raise InvalidValue(f"comparing the time {min(names)} {cause}; write {example}")
    if names := subject.fields & _DURATIONS:
        example = f"g:seconds(g:{min(names)}) {operator} 3600"
        raise InvalidValue(f"comparing the duration {min(names)} {cause}; write {example}")
    if isinstance(operand, Literal) and math.isnan(to_number(operand.text)) and not math.isnan(seconds(operand.text)):
        raise InvalidValue(f"comparing {quoted(operand.text)} {cause}; write g:seconds('{operand.text[:80]}')")
