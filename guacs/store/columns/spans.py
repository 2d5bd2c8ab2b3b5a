"""The stretch of time that a report covers. Where since or until is left out, the runs in the view decide."""

from collections.abc import Sequence
from zoneinfo import ZoneInfo

from sqlalchemy import func, select

from guacs.protocol.errors import LimitExceeded
from guacs.protocol.keys import DAY, Calendar
from guacs.store.columns.installed import FAR, Machines
from guacs.store.columns.periods import Periods, Slice, cut
from guacs.store.columns.quantities import OpenRuns, Runs, number
from guacs.store.columns.question import Question, calendars_of
from guacs.store.plans.scope import Scope
from guacs.store.rows import to_seconds

Sources = Sequence[tuple[Runs, Scope]]

# An absurd WallTime can put a start before the calendar's own.
_YEAR_2, _CALENDAR = -62_104_060_800, range(-62_135_596_800 + DAY, 253_402_300_800 - 40 * DAY)


def periods_of(
    question: Question, calendars: Sequence[Calendar], sources: Sources, machines: Machines
) -> tuple[Periods, int]:
    """The periods, and the time up to which what is installed counts."""
    scope, now = question.scope, question.now
    since, until = to_seconds(scope.since) if scope.since else -FAR, to_seconds(scope.until) if scope.until else FAR
    if (scope.since and scope.until) or not (calendars or machines.needed):
        return cut(calendars, question.zone, since, until, machines.changes), now

    def around(first: int, last: int) -> tuple[Periods, int]:
        first, last, counted_until = max(first, _YEAR_2), max(last, _YEAR_2), now
        if dated := [each for each in calendars_of(question.by) if not each.repeats]:
            # The first and the last period count whole, in the total as in the groups.
            first, last = (
                _period_of(first, dated, question.zone).since,
                _period_of(last, dated, question.zone).until - 1,
            )
        if machines.needed and not any(each in dated for each in calendars):
            if scope.since:
                first, last = since, max(last, now)
            elif scope.until:
                last = until
            elif not dated:
                counted_until = min(last, now)
        first, last = (min(max(each, since), until) for each in (first, last + 1))
        return cut(calendars, question.zone, first, last, machines.changes), counted_until

    try:
        return around(*_span(sources, now, selected=False))
    except LimitExceeded:
        # The span of just the selected runs costs more to find, but it may leave out one with an absurd date.
        return around(*_span(sources, now, selected=True))


def _period_of(time: int, calendars: Sequence[Calendar], zone: ZoneInfo) -> Slice:
    reach = min(each.seconds for each in calendars) + DAY
    near = cut(calendars, zone, max(time - reach, _CALENDAR.start), min(time + reach, _CALENDAR.stop))
    return next(each for each in near.slices if time < each.until)


def _span(sources: Sources, now: int, *, selected: bool) -> tuple[int, int]:
    times: list[int] = []
    for runs, scope in sources:
        conditions = scope.filters(runs.shown) if selected else [runs.shown.rows]
        if isinstance(runs, OpenRuns):
            conditions.append(runs.factor("live") > number(0))
        span = select(func.min(runs.start), func.max(runs.end)).select_from(runs.shown.table).where(*conditions)
        times += (each for each in runs.shown.connection.execute(span).one() if each is not None)
    return min(times, default=now), max(times, default=now)
