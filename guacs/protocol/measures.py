"""What can be measured of a group of runs. The service, the commands, the console and the docs' table follow this one.

A factor is a field of the record, or one of the quantities of `guacs.store.columns.quantities`.
"""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from decimal import Decimal

from guacs.protocol.errors import InvalidValue, quoted, suggestion
from guacs.protocol.usage import Sum

_HOUR = 3_600_000  # durations are stored in milliseconds
_KWH = 3_600_000  # joules


@dataclass(frozen=True)
class Spread:
    """A product of factors, spread evenly over the time that its run lasted. Sites' figures add up.

    `rate` multiplies it by what the cluster had at the time. The hosts of a run share it, unless `whole_on_each_host`.
    """

    factors: tuple[str, ...]
    per_unit: int = _HOUR
    rate: str | None = None
    whole_on_each_host: bool = False


@dataclass(frozen=True)
class AtEnd:
    """A product of factors, counted when its run ends, or now for an open run. Sites' figures add up."""

    factors: tuple[str, ...]
    per_unit: int = 1


@dataclass(frozen=True)
class Installed:
    """Hours of `cores` or `gpus` in the group's period, if it is known what `use` ran on. Sites' figures add up."""

    what: str
    use: tuple[str, ...]


@dataclass(frozen=True)
class Ratio:
    """Of other measures. Across sites it is worked out again from their totals."""

    above: tuple[str, ...]
    below: str
    scale: int = 1

    def of(self, sums: Mapping[str, Sum]) -> Sum:
        above, below = [sums[name] for name in self.above if name in sums], sums[self.below]
        lacking = max(each.lacking for each in (*above, below))
        if not below.value or above[0].value is None:
            return Sum(None, lacking)
        return Sum(round(sum(each.value or Decimal(0) for each in above) * self.scale / below.value, 6), lacking)


@dataclass(frozen=True)
class Percentile:
    """Of the jobs that end in the group, by linear interpolation between ranks. Sites' figures cannot be merged."""

    factor: str
    fraction: float


@dataclass(frozen=True)
class Distinct:
    """How many values a field has among the runs that end or have usage in the group. Sites' figures do not add up."""

    field: str


Rule = Spread | AtEnd | Installed | Ratio | Percentile | Distinct


@dataclass(frozen=True)
class Measure:
    """A caller must see all of `needs`. One that is `running` is of open runs, seen as a subscriber to JobStarted."""

    name: str
    unit: str  # "" for a count, and "ratio" for a share from 0 to 1
    needs: tuple[str, ...]
    rule: Rule
    meaning: str
    running: bool = False

    def is_shown_by(self, fields: Collection[str]) -> bool:
        return all(name in fields for name in self.needs)

    @property
    def adds_up(self) -> bool:
        return isinstance(self.rule, Spread | AtEnd | Installed)


def _hours(name: str, factors: str, meaning: str, rate: str | None = None) -> Measure:
    return Measure(name, "hours", tuple(factors.split()), Spread(tuple(factors.split()), rate=rate), meaning)


def _open(name: str, unit: str, needs: str, rule: Rule, meaning: str) -> Measure:
    return Measure(name, unit, ("StartTime", *needs.split()), rule, meaning, running=True)


def _percentiles(name: str, needs: tuple[str, ...], factor: str, what: str) -> Iterable[Measure]:
    for rank in (50, 90, 99):
        yield Measure(
            f"{name}P{rank}", "seconds", needs, Percentile(factor, rank / 100), f"{rank}% {what} at most this"
        )


_CORES, _GPUS, _WAIT = ("WallTime", "Processors"), ("WallTime", "Gpus"), ("SubmitTime", "StartTime")
_CPU = ("CpuTime", *_CORES)
_CORES_USED, _GPUS_USED = ("CoreHours", "RunningCoreHours"), ("GpuHours", "RunningGpuHours")

