"""XML Schema dates, times and durations. Unlike `datetime` they allow any year, 24:00:00 and any precision."""

import calendar
import datetime as dt
import re
from dataclasses import dataclass, field
from decimal import Decimal
from fractions import Fraction

_DAY = 86400
_DAYS_IN_400_YEARS = 146097
_DATE = r"(?P<year>-?(?:[1-9]\d{4,}|\d{4}))-(?P<month>\d\d)-(?P<day>\d\d)"
_TIME = r"(?P<hour>\d\d):(?P<minute>[0-5]\d):(?P<second>[0-5]\d(?:\.\d+)?)"
_ZONE = r"(?P<zone>Z|(?P<sign>[+-])(?P<zone_hours>\d\d):(?P<zone_minutes>[0-5]\d))?"
_DAY_TIME = r"(-)?P(?=.)(?:(\d+)D)?(?:T(?=.)(?:(\d+)H)?(?:(\d+)M)?(?:(\d+(?:\.\d*)?|\.\d+)S)?)?"
_YEAR_MONTH = r"(-)?P(?=.)(?:(\d+)Y)?(?:(\d+)M)?"


@dataclass(frozen=True, order=True, slots=True)
class Moment:
    """Seconds in UTC, from the start of year 1 or, for a time, from midnight. With no zone it counts as UTC."""

    instant: Fraction
    zone: int | None = field(compare=False)

    @property
    def local(self) -> Fraction:
        return self.instant + (self.zone or 0)


def parse_date_time(text: str) -> Moment:
    found = _match(f"{_DATE}T{_TIME}{_ZONE}", text)
    return _moment(_days_in(found) * _DAY + _seconds_in(found), found)


def parse_date(text: str) -> Moment:
    found = _match(_DATE + _ZONE, text)
    return _moment(Fraction(_days_in(found) * _DAY), found)


def parse_time(text: str) -> Moment:
    found = _match(_TIME + _ZONE, text)
    return _moment(_seconds_in(found) % _DAY, found)


def parse_day_time_duration(text: str) -> Fraction:
    negative, days, hours, minutes, seconds = _match(_DAY_TIME, text).groups("")
    total = int(days or 0) * _DAY + int(hours or 0) * 3600 + int(minutes or 0) * 60 + Fraction(seconds or 0)
    return -total if negative else total


def parse_year_month_duration(text: str) -> int:
    negative, years, months = _match(_YEAR_MONTH, text).groups("")
    total = int(years or 0) * 12 + int(months or 0)
    return -total if negative else total


def format_date_time(moment: Moment) -> str:
    return f"{_date_text(moment.instant)}T{format_time(moment)}"


def format_date(moment: Moment) -> str:
    if not moment.zone:
        return _date_text(moment.local) + ("" if moment.zone is None else "Z")
    hours, minutes = divmod(abs(moment.zone) // 60, 60)
    return f"{_date_text(moment.local)}{'-' if moment.zone < 0 else '+'}{hours:02}:{minutes:02}"


def format_time(moment: Moment) -> str:
    minutes, seconds = divmod(moment.instant % _DAY, 60)
    padding = "0" if seconds < 10 else ""
    return f"{minutes // 60:02}:{minutes % 60:02}:{padding}{_decimal(seconds)}{'' if moment.zone is None else 'Z'}"


def format_day_time_duration(duration: Fraction) -> str:
    days, rest = divmod(abs(duration), _DAY)
    minutes, seconds = divmod(rest, 60)
    clock = _parts(H=minutes // 60, M=minutes % 60, S=seconds)
    body = _parts(D=days) + (clock and f"T{clock}")
    return f"{'-' if duration < 0 else ''}P{body or 'T0S'}"


def format_year_month_duration(months: int) -> str:
    return f"{'-' if months < 0 else ''}P{_parts(Y=abs(months) // 12, M=abs(months) % 12) or '0M'}"


def add_seconds(moment: Moment, seconds: Fraction) -> Moment:
    return Moment(moment.instant + seconds, moment.zone)


def subtract_seconds(moment: Moment, seconds: Fraction) -> Moment:
    return add_seconds(moment, -seconds)


def add_months(moment: Moment, months: int) -> Moment:
    """A day that the new month lacks becomes its last."""
    days = moment.local // _DAY
    year, month, day = _calendar_date(days)
    year, month_from_zero = divmod(year * 12 + month - 1 + months, 12)
    _, last_day = calendar.monthrange(2000 + year % 400, month_from_zero + 1)
    return add_seconds(moment, Fraction(_days(year, month_from_zero + 1, min(day, last_day)) - days) * _DAY)


def subtract_months(moment: Moment, months: int) -> Moment:
    return add_months(moment, -months)


def time_in_range(time: Moment, start: Moment, end: Moment) -> bool:
    """The range may cross midnight. Bounds with no zone take that of the time."""
    first, last = (each.instant - (time.zone or 0) if each.zone is None else each.instant for each in (start, end))
    return (time.instant - first) % _DAY <= (last - first) % _DAY


def _match(pattern: str, text: str) -> re.Match[str]:
    found = re.fullmatch(pattern, text, re.ASCII)
    if not found:
        raise ValueError(text)
    return found


def _moment(local: Fraction, found: re.Match[str]) -> Moment:
    if found["zone"] is None:
        return Moment(local, None)
    sign, hours, minutes = found.group("sign", "zone_hours", "zone_minutes")
    zone = (int(hours or 0) * 3600 + int(minutes or 0) * 60) * (-1 if sign == "-" else 1)
    if abs(zone) > 14 * 3600:
        raise ValueError(found.string)
    return Moment(local - zone, zone)


def _seconds_in(found: re.Match[str]) -> Fraction:
    seconds = int(found["hour"]) * 3600 + int(found["minute"]) * 60 + Fraction(found["second"])
    if seconds > _DAY:
        raise ValueError(found.string)
    return seconds


def _days_in(found: re.Match[str]) -> int:
    year = int(found["year"])
    if year == 0:
        raise ValueError(found.string)
    return _days(year + 1 if year < 0 else year, int(found["month"]), int(found["day"]))  # -0001 precedes 0001


def _days(year: int, month: int, day: int) -> int:
    cycles, years = divmod(year - 1, 400)
    return cycles * _DAYS_IN_400_YEARS + dt.date(years + 1, month, day).toordinal() - 1


def _calendar_date(days: int) -> tuple[int, int, int]:
    cycles, rest = divmod(days, _DAYS_IN_400_YEARS)
    date = dt.date.fromordinal(rest + 1)
    return cycles * 400 + date.year, date.month, date.day


def _date_text(seconds: Fraction) -> str:
    year, month, day = _calendar_date(seconds // _DAY)
    return (f"{year:04}" if year > 0 else f"-{1 - year:04}") + f"-{month:02}-{day:02}"


def _decimal(number: Fraction | int) -> str:
    return f"{Decimal(number.numerator) / number.denominator:f}"


def _parts(**amounts: Fraction | int) -> str:
    return "".join(_decimal(amount) + unit for unit, amount in amounts.items() if amount)
