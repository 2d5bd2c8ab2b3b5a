"""One value as exact text, the same in CSV, JSON and tables."""

import math
import re
from datetime import datetime
from decimal import Decimal

from guacs.protocol.values import format_decimal, format_time

# Apostrophes that the text began with are counted too, so that the guard can always be taken off again.
_FORMULA = re.compile(r"'*(?:\s*[=+\-@]|[\t\r\n])")


class Figure(str):
    """A number that is already written out for people. A table aligns it as a number."""


def is_absent(value: object) -> bool:
    return value is None or (isinstance(value, float) and not math.isfinite(value))


def cell_text(value: object) -> str:
    if isinstance(value, str):
        return value
    if is_absent(value):
        return ""
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, float):
        return str(int(value)) if value.is_integer() else str(value)
    if isinstance(value, Decimal):
        return format_decimal(value)
    if isinstance(value, datetime):
        return format_time(value) if value.tzinfo else value.isoformat()
    if isinstance(value, list | tuple):
        return " ".join(map(cell_text, value))
    return str(value)


def guarded(text: str) -> str:
    """The text, after an apostrophe if a spreadsheet would take it for a formula."""
    return f"'{text}" if _FORMULA.match(text) else text


def unguarded(text: str) -> str:
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text