# fmt: off
_MEASURES = (
    Measure("Jobs", "", (), AtEnd(()), "Runs that ended"),
    *(
        Measure(status.title(), "", ("Status",), AtEnd((status,)), f"Those whose Status is `{status}`")
        for status in ("completed", "failed", "aborted")
    ),
    _hours("CoreHours", "WallTime Processors", "WallTime x Processors"),
    _hours("CpuHours", "CpuTime", "CPU time that was really used"),
    _hours("GpuHours", "WallTime Gpus", "WallTime x Gpus"),
    Measure("Charge", "money", ("Charge",), Spread(("Charge",), 1_000_000), "In the site's currency"),
    Measure("WallHours", "hours", ("WallTime",), Spread(("WallTime",), whole_on_each_host=True), "Time spent running"),
    Measure("WaitHours", "hours", _WAIT, AtEnd(("wait",), _HOUR),
            "The waits added up. A wait is from EligibleTime, else SubmitTime, to StartTime"),
    Measure("MeasuredCpuHours", "hours", _CPU, Spread(("measured", "CpuTime")),
            "CpuHours of the runs whose CoreHours are known too"),
    Measure("MeasuredCoreHours", "hours", _CPU, Spread(("measured", *_CORES)), "CoreHours of those same runs"),
    Measure("CpuEfficiency", "ratio", _CPU, Ratio(("MeasuredCpuHours",), "MeasuredCoreHours"),
            "MeasuredCpuHours over MeasuredCoreHours"),
    Measure("IdleCoreHours", "hours", _CPU, Spread(("idle",)), "Core-hours that those runs held and did not use"),
    Measure("Waits", "", _WAIT, AtEnd(("waited",)), "Jobs whose wait is known"),
    Measure("WaitMean", "seconds", _WAIT, Ratio(("WaitHours",), "Waits", 3600), "Their mean wait"),
    *_percentiles("Wait", _WAIT, "wait", "of them waited"),
    *_percentiles("Wall", ("WallTime",), "WallTime", "of the jobs that ran took"),
    Measure("Users", "", ("UserName",), Distinct("UserName"), "Logins with a job or usage in the group"),
    Measure("Projects", "", ("ProjectName",), Distinct("ProjectName"), "Projects with a job or usage in the group"),
    Measure("Hosts", "", ("ExecHost",), Distinct("ExecHost"), "Hosts with a job or usage in the group"),
    _hours("BillingHours", "WallTime Billing", "WallTime x Billing"),
    _hours("HepscoreHours", "WallTime Processors", "CoreHours x the cluster's benchmark for one core", "hepscore"),
    Measure("EnergyKwh", "kWh", ("Energy",), Spread(("Energy",), _KWH), "Energy"),
    Measure("CarbonKg", "kg", ("Energy",), Spread(("Energy",), _KWH * 1000, "carbon"),
            "EnergyKwh x the cluster's PUE x its carbon intensity"),
    Measure("InstalledCoreHours", "hours", _CORES, Installed("cores", _CORES_USED),
            "What the clusters could have run in the group's period, up to now"),
    Measure("InstalledGpuHours", "hours", _GPUS, Installed("gpus", _GPUS_USED), "The same for GPUs"),
    Measure("Utilisation", "ratio", _CORES, Ratio(_CORES_USED, "InstalledCoreHours"),
            "CoreHours and RunningCoreHours, over InstalledCoreHours"),
    Measure("GpuUtilisation", "ratio", _GPUS, Ratio(_GPUS_USED, "InstalledGpuHours"),
            "GpuHours and RunningGpuHours, over InstalledGpuHours"),
    _open("RunningJobs", "", "", AtEnd(("live",)), "Open runs that are not stale"),
    _open("RunningCoreHours", "hours", "Processors", Spread(("elapsed", "Processors")),
          "Their core-hours, from their start until now"),
    _open("RunningGpuHours", "hours", "Gpus", Spread(("elapsed", "Gpus")), "Their GPU-hours"),
    _open("StaleJobs", "", "", AtEnd(("stale",)), "Open runs whose end should have come, and which count nothing else"),
)
# fmt: on
MEASURES: dict[str, Measure] = {measure.name: measure for measure in _MEASURES}
# For a request that names none. A partner's generated client may know no others, so this list never grows.
DEFAULT_MEASURES = tuple(MEASURES)[1 : tuple(MEASURES).index("MeasuredCoreHours") + 1]

_SPELLINGS = {name.lower(): name for name in MEASURES} | {"utilization": "Utilisation"}


def measure_named(name: str) -> str:
    """A measure as MEASURES spells it. Letter case and hyphens do not matter, so `core-hours` will do."""
    try:
        return _SPELLINGS[name.strip().lower().replace("-", "").replace("_", "")]
    except KeyError:
        raise InvalidValue(f"{quoted(name)} is not a measure; {suggestion(name, MEASURES)}") from None


def with_parts(names: Iterable[str]) -> list[str]:
    """These measures, each after those that it is worked out from."""
    found: list[str] = []
    for name in names:
        rule = MEASURES[name].rule
        parts = (
            (*rule.above, rule.below) if isinstance(rule, Ratio) else rule.use if isinstance(rule, Installed) else ()
        )
        found += [*with_parts(parts), name]
    return list(dict.fromkeys(found))
