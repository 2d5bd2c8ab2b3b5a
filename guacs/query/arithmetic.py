"""Plan arithmetic, where SQL is sure to give what XPath's doubles give."""

import math
import operator
from collections.abc import Callable

from guacs.store.plans.conditions import COMPARISONS, Always, Compared, Condition, Within
from guacs.store.plans.values import Arithmetic, Constant, Numeric, Quantity, Quotient, Remainder

MIRRORED = {"=": "=", "!=": "!=", "<": ">", "<=": ">=", ">": "<", ">=": "<="}
_LOWEST, _HIGHEST = -(2**63), 2**63 - 1
# PostgreSQL fails on overflow and underflow, and whether a query fails must not depend on the rows.
_SAFE = 1e300


class NotCompilable(Exception):
    """Valid XPath that has no plan. The message names the part that has none."""


def _divide(left: float, right: float) -> float:
    return left / right if right else left * math.copysign(math.inf, right)


def _remainder(left: float, right: float) -> float:
    return math.fmod(left, right) if right and math.isfinite(left) else math.nan


_OF_CONSTANTS: dict[str, Callable[[float, float], float]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "div": _divide,
    "mod": _remainder,
}


def calculated(left: Numeric, sign: str, right: Numeric) -> Numeric:
    if isinstance(left, Constant) and isinstance(right, Constant):
        return Constant(_OF_CONSTANTS[sign](left.value, right.value))
    _require_safe(left, right)
    result: Numeric
    if sign == "div":
        if right.extent.minus_zero:
            raise NotCompilable("div by what may be a negative zero")
        result = Quotient(left, right)
    elif sign == "mod":
        fits = all(each.largest < 2**63 and not each.infinite for each in (left.extent, right.extent))
        if not fits or right.extent.finest < 1:
            raise NotCompilable("mod of text or bytes, or by a fraction")
        result = Remainder(left, right)
    else:
        result = Arithmetic(left, sign, right)
    _require_safe(result)
    return result


def _require_safe(*numbers: Numeric) -> None:
    if any(number.extent.largest > _SAFE or number.extent.finest < 1 / _SAFE for number in numbers):
        raise NotCompilable("arithmetic that may overflow")


def compared(left: Numeric, comparison: str, right: Numeric) -> Condition:
    """Any comparison but `!=`."""
    if isinstance(left, Constant):
        if isinstance(right, Constant):
            return Always(COMPARISONS[comparison](left.value, right.value))
        left, comparison, right = right, MIRRORED[comparison], left
    if not isinstance(right, Constant):
        return Compared(left, comparison, right)
    if math.isnan(bound := right.value):
        return Always(False)
    if not isinstance(left, Quantity):
        return Compared(left, comparison, right)
    per_unit = left.per_unit
    reaching = first_that(lambda stored: stored / per_unit >= bound, _LOWEST, _HIGHEST)
    passing = first_that(lambda stored: stored / per_unit > bound, _LOWEST, _HIGHEST)
    lowest = {"=": reaching, ">=": reaching, ">": passing}.get(comparison, _LOWEST)
    highest = {"=": passing - 1, "<=": passing - 1, "<": reaching - 1}.get(comparison, _HIGHEST)
    if lowest > highest:
        return Always(False)
    return Within(left.name, None if lowest == _LOWEST else lowest, None if highest == _HIGHEST else highest)


def first_that(holds: Callable[[int], bool], lowest: int, highest: int) -> int:
    """Where a test that stays true once it is true begins to hold, or `highest` + 1. `bisect` stops at 63 bits."""
    while lowest <= highest:
        middle = (lowest + highest) // 2
        lowest, highest = (lowest, middle - 1) if holds(middle) else (middle + 1, highest)
    return lowest
