"""Dates and numbers as people and spreadsheets spell them. Nothing is guessed: what has two readings is refused."""

import re
from datetime import UTC, datetime, timedelta, timezone

from guacs.protocol.errors import InvalidValue

DAY_FIRST, MONTH_FIRST = "day-first", "month-first"
POINT, COMMA, IN_DOUBT = "point", "comma", "in doubt"

_CLOCK = re.compile(
    r"(?:T|\s+(?:at\s+)?|_|^)(\d{1,2}):(\d\d)(?::(\d\d)(?:[.,]\d+)?)?\s*(?:([AP])\.?M\.?)?"
    r"\s*(Z|UTC|GMT)?\s*(?:([+-])(\d\d):?(\d\d)?)?(?=\s|$)",
    re.IGNORECASE,
)
_COMPACT = re.compile(r"\d{8}(T\d{4}(\d\d)?(Z|[+-]\d{4})?)?")
_SINCE_1970 = re.compile(r"(\d{9,10})(?:\d{3}|[.,]\d+)?")
_YEAR_FIRST = re.compile(r"(\d{4})([-/.]) ?(\d{1,2})\2 ?(\d{1,2})\.?")
_YEAR_LAST = re.compile(r"(\d{1,2})([-/.]) ?(\d{1,2})\2 ?(\d{4}|\d\d)")
_WORDS = re.compile(r"(\d+)(?:st|nd|rd|th)?|([^\W\d_]+)")
_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_WEEKDAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
_NOT_A_TIME = "is not a time such as 2005-09-13T17:24:50Z"
_MAX_TIME = 100  # the search for a clock is quadratic in a run of spaces

_SPACED = re.compile(r"[+-]?\d{1,3}(?:[ '\u2019\u00a0\u202f]\d{3})+(?:[.,]\d+)?")
_TWO_READINGS = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}")
_WITH_POINT = re.compile(r"[+-]?(?:\d*|[1-9]\d{0,2}(?:,\d\d)*(?:,\d{3})+)(?:\.\d+)?(?:[eE][+-]?\d+)?")
_WITH_COMMA = re.compile(r"[+-]?(?:\d*|[1-9]\d{0,2}(?:\.\d{3})+)(?:,\d+)?(?:[eE][+-]?\d+)?")


def parse_typed_time(text: str, order: str | None = None) -> datetime:
    """It has a zone only if the text has. `order` is DAY_FIRST or MONTH_FIRST, where the file has shown which."""
    if len(text) > _MAX_TIME:
        raise InvalidValue("is too long for a time")
    try:
        if since_1970 := _SINCE_1970.fullmatch(text):
            return datetime.fromtimestamp(int(since_1970[1]), UTC)
        if _COMPACT.fullmatch(text):
            return datetime.fromisoformat(text)
        clock = _CLOCK.search(text)
        day = datetime(*_date(_without_clock(text), order))  # noqa: DTZ001
        return _at(day, clock) if clock else day
    except InvalidValue:
        raise
    except ValueError as error:
        raise InvalidValue(f"is not a time: {error}") from None


def date_order(text: str) -> str | None:
    """The order of day and month that this text proves."""
    numbers = len(text) <= _MAX_TIME and _YEAR_LAST.fullmatch(_without_clock(text))
    if not numbers or (int(numbers[1]) > 12) == (int(numbers[3]) > 12):
        return None
    return DAY_FIRST if int(numbers[1]) > 12 else MONTH_FIRST


def _without_clock(text: str) -> str:
    return _CLOCK.sub("", text, count=1).strip(" ,")


def _at(day: datetime, clock: re.Match[str]) -> datetime:
    hour, minute, second, half, named_zone, sign, zone_hours, zone_minutes = clock.groups()
    hours = int(hour) % 12 + (12 if half.upper() == "P" else 0) if half and int(hour) <= 12 else int(hour)
    zone = UTC if named_zone else None
    if sign:
        zone = timezone(timedelta(hours=int(sign + zone_hours), minutes=int(sign + (zone_minutes or "0"))))
    return day.replace(hour=hours, minute=int(minute), second=int(second or 0), tzinfo=zone)


def _date(text: str, order: str | None) -> tuple[int, int, int]:
    if numbers := _YEAR_FIRST.fullmatch(text):
        return int(numbers[1]), int(numbers[3]), int(numbers[4])
    if numbers := _YEAR_LAST.fullmatch(text):
        first, mark, second, year = numbers.groups()
        order = order or date_order(text) or (DAY_FIRST if mark == "." or int(first) == int(second) else None)
        if order is None:
            raise InvalidValue("is ambiguous: the day or the month may come first; write dates as YYYY-MM-DD")
        day, month = (first, second) if order == DAY_FIRST else (second, first)
        return _year(year), int(month), int(day)
    if re.fullmatch(r"\d{5}([.,]\d+)?", text):
        raise InvalidValue("looks like a spreadsheet's count of days; format the column as a date and save again")
    return _date_in_words(text)


def _date_in_words(text: str) -> tuple[int, int, int]:
    parts = _WORDS.findall(text.lower())
    numbers = [number for number, _ in parts if number]
    words = [word for _, word in parts if word and word != "of" and not word.startswith(_WEEKDAYS)]
    if len(numbers) != 2 or len(words) != 1 or len(words[0]) < 3:
        raise InvalidValue(_NOT_A_TIME)
    day, year = reversed(numbers) if len(numbers[0]) == 4 else numbers
    for month, name in enumerate(_MONTHS, 1):
        if name.startswith(words[0]) and len(year) in (2, 4):
            return _year(year), month, int(day[:3])
    raise InvalidValue(_NOT_A_TIME)


def _year(digits: str) -> int:
    return int(digits) if len(digits) == 4 else int(digits) + (1900 if int(digits) >= 69 else 2000)


def decimal_mark(text: str) -> str | None:
    """The decimal mark that this number proves."""
    with_point, with_comma = bool(_WITH_POINT.fullmatch(text)), bool(_WITH_COMMA.fullmatch(text))
    if with_point == with_comma:
        return None
    # 1.000.000 proves nothing: people write it beside 12.5.
    return POINT if with_point else COMMA if "," in text else None


def looks_grouped(text: str) -> bool:
    """As 3.600 does: a decimal would hardly be written with the last zero."""
    return text.endswith("0") and bool(_TWO_READINGS.fullmatch(text))


def plain_number(text: str, mark: str | None = None) -> str:
    """The number with a decimal point and no grouping. Text that is no number comes back as it is."""
    text = text.replace("\N{MINUS SIGN}", "-")
    if _SPACED.fullmatch(text):
        text = re.sub(r"[^\d.,+-]", "", text)
    if two_readings := _TWO_READINGS.fullmatch(text):
        if mark == IN_DOUBT or (mark is None and two_readings[1] == ","):
            sign = COMMA if two_readings[1] == "," else POINT
            raise InvalidValue(f"is ambiguous: the {sign} may mark thousands or decimals; write the number without it")
    else:
        mark = POINT if _WITH_POINT.fullmatch(text) else COMMA if _WITH_COMMA.fullmatch(text) else None
    if mark == COMMA:
        return text.replace(".", "").replace(",", ".")
    return text.replace(",", "") if mark == POINT else text
