"""The stretch of time that a report covers. Where since or until is left out, the runs in the view decide."""

from collections.abc import Sequence

from sqlalchemy import func, select

from guacs.protocol.errors import LimitExceeded
from guacs.protocol.keys import DAY, Calendar
from guacs.store.columns.installed import FAR, Machines
from guacs.store.columns.periods import Periods, cut
from guacs.store.columns.quantities import OpenRuns, Runs, number
from guacs.store.columns.question import Question
from guacs.store.plans.scope import Scope
from guacs.store.rows import to_seconds

Sources = Sequence[tuple[Runs, Scope]]

_YEAR_2 = -62_104_060_800  # an absurd WallTime can put a start before the calendar's own


def periods_of(
    question: Question, calendars: Sequence[Calendar], sources: Sources, machines: Machines
) -> tuple[Periods, int]:
    """The periods, and the time up to which what is installed counts."""
    scope, now = question.scope, question.now
    since, until = to_seconds(scope.since) if scope.since else -FAR, to_seconds(scope.until) if scope.until else FAR
    if (scope.since and scope.until) or not (calendars or machines.needed):
        return cut(calendars, question.zone, since, until, machines.changes), now

    def around(first: int, last: int) -> tuple[Periods, int]:
        counted_until = now
        if dated := [each.seconds for each in calendars if not each.repeats]:
            # The first and the last period count whole.
            first, last = first - min(dated) - DAY, last + min(dated) + DAY
        elif machines.needed and scope.since:
            first, last = since, max(last, now)
        elif machines.needed and scope.until:
            last = until
        else:
            counted_until = min(last, now)
        first, last = (min(max(each, since, _YEAR_2), until) for each in (first, last + 1))
        return cut(calendars, question.zone, first, last, machines.changes), counted_until

    try:
        return around(*_span(sources, now, selected=False))
    except LimitExceeded:
        # The span of just the selected runs costs more to find, but it may leave out one with an absurd date.
        return around(*_span(sources, now, selected=True))


def _span(sources: Sources, now: int, *, selected: bool) -> tuple[int, int]:
    times: list[int] = []
    for runs, scope in sources:
        conditions = scope.filters(runs.shown) if selected else [runs.shown.rows]
        if isinstance(runs, OpenRuns):
            conditions.append(runs.factor("live") > number(0))
        span = select(func.min(runs.start), func.max(runs.end)).select_from(runs.shown.table).where(*conditions)
        times += (each for each in runs.shown.connection.execute(span).one() if each is not None)
    return min(times, default=now), max(times, default=now)
