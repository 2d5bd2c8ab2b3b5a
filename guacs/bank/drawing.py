"""How a project's usage in one measure draws on its grants. Nothing here touches a database."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from decimal import Context, Decimal
from itertools import pairwise
from zoneinfo import ZoneInfo

from guacs.protocol.balances import Balance
from guacs.protocol.keys import DAY
from guacs.store.bank.grants import Grant
from guacs.store.bank.spreading import PER_UNIT
from guacs.store.rows import from_seconds

RECENT_DAYS = 14
_MILLIONTH, _EXACT = Decimal("1e-6"), Context(prec=60)


def overlapping(grants: Sequence[Grant], now: int) -> list[Grant]:
    """The current grants, and those whose use can spill over into them, directly or through others."""
    chain: list[Grant] = []
    reach = 0
    for grant in sorted(grants, key=lambda grant: grant.since):
        if not chain or grant.since >= reach:
            if grant.since > now:
                break
            chain, reach = [], grant.until
        chain.append(grant)
        reach = max(reach, grant.until)
    return chain if reach > now else []


def moments(grants: Sequence[Grant], now: int) -> set[int]:
    """Where usage must be cut for an Account of these grants."""
    return {now, _recent_since(grants, now), *(each for grant in grants for each in (grant.since, grant.until))}


def _recent_since(grants: Sequence[Grant], now: int) -> int:
    return max(now - RECENT_DAYS * DAY, min(grant.since for grant in grants))


class Account:
    """Fill `used`, `reserved` and `lacking` for each slice between two `bounds`, which include all `moments`."""

    def __init__(self, grants: Sequence[Grant], bounds: Sequence[int], now: int) -> None:
        self._grants = sorted(grants, key=lambda grant: (grant.until, grant.entry))
        self._now, self._slices, self._per_unit = now, list(pairwise(bounds)), PER_UNIT[grants[0].measure]
        self._amounts = [int(grant.amount * self._per_unit) for grant in self._grants]
        self._covering = [
            [at for at, grant in enumerate(self._grants) if grant.since <= since < grant.until]
            for since, _ in self._slices
        ]
        self.bounds = bounds
        self.used, self.reserved, self.lacking = ([0] * len(self._slices) for _ in range(3))

    def balances(self, zone: ZoneInfo, *, with_open_runs: bool, currency: str | None) -> Iterator[Balance]:
        """Of the current grants, in the order in which they are drawn on."""
        unused = self._drawn(self._amounts, self.used)
        unreserved, ends = self._drawn(unused, self.reserved), self._forecast(unused)
        for at, grant in enumerate(self._grants):
            if not grant.since <= self._now < grant.until:
                continue
            used, reserved = self._in_units(self._amounts[at] - unused[at]), self._in_units(unused[at] - unreserved[at])
            end = self._now if unreserved[at] <= 0 else ends.get(at)
            yield Balance(
                grant.project,
                grant.measure,
                grant.amount,
                used,
                reserved if with_open_runs else None,
                grant.amount - used - reserved,
                from_seconds(grant.since),
                from_seconds(grant.until),
                None if end is None else datetime.fromtimestamp(end, zone).date(),
                sum(count for count, covering in zip(self.lacking, self._covering, strict=True) if at in covering),
                currency,
            )

    def _drawn(self, amounts: Sequence[int], usage: Sequence[int]) -> list[int]:
        """What each grant has left. An overdraft falls on the last of those that covered it."""
        left = list(amounts)
        for covering, amount in zip(self._covering, usage, strict=True):
            wanted = amount
            for at in covering:
                # A credit, which a log can hold as a Charge below 0, goes to the first.
                taken = wanted if at == covering[-1] else min(wanted, max(left[at], 0))
                left[at] -= taken
                wanted -= taken
        return left

    def _forecast(self, unused: Sequence[int]) -> dict[int, float]:
        """When each grant is spent, if the project goes on as it did lately."""
        now, recent = self._now, _recent_since(self._grants, self._now)
        lately = sum(used for used, (since, _) in zip(self.used, self._slices, strict=True) if recent <= since < now)
        # A first hour says little about a day.
        pace, ends = lately / max(now - recent, DAY), dict[int, float]()
        left = [float(max(each, 0)) for each in unused]
        for covering, (since, until) in zip(self._covering, self._slices, strict=True):
            moment = float(since)
            for at in covering if pace > 0 and since >= now else ():
                if left[at] / pace >= until - moment:
                    left[at] -= (until - moment) * pace
                    break
                moment, left[at] = moment + left[at] / pace, 0
                ends.setdefault(at, moment)
        return ends

    def _in_units(self, amount: int) -> Decimal:
        return _EXACT.divide(Decimal(amount), self._per_unit).quantize(_MILLIONTH, context=_EXACT)
