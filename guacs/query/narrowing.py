"""The records that an expression with no plan of its own can need, found from those of its predicates that have one."""

from contextlib import suppress
from dataclasses import replace

from guacs.query.arithmetic import NotCompilable
from guacs.query.conditions import any_of, conjuncts, require_fit
from guacs.query.selections import Selected
from guacs.query.syntax import DOWNWARD, HISTORY, Expression, Operation, Step, is_positional
from guacs.store.plans.conditions import AllOf, Positioned
from guacs.store.plans.scope import Scope


def narrowed(scope: Scope, entries: list[Step | None]) -> Scope:
    """A record is kept if any entry may admit it."""
    steps = [step for step in entries if step]
    if len(steps) < len(entries):
        return scope
    either = any_of(AllOf(_admitted(scope, step).conditions) for step in steps)
    try:
        require_fit([either])
    except NotCompilable:
        return scope
    return replace(scope, predicates=(*scope.predicates, *conjuncts(either)))


def _admitted(scope: Scope, step: Step) -> Selected:
    selected, is_exact = Selected(scope), step.test == HISTORY and step.axis in DOWNWARD
    for predicate in step.predicates:
        if is_positional(predicate):
            return _as_far_as(predicate, selected) if is_exact else selected
        for term in _terms(predicate):
            try:
                selected = selected.where((Operation("and", (term,)),), positions=False)
            except NotCompilable:
                is_exact = False
    return selected


def _terms(predicate: Expression) -> list[Expression]:
    if isinstance(predicate, Operation) and predicate.operator == "and":
        return [term for operand in predicate.operands for term in _terms(operand)]
    return [predicate]


def _as_far_as(predicate: Expression, selected: Selected) -> Selected:
    """Keep everything from one end to the farthest position asked for, so that positions from that end hold."""
    with suppress(NotCompilable):
        added = selected.where((predicate,)).conditions[len(selected.conditions) :]
        sides = [condition for condition in added if isinstance(condition, Positioned)]
        if len(sides) == len(added) and len({side.boundary.from_end for side in sides}) == 1:
            return replace(selected, conditions=(*selected.conditions, *(side for side in sides if not side.beyond)))
    return selected
