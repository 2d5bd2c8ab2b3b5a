"""Cut time into the periods of some keys, by a zone's clocks. Nothing here touches a database."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from itertools import takewhile
from typing import NamedTuple
from zoneinfo import ZoneInfo

from guacs.protocol.errors import LimitExceeded
from guacs.protocol.keys import DAY, HOUR, Calendar

MAX_PERIODS = 200_000
_STEP_SECONDS = {"hour": HOUR, "day": DAY, "month": 28 * DAY}
_QUARTER_HOUR = 900


class Slice(NamedTuple):
    """A stretch of time that lies in one period. `previous` is the place of the same period's last slice, or -1."""

    since: int
    until: int
    period: int
    previous: int = -1


@dataclass(frozen=True)
class Periods:
    """The slices leave no gap. A period, such as Monday, may have many, and has a label for each key."""

    slices: list[Slice]
    labels: list[tuple[str, ...]]

    @property
    def since(self) -> int:
        return self.slices[0].since

    @property
    def until(self) -> int:
        return self.slices[-1].until


def check_length(calendars: Sequence[Calendar], since: int, until: int) -> None:
    step = _finest_step(calendars)
    if step and (count := (until - since) // _STEP_SECONDS[step]) > MAX_PERIODS:
        raise LimitExceeded(
            f"the period has about {count:,} {step}s, and the limit is {MAX_PERIODS:,}; "
            "shorten it with since and until, or group by a longer key"
        )


def cut(calendars: Sequence[Calendar], zone: ZoneInfo, since: int, until: int, also: Iterable[int] = ()) -> Periods:
    """A slice begins wherever a label changes, and `also` at those times."""
    check_length(calendars, since, until)
    step, forced = _finest_step(calendars), set(also)
    steps = () if step is None else _hours(zone, since) if step == "hour" else _midnights(zone, since, step)
    inner = {each for each in (*takewhile(until.__gt__, steps), *forced) if since < each < until}
    periods: dict[tuple[str, ...], int] = {}
    starts: list[tuple[int, int]] = []
    for moment in (since, *sorted(inner)):
        local = datetime.fromtimestamp(moment if calendars else 0, zone)
        period = periods.setdefault(tuple([each.label(local) for each in calendars]), len(periods))
        if not starts or starts[-1][1] != period or moment in forced:
            starts.append((moment, period))
    slices: list[Slice] = []
    latest: dict[int, int] = {}
    for (moment, period), (end, _) in zip(starts, [*starts[1:], (until, 0)], strict=True):
        slices.append(Slice(moment, end, period, latest.get(period, -1)))
        latest[period] = len(slices) - 1
    return Periods(slices, list(periods))


def _finest_step(calendars: Sequence[Calendar]) -> str | None:
    return min((each.step for each in calendars), key=_STEP_SECONDS.__getitem__, default=None)


def _hours(zone: ZoneInfo, moment: int) -> Iterator[int]:
    local = datetime.fromtimestamp(moment, zone)
    while True:
        following = moment + HOUR - local.minute * 60 - local.second
        then = datetime.fromtimestamp(following, zone)
        if then.utcoffset() != local.utcoffset():
            # Some zones change their clocks in the middle of an hour.
            yield from range(following, moment, -_QUARTER_HOUR)[::-1]
        yield following
        moment, local = following, then


def _midnights(zone: ZoneInfo, moment: int, step: str) -> Iterator[int]:
    day = datetime.fromtimestamp(moment, zone).date()
    while day < date(date.max.year, 12, 1):
        day = day + timedelta(1) if step == "day" else (day.replace(day=1) + timedelta(31)).replace(day=1)
        yield int(datetime.combine(day, time(), zone).timestamp())
