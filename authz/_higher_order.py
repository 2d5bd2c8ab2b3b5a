"""Functions that apply another function across bags."""

from collections.abc import Callable, Iterable, Sequence
from itertools import product
from typing import Any

from authz._datatypes import BOOLEAN
from authz._functions import Bag, BagOf, Function, Type, identifier

_Quantifier = Callable[[Iterable[Any]], bool]

_ACROSS_ALL_PAIRINGS: dict[str, _Quantifier] = {"any-of": any, "all-of": all, "any-of-any": any}
_ACROSS_TWO_BAGS: dict[str, tuple[_Quantifier, _Quantifier]] = {
    "all-of-any": (all, any),
    "any-of-all": (any, all),
    "all-of-all": (all, all),
}
HIGHER_ORDER = {
    identifier(version, name): name
    for version in ("1.0", "3.0")
    for name in ("map", *_ACROSS_ALL_PAIRINGS, *_ACROSS_TWO_BAGS)
}


def specialise(name: str, inner: Function, given: Sequence[Type]) -> Function:
    """The first-order function that `name` amounts to for one inner function, or ValueError if they do not fit."""
    are_bags = [isinstance(each, BagOf) for each in given]
    call = _strict(inner)

    def across_pairings(*arguments: Any) -> Iterable[Any]:
        bags = (each if is_bag else (each,) for each, is_bag in zip(arguments, are_bags, strict=True))
        return (call(*pairing) for pairing in product(*bags))

    if name in _ACROSS_TWO_BAGS:
        if are_bags != [True, True]:
            raise ValueError(f"{name} takes a function and two bags")
    elif not given or (name != "any-of-any" and sum(are_bags) != 1):
        raise ValueError(f"{name} takes a function and then {'arguments' if name == 'any-of-any' else 'just one bag'}")
    if name == "map":
        if isinstance(inner.result, BagOf):
            raise ValueError("map needs a function that returns one value")
        return Function(lambda *arguments: tuple(across_pairings(*arguments)), BagOf(inner.result), tuple(given))
    if inner.result is not BOOLEAN:
        raise ValueError(f"{name} needs a function that returns boolean")
    if name in _ACROSS_ALL_PAIRINGS:
        quantifier = _ACROSS_ALL_PAIRINGS[name]
        return Function(lambda *arguments: quantifier(across_pairings(*arguments)), BOOLEAN, tuple(given))
    of_first, of_second = _ACROSS_TWO_BAGS[name]

    def across_two_bags(first: Bag, second: Bag) -> bool:
        return of_first(of_second(call(a, b) for b in second) for a in first)

    return Function(across_two_bags, BOOLEAN, tuple(given))


def _strict(function: Function) -> Callable[..., Any]:
    if function.lazy:
        return lambda *values: function.call(len(values), iter(values))
    return function.call
