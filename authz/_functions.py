"""The standard's first-order functions. One that has no answer raises ValueError or ArithmeticError."""

import math
import operator
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache, partial, reduce
from typing import Any, NamedTuple

from authz import _addresses, _times, names
from authz import _datatypes as types
from authz._datatypes import ANY_URI, BOOLEAN, DATE, DATE_TIME, DOUBLE, INTEGER, STRING, TIME, DataType
from authz._evaluation import IndeterminateError

Bag = tuple[Any, ...]


class BagOf(NamedTuple):
    item: DataType

    @property
    def name(self) -> str:
        return f"bag of {self.item.name}"


Type = DataType | BagOf


@dataclass(frozen=True, slots=True)
class Function:
    """`more` is the type of any further arguments. A `lazy` function gets their count and an iterator over them."""

    call: Callable[..., Any]
    result: Type
    parameters: tuple[Type, ...]
    more: Type | None = None
    lazy: bool = False


def identifier(version: str, name: str) -> str:
    return f"urn:oasis:names:tc:xacml:{version}:function:{name}"


FUNCTIONS: dict[str, Function] = {}


def _define(
    versions: str,
    name: str,
    call: Callable[..., Any],
    result: Type,
    *parameters: Type,
    more: Type | None = None,
    lazy: bool = False,
) -> None:
    for version in versions.split():
        FUNCTIONS[identifier(version, name)] = Function(call, result, parameters, more, lazy)


def equal(first: object, second: object) -> bool:
    return first is second or first == second


def _one_and_only(bag: Bag) -> Any:
    if len(bag) != 1:
        raise ValueError(f"expected one value, but the bag holds {len(bag)}")
    return bag[0]


def _union(*bags: Bag) -> Bag:
    return tuple(dict.fromkeys(value for bag in bags for value in bag))


def _intersection(first: Bag, second: Bag) -> Bag:
    return tuple(filter(set(second).__contains__, dict.fromkeys(first)))


def _define_bags_and_sets() -> None:
    for item in (*types.WITH_EQUALITY, *types.NETWORK):
        versions = "2.0" if item in types.NETWORK else "1.0 3.0" if item in types.DURATIONS else "1.0"
        define = partial(_define, versions)
        bag, name = BagOf(item), item.name
        define(f"{name}-one-and-only", _one_and_only, item, bag)
        define(f"{name}-bag-size", len, INTEGER, bag)
        define(f"{name}-bag", lambda *values: values, bag, more=item)
        if item in types.WITH_EQUALITY:
            define(f"{name}-equal", equal, BOOLEAN, item, item)
            define(f"{name}-is-in", lambda value, values: value in values, BOOLEAN, item, bag)
            define(f"{name}-intersection", _intersection, bag, bag, bag)
            define(f"{name}-union", _union, bag, bag, bag, more=bag)
            define(f"{name}-at-least-one-member-of", lambda a, b: not set(a).isdisjoint(b), BOOLEAN, bag, bag)
            define(f"{name}-subset", lambda a, b: set(a) <= set(b), BOOLEAN, bag, bag)
            define(f"{name}-set-equals", lambda a, b: set(a) == set(b), BOOLEAN, bag, bag)


def _define_comparisons() -> None:
    for item in types.ORDERED:
        _define("1.0", f"{item.name}-greater-than", operator.gt, BOOLEAN, item, item)
        _define("1.0", f"{item.name}-greater-than-or-equal", operator.ge, BOOLEAN, item, item)
        _define("1.0", f"{item.name}-less-than", operator.lt, BOOLEAN, item, item)
        _define("1.0", f"{item.name}-less-than-or-equal", operator.le, BOOLEAN, item, item)
    _define("2.0", "time-in-range", _times.time_in_range, BOOLEAN, TIME, TIME, TIME)
    _define("1.0", "x500Name-match", _addresses.x500_name_match, BOOLEAN, types.X500_NAME, types.X500_NAME)
    _define("1.0", "rfc822Name-match", _addresses.rfc822_name_match, BOOLEAN, STRING, types.RFC822_NAME)


def _fold(operation: Callable[[Any, Any], Any], *numbers: Any) -> Any:
    result = reduce(operation, numbers)
    return types.one_nan(result) if isinstance(result, float) else result


def _integer_divide(dividend: int, divisor: int) -> int:
    """Rounds toward zero, as XPath does and Python does not."""
    quotient = abs(dividend) // abs(divisor)
    return quotient if (dividend < 0) == (divisor < 0) else -quotient


def _whole(rounding: Callable[[float], int], number: float) -> float:
    return float(rounding(number)) if math.isfinite(number) else number


def _define_arithmetic() -> None:
    for number in (INTEGER, DOUBLE):
        _define("1.0", f"{number.name}-add", partial(_fold, operator.add), number, number, number, more=number)
        _define("1.0", f"{number.name}-multiply", partial(_fold, operator.mul), number, number, number, more=number)
        _define("1.0", f"{number.name}-subtract", partial(_fold, operator.sub), number, number, number)
    _define("1.0", "integer-divide", _integer_divide, INTEGER, INTEGER, INTEGER)
    _define("1.0", "integer-mod", lambda a, b: a - b * _integer_divide(a, b), INTEGER, INTEGER, INTEGER)
    _define("1.0", "integer-abs", abs, INTEGER, INTEGER)
    _define("1.0", "double-divide", partial(_fold, operator.truediv), DOUBLE, DOUBLE, DOUBLE)
    _define("1.0", "double-abs", lambda number: types.one_nan(abs(number)), DOUBLE, DOUBLE)
    _define("1.0", "round", partial(_whole, round), DOUBLE, DOUBLE)
    _define("1.0", "floor", partial(_whole, math.floor), DOUBLE, DOUBLE)
    _define("1.0", "double-to-integer", int, INTEGER, DOUBLE)
    _define("1.0", "integer-to-double", float, DOUBLE, INTEGER)


