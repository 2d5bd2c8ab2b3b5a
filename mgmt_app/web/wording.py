"""Numbers and times as pages show them. What is unknown is a dash, never 0."""

from datetime import datetime, tzinfo
from decimal import Decimal

from guacs.runtime.units import quantity, rounded
from mgmt_app.federation.totals import Amount, Total

UNKNOWN = "\N{EN DASH}"
AT_LEAST = "\N{GREATER-THAN OR EQUAL TO}\N{NARROW NO-BREAK SPACE}"

Number = float | Decimal | None


def number(value: Number) -> str:
    return UNKNOWN if value is None else rounded(value)


def money(value: Number) -> str:
    return f"{value:,.2f}" if value is not None and abs(float(value)) >= 0.01 else number(value)


def amount(total: Amount) -> str:
    return AT_LEAST * (total.partial and total.value is not None) + number(total.value)


def job_count(total: Total) -> str:
    return AT_LEAST * total.partial + number(total.jobs)


def charges(total: Total) -> list[str]:
    """One for each currency."""
    return [f"{AT_LEAST * each.partial}{money(each.value)} {currency}" for currency, each in total.charges.items()]


def percent(share: float | None) -> str:
    if share is None:
        return UNKNOWN
    return "<0.1%" if 0 < share < 0.0005 else f"{share:.1%}"


def duration(seconds: float | None) -> str:
    return UNKNOWN if seconds is None else quantity(round(seconds) if seconds >= 10 else seconds, "s")


def size(value: float | None) -> str:
    return UNKNOWN if value is None else quantity(value, "B")


def moment(time: datetime | None, zone: tzinfo) -> str:
    if time is None:
        return UNKNOWN
    try:
        return f"{time.astimezone(zone):%Y-%m-%d %H:%M:%S}"
    except OverflowError:
        return f"{time:%Y-%m-%d %H:%M:%S} UTC"


def relative(time: datetime | None, now: datetime) -> str:
    if time is None:
        return UNKNOWN
    seconds = round((time - now).total_seconds())
    if abs(seconds) < 2:
        return "just now"
    return f"in {duration(seconds)}" if seconds > 0 else f"{duration(-seconds)} ago"


def sentence(message: str) -> str:
    """An error's message, which is written to follow "Error:"."""
    return message[:1].upper() + message[1:] + ("" if message.endswith((".", "?")) else ".")


def person(name: str) -> str:
    """A certificate's subject is long, and what tells people apart is at its end."""
    parts = [part.partition("=") for part in name.split("/")[1:]] if name.startswith("/") else []
    common = [value for key, _, value in parts if key == "CN"]
    organisations = [value for key, _, value in parts if key in ("O", "OU")]
    return " \N{MIDDLE DOT} ".join([" ".join(common), *organisations[-1:]]) if common else name
