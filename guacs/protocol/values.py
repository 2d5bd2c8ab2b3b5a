"""The kinds of value that a field can hold: read leniently, written strictly."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import MAXYEAR, MINYEAR, UTC, datetime
from decimal import Decimal
from typing import Any

from guacs.protocol.errors import InvalidValue, suggestion

_MAX_BYTES = 2**63 - 1
_MAX_COUNT = 2**31 - 1
_MAX_SECONDS = 10**12
_MAX_CHARGE = 10**12
_YEARS = range(1900, 9000)

_TIME = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(:\d\d([.,]\d+)?)?\s?(Z|[+-]\d\d(:?\d\d)?)?", re.ASCII)
_NUMBER = r"(\d+(?:\.\d*)?|\.\d+)"
_XML_DURATION = re.compile(
    rf"P(?=.)(?:0+Y)?(?:0+M)?(?:(\d+)D)?(?:T(?=.)(?:(\d+)H)?(?:(\d+)M)?(?:{_NUMBER}S)?)?", re.ASCII
)
_CLOCK_DURATION = re.compile(r"(?:(\d+)-)?(\d+):([0-5]\d):([0-5]\d(?:\.\d+)?)", re.ASCII)
_SECONDS = re.compile(rf"{_NUMBER}([eE][+-]?\d{{1,2}})?", re.ASCII)
_DECIMAL = re.compile(rf"[+-]?{_NUMBER}([eE][+-]?\d{{1,2}})?", re.ASCII)
_WHOLE = re.compile(r"([+-]?\d+)(?:\.0+)?", re.ASCII)
_ONE_GROUP = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}", re.ASCII)
_MANY_GROUPS = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}(?:\1\d{3})+", re.ASCII)
_MAX_NUMBER = 64


@dataclass(frozen=True)
class Kind:
    """`parse` takes non-blank text, and raises InvalidValue with a phrase that can follow that text."""

    name: str
    xml_type: str
    parse: Callable[[str], Any]
    to_xml: Callable[[Any], str] = str
    choices: tuple[str, ...] = ()
    longest: int = _MAX_NUMBER  # characters

    @property
    def is_text(self) -> bool:
        return self.name == "text"


def parse_time(text: str) -> datetime:
    """A time in UTC, in whole seconds. With no zone it is UTC already."""
    is_as_we_write = text[4::3] == "--T::Z" and len(text) == 20
    if not is_as_we_write and not _TIME.fullmatch(text := text.strip()):
        raise InvalidValue("is not a time such as 2005-09-13T17:24:50Z")
    try:
        time = datetime.fromisoformat(text)
    except ValueError as error:
        raise InvalidValue(f"is not a time: {error}") from None
    if time.tzinfo is not UTC and MINYEAR < time.year < MAXYEAR:
        time = time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
    if time.year not in _YEARS:
        raise InvalidValue(f"is outside the years {_YEARS[0]} to {_YEARS[-1]}")
    return time.replace(microsecond=0) if time.microsecond else time


def format_time(time: datetime) -> str:
    if time.tzinfo is not UTC:
        time = time.astimezone(UTC)
    return f"{time.date().isoformat()}T{time.time().isoformat()[:8]}Z"


def parse_duration(text: str) -> float:
    """Seconds, to the millisecond."""
    text = text.strip()
    if len(text) > _MAX_NUMBER:
        raise InvalidValue("is too long for a duration")
    if parts := _XML_DURATION.fullmatch(text) or _CLOCK_DURATION.fullmatch(text):
        days, hours, minutes, rest = parts.groups()
        seconds = float(rest) if rest else 0.0
        if minutes:
            seconds += int(minutes) * 60
        if hours:
            seconds += int(hours) * 3600
        if days:
            seconds += int(days) * 86400
    elif _SECONDS.fullmatch(text):
        seconds = float(text)
    elif text.startswith("-"):
        raise InvalidValue("is negative")
    else:
        raise InvalidValue("is not a duration such as PT45M48S, 2748 or 00:45:48")
    if seconds > _MAX_SECONDS:
        raise InvalidValue(f"is longer than the limit of {_MAX_SECONDS:,} seconds")
    return seconds if seconds.is_integer() else round(seconds, 3)


def format_duration(seconds: float) -> str:
    if not math.isfinite(seconds):
        return str(seconds)  # which a reader refuses, naming the field
    if seconds < 0:
        return "-" + format_duration(-seconds)
    whole, milliseconds = divmod(round(seconds * 1000), 1000)
    minutes, whole = divmod(whole, 60)
    hours, minutes = divmod(minutes, 60)
    text = f"PT{hours}H" if hours else "PT"
    if minutes:
        text += f"{minutes}M"
    if milliseconds:
        return f"{text}{whole}.{milliseconds:03d}".rstrip("0") + "S"
    return f"{text}{whole}S" if whole or text == "PT" else text


def _integer(lowest: int, highest: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if len(text) > _MAX_NUMBER:
            text = text.strip()
            if len(text) > _MAX_NUMBER:
                raise InvalidValue("is too long for a number")
        number = int(text) if text.isdigit() and text.isascii() else _typed_integer(text.strip())
        if number < lowest:
            raise InvalidValue("is negative" if lowest == 0 else f"is below the limit of {lowest:,}")
        if number > highest:
            raise InvalidValue(f"is above the limit of {highest:,}")
        return number

    return parse


def _typed_integer(text: str) -> int:
    if _ONE_GROUP.fullmatch(text):
        raise InvalidValue("is ambiguous: the separator may mark thousands or decimals; write the number without it")
    if grouped := _MANY_GROUPS.fullmatch(text):
        return int(text.replace(grouped[1], ""))
    if whole := _WHOLE.fullmatch(text):
        return int(whole[1])
    raise InvalidValue("is not a whole number")


def parse_money(text: str) -> Decimal:
    text = text.strip()
    if grouped := _MANY_GROUPS.fullmatch(text):
        text = text.replace(grouped[1], "")
    if len(text) > _MAX_NUMBER or not _DECIMAL.fullmatch(text):
        raise InvalidValue("is not a decimal number such as 12.5")
    amount = Decimal(text)
    if abs(amount) >= _MAX_CHARGE:
        raise InvalidValue(f"is not below the limit of {_MAX_CHARGE:,}")
    if amount != round(amount, 6):
        raise InvalidValue("has more than six decimal places")
    return amount


def format_decimal(amount: Decimal) -> str:
    """No exponent and no trailing zeros."""
    text = f"{amount:f}" if amount else "0"
    return text.rstrip("0").rstrip(".") if "." in text else text


def text_kind(longest: int, clean: Callable[[str], str] = str.strip) -> Kind:
    def parse(text: str) -> str:
        text = clean(text)
        if len(text) > longest:
            raise InvalidValue(f"is longer than the limit of {longest:,} characters")
        return text

    return Kind("text", "string", parse, longest=longest)


def choice_kind(*choices: str) -> Kind:
    def parse(text: str) -> str:
        choice = text.strip().lower()
        if choice not in choices:
            raise InvalidValue(f"is not known; {suggestion(choice, choices)}")
        return choice

    return Kind("text", "string", parse, choices=choices)


def distinct_hosts(text: str) -> str:
    return " ".join(dict.fromkeys(text.split()))


TIME = Kind("time", "dateTime", parse_time, format_time)
DURATION = Kind("duration", "duration", parse_duration, format_duration)
COUNT = Kind("integer", "int", _integer(0, _MAX_COUNT))
BYTES = Kind("integer", "long", _integer(0, _MAX_BYTES))
JOULES = Kind("integer", "long", _integer(0, _MAX_BYTES))
CODE = Kind("integer", "long", _integer(-(2**32), 2**32))
MONEY = Kind("money", "decimal", parse_money, format_decimal)
