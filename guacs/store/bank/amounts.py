"""What runs used and cost within a span of time, in whole numbers, so that the parts of a run add up to it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, and_, func, select

from guacs.protocol.record import Record
from guacs.protocol.view import WHOLE_VIEW
from guacs.store.bank.months import Calendar, shifted
from guacs.store.columns.quantities import Runs, number
from guacs.store.database import Database
from guacs.store.plans.projection import Projection
from guacs.store.rows import MILLISECONDS, to_row
from guacs.store.tables import history

Payer = tuple[str | None, str | None]  # ProjectName and UserName
Span = tuple[int, int]  # since and until

BEGINNING = -(2**62)
# One statement covers the runs that ended within this long, so a long history never meets the limit on a query's time.
_SECONDS_PER_QUERY = 32 * 86_400
# Each sum is taken in two halves, since SQLite refuses one that passes 64 bits.
_HALF = 10**9


class Amounts(NamedTuple):
    """Core-milliseconds, GPU-milliseconds and millionths of the currency."""

    cores: int = 0
    gpus: int = 0
    charge: int = 0

    def plus(self, other: "Amounts", sign: int = 1) -> "Amounts":
        return Amounts(self[0] + sign * other[0], self[1] + sign * other[1], self[2] + sign * other[2])


NOTHING = Amounts()


class RunUsage(NamedTuple):
    payer: Payer
    start: int
    end: int
    amounts: Amounts

    @classmethod
    def of(cls, record: Record) -> "RunUsage":
        """The start is as in `Runs.start`."""
        row: dict[str, int] = {name: value for name, value in to_row(record)._asdict().items() if value is not None}
        end, wall = row["end_time"], row.get("wall_time", 0)
        start = row.get("start_time", end - (wall + MILLISECONDS - 1) // MILLISECONDS)
        amounts = Amounts(wall * row.get("processors", 0), wall * row.get("gpus", 0), row.get("charge", 0))
        return cls((record.project_name, record.user_name), start, end, amounts)

    def before(self, time: int) -> Amounts:
        if time > self.end:
            return self.amounts
        if time <= self.start:
            return NOTHING
        return Amounts(*(amount * (time - self.start) // (self.end - self.start) for amount in self.amounts))

    def within(self, since: int, until: int) -> Amounts:
        return self.before(until).plus(self.before(since), -1)

    def by_month(self, calendar: Calendar) -> Iterator[tuple[str, Amounts]]:
        month, since = calendar.month_of(min(self.start, self.end)), BEGINNING
        while since <= self.end:
            until = calendar.until(month)
            yield month, self.within(since, until)
            month, since = shifted(month, 1), until


def usage_in_rows(
    connection: Connection, database: Database, span: Span, project: str | None = None
) -> dict[Payer, Amounts]:
    return _usage(connection, span, project, _spans_of_ends(connection, database, *span))


def usage_in_copy(copy: Connection, span: Span, project: str | None = None) -> dict[Payer, Amounts]:
    return _usage(copy, span, project, [(span[0], -BEGINNING)])


def _usage(connection: Connection, span: Span, project: str | None, ends: Iterable[Span]) -> dict[Payer, Amounts]:
    """SQL sums the runs that lie within the span, and only those that cross a bound are split here."""
    run, start, (since, until) = history.c, _start(connection), span
    payer = run.project_name, run.user_name
    amounts = [
        func.coalesce(each, 0) for each in (run.wall_time * run.processors, run.wall_time * run.gpus, run.charge)
    ]
    halves = [func.sum(half) for each in amounts for half in (each // number(_HALF), each % number(_HALF))]
    inside = and_(start >= since, run.end_time < until)
    sums = select(*payer, *halves).where(inside).group_by(*payer)
    crossing = select(*payer, start, run.end_time, *amounts).where(~inside, (start < until) | (run.end_time < until))
    usage: defaultdict[Payer, Amounts] = defaultdict(Amounts)
    for first, last in ends:
        wanted = [run.end_time >= first, run.end_time < last, *([run.project_name == project] if project else [])]
        for name, user, *parts in connection.execute(sums.where(*wanted)) if first < until else ():
            whole = Amounts(*(int(high) * _HALF + int(low) for high, low in zip(parts[::2], parts[1::2], strict=True)))
            usage[name, user] = usage[name, user].plus(whole)
        for name, user, began, ended, *parts in connection.execute(crossing.where(*wanted)):
            part = RunUsage((name, user), began, ended, Amounts(*parts)).within(since, until)
            usage[name, user] = usage[name, user].plus(part)
    return usage


def count_unpriced(connection: Connection, since: int, until: int) -> int:
    """A job that never ran has no need of a price."""
    run, start = history.c, _start(connection)
    ran = func.coalesce(run.wall_time, run.end_time - start) > 0
    return (
        connection.scalar(select(func.count()).where(run.charge.is_(None), run.end_time > since, start < until, ran))
        or 0
    )


def _start(connection: Connection) -> ColumnElement[int]:
    return Runs(Projection(connection, history, WHOLE_VIEW)).start


def _spans_of_ends(connection: Connection, database: Database, since: int, until: int) -> Iterator[Span]:
    """They cover every EndTime from `since` on, and none has `until` inside it."""
    end = history.c.end_time
    while (first := connection.scalar(select(func.min(end)).where(end >= since))) is not None:
        since = min(first + _SECONDS_PER_QUERY, until) if first < until else first + _SECONDS_PER_QUERY
        database.restart_clock(connection)
        yield first, since
