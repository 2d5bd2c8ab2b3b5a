"""What a run costs, by the rates that were in force when it started."""

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from datetime import datetime, time
from decimal import Decimal
from functools import lru_cache
from typing import NamedTuple
from zoneinfo import ZoneInfo

from guacs.bank.rates import LIMITS, PRICES, Rate, RateTable, Tariffs, terms_of
from guacs.protocol.errors import GuacsError
from guacs.protocol.record import FIELD, Record
from guacs.settings import SETTINGS_FILE
from guacs.site import Site

_HOUR = 3600
_GB = Decimal(2**30)
_MAX_CHARGE = 10**12  # what the field can hold
# A log that names no GPUs, memory or energy still gets a price for the rest.
_NEEDED = ("core_hour", "billing_hour")
_CACHED = 16_384


class Terms(NamedTuple):
    """`rates` has the rate that each term comes from, and `prices` only those above 0."""

    rates: Mapping[str, Rate]
    prices: Mapping[str, Decimal]
    exempt: tuple[str, ...]


class PriceList:
    """Call it with a finished run to get its Charge, or None if it can have none."""

    def __init__(self, rates: Sequence[Rate], zone: ZoneInfo) -> None:
        self._table = RateTable(rates)
        self._days = sorted({rate.since for rate in rates})
        self._beginnings = [datetime.combine(day, time(), zone).timestamp() for day in self._days]
        self._limits = [name for name in LIMITS if any(getattr(rate, name) is not None for rate in rates)]
        self._positions = [FIELD[LIMITS[name]].position for name in self._limits]
        self._terms = lru_cache(_CACHED)(self._find_terms)

    def __call__(self, run: Record) -> Decimal | None:
        if (terms := self.terms(run)) is None:
            return None
        if run.end_reason in terms.exempt:
            return Decimal(0)
        if run.wall_time is None:
            return None
        total, is_known = Decimal(0), not terms.prices
        for name, price in terms.prices.items():
            if (used := _seconds(name, run)) is not None:
                total, is_known = total + price * used, True
            elif name in _NEEDED:
                return None
        return round(total / _HOUR, 6) if is_known and total < _MAX_CHARGE * _HOUR else None

    def terms(self, run: Record) -> Terms | None:
        """None where no rate was in force."""
        if (started := start_of(run)) is None:
            return None
        return self._terms(bisect_right(self._beginnings, started), *[run[place] for place in self._positions])

    def _find_terms(self, begun: int, *values: str | None) -> Terms | None:
        known = frozenset((name, value) for name, value in zip(self._limits, values, strict=True) if value)
        if not begun or not (ranked := self._table.in_force(known, self._days[begun - 1])):
            return None
        rates = terms_of(ranked)
        prices = {name: price for name in PRICES if name in rates and (price := getattr(rates[name], name))}
        return Terms(rates, prices, (rates["exempt"].exempt or ()) if "exempt" in rates else ())


def pricing(site: Site) -> PriceList | None:
    rates = site.settings("tariffs", Tariffs).rates
    if not rates:
        return None
    if not site.currency:
        raise GuacsError(f'{site.folder / SETTINGS_FILE}: tariffs need a currency; set currency = "EUR" near the top')
    return PriceList(rates, site.zone)


def start_of(run: Record) -> float | None:
    """In seconds since 1970. With no StartTime, a run began WallTime before its end."""
    if run.start_time:
        return run.start_time.timestamp()
    return run.end_time.timestamp() - (run.wall_time or 0) if run.end_time else None


def quantity(price: str, run: Record) -> Decimal | None:
    """How many of a price's units the run used."""
    return None if (used := _seconds(price, run)) is None else used / _HOUR


def _seconds(price: str, run: Record) -> Decimal | None:
    """3600 times the quantity, so that a charge is divided only once."""
    held: Decimal | int | None
    if price == "kwh":
        return None if run.energy is None else Decimal(run.energy) / 1000
    if price == "memory_gb_hour":
        memory = run.requested_memory or run.resident_memory
        held = None if memory is None else memory / _GB
    else:
        held = run.processors if price == "core_hour" else run.gpus or 0 if price == "gpu_hour" else run.billing
    if run.wall_time == 0:
        return Decimal(0)
    return None if held is None or run.wall_time is None else held * Decimal(str(run.wall_time))
