"""Keys and measures as pages name and word them."""

from dataclasses import replace
from decimal import Decimal

from guacs.protocol.keys import LENGTH_KEY, SIZE_KEY
from guacs.protocol.measures import MEASURES, Percentile, Ratio
from guacs.runtime import units
from mgmt_app.federation.totals import Amount, Total
from mgmt_app.reports import steps

UNKNOWN = "\N{EN DASH}"
AT_LEAST = "\N{GREATER-THAN OR EQUAL TO}\N{NARROW NO-BREAK SPACE}"
NO_NAME = "(no name)"
CHARGE = "Charge"
# Pages show it like a measure. Sites are asked for Failed.
FAILURE_RATE = "FailureRate"

Number = float | Decimal | None

# fmt: off
_KEYS = {
    "UserName": "user", SIZE_KEY: "size in cores", LENGTH_KEY: "run time",
    "ProjectName": "project", "JobId": "job id", "JobName": "job name", "GridId": "grid id",
    "FromHost": "submit host", "ExecHost": "set of hosts", "EndReason": "end reason", "Cluster": "Cluster field",
    "Qos": "QoS", "GpuModel": "GPU model", "Vo": "VO", "Fqan": "FQAN", "hour-of-day": "hour of day",
}
_MEASURES = {
    "CoreHours": "Core-hours", "CpuHours": "CPU-hours", "GpuHours": "GPU-hours", "WallHours": "Hours running",
    "WaitHours": "Hours waiting", "MeasuredCpuHours": "Measured CPU-hours", "MeasuredCoreHours": "Measured core-hours",
    "CpuEfficiency": "CPU efficiency", "IdleCoreHours": "Idle core-hours", "Waits": "Jobs with a known wait",
    "WaitMean": "Mean wait", "WaitP50": "Median wait", "WaitP90": "Wait, 90th percentile",
    "WaitP99": "Wait, 99th percentile", "WallP50": "Median run time", "WallP90": "Run time, 90th percentile",
    "WallP99": "Run time, 99th percentile", "Users": "Active people", "Projects": "Active projects",
    "BillingHours": "Billing hours", "HepscoreHours": "HEPscore hours", "EnergyKwh": "Energy", "CarbonKg": "Carbon",
    "InstalledCoreHours": "Installed core-hours", "InstalledGpuHours": "Installed GPU-hours",
    "GpuUtilisation": "GPU utilisation", "RunningJobs": "Running jobs", "RunningCoreHours": "Running core-hours",
    "RunningGpuHours": "Running GPU-hours", "StaleJobs": "Stale jobs", FAILURE_RATE: "Failure rate",
}
# fmt: on


def key_heading(key: str) -> str:
    """For the middle of a sentence."""
    return _KEYS.get(key, key.lower())


def measure_heading(measure: str) -> str:
    return _MEASURES.get(measure, measure)


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]


def name_of(key: str, name: str | None) -> str:
    if name is None:
        return "(unknown)" if key in (SIZE_KEY, LENGTH_KEY) else NO_NAME
    if key in steps.STEPS:
        return steps.spoken(key, name)
    if key in ("UserName", "GridId"):
        return person(name)
    return {SIZE_KEY: name.replace("-", "\N{EN DASH}"), "hour-of-day": f"{name}:00"}.get(key, name)


def person(name: str) -> str:
    """A certificate's subject is long, and what tells people apart is at its end."""
    parts = [part.partition("=") for part in name.split("/")[1:]] if name.startswith("/") else []
    common = [value for key, _, value in parts if key == "CN"]
    organisations = [value for key, _, value in parts if key in ("O", "OU")]
    return " \N{MIDDLE DOT} ".join([" ".join(common), *organisations[-1:]]) if common else name


def asked_as(measure: str) -> str:
    return "Failed" if measure == FAILURE_RATE else measure


def unit_of(measure: str) -> str:
    return "ratio" if measure == FAILURE_RATE else MEASURES[measure].unit


def amount_of(total: Total, measure: str, currency: str | None = None) -> Amount:
    if measure == FAILURE_RATE:
        failed = amount_of(total, "Failed")
        known = total.jobs - failed.uncounted
        return replace(failed, value=failed.value / known if known > 0 and failed.value is not None else None)
    if measure == "Jobs":
        return Amount(Decimal(total.jobs), 0, total.partial)
    if measure == CHARGE:
        return total.charges.get(currency or "", Amount(None))
    return total.sums.get(measure, Amount(None))


def value_of(total: Total, measure: str, currency: str | None = None) -> float | None:
    value = amount_of(total, measure, currency).value
    return None if value is None else float(value)


def can_fall_short(measure: str) -> bool:
    """Leaving out jobs lowers a sum or a count. It can move a ratio or a percentile either way."""
    return measure != FAILURE_RATE and not isinstance(MEASURES[measure].rule, Ratio | Percentile)


def number(value: Number) -> str:
    return UNKNOWN if value is None else units.rounded(value)


def money(value: Number) -> str:
    return f"{value:,.2f}" if value is not None and abs(float(value)) >= 0.01 else number(value)


def percent(share: float | None) -> str:
    if share is None:
        return UNKNOWN
    return "<0.1%" if 0 < share < 0.0005 else f"{share:.1%}"


def duration(seconds: float | None) -> str:
    return UNKNOWN if seconds is None else units.duration(round(seconds) if seconds >= 10 else seconds)


def worded(value: Number, measure: str, currency: str | None = None) -> str:
    unit = unit_of(measure)
    if value is None:
        return UNKNOWN
    if unit == "ratio":
        return percent(float(value))
    if unit == "seconds":
        return duration(float(value))
    if unit == "money":
        return f"{money(value)} {currency or ''}".strip()
    return number(value) + (f" {unit}" if unit in ("kWh", "kg") else "")
