"""XPath's conversions between text and numbers, and `g:seconds`."""

import math
import re
from contextlib import suppress
from decimal import Decimal

from guacs.protocol.errors import InvalidValue
from guacs.protocol.values import format_decimal, parse_duration, parse_time
from guacs.protocol.wire.markup import leaf

_NUMBER = re.compile(r"[ \t\r\n]*-?([0-9]+(\.[0-9]*)?|\.[0-9]+)[ \t\r\n]*")
_DATE = re.compile(r"\s*\d{4}-\d\d-\d\d\s*")


def to_number(text: str) -> float:
    return float(text) if _NUMBER.fullmatch(text) else math.nan


def number_text(number: float | Decimal) -> str:
    """With no exponent, and only as many digits as tell it from its neighbours."""
    exact = Decimal(str(number))
    return format_decimal(exact) if exact.is_finite() else str(exact)


def seconds(text: str) -> float:
    """A duration's length, or the time since 1970 of a time or of a date's start in UTC. Other text is NaN."""
    with suppress(InvalidValue):
        return parse_time(f"{text.strip()}T00:00" if _DATE.fullmatch(text) else text).timestamp()
    with suppress(InvalidValue):
        return parse_duration(text)
    return math.nan


def value_xml(value: bool | float | Decimal | str) -> str:
    if isinstance(value, bool | str):
        return leaf("g:Value", value, type="boolean" if isinstance(value, bool) else "string")
    return leaf("g:Value", number_text(value), type="number")
