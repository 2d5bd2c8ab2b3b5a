"""Numbers and times as pages show them. What is unknown is a dash, never 0."""

from datetime import datetime, tzinfo

from guacs.runtime.units import quantity
from mgmt_app.federation.totals import Amount, Total
from mgmt_app.reports.figures import AT_LEAST, UNKNOWN, duration, number


def amount(total: Amount) -> str:
    return AT_LEAST * (total.partial and total.value is not None) + number(total.value)


def job_count(total: Total) -> str:
    return AT_LEAST * total.partial + number(total.jobs)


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
