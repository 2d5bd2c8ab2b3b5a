"""Compiled rules and policies. They have slots, since closures would scatter each over the heap and miss the cache."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from authz._combining import Algorithm
from authz._evaluation import EITHER, NOT_APPLICABLE, Evaluation, IndeterminateError, Outcome, Test, failed
from authz._targets import Member
from authz.context import Decision, Obligation, PolicyIdentifier

# An obligation or a piece of advice, or where it depends on the request, the function that makes it
Due = Obligation | Callable[[Evaluation], Obligation]


@dataclass(frozen=True, slots=True)
class Duties:
    """Obligations and advice, each with the effect that calls for it."""

    obligations: tuple[tuple[Decision, Due], ...]
    advice: tuple[tuple[Decision, Due], ...]

    def added_to(self, outcome: Outcome, evaluation: Evaluation) -> Outcome:
        decision = outcome.decision
        try:
            due = _made(self.obligations, decision, evaluation)
            advised = _made(self.advice, decision, evaluation)
        except IndeterminateError as error:
            return failed(error, frozenset([decision]), outcome.rules)
        return Outcome(decision, (*outcome.obligations, *due), (*outcome.advice, *advised), outcome.rules)


@dataclass(frozen=True, slots=True)
class CompiledRule:
    applies: Test
    condition: Test | None
    effect: Outcome
    duties: Duties | None

    def decide(self, evaluation: Evaluation) -> Outcome:
        try:
            if not self.applies(evaluation) or (self.condition and not self.condition(evaluation)):
                return NOT_APPLICABLE
        except IndeterminateError as error:
            return failed(error, frozenset([self.effect.decision]), self.effect.rules)
        return self.duties.added_to(self.effect, evaluation) if self.duties else self.effect


@dataclass(frozen=True, slots=True)
class CompiledPolicy:
    """A policy or a policy set."""

    applies: Test
    algorithm: Algorithm
    candidates: Callable[[Evaluation], Sequence[Member]]
    duties: Duties | None
    identifier: PolicyIdentifier
    xacml_version: str

    def decide(self, evaluation: Evaluation) -> Outcome:
        try:
            if not self.applies(evaluation):
                return NOT_APPLICABLE
        except IndeterminateError as error:
            if self.xacml_version != "3.0":
                return failed(error, EITHER)
            return _in_doubt(self.algorithm(self.candidates(evaluation), evaluation), error)
        outcome = self.algorithm(self.candidates(evaluation), evaluation)
        if self.duties and outcome.decision in EITHER:
            outcome = self.duties.added_to(outcome, evaluation)
        if outcome.decision in EITHER:
            evaluation.applicable.append(self.identifier)
        return outcome


def _made(duties: Sequence[tuple[Decision, Due]], decision: Decision, evaluation: Evaluation) -> list[Obligation]:
    return [due if isinstance(due, Obligation) else due(evaluation) for effect, due in duties if effect is decision]


def _in_doubt(combined: Outcome, error: IndeterminateError) -> Outcome:
    """The value of a 3.0 policy whose own target is Indeterminate."""
    if combined is NOT_APPLICABLE:
        return combined
    could_be = combined.could_be if combined.decision is Decision.INDETERMINATE else frozenset([combined.decision])
    return failed(error, could_be)
