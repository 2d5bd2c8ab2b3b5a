"""Compile targets, and index siblings by them so that a decision never visits those that cannot match."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from authz import model, names
from authz._evaluation import Decide, Evaluation, IndeterminateError, Test
from authz._expressions import compile_bag, literal_value
from authz._functions import FUNCTIONS, equal

_MIN_TO_INDEX = 3


class _Need(NamedTuple):
    """A value that an attribute must have. Designators that ask the same thing have the same `attribute`."""

    attribute: tuple[object, ...]
    value: Any


_Needs = dict[_Need, model.Designator]


class Member(NamedTuple):
    """A compiled rule, policy or policy set. `indexable` is the part of its target that alone can rule it out."""

    decide: Decide
    applies: Test
    indexable: model.Target = ()
    height: int = 1


def compile_target(target: model.Target, compile_match: Callable[[model.Match], Test], xacml_version: str) -> Test:
    sections = [
        _settled_by(True, [_settled_by(False, [compile_match(each) for each in all_of]) for all_of in any_of])
        for any_of in target
    ]
    if xacml_version == "2.0":  # there, an error in one section outweighs a mismatch in another
        return lambda evaluation: all([section(evaluation) for section in sections])  # noqa: C419
    return _settled_by(False, sections)


def indexable_part(target: model.Target, xacml_version: str) -> model.Target:
    return () if xacml_version == "2.0" and len(target) > 1 and can_fail(target) else target


def can_fail(target: model.Target) -> bool:
    return any(_can_fail(each) for any_of in target for all_of in any_of for each in all_of)


def index(members: Sequence[Member]) -> Callable[[Evaluation], Sequence[Member]]:
    """A function that gives, in their order, the members whose target may match or fail."""
    if len(members) < _MIN_TO_INDEX:
        return lambda _: members
    choices = [[[_needs(all_of) for all_of in any_of] for any_of in member.indexable] for member in members]
    popularity = Counter(need for target in choices for any_of in target for all_of in any_of for need in all_of)
    always = []
    designators: dict[object, model.Designator] = {}
    positions: dict[object, dict[Any, list[int]]] = defaultdict(lambda: defaultdict(list))
    for position, target in enumerate(choices):
        needs = _rarest(target, popularity)
        if not needs:
            always.append(position)
        for need, designator in needs.items():
            designators[need.attribute] = designator
            positions[need.attribute][need.value].append(position)
    lookups = [(compile_bag(designators[attribute]), dict(by_value)) for attribute, by_value in positions.items()]

    def candidates(evaluation: Evaluation) -> Sequence[Member]:
        found = set(always)
        for bag, by_value in lookups:
            try:
                for value in bag(evaluation):
                    found.update(by_value.get(value, ()))
            except IndeterminateError:
                found.update(*by_value.values())  # each must meet the error itself
        return [members[position] for position in sorted(found)]

    return candidates


def _settled_by(decisive: bool, tests: Sequence[Test]) -> Test:
    """One decisive answer settles it, even after an error; otherwise an error stands."""
    if len(tests) == 1:
        return tests[0]

    def test(evaluation: Evaluation) -> bool:
        failure = None
        for each in tests:
            try:
                if each(evaluation) is decisive:
                    return decisive
            except IndeterminateError as error:
                failure = failure or error
        if failure:
            raise failure
        return not decisive

    return test


def _equality_designator(match: model.Match) -> model.Designator | None:
    is_equality = FUNCTIONS[match.function].call is equal
    return match.attribute if is_equality and isinstance(match.attribute, model.Designator) else None


def _can_fail(match: model.Match) -> bool:
    designator = _equality_designator(match)
    return not designator or designator.must_be_present or designator.data_type not in (names.STRING, names.ANY_URI)


def _needs(all_of: model.AllOf) -> _Needs:
    needs = {}
    for match in all_of:
        if each := _equality_designator(match):
            attribute = (each.category, each.attribute_id, each.data_type, each.issuer, each.must_be_present)
            needs[_Need(attribute, literal_value(match.literal))] = each
    return needs


def _rarest(target: list[list[_Needs]], popularity: Counter[_Need]) -> _Needs:
    """Needs of which a matching request must meet one, chosen to be shared with the fewest siblings."""
    options = [
        dict(min(all_of.items(), key=lambda item: popularity[item[0]]) for all_of in any_of)
        for any_of in target
        if all(any_of)
    ]
    return min(options, key=lambda needs: sum(popularity[need] for need in needs), default={})
