"""The data types. Each parses to a hashable Python value whose `==` is the standard's equality."""

import base64
import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from authz import _addresses, _times, names

XML_SPACE = " \t\r\n"


@dataclass(frozen=True, eq=False, slots=True)
class DataType:
    id: str
    read: Callable[[str], Any]
    format: Callable[[Any], str] = str

    @property
    def name(self) -> str:
        return re.split("[#:]", self.id)[-1]

    def trim(self, text: str) -> str:
        return text if self is STRING else text.strip(XML_SPACE)

    def parse(self, text: str) -> Any:
        try:
            return self.read(self.trim(text))
        except ValueError:
            raise ValueError(f"{text[:80]!r} is not a valid {self.name}") from None


def one_nan(number: float) -> float:
    """XML Schema's NaN equals itself. Sharing one object makes it so in Python's tuples and sets."""
    return math.nan if math.isnan(number) else number


def _boolean(text: str) -> bool:
    return _checked("true|false|1|0", text) in ("true", "1")


def _integer(text: str) -> int:
    return int(_checked(r"[+-]?\d+", text))


def _double(text: str) -> float:
    return one_nan(float(_checked(r"[+-]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][+-]?\d+)?|[+-]?INF|NaN", text)))


def _hex_binary(text: str) -> bytes:
    return bytes.fromhex(_checked("[0-9a-fA-F]*", text))


def _base64_binary(text: str) -> bytes:
    return base64.b64decode("".join(text.split()), validate=True)


def _checked(pattern: str, text: str) -> str:
    if not re.fullmatch(pattern, text, re.ASCII):
        raise ValueError(text)
    return text


def _double_text(number: float) -> str:
    if not math.isfinite(number):
        return "NaN" if math.isnan(number) else str(number).upper()
    mantissa, exponent = f"{Decimal(repr(number)).normalize():E}".split("E")
    return f"{mantissa if '.' in mantissa else mantissa + '.0'}E{int(exponent)}"


STRING = DataType(names.STRING, str)
BOOLEAN = DataType(names.BOOLEAN, _boolean, lambda value: str(value).lower())
INTEGER = DataType(names.INTEGER, _integer)
DOUBLE = DataType(names.DOUBLE, _double, _double_text)
TIME = DataType(names.TIME, _times.parse_time, _times.format_time)
DATE = DataType(names.DATE, _times.parse_date, _times.format_date)
DATE_TIME = DataType(names.DATE_TIME, _times.parse_date_time, _times.format_date_time)
DAY_TIME = DataType(names.DAY_TIME_DURATION, _times.parse_day_time_duration, _times.format_day_time_duration)
YEAR_MONTH = DataType(names.YEAR_MONTH_DURATION, _times.parse_year_month_duration, _times.format_year_month_duration)
ANY_URI = DataType(names.ANY_URI, str)
HEX_BINARY = DataType(names.HEX_BINARY, _hex_binary, lambda value: value.hex().upper())
BASE64_BINARY = DataType(names.BASE64_BINARY, _base64_binary, lambda value: base64.b64encode(value).decode())
X500_NAME = DataType(names.X500_NAME, _addresses.parse_x500_name)
RFC822_NAME = DataType(names.RFC822_NAME, _addresses.parse_rfc822_name)
IP_ADDRESS = DataType(names.IP_ADDRESS, _addresses.parse_ip_address)
DNS_NAME = DataType(names.DNS_NAME, _addresses.parse_dns_name)

ORDERED = (STRING, INTEGER, DOUBLE, TIME, DATE, DATE_TIME)
DURATIONS = (DAY_TIME, YEAR_MONTH)
WITH_EQUALITY = (*ORDERED, *DURATIONS, BOOLEAN, ANY_URI, HEX_BINARY, BASE64_BINARY, X500_NAME, RFC822_NAME)
NETWORK = (IP_ADDRESS, DNS_NAME)

_LEGACY_DURATION_PREFIXES = (
    "http://www.w3.org/TR/2002/WD-xquery-operators-20020816#",
    "urn:oasis:names:tc:xacml:2.0:data-type:",
)
DATA_TYPES = {each.id: each for each in (*WITH_EQUALITY, *NETWORK)} | {
    prefix + each.name: each for prefix in _LEGACY_DURATION_PREFIXES for each in DURATIONS
}
