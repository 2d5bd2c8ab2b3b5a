"""The state of one decision in progress, and what a rule or policy makes of it."""

import datetime as dt
from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

from authz import names
from authz._datatypes import DATA_TYPES, DataType
from authz.context import Attribute, DecidingRule, Decision, Obligation, PolicyIdentifier, Request, Result

_CLOCK = (names.CURRENT_TIME, names.CURRENT_DATE, names.CURRENT_DATE_TIME)


class IndeterminateError(Exception):
    def __init__(self, message: str, status: str = names.PROCESSING_ERROR) -> None:
        super().__init__(message)
        self.status = status


class Outcome(NamedTuple):
    """For Indeterminate, `could_be` holds the effects that were possible: the standard's {D}, {P} and {DP}."""

    decision: Decision
    obligations: tuple[Obligation, ...] = ()
    advice: tuple[Obligation, ...] = ()
    rules: tuple[DecidingRule, ...] = ()
    could_be: frozenset[Decision] = frozenset()
    status: str = names.OK
    message: str = ""


NOT_APPLICABLE = Outcome(Decision.NOT_APPLICABLE)
EITHER = frozenset({Decision.PERMIT, Decision.DENY})


def failed(error: IndeterminateError, could_be: frozenset[Decision], rules: tuple[DecidingRule, ...] = ()) -> Outcome:
    return Outcome(Decision.INDETERMINATE, rules=rules, could_be=could_be, status=error.status, message=str(error))


class AttributeKey(NamedTuple):
    category: str
    id: str
    data_type: DataType
    issuer: str | None


class Evaluation:
    def __init__(self, request: Request) -> None:
        self.request = request
        self.memo: dict[object, Any] = {}  # bags, variables and referenced policies are each worked out once
        self.applicable: list[PolicyIdentifier] = []
        self._attributes: dict[tuple[str, str], list[Attribute]] = {}
        for attribute in request.attributes:
            self._attributes.setdefault((attribute.category, attribute.id), []).append(attribute)

    def bag(self, key: AttributeKey) -> tuple[Any, ...]:
        bag: tuple[Any, ...] | None = self.memo.get(key)
        if bag is None:
            try:
                bag = self.memo[key] = tuple(map(key.data_type.parse, self.texts(key)))
            except ValueError as error:
                raise IndeterminateError(f"attribute {key.id}: {error}", names.SYNTAX_ERROR) from None
        return bag

    def texts(self, key: AttributeKey) -> list[str]:
        attributes = self._attributes.get((key.category, key.id))
        if attributes is None and key.category == names.ENVIRONMENT and key.id in _CLOCK:
            attributes = [each for each in self._clock if each.id == key.id]
        return [
            value.text
            for attribute in attributes or ()
            if key.issuer is None or key.issuer == attribute.issuer
            for value in attribute.values
            if DATA_TYPES.get(value.data_type) is key.data_type
        ]

    def result(self, outcome: Outcome) -> Result:
        return Result(
            outcome.decision,
            outcome.status,
            outcome.message,
            outcome.obligations,
            outcome.advice,
            outcome.rules,
            tuple([each for each in self.request.attributes if each.include_in_result]),
            tuple(dict.fromkeys(self.applicable)) if self.request.return_policy_ids else None,
        )

    @cached_property
    def _clock(self) -> tuple[Attribute, ...]:
        now = dt.datetime.now(dt.UTC)
        readings = {names.CURRENT_TIME: now.timetz(), names.CURRENT_DATE: now.date(), names.CURRENT_DATE_TIME: now}
        return Request.of(environment=readings).attributes


Evaluate = Callable[[Evaluation], Any]
Decide = Callable[[Evaluation], Outcome]
Test = Callable[[Evaluation], bool]


def once(evaluate: Evaluate) -> Evaluate:
    """Evaluate at most once in a decision, so that shared parts cannot multiply the work."""

    def remembered(evaluation: Evaluation) -> Any:
        if evaluate not in evaluation.memo:
            try:
                evaluation.memo[evaluate] = evaluate(evaluation)
            except IndeterminateError as error:
                evaluation.memo[evaluate] = error
        value = evaluation.memo[evaluate]
        if isinstance(value, IndeterminateError):
            raise value
        return value

    return remembered
