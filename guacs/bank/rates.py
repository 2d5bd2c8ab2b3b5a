"""The [tariffs] table of guacs.toml, and which of its rates apply to a run."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from itertools import combinations

from guacs.protocol.errors import InvalidValue, quoted
from guacs.protocol.record import FIELD

# Each with the field of the record that must equal it
LIMITS = {"cluster": "Cluster", "queue": "Queue", "qos": "Qos", "gpu_model": "GpuModel", "project": "ProjectName"}
PRICES = ("core_hour", "gpu_hour", "memory_gb_hour", "billing_hour", "kwh")
TERMS = (*PRICES, "exempt")

Limits = frozenset[tuple[str, str]]


@dataclass(frozen=True)
class Rate:
    """A term that is None is left to other rates."""

    since: date
    cluster: str | None = None
    queue: str | None = None
    qos: str | None = None
    gpu_model: str | None = None
    project: str | None = None
    core_hour: Decimal | None = None
    gpu_hour: Decimal | None = None
    memory_gb_hour: Decimal | None = None
    billing_hour: Decimal | None = None
    kwh: Decimal | None = None
    exempt: tuple[str, ...] | None = None

    def __post_init__(self) -> None:
        if self.exempt is not None:
            reasons = filter(None, map(FIELD["EndReason"].parse, self.exempt))
            object.__setattr__(self, "exempt", tuple(sorted(set(reasons))))

    def __str__(self) -> str:
        return f"{described(self.limits)} since {self.since}"

    @property
    def limits(self) -> Limits:
        return frozenset((name, value) for name in LIMITS if (value := getattr(self, name)) is not None)


@dataclass(frozen=True)
class Tariffs:
    rates: tuple[Rate, ...] = ()

    def __post_init__(self) -> None:
        RateTable(self.rates).check()


def described(limits: Limits) -> str:
    values = dict(limits)
    return " and ".join(f"{name} {quoted(values[name])}" for name in LIMITS if name in values) or "all runs"


class RateTable:
    """Finds rates by their limits, so that a thousand of them cost no more than ten."""

    def __init__(self, rates: Sequence[Rate]) -> None:
        self._by_limits = defaultdict[Limits, list[Rate]](list)
        for rate in sorted(rates, key=lambda rate: rate.since):
            self._by_limits[rate.limits].append(rate)

    def in_force(self, values: Limits, day: date) -> list[Rate]:
        """Those that apply to a run with these values: the most specific first and, among equals, the latest."""
        found = [rate for limits in _subsets(values) for rate in self._begun(limits, day)]
        return sorted(found, key=lambda rate: (len(rate.limits), rate.since), reverse=True)

    def check(self) -> None:
        """Refuse two equally specific rates that could each give one run a different term."""
        for rates in self._by_limits.values():
            seen: dict[tuple[date, str], Rate] = {}
            for rate in rates:
                for term in (term for term in TERMS if getattr(rate, term) is not None):
                    if getattr(seen.setdefault((rate.since, term), rate), term) != getattr(rate, term):
                        raise InvalidValue(f"two rates for {rate} disagree on {term}; keep one")
        for ours, theirs in self._rivals():
            for day in sorted({rate.since for limits in (ours, theirs) for rate in self._by_limits[limits]}):
                self._check_pair(ours, theirs, day)

    def _begun(self, limits: Limits, day: date) -> list[Rate]:
        rates = self._by_limits.get(limits, [])
        return rates[: bisect_right(rates, day, key=lambda rate: rate.since)]

    def _rivals(self) -> Iterator[tuple[Limits, Limits]]:
        """Pairs of as many limits, which one run can both meet."""
        by_names = defaultdict[frozenset[str], list[Limits]](list)
        for limits in self._by_limits:
            by_names[frozenset(name for name, _ in limits)].append(limits)
        for ours, theirs in combinations(by_names, 2):
            if len(ours) == len(theirs):
                agreeing = defaultdict[Limits, list[Limits]](list)
                for limits in by_names[theirs]:
                    agreeing[frozenset(each for each in limits if each[0] in ours)].append(limits)
                for limits in by_names[ours]:
                    shared = frozenset(each for each in limits if each[0] in theirs)
                    yield from ((limits, other) for other in agreeing.get(shared, ()))

    def _check_pair(self, ours: Limits, theirs: Limits, day: date) -> None:
        first, second = (terms_of(self._begun(limits, day)[::-1]) for limits in (ours, theirs))
        for term in TERMS:
            if term in first and term in second and getattr(first[term], term) != getattr(second[term], term):
                if len(terms_of(self.in_force(ours | theirs, day))[term].limits) > len(ours):
                    continue
                raise InvalidValue(
                    f"two rates are equally specific and disagree on {term}: that for {first[term]}, and that for "
                    f"{second[term]}; add a rate for {described(ours | theirs)} since {day} that sets it"
                )


def terms_of(ranked: Sequence[Rate]) -> Mapping[str, Rate]:
    """For each term, the first of these rates that sets it."""
    return {term: rate for rate in reversed(ranked) for term in TERMS if getattr(rate, term) is not None}


def _subsets(values: Limits) -> Iterator[Limits]:
    return (frozenset(some) for size in range(len(values) + 1) for some in combinations(values, size))
