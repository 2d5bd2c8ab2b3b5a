"""The rule- and policy-combining algorithms. All evaluate in document order, so each is also its ordered form."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain
from typing import TypeVar

from authz._evaluation import EITHER, NOT_APPLICABLE, Evaluation, IndeterminateError, Outcome, failed
from authz._targets import Member
from authz.context import Decision

Algorithm = Callable[[Sequence[Member], Evaluation], Outcome]
_T = TypeVar("_T")

_PERMIT, _DENY, _INDETERMINATE = Decision.PERMIT, Decision.DENY, Decision.INDETERMINATE
_OPPOSITE = {_PERMIT: _DENY, _DENY: _PERMIT}


def _survey(
    winner: Decision, members: Sequence[Member], evaluation: Evaluation
) -> tuple[Outcome | None, list[Outcome], list[Outcome]]:
    """The first outcome with the winning effect, and before it those with the other effect and the errors."""
    others, errors = [], []
    for member in members:
        outcome = member.decide(evaluation)
        if outcome.decision is winner:
            return outcome, [], []
        if outcome.decision is _INDETERMINATE:
            errors.append(outcome)
        elif outcome is not NOT_APPLICABLE:
            others.append(outcome)
    return None, others, errors


def _overrides(winner: Decision, members: Sequence[Member], evaluation: Evaluation) -> Outcome:
    won, others, errors = _survey(winner, members, evaluation)
    if won:
        return won
    for error in errors:
        if winner in error.could_be:
            doubt = others or any(_OPPOSITE[winner] in each.could_be for each in errors)
            return error._replace(could_be=EITHER) if doubt else error
    if others:
        return _together(_OPPOSITE[winner], others)
    return errors[0] if errors else NOT_APPLICABLE


def _unless(winner: Decision, members: Sequence[Member], evaluation: Evaluation) -> Outcome:
    won, others, _ = _survey(winner, members, evaluation)
    return won or _together(_OPPOSITE[winner], others)


def _first_applicable(members: Sequence[Member], evaluation: Evaluation) -> Outcome:
    for member in members:
        outcome = member.decide(evaluation)
        if outcome is not NOT_APPLICABLE:
            return _plain(outcome)
    return NOT_APPLICABLE


def _only_one_applicable(members: Sequence[Member], evaluation: Evaluation) -> Outcome:
    try:
        applicable = [member for member in members if member.applies(evaluation)]
    except IndeterminateError as error:
        return failed(error, EITHER)
    if len(applicable) > 1:
        return failed(IndeterminateError(f"{len(applicable)} policies apply where only one may"), EITHER)
    return _first_applicable(applicable, evaluation)


def _legacy_rule_overrides(winner: Decision, members: Sequence[Member], evaluation: Evaluation) -> Outcome:
    outcome = _overrides(winner, members, evaluation)
    return _plain(outcome) if winner in outcome.could_be else outcome


def _legacy_policy_deny_overrides(members: Sequence[Member], evaluation: Evaluation) -> Outcome:
    permits = []
    for member in members:
        outcome = member.decide(evaluation)
        if outcome.decision is _DENY:
            return outcome
        if outcome.decision is _INDETERMINATE:
            return Outcome(_DENY, rules=outcome.rules)
        if outcome.decision is _PERMIT:
            permits.append(outcome)
    return _together(_PERMIT, permits) if permits else NOT_APPLICABLE


def _legacy_policy_permit_overrides(members: Sequence[Member], evaluation: Evaluation) -> Outcome:
    permit, denials, errors = _survey(_PERMIT, members, evaluation)
    if permit or denials:
        return permit or _together(_DENY, denials)
    return _plain(errors[0]) if errors else NOT_APPLICABLE


def _plain(outcome: Outcome) -> Outcome:
    """An algorithm that does not track extended Indeterminate reports {DP}."""
    return outcome._replace(could_be=EITHER) if outcome.decision is _INDETERMINATE else outcome


def _together(decision: Decision, outcomes: Sequence[Outcome]) -> Outcome:
    if len(outcomes) == 1:
        return outcomes[0]
    return Outcome(
        decision,
        _joined([each.obligations for each in outcomes]),
        _joined([each.advice for each in outcomes]),
        _joined([each.rules for each in outcomes]),
    )


def _joined(groups: Sequence[tuple[_T, ...]]) -> tuple[_T, ...]:
    """A policy reached along two paths, as in a role hierarchy, contributes once."""
    return tuple({id(each): each for each in chain.from_iterable(groups)}.values())


def _table(kind: str, legacy_deny: Algorithm, legacy_permit: Algorithm) -> dict[str, Algorithm]:
    algorithms: list[tuple[str, str, Algorithm]] = [
        ("1.0", "first-applicable", _first_applicable),
        ("1.0", "deny-overrides", legacy_deny),
        ("1.0", "permit-overrides", legacy_permit),
        ("1.1", "ordered-deny-overrides", legacy_deny),
        ("1.1", "ordered-permit-overrides", legacy_permit),
        ("3.0", "deny-overrides", partial(_overrides, _DENY)),
        ("3.0", "permit-overrides", partial(_overrides, _PERMIT)),
        ("3.0", "ordered-deny-overrides", partial(_overrides, _DENY)),
        ("3.0", "ordered-permit-overrides", partial(_overrides, _PERMIT)),
        ("3.0", "deny-unless-permit", partial(_unless, _PERMIT)),
        ("3.0", "permit-unless-deny", partial(_unless, _DENY)),
    ]
    if kind == "policy":
        algorithms.append(("1.0", "only-one-applicable", _only_one_applicable))
    return {
        f"urn:oasis:names:tc:xacml:{version}:{kind}-combining-algorithm:{name}": algorithm
        for version, name, algorithm in algorithms
    }


RULE_ALGORITHMS = _table("rule", partial(_legacy_rule_overrides, _DENY), partial(_legacy_rule_overrides, _PERMIT))
POLICY_ALGORITHMS = _table("policy", _legacy_policy_deny_overrides, _legacy_policy_permit_overrides)