def _define_date_arithmetic() -> None:
    define = partial(_define, "1.0 3.0")
    define("dateTime-add-dayTimeDuration", _times.add_seconds, DATE_TIME, DATE_TIME, types.DAY_TIME)
    define("dateTime-subtract-dayTimeDuration", _times.subtract_seconds, DATE_TIME, DATE_TIME, types.DAY_TIME)
    for moment in (DATE, DATE_TIME):
        define(f"{moment.name}-add-yearMonthDuration", _times.add_months, moment, moment, types.YEAR_MONTH)
        define(f"{moment.name}-subtract-yearMonthDuration", _times.subtract_months, moment, moment, types.YEAR_MONTH)


def _n_of(count: int, arguments: Iterator[Any]) -> bool:
    needed, left = next(arguments), count - 1
    if not 0 <= needed <= left:
        raise ValueError(f"{needed} of {left} arguments cannot be true")
    while 0 < needed <= left:
        needed -= next(arguments)
        left -= 1
    return bool(needed == 0)


def _define_logic() -> None:
    _define("1.0", "or", lambda _, arguments: any(arguments), BOOLEAN, more=BOOLEAN, lazy=True)
    _define("1.0", "and", lambda _, arguments: all(arguments), BOOLEAN, more=BOOLEAN, lazy=True)
    _define("1.0", "n-of", _n_of, BOOLEAN, INTEGER, more=BOOLEAN, lazy=True)
    _define("1.0", "not", operator.not_, BOOLEAN, BOOLEAN)


@lru_cache(maxsize=1024)
def regular_expression(pattern: str) -> re.Pattern[str]:
    from elementpath.regex import RegexError, translate_pattern

    depth = 0

    # elementpath gives \w and \s their XML Schema meaning only between brackets.
    def bracketed(found: re.Match[str]) -> str:
        nonlocal depth
        piece = found.group()
        depth += (piece == "[") - (piece == "]")
        if depth or piece not in (r"\w", r"\W", r"\s", r"\S"):
            return piece
        return f"[{'^' if piece.isupper() else ''}{piece.lower()}]"

    try:
        return re.compile(translate_pattern(re.sub(r"\\.|[\[\]]", bracketed, pattern)))
    except (RegexError, re.error, OverflowError, RecursionError) as error:
        raise ValueError(f"{pattern[:80]!r} is not a valid regular expression: {error}") from None


def regexp_match(pattern: str, value: object) -> bool:
    return regular_expression(pattern).search(str(value)) is not None


def _substring(text: str, start: int, end: int) -> str:
    stop = len(text) if end == -1 else end
    if not 0 <= start <= stop <= len(text):
        raise ValueError(f"positions {start} to {end} are outside a text of {len(text)} characters")
    return text[start:stop]


def _from_string(data_type: DataType, text: str) -> Any:
    try:
        return data_type.parse(text)
    except ValueError as error:
        raise IndeterminateError(str(error), names.SYNTAX_ERROR) from None


def _concatenate(*texts: str) -> str:
    return "".join(texts)


def _define_texts() -> None:
    _define("1.0", "string-normalize-space", lambda text: text.strip(types.XML_SPACE), STRING, STRING)
    _define("1.0", "string-normalize-to-lower-case", str.lower, STRING, STRING)
    _define("3.0", "string-equal-ignore-case", lambda a, b: a.lower() == b.lower(), BOOLEAN, STRING, STRING)
    _define("2.0", "string-concatenate", _concatenate, STRING, STRING, STRING, more=STRING)
    for name in ("uri-string-concatenate", "url-string-concatenate"):  # 2.0 has both spellings
        _define("2.0", name, _concatenate, ANY_URI, ANY_URI, STRING, more=STRING)
    for item in (STRING, ANY_URI):
        _define("3.0", f"{item.name}-starts-with", lambda part, text: text.startswith(part), BOOLEAN, STRING, item)
        _define("3.0", f"{item.name}-ends-with", lambda part, text: text.endswith(part), BOOLEAN, STRING, item)
        _define("3.0", f"{item.name}-contains", lambda part, text: part in text, BOOLEAN, STRING, item)
        _define("3.0", f"{item.name}-substring", _substring, STRING, item, INTEGER, INTEGER)
    for name in ("string-regexp-match", "regexp-string-match"):
        _define("1.0", name, regexp_match, BOOLEAN, STRING, STRING)
    for item in (ANY_URI, types.X500_NAME, types.RFC822_NAME, *types.NETWORK):
        _define("2.0", f"{item.name}-regexp-match", regexp_match, BOOLEAN, STRING, item)
    for item in {*types.DATA_TYPES.values()} - {STRING, types.HEX_BINARY, types.BASE64_BINARY}:
        _define("3.0", f"{item.name}-from-string", partial(_from_string, item), item, STRING)
        _define("3.0", f"string-from-{item.name}", item.format, STRING, item)


_define_bags_and_sets()
_define_comparisons()
_define_arithmetic()
_define_date_arithmetic()
_define_logic()
_define_texts()
